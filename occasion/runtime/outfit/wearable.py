"""Applies the rules of dress that depend on an item's kind or category, where that is certain."""

from collections.abc import Sequence
from itertools import accumulate, chain
from typing import NamedTuple

import numpy as np

from occasion.runtime.outfit.attributes import AttributeDecoder
from occasion.runtime.outfit.dress_rules import FORMALITY, SUIT, UNDRESSED_KINDS, WEARING_LIMITS
from occasion.runtime.support.arrays import Bools, Floats, Ints

_NUMBER_WORDS = {2: "two", 3: "three", 4: "four", 5: "five", 6: "six"}


class Excess(NamedTuple):
    rows: list[int]
    phrase: str  # such as "three bottoms"


class KindRules:
    """The kinds that the head's training outfits lack: suits, and underwear and the like."""

    def __init__(self, decoder: AttributeDecoder, occasions: Sequence[str]) -> None:
        self._decoder = decoder
        self._suit = decoder.build_selector("kind", SUIT)
        self._undressed = np.stack([decoder.build_selector("kind", k) for k in UNDRESSED_KINDS], 1)
        # [kinds, O]. No rule applies to an occasion that a model's owner added.
        self._is_unsuited = np.array(
            [
                [name in FORMALITY and name not in suited for name in occasions or ("",)]
                for suited in UNDRESSED_KINDS.values()
            ],
            np.float32,
        )

    def get_head_categories(self, traits: Floats, categories: Ints) -> Ints:
        """The head takes an all-body item for a dress, so a suit is passed as outerwear."""
        names = self._decoder.labels["category"]
        is_suit = np.einsum("nt,t->n", traits, self._suit) > 0.5
        if not is_suit.any() or "outerwear" not in names:
            return categories
        return np.where(is_suit, names.index("outerwear"), categories)

    def find_unsuited_occasions(self, traits: Floats) -> Bools:
        """[N, O]: whether an item is of a kind that cannot be worn to an occasion."""
        probabilities = np.einsum("nt,tk->nk", traits, self._undressed) @ self._is_unsuited
        is_unsuited: Bools = probabilities >= self._decoder.thresholds.undressed_from
        return is_unsuited


class WearingRules:
    def __init__(self, decoder: AttributeDecoder) -> None:
        self._selectors = np.stack(
            [decoder.build_selector(limit.trait, *limit.labels) for limit in WEARING_LIMITS], axis=1
        )
        self._item_from = decoder.thresholds.excess_item_from
        self._mean_from = decoder.thresholds.excess_mean_from
        # Below this sum of probabilities, an outfit cannot exceed the limit and is not checked.
        self._total_from = self._mean_from * np.array([x.max_count + 1 for x in WEARING_LIMITS])

    def find_excesses(self, traits: Floats, outfits: Sequence[Sequence[int]]) -> dict[int, Excess]:
        """The first exceeded limit of each outfit that exceeds any, by index in `outfits`."""
        probabilities = np.einsum("nt,tl->nl", traits, self._selectors)
        starts = list(accumulate(map(len, outfits[:-1]), initial=0))
        totals = np.add.reduceat(probabilities[list(chain.from_iterable(outfits))], starts)
        excesses: dict[int, Excess] = {}
        for index, column in np.argwhere(totals >= self._total_from).tolist():
            limit, rows = WEARING_LIMITS[column], np.array(outfits[index])
            highest = np.sort(probabilities[rows, column])[-limit.max_count - 1 :]
            if highest[0] >= self._item_from and highest.mean() >= self._mean_from:
                members = rows[probabilities[rows, column] >= self._item_from].tolist()
                number = _NUMBER_WORDS.get(len(members), len(members))
                excesses.setdefault(index, Excess(members, f"{number} {limit.plural}"))
        return excesses
