"""The records that scoring returns."""

from dataclasses import dataclass
from typing import Any


class Printable:
    def to_dict(self) -> dict[str, Any]:
        """The public attributes under their own names, as values that JSON can hold."""
        return {
            name: _convert_to_json(value) for name, value in vars(self).items() if name[0] != "_"
        }


def _convert_to_json(value: Any) -> Any:
    if isinstance(value, Printable):
        return value.to_dict()
    if isinstance(value, dict):
        return dict(value)
    return [_convert_to_json(part) for part in value] if isinstance(value, list | tuple) else value


@dataclass(frozen=True)
class BackendInfo(Printable):
    engine: str
    device: str
    precision: str

    def __str__(self) -> str:
        return f"{self.engine} on {self.device}, {self.precision.upper()}"


@dataclass(frozen=True)
class Note(Printable):
    code: str
    text: str


@dataclass(frozen=True)
class ResultItem(Printable):
    source: str | None
    id: str | None
    category: str | None
    box: tuple[int, int, int, int] | None = None  # left, top, right, bottom, in a worn outfit
    name: str | None = None  # such as "navy blazer"
    kind: str | None = None
    department: str | None = None
    colour: str | None = None


@dataclass(frozen=True)
class Reason(Printable):
    code: str
    text: str
    items: list[int]  # indices in `result.items`, the one to change first


@dataclass(frozen=True)
class Result(Printable):
    answer: str
    compatibility: float | None
    verdict: str | None
    reasons: list[Reason]
    score: float  # the ranking score
    occasions: dict[str, float]
    occasion: str | None
    suits: dict[str, float]
    suitability: float | None
    weather: dict[str, float]
    items: list[ResultItem]
    notes: list[Note]
    backend: BackendInfo

    def __str__(self) -> str:
        verdict = (
            "no verdict" if self.verdict is None else f"{self.verdict} ({self.compatibility:.0%})"
        )
        best = max(self.suits, key=self.suits.__getitem__, default=None)
        return f"{verdict}, best for {best}" if best else verdict


@dataclass(frozen=True)
class Choice(Printable):
    """One candidate for a blank. `result` is the outfit with it, or None if it is no garment."""

    index: int
    score: float
    item: ResultItem
    result: Result | None


def describe_item(item: ResultItem, index: int) -> str:
    """A label for notes and errors. An item with an id never reveals its path or URL."""
    return item.id or item.source or f"photo {index + 1}"
