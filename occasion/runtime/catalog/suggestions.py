"""The records that a catalogue's suggestions return."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

from occasion.runtime.catalog.lookup import CatalogItem
from occasion.runtime.errors import OccasionError
from occasion.runtime.result import Note, Printable, Result, ResultItem


class NoLookError(OccasionError):
    """The catalogue cannot make an outfit that works."""

    code = "no-look"


@dataclass(frozen=True)
class Look(Printable):
    """The given items come first. `score` is the result's, times the shop's boosts."""

    items: list[ResultItem]
    result: Result
    score: float
    total: float | None = None  # the price of its catalogue products, if each has one
    missing_categories: list[str] = field(default_factory=list)  # The catalogue offers none.
    department: str | None = None
    notes: list[Note] = field(default_factory=list)


@dataclass(frozen=True)
class Swap(Printable):
    """`why` is about `remove`."""

    remove: ResultItem
    add: ResultItem
    why: str
    result: Result
    score: float


class Swaps(list[Swap]):
    """Best first. `notes` says if the department is unknown."""

    def __init__(self, swaps: Iterable[Swap], notes: Iterable[Note]) -> None:
        super().__init__(swaps)
        self.notes = list(notes)


@dataclass(frozen=True, kw_only=True)
class Addition(CatalogItem):
    """A product to wear as well. `result` is the outfit with it."""

    why: str
    result: Result
    score: float


@dataclass(frozen=True)
class Advice(Printable):
    """`swaps` are alternatives, except that `swap-two` has two that are made together."""

    result: Result
    step: Literal["keep", "add", "swap", "swap-two", "new-look", "unavailable"]
    text: str
    swaps: list[Swap] = field(default_factory=list)
    additions: list[Addition] = field(default_factory=list)
    looks: list[Look] = field(default_factory=list)
    missing_categories: list[str] = field(default_factory=list)
    department: str | None = None
    notes: list[Note] = field(default_factory=list)


@dataclass(frozen=True)
class TryOn(Printable):
    result: Result
    removed: list[ResultItem]  # the garments that the products replace


@dataclass(frozen=True)
class Recommendation(Printable):
    id: str
    looks: list[Look]


class Plan(list[Look]):
    """One look a day."""

    @property
    def items(self) -> list[ResultItem]:
        """The packing list: each piece once, in order of first use."""
        return list({item.id: item for look in self for item in look.items}.values())
