"""Finds a catalogue's items by id and by filter."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from numbers import Integral

import numpy as np

from occasion.runtime.catalog.filters import Filters, Where
from occasion.runtime.catalog.store import Contents
from occasion.runtime.errors import OccasionError
from occasion.runtime.images.photos import Item
from occasion.runtime.model.labels import DEPARTMENTS
from occasion.runtime.model.statements import UNISEX, Statement
from occasion.runtime.outfit.encoded import Encoded, create_neutral_biases
from occasion.runtime.outfit.inputs import parse_item_statements
from occasion.runtime.pipeline import Pipeline
from occasion.runtime.result import ResultItem
from occasion.runtime.support.arrays import Bools, Floats, Ints
from occasion.runtime.support.directories import PHOTO_SUFFIXES, normalize_unicode


@dataclass(frozen=True)
class CatalogItem(ResultItem):
    attributes: dict[str, str] = field(default_factory=dict)


_UNNAMED_ITEM = ResultItem(None, None, None)


class Lookup:
    """One version of the contents, with the indexes that are derived from it.

    `default_filters` apply to each key that a request does not filter on. A public lookup gives no
    item's photo path or URL.
    """

    def __init__(
        self,
        pipeline: Pipeline,
        contents: Contents,
        default_filters: Mapping[str, list[str]] | None = None,
        is_public: bool = False,
    ) -> None:
        self.contents = contents
        self.arrays = contents.arrays
        self.outfit_scorer = pipeline.outfit_scorer
        self.is_public = is_public
        self.rows = {normalize_unicode(item): row for row, item in enumerate(contents.listing.ids)}
        self._pipeline = pipeline
        self._default_filters = dict(default_filters or {})

    @cached_property
    def filters(self) -> Filters:
        decoder = self.outfit_scorer.decoder
        return Filters(
            self.contents.listing.attributes,
            self.arrays["categories"],
            self.outfit_scorer.manifest,
            partial(decoder.select_labels, self.arrays["traits"], self.arrays["categories"]),
        )

    @cached_property
    def _alias_rows(self) -> dict[str, int]:
        """Map variants' and parents' SKUs to rows. One that colours share maps to the first."""
        listing = self.contents.listing
        rows: dict[str, int] = {}
        for column in (listing.attributes.get("skus", ()), listing.groups):
            for row, cell in enumerate(column):
                for alias in cell.split("|"):
                    rows.setdefault(normalize_unicode(alias), row)
        return rows

    def parse_filters(self, where: Where | None) -> dict[str, list[str]]:
        return self._default_filters | self.filters.resolve_filters(where)

    def get_prices(self, where: Where | None) -> Floats:
        """Each item's price in the size that `where` asks for, else its lowest; NaN without one."""
        return self.filters.compute_prices(where)

    def compute_mask(self, where: Where | None) -> Bools:
        return self.filters.compute_mask(self.parse_filters(where))

    def has_item(self, item_id: object) -> bool:
        text = _normalize_id(item_id)
        return bool(text) and (text in self.rows or text in self._alias_rows)

    def get_row(self, item_id: object) -> int:
        if not self.has_item(item_id):
            raise OccasionError(
                f"The catalogue has no item {item_id!r}. Check the id, or update the catalogue."
            )
        text = _normalize_id(item_id)
        return self.rows[text] if text in self.rows else self._alias_rows[text]

    def get_items(self, rows: list[int]) -> list[CatalogItem]:
        listing = self.contents.listing
        descriptions = self.outfit_scorer.decoder.describe_items(
            self.arrays["traits"][rows], self.arrays["categories"][rows]
        )
        items = []
        for row, description in zip(rows, descriptions, strict=True):
            attributes = {
                key: cells[row] for key, cells in listing.attributes.items() if cells[row]
            }
            # A model may have no departments, and formats 1 and 2 have none in their traits.
            department = attributes.get("department")
            if department in DEPARTMENTS or (
                department == UNISEX and not description["department"]
            ):
                description["department"] = department
            source = None if self.is_public else self.contents.get_image(row)
            items.append(
                CatalogItem(source, listing.ids[row], **description, attributes=attributes)
            )
        return items

    def get_encoded(self, rows: list[int] | Ints, named: bool = True) -> Encoded:
        """`named=False` skips the costly item descriptions, which the head does not need."""
        return Encoded(
            items=list(self.get_items(list(rows))) if named else [_UNNAMED_ITEM] * len(rows),
            embeddings=self.arrays["embeddings"][rows],
            semantic=self.arrays["semantic"][rows],
            categories=self.arrays["categories"][rows],
            likeliest=self.arrays["seen_as"][rows],
            traits=self.arrays["traits"][rows],
            fingerprints=self.arrays["fingerprints"][rows],
            worn=np.zeros(len(rows), bool),
            biases=create_neutral_biases(len(rows), self.outfit_scorer.manifest),
        )

    def resolve_items(self, items: Sequence[Item]) -> Encoded:
        """A string is an id if the catalogue has it, and otherwise a path."""
        id_indices: list[int] = []
        photo_indices: list[int] = []
        for index, item in enumerate(items):
            text = _normalize_id(item.image)
            is_id = text and (self.has_item(text) or not is_path(str(item.image)))
            (id_indices if is_id else photo_indices).append(index)
        parts = [self._encode_ids([items[index] for index in id_indices])]
        if photo_indices:
            parts.append(self._pipeline.photos.encode([items[index] for index in photo_indices]))
        return Encoded.join(parts).take(np.argsort(id_indices + photo_indices).tolist())

    def _encode_ids(self, items: Sequence[Item]) -> Encoded:
        """What an `Item` states outranks what the catalogue stores."""
        rows = [self.get_row(item.image) for item in items]
        encoded, decoder = self.get_encoded(rows), self.outfit_scorer.decoder
        statements = parse_item_statements(items, self.outfit_scorer.manifest)
        for index, (row, statement) in enumerate(zip(rows, statements, strict=True)):
            if not any(statement):
                continue
            stored = Statement.parse(self.contents.listing.allowed[row])
            traits, categories = decoder.apply_statements(
                self.arrays["photo_traits"][[row]], [statement.override(stored)]
            )
            encoded.traits[index], encoded.categories[index] = traits[0], categories[0]
            (description,) = decoder.describe_items(traits, categories)
            encoded.items[index] = replace(encoded.items[index], **description)
        return encoded


def _normalize_id(item_id: object) -> str:
    """An id may be an integer. Return "" for a value of any other type than that or str."""
    return normalize_unicode(str(item_id)) if isinstance(item_id, str | Integral) else ""


def is_path(text: str) -> bool:
    return os.path.splitext(text)[1].lower() in PHOTO_SUFFIXES or os.path.isfile(text)
