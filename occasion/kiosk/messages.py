"""The request and the reply of `/v1/mirror`."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from occasion.kiosk.mirror import PixelBox, State
from occasion.runtime.catalog.lookup import CatalogItem
from occasion.runtime.catalog.suggestions import Advice
from occasion.runtime.result import Result, ResultItem

MAX_CONTINUATION_LENGTH = 65_536
_MAX_SUGGESTIONS = 6
_MIN_CHANGE = 0.05  # Two readings of the same clothes differ by less.
_CHANGE_TEXTS = {
    "better": "Better{purpose} than before.",
    "same": "About the same{purpose} as before.",
    "worse": "Not as good{purpose} as before.",
}

_Offer = tuple[ResultItem, str | None, str]  # a product, the piece that it replaces, and why
Direction = Literal["better", "same", "worse"]


class MirrorRequest(BaseModel):
    """The fields that accompany a frame."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    session: str = Field(min_length=1, description="A name that one camera keeps for its frames")
    continuation: str | None = Field(
        default=None,
        max_length=MAX_CONTINUATION_LENGTH,
        repr=False,
        description="The previous reply's `continuation`",
    )
    occasion: str | None = None
    weather: str | None = None
    department: str | None = None
    where: list[str] = Field(default=[], description="Filters such as size=M or price<50")
    touched: bool = Field(default=False, description="The screen was used since the last reply")
    ids: list[str] = Field(default=[], description="Products to try with the worn outfit")
    timestamp: float | None = Field(
        default=None,
        ge=-1e10,
        le=1e10,
        description="The capture time in seconds, on any monotonic clock",
    )


class Change(BaseModel):
    """The suitability for the chosen occasion, or else the compatibility, of two outfits."""

    direction: Direction
    before: float
    after: float
    text: str


class Suggestion(BaseModel):
    item: dict[str, Any]
    replaces: str | None = Field(description="The name of the piece that it replaces")
    why: str


class Trial(BaseModel):
    """The worn outfit with the products of `ids`."""

    result: dict[str, Any]
    replaces: list[str] = Field(description="The names of the worn pieces that they replace")
    change: Change | None


class MirrorReply(BaseModel):
    state: State
    visit: int | None = Field(description="The shopper's choices last as long as this number")
    track: int | None = Field(description="The number of the followed person")
    person: PixelBox | None = Field(description="The followed person, in the frame's pixels")
    others: list[PixelBox] = Field(description="Other people in view")
    close: bool = Field(description="The shopper is at the screen, so the reading is held")
    reading: int | None = Field(description="It increases when the clothes change")
    result: dict[str, Any] | None
    change: Change | None = Field(description="Against this visit's previous reading")
    advice_text: str | None = Field(description="The next step, as one sentence")
    suggestions: list[Suggestion]
    trial: Trial | None
    department: str | None = Field(description="The chosen one, or else that of the clothes")
    needs_department: bool = Field(description="There are no suggestions until one is chosen")
    last_occasion: str | None = Field(description="The previous visit's, to offer again")
    upside_down: bool
    continuation: str = Field(description="Opaque state for the next request. It has no picture.")


def compare_results(before: Result, after: Result, occasion: str | None) -> Change | None:
    """`occasion` is the phrase for the one that both results answer. None without a figure."""
    old, new = (r.suitability if occasion else r.compatibility for r in (before, after))
    if old is None or new is None:
        return None
    direction: Direction = "better" if new > old else "worse"
    if abs(new - old) < _MIN_CHANGE:
        direction = "same"
    text = _CHANGE_TEXTS[direction].format(purpose=f" for {occasion}" if occasion else "")
    return Change(direction=direction, before=old, after=new, text=text)


def list_suggestions(advice: Advice) -> list[Suggestion]:
    """The products of `advice` in one list: a missing piece first, and the categories in turn."""
    additions: list[_Offer] = [(addition, None, addition.why) for addition in advice.additions]
    swaps: list[_Offer] = [(swap.add, swap.remove.name, swap.why) for swap in advice.swaps]
    worn = {item.category: item.name for item in advice.result.items}
    look: list[_Offer] = [
        (item, worn.get(item.category), look.result.answer)
        for look in advice.looks[:1]
        for item in look.items
        if isinstance(item, CatalogItem) and item not in advice.result.items
    ]
    note_codes = {note.code for note in advice.result.notes}
    missing = [each for each in additions if f"missing-{each[0].category}" in note_codes]
    ordered = {"swap": [*missing, *swaps, *additions], "swap-two": [*missing, *swaps]}.get(
        advice.step, [*additions, *swaps]
    )
    ordered = look if advice.step == "new-look" else ordered + look
    categories = [item.category for item, _, _ in ordered]
    turns = [categories[:index].count(category) for index, category in enumerate(categories)]
    suggestions: dict[str | None, Suggestion] = {}
    for index in sorted(range(len(ordered)), key=turns.__getitem__):
        item, replaces, why = ordered[index]
        product = {k: v for k, v in item.to_dict().items() if k not in ("why", "result", "score")}
        suggestions.setdefault(item.id, Suggestion(item=product, replaces=replaces, why=why))
    return list(suggestions.values())[:_MAX_SUGGESTIONS]
