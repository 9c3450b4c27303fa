"""Converts the `images` argument of the public API to lists of items."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from occasion.runtime.errors import NoGarmentError, OccasionError
from occasion.runtime.images.photos import Item, Photo, copy_photo, get_source_path
from occasion.runtime.model.manifest import MAX_ITEMS, Labels
from occasion.runtime.model.statements import STATED_FIELDS, Statement, parse_statement

Images = Photo | Item | Iterable[Photo | Item]


def convert_to_items(images: Images, max_count: int | None = None) -> list[Item]:
    """Accepts a single image too. At most `max_count` items are read from a generator."""
    if _is_one_image(images):
        return [_convert_to_item(images)]
    if isinstance(images, list | tuple | np.ndarray):
        return [_convert_to_item(image) for image in images]
    return [_copy_item(_convert_to_item(image)) for image in islice(images, max_count)]  # type: ignore[arg-type]


def _is_one_image(images: Images) -> bool:
    if isinstance(images, np.ndarray):
        return images.ndim != 4
    is_encoded = isinstance(images, str | bytes | bytearray | memoryview) or hasattr(images, "read")
    return is_encoded or not isinstance(images, Iterable)


def _convert_to_item(image: Any) -> Item:
    return image if isinstance(image, Item) else Item(image)


def _copy_item(item: Item) -> Item:
    """A generator may overwrite the buffer that it yielded with its next frame."""
    return replace(item, image=copy_photo(item.image))


def _get_stated_values(item: Item) -> list[str | None]:
    return [getattr(item, name) for name in STATED_FIELDS]


def parse_item_statements(items: Iterable[Item], labels: Labels) -> list[Statement]:
    return [parse_statement(labels, *_get_stated_values(item)) for item in items]


def collect_outfit_items(images: Images, reserved_count: int = 0) -> list[Item]:
    """The items of one outfit, which must leave space for `reserved_count` more."""
    items = convert_to_items(images, max_count=MAX_ITEMS + 1)
    if not items:
        raise NoGarmentError("The outfit is empty. Give one photo of each garment.")
    check_size(len(items) + reserved_count)
    return items


def collect_choice_items(choices: Images) -> list[Item]:
    if not (items := convert_to_items(choices)):
        raise OccasionError("There are no choices to fill the blank from.")
    return items


def check_size(count: int) -> None:
    if count > MAX_ITEMS:
        raise OccasionError(
            f"An outfit has at most {MAX_ITEMS} items, and this one has more. "
            "Score several outfits separately, for instance as one directory each."
        )


def deduplicate_items(outfits: Iterable[Images]) -> tuple[list[Item], list[list[int]]]:
    """The distinct items, and each outfit as a list of indices into them."""
    if isinstance(outfits, str | bytes) or not isinstance(outfits, Iterable):
        raise OccasionError("score_many takes a list of outfits, each a list of images.")
    items: list[Item] = []
    indices: dict[tuple[object, ...], int] = {}
    rows: list[list[int]] = []
    for outfit in outfits:
        rows.append([])
        for item in collect_outfit_items(outfit):
            if not isinstance(outfits, list | tuple):
                item = _copy_item(item)
            source = get_source_path(item.image) or id(item.image)
            key = source, item.id, *map(repr, _get_stated_values(item))
            if key not in indices:
                indices[key] = len(items)
                items.append(item)
            rows[-1].append(indices[key])
    return items, rows
