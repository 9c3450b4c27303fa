"""The requests and responses of the HTTP API. They validate input and generate /openapi.json."""

import datetime
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, InstanceOf, WithJsonSchema

from occasion.kiosk import messages
from occasion.kiosk.branding import Colours
from occasion.runtime.catalog.lookup import CatalogItem
from occasion.runtime.catalog.search import Match
from occasion.runtime.catalog.suggestions import Addition, Look, Swap
from occasion.runtime.images.photos import Item
from occasion.runtime.result import BackendInfo, Note, Result, ResultItem

Upload = Annotated[InstanceOf[Item], WithJsonSchema({"type": "string", "format": "binary"})]


class WornRequest(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    images: list[Upload] = Field(default=[], description="Photos, one file each")
    occasion: str | None = Field(default=None, description="An occasion or a dress code")
    weather: str | None = Field(default=None, description="hot, mild, cold, rain, 10C or 50F")


class ScoreRequest(WornRequest):
    ids: list[str] = Field(default=[], description="Catalogue items, which follow the photos")


class FillRequest(ScoreRequest):
    choices: list[Upload] = Field(default=[], description="Photos of the candidates")
    choice_ids: list[str] = Field(default=[], description="Catalogue items as candidates")


class CatalogRequest(ScoreRequest):
    department: str | None = Field(default=None, description="men or women")
    where: list[str] = Field(default=[], description="Filters such as size=S|M or price<50")
    top: int | None = Field(default=None, description="The most results to return")


class SearchRequest(CatalogRequest):
    query: str | None = Field(default=None, description="Words to search for")


class SwapRequest(CatalogRequest):
    exclude: list[str] = Field(default=[], description="Ids that are not to be suggested")
    worn: bool = Field(default=False, description="The one photo shows a person")


class LookRequest(SwapRequest):
    budget: float | None = Field(default=None, description="The most that a look may cost")
    day: datetime.date | None = Field(default=None, description="Looks vary with this date")


class FrameRequest(messages.MirrorRequest):
    images: list[Upload] = Field(description="One frame")


class SearchReply(BaseModel):
    items: list[Match]
    notes: list[Note]


class Suggestion(BaseModel):
    item: ResultItem
    replaces: str | None
    why: str


class AdviceReply(BaseModel):
    """Without a catalogue, only `result`, `pictures` and an empty `suggestions` are present."""

    result: Result
    pictures: list[str] = Field(description="Each upload as a small JPEG, in Base64")
    suggestions: list[Suggestion]
    step: str | None = None
    text: str | None = None
    swaps: list[Swap] = []
    additions: list[Addition] = []
    looks: list[Look] = []
    missing_categories: list[str] = []
    department: str | None = None
    notes: list[Note] = []


class Trial(messages.Trial):
    result: Result  # type: ignore[assignment]


class FrameReply(messages.MirrorReply):
    result: Result | None  # type: ignore[assignment]
    suggestions: list[Suggestion]  # type: ignore[assignment]
    trial: Trial | None


class FeaturedReply(BaseModel):
    items: list[CatalogItem]


class ShopInfo(BaseModel):
    name: str | None
    logo: str | None = Field(description="A relative URL")
    colours: Colours


class InfoReply(BaseModel):
    occasions: list[str]
    dress_codes: list[str]
    categories: list[str]
    weathers: list[str]
    departments: list[str]
    worn: bool = Field(description="The model reads worn outfits")
    rotate: int
    catalog: int = Field(description="The number of products")
    shop: ShopInfo


class HealthReply(BaseModel):
    status: Literal["ok"]
    backend: BackendInfo
    catalog: Literal["none", "current", "stale"] = Field(
        description="stale: the file has changed and cannot be loaded, so the last one is served"
    )


# An item of a result has these if it is a catalogue's, or is worn.
OPTIONAL_ITEM_FIELDS: dict[str, Any] = {
    "attributes": dict[str, str],
    "outline": list[list[tuple[int, int]]],
}
