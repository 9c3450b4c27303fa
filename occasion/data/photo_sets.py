"""Photos that belong to no outfit: single garments, people with masks, and other things."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from occasion.data.dataset import (
    SPLITS,
    Outfit,
    collect_item_ids,
    load_dataset,
    normalize_split,
    parse_outfit,
    validate_judgement,
)
from occasion.data.products import Product, read_products, resolve_path_cell
from occasion.runtime.errors import OccasionError
from occasion.runtime.images.photos import load_photo
from occasion.runtime.model.colours import find_colour
from occasion.runtime.model.labels import DEPARTMENTS, normalize_label
from occasion.runtime.support.directories import find_table, resolve_listed_path
from occasion.runtime.support.table import read_table

BACKGROUND, PERSON = "background", "person"
_VALID_STRIDE = 12  # without a valid split, every n-th training photo is held out


@dataclass(frozen=True)
class LabelledPhoto:
    path: Path
    category: str | None = None
    mask: Path | None = None
    traits: dict[str, str] = field(default_factory=dict)  # kind, colour, pattern, department
    # The labels of a person's outfit. Its `items` is empty.
    outfit: Outfit = field(default_factory=lambda: Outfit("", ()))
    kinds: tuple[str, ...] = ()  # the kinds that it may be, where the source's label is coarse


def label_product_photo(product: Product) -> LabelledPhoto:
    """Return the product's photo and labels. `colour` falls back to the description."""
    labels = {
        name: normalize_label(product.attributes.get(name, ""))
        for name in ("pattern", "department")
    }
    labels["kind"] = product.attributes.get("kind", "").casefold()
    labels["colour"] = find_colour(product.attributes.get("colour") or product.description) or ""
    if labels["department"] not in DEPARTMENTS:
        del labels["department"]
    traits = {name: label for name, label in labels.items() if label}
    kinds = tuple(
        filter(None, map(str.strip, product.attributes.get("kinds", "").casefold().split("|")))
    )
    return LabelledPhoto(product.image or Path(), product.category, traits=traits, kinds=kinds)


def read_photo_set(directory: Path, split: str) -> list[LabelledPhoto]:
    """Read one split from a data set, a `photos.csv`, an `items.csv` or a plain directory."""
    by_split: dict[str, list[LabelledPhoto]] = {}
    for name, photo in _iterate_photos(directory):
        if normalize_split(name) not in (None, *SPLITS):
            raise OccasionError(f"The split {name!r} of {photo.path} is not train, valid or test.")
        by_split.setdefault(normalize_split(name) or "train", []).append(photo)
    if "valid" not in by_split:
        train = by_split.get("train", [])
        by_split["valid"] = train[_VALID_STRIDE - 1 :: _VALID_STRIDE]
        del train[_VALID_STRIDE - 1 :: _VALID_STRIDE]
    return by_split.get(split, [])


def _iterate_photos(directory: Path) -> Iterator[tuple[str, LabelledPhoto]]:
    if find_table(directory, "outfits"):
        dataset = load_dataset(directory)
        for split in dict.fromkeys(outfit.split for outfit in dataset.outfits):
            for item in collect_item_ids(o for o in dataset.outfits if o.split == split):
                yield split or "", label_product_photo(dataset.products[item])
    elif table_path := find_table(directory, "photos"):
        for row in read_table(table_path, "photo"):
            path = resolve_listed_path(directory, row.get_text("photo"))
            mask = resolve_path_cell(directory, row, "mask")
            photo = LabelledPhoto(path, mask=mask, outfit=parse_outfit(row))
            for message in validate_judgement(photo.outfit, row):
                raise OccasionError(f"{table_path}, row {row.line}: {message}.")
            yield row.get_text("split"), photo
    else:
        for product in read_products(directory):
            if product.image:
                yield product.attributes.get("split", ""), label_product_photo(product)


def read_mask_labels(directory: Path) -> dict[int, str]:
    """Map each mask value to a garment category, `person` (skin, hair) or `background`."""
    path = find_table(directory, "mask_labels") or directory / "mask_labels.csv"
    labels = {}
    for row in read_table(path, "value", "category"):
        if (value := row.parse_integer("value")) is None or not 0 <= value <= 255:
            raise OccasionError(f"{path}, row {row.line}: the value must be from 0 to 255.")
        labels[value] = normalize_label(row.get_text("category")) or BACKGROUND
    return labels


def load_masked(photo: LabelledPhoto) -> tuple[Image.Image, NDArray[np.uint8]]:
    """Return the decoded photo, and its mask resized to match."""
    image = load_photo(photo.path)
    if photo.mask is None:
        raise OccasionError(f"{photo.path} has no mask. Name one in the mask column of photos.csv.")
    try:
        with Image.open(photo.mask) as mask:
            values = np.asarray(mask.resize(image.size, Image.Resampling.NEAREST))
    except OSError as error:
        raise OccasionError(f"Cannot read the mask {photo.mask}: {error}.") from error
    if values.ndim != 2:
        raise OccasionError(f"{photo.mask} is in colour. Save masks as greyscale or palette PNGs.")
    return image, values.astype(np.uint8)
