"""Compares the cells of one attribute with the values of a filter."""

import operator
import re
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from occasion.runtime.catalog.numbers import parse_number
from occasion.runtime.catalog.sizes import (
    expand_sizes,
    get_size_system,
    may_convert,
    normalize_size,
)
from occasion.runtime.errors import OccasionError
from occasion.runtime.support.arrays import Bools, Floats
from occasion.runtime.support.directories import normalize_unicode

_COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_BOUND = re.compile(r"([<>]=?)\s*(.+)")
_BARE_NUMBER = re.compile(r"[+-]?(0|[1-9]\d*)([.,]\d+)?")
_SEPARATORS = re.compile(r"[|,;/>]")
_BOOLEAN_ALIASES = {"true": "yes", "false": "no"}


def _normalize_value(text: str) -> str | float:
    """19.9 is 19.90, but the size 00 is not 0, and 32A is not 32B."""
    text = " ".join(normalize_unicode(text).split()).casefold()
    number = parse_number(text) if _BARE_NUMBER.fullmatch(text) else None
    return _BOOLEAN_ALIASES.get(text, text) if number is None else number


class Column:
    """One attribute, with each distinct cell parsed once."""

    def __init__(self, name: str, cells: Sequence[str]) -> None:
        distinct: dict[str, int] = {}
        self._name = name
        self._codes = np.array([distinct.setdefault(cell, len(distinct)) for cell in cells], int)
        self._cells = list(distinct)

    @cached_property
    def _numbers(self) -> Floats:
        money = "price" in self._name or "cost" in self._name
        return np.array([parse_number(cell, money) for cell in self._cells], float)

    def get_numbers(self) -> Floats:
        """Each item's number, or NaN."""
        return self._numbers[self._codes]

    @cached_property
    def _codes_by_value(self) -> dict[str | float, list[int]]:
        codes_by_value: dict[str | float, list[int]] = {}
        for code, cell in enumerate(self._cells):
            parts: set[str | float] = {_normalize_value(cell)}
            if "size" in self._name:
                parts |= expand_sizes(cell)
            elif "price" in self._name and not np.isnan(self._numbers[code]):
                parts.add(float(self._numbers[code]))
            elif isinstance(_normalize_value(cell), str):
                parts |= {_normalize_value(part) for part in _SEPARATORS.split(cell)}
            for part in parts:
                codes_by_value.setdefault(part, []).append(code)
        return codes_by_value

    @cached_property
    def _sizes(self) -> list[dict[str, str]]:
        """Each cell's sizes that have a known system, with that system."""
        return [
            {size: system for size in expand_sizes(cell) if (system := get_size_system(size))}
            for cell in self._cells
        ]

    def uses_other_system(self, requested: Sequence[str], is_clothes: bool) -> Bools:
        """Cells that the `requested` sizes cannot rule out, because they are of another system."""
        sizes = [normalize_size(_BOUND.sub(r"\2", value)) for value in requested]
        systems = set(map(get_size_system, sizes))
        is_other = [
            bool(cell)
            and "" not in systems
            and systems.isdisjoint(own.values())
            and (not (is_clothes and own) or any(may_convert(a, b) for a in sizes for b in own))
            for cell, own in zip(self._cells, self._sizes, strict=True)
        ]
        return np.array(is_other, bool)[self._codes]

    def matches(self, requested: Sequence[str]) -> Bools:
        """Any of the plain values, and all bounds. A cell that is no number passes no bound."""
        bounds = [bound for value in requested if (bound := _BOUND.fullmatch(value))]
        values = [value for value in requested if not _BOUND.fullmatch(value)]
        passes = np.full(len(self._cells), bool(bounds) and not values)
        for value in values:
            normalize = normalize_size if "size" in self._name else _normalize_value
            passes[self._codes_by_value.get(normalize(value), [])] = True
        for bound in bounds:
            if (limit := parse_number(bound[2])) is None:
                raise OccasionError(
                    f"Cannot compare {self._name} with {bound[2]!r}, which is not a plain number. "
                    "Write numbers like 1250 or 19.99."
                )
            passes &= _COMPARISONS[bound[1]](self._numbers, limit)
        return passes[self._codes]
