"""A data set: `items.csv` and `outfits.csv` in one directory."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from occasion.data.products import PRODUCT_COLUMNS, Product, get_product_table_path, read_products
from occasion.runtime.errors import OccasionError
from occasion.runtime.model.labels import FLAWS, WEATHERS, normalize_label
from occasion.runtime.model.manifest import MAX_ITEMS
from occasion.runtime.support.directories import find_table
from occasion.runtime.support.table import Row, read_table, write_table

SPLITS = ("train", "valid", "test")
_SPLIT_ALIASES = {"training": "train", "val": "valid", "validation": "valid", "testing": "test"}
_OUTFIT_COLUMNS = ("outfit_id", "split", "occasion", "also_suits", "items")
_JUDGEMENT_COLUMNS = ("rating", "weather", "flaw", "weakest")
_KNOWN_COLUMNS = frozenset(_OUTFIT_COLUMNS + _JUDGEMENT_COLUMNS)
_RANK_COUNT = 3
RATINGS = range(1, 6)
FAILS, PASSES = 2, 4


@dataclass(frozen=True, slots=True)
class Outfit:
    id: str
    items: tuple[str, ...]
    split: str | None = None
    occasion: str | None = None
    also_suits: tuple[str, ...] = ()
    attributes: dict[str, str] = field(default_factory=dict)
    line: int | None = None
    rating: int | None = None  # 1 absurd, 2 a clash, 3 a little off, 4 fine, 5 a stylist's
    weather: str | None = None
    flaw: str | None = None
    weakest: str | None = None  # the id of the item to replace first

    @property
    def is_good(self) -> bool:
        """Unrated outfits count as good, because a stylist composed them."""
        return self.rating is None or self.rating >= PASSES

    @property
    def is_bad(self) -> bool:
        return self.rating is not None and self.rating <= FAILS

    def is_valid_with(self, items: tuple[str, ...]) -> bool:
        """Return whether the labels hold for this subset: two items or more, with `weakest`."""
        return len(items) >= 2 and self.weakest in (None, *items)

    def suits(self, occasion: str) -> bool:
        """Return whether the outfit is labelled with `occasion`. A bad outfit suits none."""
        return not self.is_bad and occasion in (self.occasion, *self.also_suits)


@dataclass(frozen=True)
class Problem:
    file: Path
    line: int | None
    text: str
    fatal: bool = True  # whether it prevents training

    def __str__(self) -> str:
        return f"{self.file}{f', row {self.line}' if self.line else ''}: {self.text}"


@dataclass
class Dataset:
    directory: Path
    products: dict[str, Product]
    outfits: list[Outfit]
    problems: list[Problem] = field(default_factory=list)
    parts: tuple["Dataset", ...] = ()  # the sources of a joined data set

    @cached_property
    def outfit_table_path(self) -> Path:
        return find_table(self.directory, "outfits") or self.directory / "outfits.csv"

    def split(self, name: str | None) -> list[Outfit]:
        return [outfit for outfit in self.outfits if outfit.split == name]

    def get_photo_path(self, item_id: str) -> Path:
        product = self.products[item_id]
        if product.image is None:
            raise OccasionError(
                f"{get_product_table_path(self.directory)}, row {product.line}: no image."
            )
        return product.image


def collect_item_ids(outfits: Iterable[Outfit]) -> list[str]:
    return list(dict.fromkeys(item for outfit in outfits for item in outfit.items))


def normalize_split(text: str) -> str | None:
    return _SPLIT_ALIASES.get(normalize_label(text), normalize_label(text)) or None


def read_dataset(directory: Path) -> Dataset:
    """Read the valid rows, and record the invalid ones in `Dataset.problems`."""
    if (outfit_table_path := find_table(directory, "outfits")) is None:
        raise OccasionError(f"{directory} is not a data set: it has no outfits.csv.")
    dataset = Dataset(directory, {}, [])
    for product in read_products(directory):
        first = dataset.products.setdefault(product.id, product)
        if first is not product:
            is_identical = (first.image, first.category) == (product.image, product.category)
            text = f"the id {product.id!r} is already used for {first.image}"
            path = get_product_table_path(directory)
            dataset.problems.append(Problem(path, product.line, text, fatal=not is_identical))
    for row in read_table(outfit_table_path, "items"):
        outfit = parse_outfit(row)
        errors = list(_validate_outfit(outfit, row, dataset))
        dataset.problems += [Problem(outfit_table_path, row.line, *error) for error in errors]
        if len(outfit.items) >= 2 and not any(is_fatal for _, is_fatal in errors):
            dataset.outfits.append(outfit)
    return dataset


def load_dataset(directory: Path) -> Dataset:
    dataset = read_dataset(directory)
    raise_for_fatal_problems(dataset.problems)
    return dataset


def raise_for_fatal_problems(problems: Iterable[Problem]) -> None:
    if fatal := [problem for problem in problems if problem.fatal]:
        suffix = f" (and {len(fatal) - 1} more problems)" if len(fatal) > 1 else ""
        raise OccasionError(f"{fatal[0]}{suffix}. `occasion data check` lists every problem.")


def count_votes(ballots: Iterable[str]) -> list[str]:
    """Return occasions from best to worst, given rankings such as `work>casual`.

    They are sorted by the counts of rank 1, rank 2 and rank 3, and then by name.
    """
    counts: dict[str, list[int]] = defaultdict(lambda: [0] * _RANK_COUNT)
    for ballot in ballots:
        ranking = dict.fromkeys(filter(None, map(normalize_label, ballot.split(">"))))
        for rank, name in enumerate(list(ranking)[:_RANK_COUNT]):
            counts[name][rank] += 1
    return sorted(sorted(counts), key=counts.__getitem__, reverse=True)


def parse_outfit(row: Row) -> Outfit:
    outfit_id = row.get_id("outfit_id") or f"row-{row.line}"
    items = tuple(dict.fromkeys(row.split_cell("items")))
    split = normalize_split(row.get_text("split"))
    if row.cells.keys() <= {"outfit_id", "items", "split"}:  # fast path for large unlabelled sets
        return Outfit(outfit_id, items, split, line=row.line)
    labels = [normalize_label(name) for name in row.split_cell("occasion")]
    ranked = labels or count_votes(row.split_cell("votes"))[:_RANK_COUNT]
    others = [*ranked[1:], *map(normalize_label, row.split_cell("also_suits"))]
    return Outfit(
        id=outfit_id,
        items=items,
        split=split,
        occasion=ranked[0] if ranked else None,
        also_suits=tuple(name for name in dict.fromkeys(others) if name not in ranked[:1]),
        attributes={k: v for k, v in row.cells.items() if k not in _KNOWN_COLUMNS},
        line=row.line,
        rating=row.parse_integer("rating"),
        weather=normalize_label(row.get_text("weather")) or None,
        flaw=normalize_label(row.get_text("flaw")).replace("color", "colour") or None,
        weakest=row.get_id("weakest") or None,
    )


def _validate_outfit(outfit: Outfit, row: Row, dataset: Dataset) -> Iterator[tuple[str, bool]]:
    for item in outfit.items:
        if item not in dataset.products:
            hint = " (separate ids with |)" if any(separator in item for separator in ",; ") else ""
            yield f"unknown item {item!r}{hint}", True
    if outfit.split not in (None, *SPLITS):
        yield f"the split {row.get_text('split')!r} is not train, valid or test", True
    for message in validate_judgement(outfit, row):
        yield message, True
    if outfit.weakest not in (None, *outfit.items):
        yield f"the weakest piece {outfit.weakest!r} is not among the items", True
    if len(outfit.items) < len(row.split_cell("items")):
        yield "an item is listed twice and counts once", False
    if len(outfit.items) > MAX_ITEMS:
        yield f"more than {MAX_ITEMS} items", True
    if len(outfit.items) < 2:
        yield "fewer than two items, so the outfit is left out", False


def validate_judgement(outfit: Outfit, row: Row) -> Iterator[str]:
    if row.get_text("rating") and outfit.rating not in RATINGS:
        yield f"the rating {row.get_text('rating')!r} is not a whole number from 1 to 5"
    for column, allowed in (("weather", WEATHERS), ("flaw", FLAWS)):
        if getattr(outfit, column) not in (None, *allowed):
            yield f"the {column} {row.get_text(column)!r} is not one of: {', '.join(allowed)}"


def write_dataset(dataset: Dataset, directory: Path) -> None:
    """Write both tables into `directory`. Photos are referenced, not copied."""
    products = dataset.products.values()
    outfits = dataset.outfits
    base_directory = directory.resolve()

    def make_relative(image: Path | None) -> str | None:
        return Path(os.path.relpath(image, base_directory)).as_posix() if image else None

    keys = list(dict.fromkeys(key for product in products for key in product.attributes))
    product_rows = (
        [p.id, make_relative(p.image), p.category, p.description, *map(p.attributes.get, keys)]
        for p in products
    )
    write_table(directory / "items.csv", [*PRODUCT_COLUMNS, *keys], product_rows)
    keys = list(dict.fromkeys(key for outfit in outfits for key in outfit.attributes))
    filled_columns = [
        column for column in _JUDGEMENT_COLUMNS if any(getattr(o, column) for o in outfits)
    ]
    outfit_rows = (
        [o.id, o.split, o.occasion, "|".join(o.also_suits), "|".join(o.items)]
        + [str(getattr(o, column) or "") for column in filled_columns]
        + [o.attributes.get(key) for key in keys]
        for o in outfits
    )
    write_table(directory / "outfits.csv", [*_OUTFIT_COLUMNS, *filled_columns, *keys], outfit_rows)
