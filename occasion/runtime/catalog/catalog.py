"""`Catalog`: score, complete, swap and search among a shop's or a wardrobe's items."""

import copy
import datetime
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from numbers import Integral
from pathlib import Path

import numpy as np

from occasion.runtime.catalog.advice import Adviser, list_replaced
from occasion.runtime.catalog.candidates import CandidateIndex
from occasion.runtime.catalog.corrections import CorrectionsSource
from occasion.runtime.catalog.departments import parse_department
from occasion.runtime.catalog.feeds.mapping import FeedMapping
from occasion.runtime.catalog.filters import Where
from occasion.runtime.catalog.lookup import CatalogItem, Lookup, is_path
from occasion.runtime.catalog.pictures import encode_thumbnail
from occasion.runtime.catalog.planning import Planner, list_days
from occasion.runtime.catalog.reading import compute_model_identity, validate_arrays
from occasion.runtime.catalog.recommendations import Recommender
from occasion.runtime.catalog.request import MAX_ADDED_ITEMS, create_request
from occasion.runtime.catalog.rule_masks import RuleMasks, build_rule_masks
from occasion.runtime.catalog.search import Matches, Search
from occasion.runtime.catalog.store import Contents, Listing, read_contents, write_contents
from occasion.runtime.catalog.suggestions import Advice, Look, Plan, Recommendation, Swaps, TryOn
from occasion.runtime.catalog.update import (
    MissingPhotosError,
    UpdateReport,
    reencode_contents,
    update_contents,
)
from occasion.runtime.errors import OccasionError, PhotoError
from occasion.runtime.images.photos import Item, Photo, get_source_path, load_pixels
from occasion.runtime.model.manifest import MAX_ITEMS
from occasion.runtime.outfit.encoded import Encoded
from occasion.runtime.outfit.inputs import (
    Images,
    check_size,
    collect_choice_items,
    collect_outfit_items,
    convert_to_items,
)
from occasion.runtime.outfit.question import Weather
from occasion.runtime.result import Choice, Result
from occasion.runtime.scorer import Scorer, get_pipeline
from occasion.runtime.support.files import PathLike
from occasion.runtime.support.progress import print_message
from occasion.runtime.support.table import normalize_heading

MAX_TOP = 100
PUBLIC_COLUMNS = (
    *("title", "description", "price", "size", "size_prices", "sold_out_sizes", "in_stock", "skus"),
    *("colour", "pattern", "material", "fit", "season", "brand", "link"),
    *("shop_category", "department", "age_group", "kind", "wear"),
)


class _Version(Lookup):
    """A `Lookup` with lazily built indexes for styling and text search."""

    @cached_property
    def rule_masks(self) -> RuleMasks:
        return build_rule_masks(self)

    @cached_property
    def candidate_index(self) -> CandidateIndex:
        return CandidateIndex(self, self.rule_masks)

    @cached_property
    def search(self) -> Search:
        return Search(self, self.rule_masks, self._pipeline.model.word_vectors)


def _check_top(top: int) -> int:
    if not isinstance(top, Integral) or not 1 <= top <= MAX_TOP:
        raise OccasionError(f"top must be a whole number from 1 to {MAX_TOP}, not {top!r}.")
    return int(top)


def _resolve_outfit(version: _Version, images: Images | Encoded, added_count: int = 0) -> Encoded:
    """`added_count` is the most items that the request may add to the outfit."""
    if isinstance(images, Encoded):
        return images
    items = convert_to_items(images, max_count=MAX_ITEMS + 1)
    check_size(len(items) + added_count)
    return version.resolve_items(items)


class Catalog:
    """Items whose photos were encoded once. Thread-safe, during an update too.

    `report` says what the latest `build` or `update` did, and lists the photos that it skipped.
    """

    def __init__(self, scorer: Scorer, contents: Contents) -> None:
        self._pipeline = get_pipeline(scorer)
        self._outfit_scorer = self._pipeline.outfit_scorer
        self._version = _Version(self._pipeline, contents)
        self.report = UpdateReport()

    @classmethod
    def build(
        cls,
        scorer: Scorer,
        source: PathLike,
        images: PathLike | None = None,
        *,
        columns: Mapping[str, str] | None = None,
        values: Mapping[str, Mapping[str, str]] | None = None,
        corrections: CorrectionsSource = None,
    ) -> "Catalog":
        """Encode a directory of photos or a shop's export. The arguments are those of `update`."""
        catalog = cls(scorer, _create_empty_contents(scorer))
        catalog.update(source, images, columns=columns, values=values, corrections=corrections)
        return catalog

    @classmethod
    def load(cls, scorer: Scorer, path: PathLike) -> "Catalog":
        """A catalogue of another model is encoded again in memory. Its file is unchanged."""
        pipeline = get_pipeline(scorer)
        contents = read_contents(Path(path))
        listing = contents.listing
        if listing.model == compute_model_identity(pipeline.model, listing.format):
            return cls(scorer, validate_arrays(pipeline, contents, Path(path)))
        print_message(
            f"{path} is of another model, and is encoded again. `occasion index` saves that."
        )
        return cls(scorer, reencode_contents(pipeline, contents, Path(path)))

    def update(
        self,
        source: PathLike,
        images: PathLike | None = None,
        *,
        columns: Mapping[str, str] | None = None,
        values: Mapping[str, Mapping[str, str]] | None = None,
        corrections: CorrectionsSource = None,
        allow_removal: bool = False,
        rebuild: bool = False,
    ) -> UpdateReport:
        """Make the catalogue match `source`, encoding only the photos that are new to it.

        Relative photo paths start at `images`. `columns` maps a field to a heading, and `values`
        a field's words to their meanings. `corrections` is a table's path, or a dict such as
        `{id: {"kind": "skirt"}}`. The catalogue remembers all four. Without
        `allow_removal`, an update that loses more than one product and 20% of them raises.
        `rebuild` encodes every photo again.
        """
        if self._version.is_public:
            raise OccasionError("Update the catalogue itself, then call for_shoppers again.")
        mapping = FeedMapping.create(columns, values)
        contents, self.report = update_contents(
            self._pipeline,
            self._version.contents,
            Path(source),
            images,
            mapping,
            allow_removal,
            rebuild,
            corrections,
        )
        self._version = _Version(self._pipeline, contents)
        return self.report

    def save(self, path: PathLike) -> None:
        """Replace `path` atomically. The file that was there becomes `path`.previous."""
        write_contents(self._version.contents, Path(path))

    def for_shoppers(self, where: Where | None = None, show: Iterable[str] = ()) -> "Catalog":
        """Return a copy with only the items that pass `where`, and the public columns and `show`.

        Its items have no `source`.
        """
        version = self._version
        names = {*PUBLIC_COLUMNS}
        for heading in show:
            names.add(name := version.filters.resolve_name(normalize_heading(heading)))
            version.filters.get_column(name)  # raises for an unknown name
        attributes = version.contents.listing.attributes
        contents = version.contents.replace_listing(
            attributes={name: cells for name, cells in attributes.items() if name in names}
        )
        filters = version.parse_filters(where)
        if not (mask := version.filters.compute_mask(filters, hide=False)).all():
            contents = contents.select_rows(np.flatnonzero(mask).tolist())
        # Without these, each request would hide the very items that `where` selects.
        defaults = {name: filters[name] for name in filters.keys() & {"in_stock", "age_group"}}
        public = copy.copy(self)
        public._version = _Version(self._pipeline, contents, defaults, is_public=True)
        # Rules may name columns that the copy lacks.
        public._version.rule_masks = version.rule_masks.take(mask)
        public.report = UpdateReport()
        return public

    def __len__(self) -> int:
        return len(self._version.rows)

    def __contains__(self, item_id: object) -> bool:
        return self._version.has_item(item_id)

    def __getitem__(self, item_id: str) -> CatalogItem:
        version = self._version
        return version.get_items([version.get_row(item_id)])[0]

    def __iter__(self) -> Iterator[str]:
        return iter(self._version.rows)

    def picture(self, item_id: str) -> bytes:
        """Return a JPEG thumbnail. If none is stored, as in format 1, it is made from the photo."""
        version = self._version
        row = version.get_row(item_id)
        if stored := version.contents.pictures.get(version.contents.listing.digests[row]):
            return stored
        try:
            return encode_thumbnail(load_pixels(version.contents.get_image(row))[0])
        except PhotoError:  # Its message has the photo's path, which shoppers must not see.
            raise PhotoError(f"The catalogue has no picture of {item_id}. Update it.") from None

    def worn_in(self, frame: Photo) -> Encoded:
        """What the most prominent person wears, to pass to `score`, `complete` or `swap`."""
        if (outfit := self._pipeline.worn.encode(frame)) is None:
            raise OccasionError(f"Nobody was found in {get_source_path(frame) or 'the photo'}.")
        return outfit.garments

    def score(
        self,
        ids: Images | Encoded,
        occasion: str | None = None,
        *,
        weather: Weather | None = None,
        department: str | None = None,
    ) -> Result:
        """`department` changes no score. It is accepted so that all calls share their keywords."""
        if department is not None:
            parse_department(department)
        question = self._outfit_scorer.parse_question(occasion, weather)
        encoded = (
            ids
            if isinstance(ids, Encoded)
            else self._version.resolve_items(collect_outfit_items(ids))
        )
        return self._outfit_scorer.build_result(encoded, question)

    def fill(
        self,
        images: Images,
        choices: Images,
        occasion: str | None = None,
        *,
        weather: Weather | None = None,
    ) -> list[Choice]:
        """Like `Scorer.fill`, with ids among the images and the choices."""
        question = self._outfit_scorer.parse_question(occasion, weather)
        given = collect_outfit_items(images, reserved_count=1)
        return self._outfit_scorer.rank_choices(
            self._version.resolve_items(given + collect_choice_items(choices)), len(given), question
        )

    def try_on(
        self,
        images: Images | Encoded,
        ids: Images,
        occasion: str | None = None,
        *,
        weather: Weather | None = None,
    ) -> TryOn:
        """Score the outfit with the products `ids`, in place of the pieces with their roles."""
        question = self._outfit_scorer.parse_question(occasion, weather)
        products = self._version.resolve_items(collect_outfit_items(ids))
        outfit = _resolve_outfit(self._version, images, len(products))
        removed = list_replaced(outfit.items, products.items)
        kept = outfit.take([index for index in range(len(outfit)) if index not in removed])
        result = self._outfit_scorer.build_result(Encoded.join([kept, products]), question)
        return TryOn(result, [outfit.items[index] for index in removed])

    def complete(
        self,
        images: Images | Encoded = (),
        occasion: str | None = None,
        top: int = 5,
        where: Where | None = None,
        *,
        weather: Weather | None = None,
        department: str | None = None,
        budget: float | None = None,
        exclude: Iterable[str] = (),
        include: Iterable[str] = (),
        day: datetime.date | None = None,
    ) -> list[Look]:
        """Whole outfits that work around the given pieces, best first.

        `budget` limits a look's `total`. `include` admits swimwear, underwear or nightwear.
        From nothing, looks vary with the `day`, which is today unless it is given.
        """
        question = self._outfit_scorer.parse_question(occasion, weather)
        given = _resolve_outfit(version := self._version, images, MAX_ADDED_ITEMS)
        return create_request(
            version.candidate_index,
            given,
            question,
            where,
            department,
            budget,
            exclude,
            include,
            day,
        ).find_looks(_check_top(top))

    def swap(
        self,
        images: Images | Encoded,
        occasion: str | None = None,
        top: int = 5,
        where: Where | None = None,
        *,
        weather: Weather | None = None,
        department: str | None = None,
        budget: float | None = None,
        exclude: Iterable[str] = (),
        include: Iterable[str] = (),
    ) -> Swaps:
        """Single replacements after which the outfit works and is better, best first."""
        question = self._outfit_scorer.parse_question(occasion, weather)
        given = _resolve_outfit(version := self._version, images)
        request = create_request(
            version.candidate_index, given, question, where, department, budget, exclude, include
        )
        if len(request.garments) < 2:
            raise OccasionError("A swap needs at least two garments. For one, use complete.")
        return Adviser(request).find_swaps(_check_top(top))

    def get_advice(
        self,
        images: Images | Encoded,
        occasion: str | None = None,
        top: int = 4,
        where: Where | None = None,
        *,
        weather: Weather | None = None,
        department: str | None = None,
        budget: float | None = None,
        exclude: Iterable[str] = (),
        include: Iterable[str] = (),
        day: datetime.date | None = None,
    ) -> Advice:
        """The next step: an addition, one swap, two, a new look, or what the catalogue lacks."""
        question = self._outfit_scorer.parse_question(occasion, weather)
        given = _resolve_outfit(version := self._version, images)
        if not given.items:
            raise OccasionError("Advice needs at least one garment. For none, use complete.")
        request = create_request(
            version.candidate_index,
            given,
            question,
            where,
            department,
            budget,
            exclude,
            include,
            day,
        )
        return Adviser(request).build_advice(_check_top(top))

    def recommend(
        self,
        occasion: str | None = None,
        top: int = 3,
        where: Where | None = None,
        *,
        weather: Weather | None = None,
        department: str | None = None,
        budget: float | None = None,
        exclude: Iterable[str] = (),
        include: Iterable[str] = (),
        max_fraction: float | None = None,
    ) -> Iterator[Recommendation]:
        """Looks around each product that passes `where`, in the catalogue's order.

        No product is in more than `max_fraction` of all the looks. The default is 5%, and more
        for a product whose slot has too few others.
        """
        question = self._outfit_scorer.parse_question(occasion, weather)
        given = _resolve_outfit(version := self._version, ())
        request = create_request(
            version.candidate_index, given, question, where, department, budget, exclude, include
        )
        recommender = Recommender(request, _check_top(top), max_fraction)
        return recommender.list_recommendations(
            np.flatnonzero(version.compute_mask(where)).tolist()
        )

    def plan_outfits(
        self,
        occasions: str | Iterable[str | None],
        weather: Weather | Iterable[Weather | None] | None = None,
        minimize_items: bool = False,
        where: Where | None = None,
        *,
        department: str | None = None,
        budget: float | None = None,
        exclude: Iterable[str] = (),
        include: Iterable[str] = (),
        day: datetime.date | None = None,
    ) -> Plan:
        """One look a day, with no top twice while there are others.

        `occasions` and `weather` are each one value, or one a day. With `minimize_items`, the days
        share as many other pieces as they can. A plan varies with its first `day`.
        """
        questions = [
            self._outfit_scorer.parse_question(*pair) for pair in list_days(occasions, weather)
        ]
        given = _resolve_outfit(version := self._version, ())
        request = create_request(
            version.candidate_index,
            given,
            questions[0],
            where,
            department,
            budget,
            exclude,
            include,
            day,
        )
        return Planner(request, questions, minimize_items).create_plan()

    def sample_products(self, count: int, where: Where | None = None) -> list[CatalogItem]:
        """Products on offer, spread over categories and departments. They change daily."""
        version = self._version
        index = version.candidate_index
        offered = index.compute_offered_mask(version.compute_mask(where))
        day = datetime.date.today().toordinal()
        return version.get_items(index.sample_rows(offered, _check_top(count), day))

    def search(
        self,
        text_or_image: Photo | Item,
        occasion: str | None = None,
        top: int = 10,
        where: Where | None = None,
        *,
        weather: Weather | None = None,
        department: str | None = None,
    ) -> Matches:
        """Items that fit a description, or that look like a photo or another item."""
        query = text_or_image
        if isinstance(query, str) and query not in self and not is_path(query):
            return self.search_words(
                query, occasion, top, where, weather=weather, department=department
            )
        version = self._version
        question = self._outfit_scorer.parse_question(occasion, weather)
        encoded = version.resolve_items(convert_to_items([query]))
        encoded.require_garments([0])
        return version.search.find_similar(
            encoded.semantic[0], question, _check_top(top), where, department
        )

    def search_words(
        self,
        text: str,
        occasion: str | None = None,
        top: int = 10,
        where: Where | None = None,
        *,
        weather: Weather | None = None,
        department: str | None = None,
    ) -> Matches:
        """Like `search`, for untrusted text: it is never treated as a path."""
        return self._version.search.find_words(
            text, occasion, weather, _check_top(top), where, department
        )


def _create_empty_contents(scorer: Scorer) -> Contents:
    return Contents(Listing(model=compute_model_identity(get_pipeline(scorer).model)))


def open_for_update(scorer: Scorer, path: Path) -> Catalog:
    """Return a catalogue to call `update` on, even if `path` is absent or cannot be encoded."""
    if not path.exists():
        return Catalog(scorer, _create_empty_contents(scorer))
    try:
        return Catalog.load(scorer, path)
    except MissingPhotosError:
        return Catalog(scorer, read_contents(path))
