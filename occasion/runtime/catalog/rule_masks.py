"""Resolves a shop's rules into masks over one version of a catalogue."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from occasion.runtime.catalog.lookup import Lookup
from occasion.runtime.errors import OccasionError
from occasion.runtime.outfit.shop_rules import Rules, Selector
from occasion.runtime.support.arrays import Bools, Floats, Ints


@dataclass(frozen=True)
class RuleMasks:
    """Each array has one value per catalogue row."""

    excluded: Bools
    boosts: Floats  # the product of the factors that apply; 1 for none
    pins: list[tuple[Bools, Bools | None]]  # products, and partners or None for every look
    never_pairs: list[tuple[Bools, Bools]]

    def take(self, rows: Ints | Bools) -> "RuleMasks":
        """The masks for a copy of the catalogue, which may lack the columns that rules name."""
        return RuleMasks(
            self.excluded[rows],
            self.boosts[rows],
            [
                (first[rows], None if second is None else second[rows])
                for first, second in self.pins
            ],
            [(first[rows], second[rows]) for first, second in self.never_pairs],
        )


def build_rule_masks(lookup: Lookup) -> RuleMasks:
    rules, select = lookup.outfit_scorer.rules or Rules(), partial(_select_rows, lookup)
    excluded = select(())
    for exclusion in rules.exclude:
        excluded |= select(exclusion.products)
    boosts = np.ones(len(excluded), np.float32)
    for boost in rules.boost:
        boosts[select(boost.products)] *= boost.factor
    return RuleMasks(
        excluded,
        boosts,
        [(select(p.products), select(p.partners) if p.partners else None) for p in rules.pin],
        [(select(pair.products), select(pair.partners)) for pair in rules.never_pair],
    )


def _select_rows(lookup: Lookup, selector: Selector) -> Bools:
    """An id that the catalogue lacks selects nothing, because products leave a feed daily."""
    mask = np.zeros(len(lookup.rows), bool)
    if not isinstance(selector, dict):
        mask[[lookup.get_row(item) for item in selector if lookup.has_item(item)]] = True
        return mask
    try:
        return lookup.filters.compute_mask(selector, hide=False) if lookup.rows else mask
    except OccasionError as error:
        raise OccasionError(f"The rules select products by {selector}. {error}") from error
