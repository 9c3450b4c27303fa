"""Request handlers of the HTTP API."""

import base64
import io
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import count
from time import sleep
from typing import Any, NamedTuple

import segno
from PIL import Image
from pydantic import BaseModel
from starlette.exceptions import HTTPException

from occasion.kiosk import schemas
from occasion.kiosk.errors import RequestError
from occasion.kiosk.messages import list_suggestions
from occasion.kiosk.reloading import POLL_INTERVAL, LiveCatalog
from occasion.kiosk.sessions import Sessions
from occasion.runtime.catalog.catalog import Catalog
from occasion.runtime.catalog.download import is_url
from occasion.runtime.catalog.filters import parse_where
from occasion.runtime.catalog.pictures import encode_thumbnail
from occasion.runtime.catalog.suggestions import Look, Swap
from occasion.runtime.errors import OccasionError, PhotoError
from occasion.runtime.images.photos import Item, Photo, load_pixels
from occasion.runtime.outfit.encoded import Encoded
from occasion.runtime.outfit.inputs import check_size
from occasion.runtime.result import Choice, Result
from occasion.runtime.scorer import Scorer

_MAX_LINK_LENGTH = 700  # A denser code cannot be scanned from a screen.
_FEATURED_COUNT = 24
_PHOTO_ATTEMPTS = 10  # while the catalogue's file is being overwritten


class Route(NamedTuple):
    handler: Callable[["Api", Any], Any]
    request: type[BaseModel]
    response: Any
    takes_json: bool = True


def _get_options(request: BaseModel) -> dict[str, Any]:
    """The fields that were sent and are keywords of a `Scorer` or `Catalog` call."""
    names = ("occasion", "weather", "department", "top", "where", "exclude", "budget", "day")
    options = {name: getattr(request, name) for name in names if name in request.model_fields_set}
    return options | ({"where": parse_where(options["where"])} if "where" in options else {})


def _get_frame(images: Sequence[Item], ids: Sequence[str] = ()) -> Photo:
    if len(images) != 1 or ids:
        raise OccasionError("Send exactly one photo, in the field images.")
    return images[0].image


class Api:
    """Made for each request, so that all of it sees one version of the catalogue."""

    def __init__(self, scorer: Scorer, live_catalog: LiveCatalog, sessions: Sessions) -> None:
        self._scorer, self._live_catalog, self._sessions = scorer, live_catalog, sessions
        self._catalog = live_catalog.current

    @property
    def catalog(self) -> Catalog:
        if self._catalog is None:
            message = "The service has no catalogue. Start it with --catalog FILE."
            raise RequestError(404, "no-catalog", message)
        return self._catalog

    def _get_product(self, item_id: str, index: int | None = None) -> Item:
        """Reject an unknown id, which the catalogue would otherwise open as a path."""
        try:
            return Item(str(self.catalog[item_id].id))
        except OccasionError as error:
            raise RequestError(400, "unknown-id", str(error), index) from None

    def _get_items(self, images: Sequence[Item], ids: Sequence[str]) -> list[Item]:
        return [*images, *map(self._get_product, ids, count(len(images)))]

    def _get_outfit(self, request: schemas.SwapRequest) -> list[Item] | Encoded:
        if request.worn:
            return self.catalog.worn_in(_get_frame(request.images, request.ids))
        return self._get_items(request.images, request.ids)

    def score_outfit(self, request: schemas.ScoreRequest) -> Any:
        """Score the items of one outfit."""
        scorer = self.catalog if request.ids else self._scorer
        items = self._get_items(request.images, request.ids)
        return scorer.score(items, **_get_options(request)).to_dict()

    def score_worn(self, request: schemas.WornRequest) -> Any:
        """Score what the most prominent person wears. Gives null if there is nobody."""
        result = self._scorer.score_worn(_get_frame(request.images), **_get_options(request))
        return result and result.to_dict()

    def rank_choices(self, request: schemas.FillRequest) -> Any:
        """Rank candidates for the missing piece, best first."""
        items = self._get_items(request.images, request.ids)
        choices = self._get_items(request.choices, request.choice_ids)
        scorer = self.catalog if request.ids or request.choice_ids else self._scorer
        return [choice.to_dict() for choice in scorer.fill(items, choices, **_get_options(request))]

    def complete_outfit(self, request: schemas.LookRequest) -> Any:
        """Whole outfits from the catalogue around the given pieces, best first."""
        looks = self.catalog.complete(self._get_outfit(request), **_get_options(request))
        return [look.to_dict() for look in looks]

    def suggest_swaps(self, request: schemas.SwapRequest) -> Any:
        """Single replacements from the catalogue that improve the outfit, best first."""
        swaps = self.catalog.swap(self._get_outfit(request), **_get_options(request))
        return [swap.to_dict() for swap in swaps]

    def search_catalog(self, request: schemas.SearchRequest) -> Any:
        """Catalogue items that fit the words of `query`, or look like one photo or item."""
        items = self._get_items(request.images, request.ids)
        if len(items) + bool(request.query) != 1:
            raise OccasionError("Send one of: words in query, one photo in images, one id in ids.")
        matches = (
            self.catalog.search_words(request.query, **_get_options(request))
            if request.query
            else self.catalog.search(items[0], **_get_options(request))
        )
        return {
            "items": [match.to_dict() for match in matches],
            "notes": [note.to_dict() for note in matches.notes],
        }

    def process_frame(self, request: schemas.FrameRequest) -> Any:
        """One frame of a camera. Gives the visit, its steady result, and suggestions for it."""
        frame = _get_frame(request.images)
        self._get_items([], request.ids)  # validates the ids
        # The session may keep the request, and must not keep the frame.
        fields = request.model_copy(update={"images": []})
        return self._sessions.process_frame(frame, fields, self._catalog).model_dump()

    def get_advice(self, request: schemas.LookRequest) -> Any:
        """The result, the next step from the catalogue, and a small JPEG of each upload."""
        check_size(len(request.images))
        pictures, images = [], []
        for index, upload in enumerate([] if request.worn else request.images):
            try:
                pixels = load_pixels(upload.image, upload.id or f"photo {index + 1}")[0]
            except PhotoError as error:
                raise RequestError(400, error.code, str(error), index) from None
            pictures.append(base64.b64encode(encode_thumbnail(pixels)).decode())
            images.append(replace(upload, image=Image.fromarray(pixels)))
        if self._catalog is None and not (request.ids or request.worn):
            result = self._scorer.score(images, request.occasion, weather=request.weather)
            return {"result": result.to_dict(), "suggestions": [], "pictures": pictures}
        outfit = self._get_outfit(request) if request.worn else self._get_items(images, request.ids)
        advice = self.catalog.get_advice(outfit, **_get_options(request))
        suggestions = [suggestion.model_dump() for suggestion in list_suggestions(advice)]
        return advice.to_dict() | {"suggestions": suggestions, "pictures": pictures}

    def list_featured(self) -> Any:
        products = self._catalog.sample_products(_FEATURED_COUNT) if self._catalog else []
        return {"items": [product.to_dict() for product in products]}

    def get_photo(self, item_id: str) -> bytes:
        """Pictures are read from the file, so wait for the next version if `cp` overwrites it."""
        self._get_product(item_id)
        for _ in range(_PHOTO_ATTEMPTS):
            try:
                return self.catalog.picture(item_id)
            except OccasionError:
                self._live_catalog.reload_if_changed()
            if self._catalog is not self._live_catalog.current:
                self._catalog = self._live_catalog.current
            elif self._live_catalog.is_being_written:
                sleep(POLL_INTERVAL / 4)
            else:
                break
        raise HTTPException(404, "This item's photo cannot be read.")

    def render_qr_code(self, item_id: str) -> bytes:
        self._get_product(item_id)
        link = self.catalog[item_id].attributes.get("link", "")
        if not is_url(link) or len(link) > _MAX_LINK_LENGTH:
            raise HTTPException(404, "This item has no link.")
        segno.make_qr(link).save(buffer := io.BytesIO(), "png", scale=8)
        return buffer.getvalue()


POST_ROUTES = {
    "score": Route(Api.score_outfit, schemas.ScoreRequest, Result),
    "worn": Route(Api.score_worn, schemas.WornRequest, Result | None, takes_json=False),
    "fill": Route(Api.rank_choices, schemas.FillRequest, list[Choice]),
    "complete": Route(Api.complete_outfit, schemas.LookRequest, list[Look]),
    "swap": Route(Api.suggest_swaps, schemas.SwapRequest, list[Swap]),
    "mirror": Route(Api.process_frame, schemas.FrameRequest, schemas.FrameReply, takes_json=False),
    "advice": Route(Api.get_advice, schemas.LookRequest, schemas.AdviceReply),
    "search": Route(Api.search_catalog, schemas.SearchRequest, schemas.SearchReply),
}
