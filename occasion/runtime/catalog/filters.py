"""`where`: which of a catalogue's items may be suggested."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property

import numpy as np

from occasion.runtime.catalog.column import Column
from occasion.runtime.catalog.feeds.formats import SHEET, get_heading_key, split_headings
from occasion.runtime.catalog.sizes import (
    ONE_SIZE,
)
from occasion.runtime.errors import OccasionError
from occasion.runtime.model.garment_words import get_model_kinds
from occasion.runtime.model.labels import get_label_index, normalize_label
from occasion.runtime.model.manifest import Labels
from occasion.runtime.model.statements import parse_colour, parse_kind
from occasion.runtime.support.arrays import Bools, Floats, Ints
from occasion.runtime.support.table import normalize_heading

Value = str | int | float | bool
Where = Mapping[str, Value | Iterable[Value]] | str | Sequence[str]
_ATTRIBUTE_ALIASES = {
    **{
        heading: name
        for name in ("title", "size", "colour", "department", "link", "price")
        for heading in split_headings(SHEET.headings[name])
    },
    "shoessize": "shoe_size",
    **dict.fromkeys(("quantity", "qty"), "stock"),
    **dict.fromkeys(("type", "producttype", "categories"), "shop_category"),
    **dict.fromkeys(("available", "availability"), "in_stock"),
}
_VALUE_ALIASES = {
    ("department", "male"): "men",
    ("department", "female"): "women",
    ("in_stock", "1"): "yes",
    ("in_stock", "0"): "no",
}
_HIDDEN_BY_DEFAULT = {"in_stock": "no", "age_group": "kids"}
_SEPARATELY_SIZED = ("shoes", "bag", "jewellery", "accessory")
_NOT = "!="
# The categories that each key gives the size of. Of two keys, the later one applies.
_CATEGORIES_BY_SIZE_KEY = {
    "top_size": ("top", "outerwear", "all-body"),
    "dress_size": ("all-body",),
    "bottom_size": ("bottom",),
    "shoe_size": ("shoes",),
}
_SIZE_KEYS = ("size", *_CATEGORIES_BY_SIZE_KEY)
_RESOLVED_TRAITS = ("kind", "colour")


def parse_where(options: Iterable[str]) -> dict[str, list[str]]:
    """From `size=S`, `size=M|L`, `kind!=skirt` and `price<=50` to what `where` takes."""
    where: dict[str, list[str]] = {}
    for option in options:
        if not (match := re.fullmatch(r"([^=<>]+?)(?:(!?=)(.+)|([<>].+))", option, re.DOTALL)):
            raise OccasionError(
                f"The filter {option!r} should look like size=M, size=S|M, kind!=skirt or price<50."
            )
        prefix = _NOT if match[2] == _NOT else ""
        values = (match[3] or match[4]).split("|")
        where.setdefault(match[1].strip(), []).extend(prefix + value for value in values)
    return where


def normalize_where(where: Where | None) -> dict[str, list[str]]:
    """Filters may also be written as on the command line."""
    if where is not None and not isinstance(where, Mapping):
        texts = where if isinstance(where, list | tuple) else [where]
        where = parse_where(str(text) for text in texts if text != "")
    filters: dict[str, list[str]] = {}
    for key, value in (where or {}).items():
        values = [value] if isinstance(value, str) or not isinstance(value, Iterable) else value
        filters.setdefault(normalize_heading(str(key)), []).extend(map(str, values))
    return filters


class Filters:
    def __init__(
        self,
        attributes: Mapping[str, Sequence[str]],
        categories: Ints,
        labels: Labels,
        select_labels: Callable[[str], Sequence[str | None]],
    ) -> None:
        """`select_labels` returns each item's resolved label of a trait."""
        self._attributes = attributes
        self._categories = categories
        self._labels = labels
        self._category_names = labels.categories
        self._select_labels = select_labels
        self._trait_columns: dict[str, Column] = {}
        self._columns: dict[str, Column] = {}

    def has_column(self, name: str) -> bool:
        return name in self._attributes

    def resolve_name(self, heading: str) -> str:
        """A feed's own heading, such as Color, still finds the column that it became."""
        return (
            heading
            if self.has_column(heading)
            else _ATTRIBUTE_ALIASES.get(get_heading_key(heading), heading)
        )

    def resolve_filters(self, where: Where | None) -> dict[str, list[str]]:
        filters: dict[str, list[str]] = {}
        for key, requested in normalize_where(where).items():
            filters.setdefault(self.resolve_name(key), []).extend(requested)
        return filters

    def get_column(self, name: str) -> Column:
        if not self.has_column(name):
            known = ", ".join(dict.fromkeys(["category", *self._list_traits(), *self._attributes]))
            raise OccasionError(f"The catalogue has no attribute {name!r}. It has: {known}.")
        if name not in self._columns:
            self._columns[name] = Column(name, self._attributes[name])
        return self._columns[name]

    def _list_traits(self) -> list[str]:
        return [name for name in _RESOLVED_TRAITS if name in self._labels.traits]

    def _select_categories(self, *names: str) -> Bools:
        return np.isin(
            self._categories, [i for i, name in enumerate(self._category_names) if name in names]
        )

    def compute_mask(self, where: Where | None, hide: bool = True) -> Bools:
        """The mask for `where`. With `hide`, sold-out and children's products need a filter."""
        filters = self.resolve_filters(where)
        mask = np.ones(len(self._categories), bool)
        for key, hidden in _HIDDEN_BY_DEFAULT.items():
            if hide and self.has_column(key) and key not in filters:
                mask &= ~self.get_column(key).matches([hidden])
        included: dict[str, list[str]] = {}
        for key, requested in filters.items():
            if excluded := [v.removeprefix(_NOT).strip() for v in requested if v.startswith(_NOT)]:
                mask &= ~self._match_values(key, excluded)
            if (values := [v for v in requested if not v.startswith(_NOT)]) or not excluded:
                included[key] = values
        for key, requested in included.items():
            if key not in _SIZE_KEYS:
                mask &= self._match_values(key, requested)
        passes_size = np.ones(len(mask), bool)
        for key in (key for key in _SIZE_KEYS if key in included):
            passes = self._match_size(key, included[key])
            if "price" in included and self.has_column("size_prices"):
                passes &= ~self._exceeds_price(included[key], included["price"])
            passes_size = np.where(self._select_sized(key), passes, passes_size)
        return mask & passes_size

    def _match_values(self, key: str, requested: Sequence[str]) -> Bools:
        if key == "category":
            return self._match_category(requested)
        if key in _SIZE_KEYS:
            return self._get_size_column(key).matches(requested) & self._select_sized(key)
        if key in self._list_traits():
            return self._match_trait(key, requested)
        values = [_VALUE_ALIASES.get((key, value.casefold()), value) for value in requested]
        return self.get_column(key).matches(values)

    def _match_trait(self, name: str, requested: Sequence[str]) -> Bools:
        """A label matches the resolved kind or colour. The shop's own word matches its column."""
        if name not in self._trait_columns:
            labels = [label or "" for label in self._select_labels(name)]
            self._trait_columns[name] = Column(name, labels)
        known = self._labels.traits[name]  # type: ignore[index]
        found = np.zeros(len(self._categories), bool)
        for value in requested:
            if self.has_column(name) and (own := self.get_column(name).matches([value])).any():
                found |= own
                if normalize_label(value) not in map(normalize_label, known):
                    continue
            try:
                if name == "colour":
                    found |= self._trait_columns[name].matches(parse_colour(value, self._labels))
                elif (garment := parse_kind(value, self._labels)).kinds:
                    found |= self._trait_columns[name].matches(
                        get_model_kinds(garment.kinds, known)
                    )
                else:
                    found |= self._select_categories(*garment.categories)
            except OccasionError:
                if not self.has_column(name):  # Otherwise it may be a word that has sold out.
                    raise
        return found

    def _match_category(self, requested: Sequence[str]) -> Bools:
        """One of the model's categories, or one of the shop's own."""
        found = np.zeros(len(self._categories), bool)
        for value in requested:
            is_model_category = normalize_label(value) in self._category_names
            is_shop_category = self.has_column("shop_category") and not is_model_category
            if (
                is_shop_category
                and (own := self.get_column("shop_category").matches([value])).any()
            ):
                found |= own
            else:
                found |= self._categories == get_label_index(
                    value, self._category_names, "category"
                )
        return found

    def _get_size_column(self, key: str) -> Column:
        return self.get_column(key if self.has_column(key) else "size")

    def _select_sized(self, key: str) -> Bools:
        """The items that a size key applies to."""
        if key == "size":
            return np.ones(len(self._categories), bool)
        members = self._select_categories(*_CATEGORIES_BY_SIZE_KEY[key])
        return members | ~self.get_column(key).matches([""]) if self.has_column(key) else members

    def _match_size(self, key: str, requested: Sequence[str]) -> Bools:
        """A size rules out only items that are sized in its own system, or not at all.

        The key `size` counts for shoes, bags and the like only if some of them come in it.
        """
        sizes = self._get_size_column(key)
        passes = sizes.matches(requested) | sizes.matches([ONE_SIZE])
        if key != "size":
            return passes | sizes.uses_other_system(requested, key != "shoe_size")
        masks_by_size = {value: sizes.matches([value]) for value in requested}
        clothes = ~self._select_categories(*_SEPARATELY_SIZED)
        shoes = self._select_categories("shoes")
        clothes_sizes = [
            size
            for size, rows in masks_by_size.items()
            if (rows & clothes).any() or not (rows & shoes).any()
        ]
        passes |= clothes & (sizes.uses_other_system(clothes_sizes, True) | (not clothes_sizes))
        for name in _SEPARATELY_SIZED:
            members = self._select_categories(name)
            own = [size for size, rows in masks_by_size.items() if (rows & members).any()]
            passes |= members & (sizes.uses_other_system(own, False) | sizes.matches([""]))
        return passes

    @cached_property
    def _variants(self) -> tuple[Ints, Column, Column]:
        listed = enumerate(self._attributes["size_prices"])
        pairs = [
            (row, *pair.rpartition("=")) for row, cell in listed if cell for pair in cell.split("|")
        ]
        rows, sizes, _, prices = zip(*pairs, strict=True) if pairs else ((), (), (), ())
        return np.array(rows, int), Column("size", sizes), Column("price", prices)

    def compute_prices(self, where: Where | None) -> Floats:
        """Each item's lowest price among the sizes that `where` asks for; NaN if it has none."""
        if not self.has_column("price"):
            return np.full(len(self._categories), np.nan)
        prices = self.get_column("price").get_numbers()
        filters = self.resolve_filters(where)
        for key in _SIZE_KEYS if self.has_column("size_prices") else ():
            if sizes := [size for size in filters.get(key, ()) if not size.startswith(_NOT)]:
                rows, size, price = self._variants
                selected = size.matches(sizes) & self._select_sized(key)[rows]
                prices[rows[selected]] = np.nan
                np.fmin.at(prices, rows[selected], price.get_numbers()[selected])
        return prices

    def _exceeds_price(self, sizes: Sequence[str], prices: Sequence[str]) -> Bools:
        """Products whose lowest price passes, but not that of the size which was asked for."""
        rows, size, price = self._variants
        in_size = size.matches(sizes)
        exceeds = np.zeros(len(self._categories), bool)
        exceeds[rows[in_size]] = True
        exceeds[rows[in_size & price.matches(prices)]] = False
        return exceeds
