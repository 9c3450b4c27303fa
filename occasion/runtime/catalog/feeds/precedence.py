"""Combines a product's columns and title into one statement. A column outranks the title."""

import re
from collections.abc import Mapping
from functools import lru_cache

from occasion.runtime.catalog.feeds.classify import find_shelved_garment
from occasion.runtime.model.colours import find_colours
from occasion.runtime.model.garment_words import (
    CATEGORY_BY_KIND,
    Garment,
    find_garment,
    find_titled_garment,
    fits_categories,
    narrow_garment,
)
from occasion.runtime.model.labels import DEPARTMENTS, normalize_label
from occasion.runtime.model.statements import UNISEX, Statement, find_exact_kind

# Unmapped columns that name a finer category than `category` does.
_SUBCATEGORY_COLUMNS = ("article_type", "product_type", "type", "subcategory", "sub_category")
_FIRST_SENTENCE = re.compile(r"[^.!?\n]{0,200}")
_DEPARTMENT_CHOICES = {name: (name,) for name in DEPARTMENTS} | {UNISEX: (UNISEX, *DEPARTMENTS)}
# By `wear`: its kinds, and the everyday kinds that stand for one of them.
_WEAR_KINDS = {
    "swimwear": ("swimsuit", "bikini top", "swim bottoms"),
    "underwear": ("briefs", "bra", "bodysuit"),
    "nightwear": ("pyjamas",),
}
_WEAR_SYNONYMS = {
    "swimwear": dict.fromkeys(("top", "vest top", "bra"), "bikini top")
    | dict.fromkeys(("shorts", "briefs"), "swim bottoms")
    | {"bodysuit": "swimsuit", "suit": "swimsuit"},
    "underwear": {"shorts": "briefs", "trousers": "briefs"},
    "nightwear": dict.fromkeys(
        ("top", "t-shirt", "shirt", "vest top", "trousers", "shorts", "dress", "gown", "suit"),
        "pyjamas",
    ),
}
_KIND_LABELS = frozenset(map(normalize_label, CATEGORY_BY_KIND))


def get_title(attributes: Mapping[str, str]) -> str:
    """The title, or else the description's first sentence, without the brand's name."""
    title = attributes.get("title")
    if not title and (match := _FIRST_SENTENCE.match(attributes.get("description", ""))):
        title = match[0]
    title, brand = (title or "").casefold(), attributes.get("brand", "").casefold()
    return f" {title} ".replace(f" {brand} ", " ") if brand else title


class StatementReader:
    def __init__(self, categories: tuple[str, ...], kind_categories: Mapping[str, str]) -> None:
        """The arguments are the model's labels, which a cell may name exactly."""
        self._categories = categories
        self._kind_categories = kind_categories
        self._read_columns = lru_cache(maxsize=4096)(self._combine_columns)

    def _combine_columns(self, kind: str, *shelves: str) -> tuple[Garment, bool]:
        """The garment, and whether `kind` is a label, which nothing else then refines."""
        garment = find_exact_kind(kind, self._kind_categories)
        is_exact = bool(garment.kinds)
        for shelf in filter(None, (kind, *shelves)):
            if (label := normalize_label(shelf)) in self._categories:
                shelved = Garment((label,))
            else:
                shelved = find_shelved_garment(shelf)
            garment = narrow_garment(garment, shelved, is_exact)
        return garment, is_exact

    def find_garments(
        self, attributes: Mapping[str, str], taxonomy: str = ""
    ) -> tuple[Garment, Garment]:
        """What the columns say, narrowed by the title, and what the title alone says."""
        subcategories = (attributes[name] for name in _SUBCATEGORY_COLUMNS if name in attributes)
        garment, is_exact = self._read_columns(
            attributes.get("kind", ""),
            *subcategories,
            attributes.get("shop_category", ""),
            taxonomy,
        )
        find_named = find_titled_garment if attributes.get("title") else find_garment
        titled = find_named(get_title(attributes))
        return narrow_garment(garment, titled, is_exact) if garment.categories else garment, titled


def create_statement(attributes: Mapping[str, str], shelved: Garment, titled: Garment) -> Statement:
    is_exact = normalize_label(attributes.get("kind", "")) in _KIND_LABELS
    wear = "" if is_exact else attributes.get("wear", "")
    if wear and shelved.categories == ("accessory",):  # "Underwear & Socks"
        shelved = Garment()
    garment = shelved if shelved.categories else titled
    if wear in _WEAR_KINDS:
        garment = _apply_wear(garment, wear)
    is_prose = not (shelved.categories or wear or attributes.get("title"))
    return Statement(
        () if is_prose else garment.categories,
        () if shelved.categories else garment.categories,
        garment.kinds,
        _find_column_colours(attributes.get("colour", "")) or find_colours(get_title(attributes)),
        _DEPARTMENT_CHOICES.get(attributes.get("department", ""), ()),
    )


_find_column_colours = lru_cache(maxsize=4096)(find_colours)


def _apply_wear(garment: Garment, wear: str) -> Garment:
    """A "top" among swimwear is a bikini top. A kaftan there remains a dress."""
    if not garment.categories:
        return Garment.from_kinds(_WEAR_KINDS[wear])
    if not garment.kinds:
        kinds = (kind for kind in _WEAR_KINDS[wear] if fits_categories(kind, garment.categories))
        return garment._replace(kinds=tuple(kinds))
    if synonym := _WEAR_SYNONYMS[wear].get(garment.kinds[0]):
        if fits_categories(synonym, garment.categories):
            return garment._replace(kinds=(synonym,))
        return Garment.from_kinds([synonym])
    return garment
