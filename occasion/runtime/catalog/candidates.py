"""Selects the products that may fill a slot, by filter, department, occasion and weather."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from occasion.runtime.catalog import look_rules
from occasion.runtime.catalog.departments import UNKNOWN, Departments
from occasion.runtime.catalog.lookup import Lookup
from occasion.runtime.catalog.rule_masks import RuleMasks
from occasion.runtime.outfit import dress_rules
from occasion.runtime.outfit.question import Question
from occasion.runtime.support.arrays import Bools, Floats, Ints

_MIN_CANDIDATES = 6  # A confidence floor that leaves fewer candidates is lowered.
_MAX_POOL_SIZE = 1500  # per slot, in a request for one outfit
_LIKELY_FROM, _SURE_FROM = 0.5, 0.9
_BOTH_DEPARTMENTS_FROM = 0.3
NEVER_PAIR_CONFLICT = 100.0  # above any sum of conflicts between kinds


class CandidateIndex:
    """Per-product arrays for the look search. Built once for one version of a catalogue."""

    def __init__(self, lookup: Lookup, rules: RuleMasks) -> None:
        self.lookup = lookup
        self.rules = rules
        self.departments = Departments(lookup)
        self._kind_probabilities: dict[tuple[str, ...], Floats] = {}
        self._decoder = lookup.outfit_scorer.decoder
        manifest, arrays = lookup.outfit_scorer.manifest, lookup.arrays
        self.slot_names = (*manifest.categories, *look_rules.SLOT_KINDS)
        self.slots = self.compute_slots(arrays["traits"], arrays["categories"])
        self.slot_rows = {
            name: np.flatnonzero(self.slots == i) for i, name in enumerate(self.slot_names)
        }
        self.hints = self.compute_hints(arrays["embeddings"])
        self.confidences = arrays["traits"][np.arange(len(self.slots)), arrays["categories"]]
        wear = np.array(lookup.contents.listing.attributes.get("wear", ""), str)
        self.wear_masks = {
            name: (wear == name) | (self.get_kind_probabilities(kinds) >= _LIKELY_FROM)
            for name, kinds in look_rules.WEAR_KINDS.items()
        }
        kinds = self._decoder.labels.get("kind", ())
        self._kind_conflicts = np.zeros((len(kinds), len(kinds)), np.float32)
        for first, second in look_rules.CONFLICTING_KINDS:
            self._kind_conflicts[np.ix_(np.isin(kinds, first), np.isin(kinds, second))] = 1
        self._kind_conflicts = np.maximum(self._kind_conflicts, self._kind_conflicts.T)
        # [N, R, 2]: whether a product is on each side of each never-pair rule.
        sides = np.array(rules.never_pairs, bool).reshape(
            len(rules.never_pairs), 2, len(self.slots)
        )
        self._sides = sides.transpose(2, 0, 1)

    def compute_slots(self, traits: Floats, categories: Ints) -> Ints:
        """Indices into `slot_names`."""
        slots = categories.copy()
        for name, kinds in look_rules.SLOT_KINDS.items():
            selector = self._decoder.build_selector("kind", *kinds)
            slots[np.einsum("nt,t->n", traits, selector) >= _LIKELY_FROM] = self.slot_names.index(
                name
            )
        return slots

    def compute_hints(self, embeddings: Floats) -> Floats:
        """The part of each embedding whose dot product predicts a good pair."""
        hints = embeddings[:, : self.lookup.outfit_scorer.manifest.hint_width]
        return hints / (np.linalg.norm(hints, axis=1, keepdims=True) + 1e-9)

    def _get_kinds(self, traits: Floats) -> Floats:
        return (
            self._decoder.get_trait(traits, "kind") if self._kind_conflicts.size else traits[:, :0]
        )

    def get_conflict_keys(self, rows: Ints) -> Floats:
        """Their dot product with a conflict query is the probability of a conflict."""
        kinds = self._get_kinds(self.lookup.arrays["traits"])[rows]
        return np.hstack([kinds, self._sides[rows].reshape(len(rows), 2 * self._sides.shape[1])])

    def compute_conflict_queries(self, traits: Floats, rows: Ints) -> Floats:
        """`rows` has -1 for a piece that is not in the catalogue."""
        sides = np.zeros((len(rows), self._sides.shape[1], 2), np.float32)
        sides[rows >= 0] = NEVER_PAIR_CONFLICT * self._sides[rows[rows >= 0], :, ::-1]
        kinds = self._get_kinds(traits) @ self._kind_conflicts
        return np.hstack([kinds, sides.reshape(len(rows), 2 * sides.shape[1])])

    def get_kind_probabilities(self, kinds: tuple[str, ...]) -> Floats:
        if kinds not in self._kind_probabilities:
            selector = self._decoder.build_selector("kind", *kinds)
            self._kind_probabilities[kinds] = np.einsum(
                "nt,t->n", self.lookup.arrays["traits"], selector
            )
        return self._kind_probabilities[kinds]

    def compute_offered_mask(self, allowed: Bools, include: Collection[str] = ()) -> Bools:
        """`allowed`, without what the rules exclude and the `WEAR_KINDS` not in `include`."""
        offered = allowed & ~self.rules.excluded
        for name, mask in self.wear_masks.items():
            if name not in include:
                offered &= ~mask
        return offered

    def sample_rows(self, offered: Bools, count: int, day: int) -> list[int]:
        """Rows in a daily order, which takes turns between the slots of each department."""
        rows = np.flatnonzero(offered & (self.confidences >= _LIKELY_FROM))
        hashes = hash_by_day(self.lookup.arrays["fingerprints"][rows], day)
        rows = rows[np.argsort(hashes / self.rules.boosts[rows] ** 4)]
        groups = 2 * self.slots[rows] + (self.departments.fits["men"][rows] >= _LIKELY_FROM)
        ranks = np.empty(len(rows), int)
        for group in np.unique(groups):
            ranks[groups == group] = np.arange(np.sum(groups == group))
        return list(rows[np.argsort(ranks, kind="stable")[:count]].tolist())


class Step(NamedTuple):
    """The choice of one piece, from any of `slots`."""

    slots: tuple[str, ...]
    kinds: tuple[str, ...] = ()  # if any, the piece is one of them
    excluded_kinds: tuple[str, ...] = ()
    pin: int | None = None  # the index of a pin whose products are the candidates
    is_optional: bool = False  # The piece must raise the score.
    is_replacement: bool = False  # The piece is chosen even if its slot is occupied.


@dataclass(frozen=True)
class Pool:
    """The candidates of one step, in contiguous arrays."""

    rows: Ints
    hints: Floats
    conflict_keys: Floats
    priors: Floats  # the fit for the occasion and the weather, in standard deviations
    prices: Floats
    min_price: float
    low_price: float  # the first quartile


class Candidates:
    """The pools of one request. With `focus`, a hint vector, a large pool keeps its best part."""

    def __init__(
        self,
        index: CandidateIndex,
        offered: Bools,
        question: Question,
        prices: Floats,
        focus: Floats | None = None,
    ) -> None:
        self.index = index
        self.question = question
        self.prices = prices
        self._focus = focus
        self._pools: dict[tuple[Step, str | None, bool], Pool] = {}
        lookup = index.lookup
        manifest = lookup.outfit_scorer.manifest
        self._thresholds = manifest.thresholds
        occasion = "" if question.occasion is None else manifest.occasions[question.occasion]
        excluded_kinds = (
            *(
                question.dress_code.forbidden_kinds
                if question.dress_code
                else look_rules.EXCLUDED_FOR_OCCASION.get(occasion, ())
            ),
            *look_rules.EXCLUDED_FOR_WEATHER.get(question.weather or "", ()),
        )
        self._allowed_probabilities = 1 - index.get_kind_probabilities(excluded_kinds)
        # A kind that is only guessed leaves a product as a last resort, for the head to judge.
        self.eligible = offered & (self._allowed_probabilities > 1 - _SURE_FROM)

    def get_pool(self, step: Step, department: str | None, is_relaxed: bool = False) -> Pool:
        """A relaxed pool also has doubtful products. It is empty only if the strict one is."""
        key = step, department, is_relaxed
        if key not in self._pools:
            self._pools[key] = self._build_pool(*key)
        return self._pools[key]

    def _select_eligible(self, step: Step, department: str | None) -> Ints:
        index, thresholds = self.index, self._thresholds
        slot_rows = [index.slot_rows[slot] for slot in step.slots if slot in index.slot_rows]
        rows = np.concatenate([np.empty(0, int), *slot_rows])
        mask = self.eligible[rows]
        if step.pin is not None:
            mask &= index.rules.pins[step.pin][0][rows]
        if kinds := step.kinds:
            mask &= index.get_kind_probabilities(kinds)[rows] >= thresholds.same_role_from
        if kinds := step.excluded_kinds:
            mask &= index.get_kind_probabilities(kinds)[rows] < thresholds.excluded_kind_from
        if department:
            floor = _BOTH_DEPARTMENTS_FROM if department == UNKNOWN else _LIKELY_FROM
            mask &= index.departments.fits[department][rows] >= floor
        return rows[mask]

    def _build_pool(self, step: Step, department: str | None, is_relaxed: bool) -> Pool:
        index, question, thresholds = self.index, self.question, self._thresholds
        arrays = index.lookup.arrays
        rows = self._select_eligible(step, department)
        is_strict = not is_relaxed and step.pin is None
        rows = _filter_by_confidence(rows, self._allowed_probabilities, [_LIKELY_FROM])
        boosted = rows[index.rules.boosts[rows] > 1]
        if is_strict:
            rows = _filter_by_confidence(rows, index.confidences, thresholds.category_floors)
        if department and step.pin is None:
            fits = index.departments.fits[department]
            rows = _filter_by_confidence(rows, fits, thresholds.department_floors)
        rows = np.union1d(rows, boosted) if len(boosted) else rows
        priors = np.zeros(len(rows), np.float32)
        is_preferred = self._allowed_probabilities[rows] > 1 - thresholds.excluded_kind_from
        if question.occasion is not None and len(rows):
            suits = arrays["suits"][rows, question.occasion]
            priors += standardize(suits)
            if index.lookup.outfit_scorer.manifest.flaws:  # Only such a head rates single items.
                is_preferred &= suits >= thresholds.relative_suitability_from * suits.max()
        if question.weather and len(rows):
            open_shoes = index.get_kind_probabilities(dress_rules.OPEN_SHOES)[rows]
            fits = question.compute_weather_fit(arrays["weather"][rows], open_shoes)
            priors += standardize(fits)
            is_preferred &= fits >= thresholds.weather_fit_from
        if is_strict and is_preferred.any():
            rows, priors = rows[is_preferred], priors[is_preferred]
        if self._focus is not None and len(rows) > _MAX_POOL_SIZE:
            estimates = priors + standardize(np.einsum("nh,h->n", index.hints[rows], self._focus))
            estimates += hash_by_day(arrays["fingerprints"][rows], 0)
            estimates += 10 * np.log(index.rules.boosts[rows])
            kept = np.argpartition(-estimates, _MAX_POOL_SIZE)[:_MAX_POOL_SIZE]
            rows, priors = rows[kept], priors[kept]
        prices = np.nan_to_num(self.prices[rows])
        low_prices = np.sort(prices)[[0, len(rows) // 4]].tolist() if len(rows) else (0, 0)
        return Pool(
            rows, index.hints[rows], index.get_conflict_keys(rows), priors, prices, *low_prices
        )


def standardize(values: Floats) -> Floats:
    """Scale the last axis to a standard deviation of 1, estimated from at most 500 values."""
    sample = values[..., :: values.shape[-1] // 500 + 1]
    return values / (sample.std(axis=-1, keepdims=True) + 1e-2)


def hash_by_day(fingerprints: Ints, day: int) -> Floats:
    """A pseudo-random number from 0 to 1 for each fingerprint, seeded by `day`."""
    seeds = np.random.default_rng(day).integers(2**63, size=2, dtype=np.uint64)
    odd_multiplier, mask = seeds * np.uint64(2) + np.uint64(1)
    return ((fingerprints.astype(np.uint64) ^ mask) * odd_multiplier) / 2.0**64


def _filter_by_confidence(rows: Ints, probabilities: Floats, floors: Sequence[float]) -> Ints:
    for floor in floors:
        if len(confident := rows[probabilities[rows] >= floor]) >= _MIN_CANDIDATES:
            return confident
    return rows
