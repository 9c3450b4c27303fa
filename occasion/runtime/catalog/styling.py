"""A beam search for outfits: a cheap shortlist from each pool, then the head itself.

It extends any number of drafts at once, so that the head runs on large batches.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from occasion.runtime.catalog import look_rules
from occasion.runtime.catalog.candidates import (
    Candidates,
    Pool,
    Step,
    hash_by_day,
    standardize,
)
from occasion.runtime.catalog.look_rules import MAX_OPTIONAL_ITEMS
from occasion.runtime.outfit.dress_rules import COAT_WEATHERS
from occasion.runtime.outfit.encoded import Encoded
from occasion.runtime.outfit.head import compute_ranking_scores
from occasion.runtime.support.arrays import Floats, Ints

_MIN_SHORTLIST = 5
_PRICE_TOLERANCE = 1e-6
# These scale the value of an option.
_CONFLICT_FACTOR = 0.2
_UNMET_PIN_FACTOR = 0.5
_EXPENSIVE_FACTOR = 0.6  # It leaves less than the first-quartile price for each later slot.
_SAME_PARENT_FACTOR = 0.7
_SIMILAR_FACTOR, _DUPLICATE_FACTOR = 0.88, 0.6
_SHARED_PIECE_FACTOR = 0.7
_FACTOR_GAIN = 6.0  # converts the logarithm of a factor to a shortlist's standard deviations


class Effort(NamedTuple):
    beam_width: int
    scored_per_step: int  # outfits that the head scores, shared between a group's beams
    is_relaxed: bool = False  # uses the relaxed pools, and ignores pins
    max_conflict: float = 0.6  # the highest probability that a piece's kind conflicts with another


@dataclass(slots=True)
class Draft:
    """A partial outfit. Drafts of one `group` answer one question, and compete."""

    group: int
    department: str | None
    given: tuple[int, ...]  # indices of the given garments that it keeps
    steps: tuple[Step, ...] = ()
    missing: tuple[str, ...] = ()  # required categories that have no candidates
    added: tuple[int, ...] = ()  # catalogue rows
    occupied: frozenset[str] = frozenset()
    cost: float = 0.0
    quality: float = 0.0  # from the head
    factor: float = 1.0  # from weights, conflicts and pins
    optional_count: int = 0
    obeys_pins: bool = False
    tried_pins: frozenset[int] = frozenset()
    beam: int = 0

    @property
    def value(self) -> float:
        return self.quality * self.factor


class _Options(NamedTuple):
    """The shortlist of one draft. An option that breaks a rule or the budget has the value 0."""

    rows: Ints
    qualities: Floats
    factors: Floats
    values: Floats


def select_top_indices(scores: Floats, count: int) -> Ints:
    top = np.argpartition(-scores, count)[:count] if count < len(scores) else np.arange(len(scores))
    ranked: Ints = top[np.lexsort((top, -scores[top]))]
    return ranked


def select_varied(drafts: Iterable[Draft], count: int) -> list[Draft]:
    """The best distinct drafts, with a penalty for each piece that an earlier one has."""
    remaining = list({(d.given, frozenset(d.added)): d for d in drafts}.values())
    selected: list[Draft] = []
    used: set[int] = set()
    while remaining and len(selected) < count:
        values = [
            d.value * _SHARED_PIECE_FACTOR ** len(used.intersection(d.added)) for d in remaining
        ]
        selected.append(remaining.pop(values.index(max(values))))
        used.update(selected[-1].added)
    return selected


def _get_occupied(slot: str) -> frozenset[str]:
    return frozenset(look_rules.OCCUPIED_SLOTS.get(slot, (slot,)))


class OutfitSearch:
    """Completes subsets of the `given` garments. `given_rows` has -1 where one is no product.

    `weights` multiply the value of a draft that adds a product, and 0 excludes the product.
    """

    def __init__(
        self,
        candidates: Candidates,
        given: Encoded,
        given_rows: Ints,
        weights: Floats,
        budget: float | None,
        effort: Effort,
        day: int = 0,
    ) -> None:
        self._candidates = candidates
        self._index = index = candidates.index
        self._lookup = index.lookup
        self._thresholds = index.lookup.outfit_scorer.manifest.thresholds
        self._given = given
        self._given_rows = given_rows.tolist()
        self._given_slots = [
            index.slot_names[slot] for slot in index.compute_slots(given.traits, given.categories)
        ]
        self._given_hints = index.compute_hints(given.embeddings)
        self._given_conflicts = index.compute_conflict_queries(given.traits, given_rows)
        self._weights = weights
        self._budget = math.inf if budget is None else budget + _PRICE_TOLERANCE
        self._effort = effort
        self._day = day

    def _get_pool(self, step: Step, department: str | None) -> Pool:
        return self._candidates.get_pool(step, department, self._effort.is_relaxed)

    def _has_candidates(self, slot: str, department: str | None) -> bool:
        return len(self._get_pool(Step((slot,)), department).rows) > 0

    def create_draft(self, group: int, department: str | None, given: Sequence[int]) -> Draft:
        slots = [self._given_slots[index] for index in given]
        occupied = frozenset().union(*map(_get_occupied, slots))
        if any(self._given.worn[i] for i in given) and occupied & {*look_rules.OUTER_SLOTS}:
            occupied |= {"top"}  # It is hidden under the outer layer.
        rows = [self._given_rows[index] for index in given if self._given_rows[index] >= 0]
        cost = float(np.nan_to_num(self._candidates.prices[rows], nan=math.inf).sum())
        return Draft(group, department, tuple(given), occupied=occupied, cost=cost)

    def list_starts(
        self, group: int, departments: Sequence[str | None], given: Sequence[int]
    ) -> list[Draft]:
        """One draft for each way to complete `given` that lacks the fewest categories."""
        starts: dict[tuple[object, ...], Draft] = {}
        for department in departments:
            draft = self.create_draft(group, department, given)
            draft.obeys_pins = bool(self._index.rules.pins) and not self._effort.is_relaxed
            for slots in self._list_required_slots(draft):
                lacking = [slot for slot in slots if not self._has_candidates(slot, department)]
                if {"all-body", "suit"}.isdisjoint(lacking):
                    steps = tuple(Step((slot,)) for slot in slots if slot not in lacking)
                    starts[department, steps] = replace(draft, steps=steps, missing=tuple(lacking))
        fewest = min(len(draft.missing) for draft in starts.values())
        return [draft for draft in starts.values() if len(draft.missing) == fewest]

    def _list_required_slots(self, draft: Draft) -> list[list[str]]:
        last = ["shoes"]
        if self._candidates.question.weather in COAT_WEATHERS:
            has_coats = self._has_candidates("outerwear", draft.department)
            has_layers = "layer" in draft.occupied or self._has_candidates(
                "layer", draft.department
            )
            last.insert(0, "layer" if has_layers and not has_coats else "outerwear")
        if "outerwear" in draft.occupied:
            last = ["shoes"]
        alternatives = []
        for body in look_rules.BODY_SLOTS:
            slots = [slot for slot in (*body, *last) if not _get_occupied(slot) <= draft.occupied]
            if all(_get_occupied(slot).isdisjoint(draft.occupied) for slot in slots):
                alternatives.append([slot for slot in slots if slot in self._index.slot_names])
        return alternatives

    def create_replacement_step(self, index: int) -> Step | None:
        """The step that replaces the given garment `index` in its role, if that is known."""
        slot, items = self._given_slots[index], self._given.items
        role = next((kinds for kinds in look_rules.SWAP_GROUPS if items[index].kind in kinds), ())
        if not role and slot in ("jewellery", "accessory"):
            return None
        is_traditional = any(item.kind in look_rules.TRADITIONAL_KINDS for item in items)
        excluded = ("waistcoat", *(() if is_traditional else look_rules.TRADITIONAL_KINDS))
        return Step(
            look_rules.OUTER_SLOTS if slot in look_rules.OUTER_SLOTS else (slot,),
            role,
            tuple(kind for kind in excluded if kind != items[index].kind),
            is_replacement=True,
        )

    def _list_optional_steps(self) -> list[Step]:
        weather = self._candidates.question.weather
        excluded: tuple[str, ...] = look_rules.NEVER_OPTIONAL_KINDS
        excluded += () if weather == "cold" else look_rules.COLD_ONLY_KINDS
        groups = [*look_rules.ACCESSORY_SLOTS]
        if weather != "hot":  # A required coat may go over a blazer.
            groups.insert(0, ("layer",) if weather in COAT_WEATHERS else look_rules.OUTER_SLOTS)
        return [Step(slots, excluded_kinds=excluded, is_optional=True) for slots in groups]

    def complete(
        self, starts: Sequence[Draft], count: int, max_optional: int = MAX_OPTIONAL_ITEMS
    ) -> dict[int, list[Draft]]:
        """For each group, up to `count` looks with their optional pieces."""
        drafts = [d for each in self.fill(starts).values() for d in select_varied(each, count)]
        self._score_drafts([draft for draft in drafts if draft.given and not draft.added])
        variations = []
        for step in self._list_optional_steps():
            for draft in drafts:
                is_open = draft.occupied.isdisjoint(step.slots) and draft.quality > 0
                draft.steps = (step,) if is_open and draft.optional_count < max_optional else ()
                draft.beam = draft.group
            # Given pieces that need nothing are a look, and so is each piece that improves them.
            scored = self._effort.scored_per_step // 4
            unchanged = [draft for draft in drafts if not draft.added]
            drafts = self._run_steps([draft for draft in drafts if draft.added], scored) + unchanged
            variations += self._run_steps(unchanged, scored)
        groups = _group_drafts([*variations, *drafts])
        return {group: select_varied(each, count) for group, each in groups.items()}

    def fill(self, starts: Sequence[Draft]) -> dict[int, list[Draft]]:
        """Run the steps of `starts`, each of which begins a beam. Return the drafts by group."""
        drafts = [
            replace(draft, beam=beam)
            for beam, draft in enumerate(starts)
            if draft.cost <= self._budget
        ]
        beam_count = max(map(len, _group_drafts(drafts).values()), default=1)
        scored = self._effort.scored_per_step // beam_count
        return _group_drafts(self._run_steps(drafts, scored))

    def _run_steps(self, drafts: list[Draft], scored_per_beam: int) -> list[Draft]:
        finished = []
        while drafts:
            beams: dict[tuple[int, Step], list[Draft]] = defaultdict(list)
            for draft in drafts:
                if step := self._pop_step(draft):
                    beams[draft.beam, step].append(draft)
                else:
                    finished.append(draft)
            batches: dict[tuple[Step, str | None, int, int, int], list[Draft]] = defaultdict(list)
            for (_, step), members in beams.items():
                count = max(_MIN_SHORTLIST, scored_per_beam // len(members))
                count = max(count, 2 * self._effort.beam_width) if len(members) == 1 else count
                for d in members:
                    batches[step, d.department, count, len(d.given), len(d.added)].append(d)
            options: dict[int, _Options] = {}
            for (step, _, count, *_), members in batches.items():
                found = self._score_options(members, step, count)
                options.update(zip(map(id, members), found, strict=True))
            drafts = [
                child
                for (_, step), members in beams.items()
                for child in self._select_children(members, [options[id(d)] for d in members], step)
            ]
        return finished

    def _pop_step(self, draft: Draft) -> Step | None:
        """An unmet pin comes first. A step whose slot is already occupied is skipped."""
        if draft.obeys_pins and (step := self._find_pin_step(draft)):
            return step
        while draft.steps:
            step, draft.steps = draft.steps[0], draft.steps[1:]
            if step.is_replacement or not _get_occupied(step.slots[0]) <= draft.occupied:
                return step
        return None

    def _find_pin_step(self, draft: Draft) -> Step | None:
        rows = [r for i in draft.given if (r := self._given_rows[i]) >= 0] + list(draft.added)
        slots = self._index.slot_names
        for pin, (products, partners) in enumerate(self._index.rules.pins):
            if pin in draft.tried_pins or not (partners is None or partners[rows].any()):
                continue
            draft.tried_pins |= {pin}
            if products[rows].any():
                continue
            free = [slot for slot in slots if _get_occupied(slot).isdisjoint(draft.occupied)]
            if len(self._get_pool(step := Step(tuple(free), pin=pin), draft.department).rows):
                return step
            if len(self._get_pool(Step(slots, pin=pin), draft.department).rows):
                draft.factor *= _UNMET_PIN_FACTOR
        return None

    def _score_options(self, drafts: Sequence[Draft], step: Step, count: int) -> list[_Options]:
        """`drafts` have the same department, and the same numbers of given and added pieces."""
        index, pool = self._index, self._get_pool(step, drafts[0].department)
        if not (count := min(count, len(pool.rows))):
            return [_Options(pool.rows, pool.prices, pool.prices, pool.prices)] * len(drafts)
        given = np.array([draft.given for draft in drafts], int)
        added = np.array([draft.added for draft in drafts], int)
        conflict_queries = self._given_conflicts[given].sum(axis=1)
        for rows in added.T:
            conflict_queries += index.compute_conflict_queries(
                self._lookup.arrays["traits"][rows], rows
            )
        conflicts = conflict_queries @ pool.conflict_keys.T
        factors = self._weights[pool.rows] * (1 - (1 - _CONFLICT_FACTOR) * conflicts.clip(max=1))
        factors[conflicts >= self._effort.max_conflict] = 0
        preferences = factors * self._compute_budget_factors(drafts, pool)
        hints = self._given_hints[given].sum(axis=1) + index.hints[added].sum(axis=1)
        estimates = standardize(hints @ pool.hints.T) + pool.priors
        estimates += _FACTOR_GAIN * np.log(preferences + np.float32(1e-30))
        if not (given.size or added.size):
            estimates += 2 * hash_by_day(self._lookup.arrays["fingerprints"][pool.rows], self._day)
        shortlists = np.argpartition(-estimates, count - 1, axis=1)[:, :count]
        rows = pool.rows[shortlists]
        qualities = self._score_outfits(
            given.repeat(count, axis=0),
            np.column_stack([added.repeat(count, axis=0), rows.ravel()]),
        ).reshape(rows.shape)
        values = (qualities + 1e-9) * np.take_along_axis(preferences, shortlists, axis=1)
        factors = np.take_along_axis(factors, shortlists, axis=1)
        if step.is_optional:
            # A weight below 1 changes which piece is added, and not whether one is.
            gains = qualities * factors / self._weights[rows].clip(1e-9, 1)
            gains -= np.array([[draft.quality] for draft in drafts])
            values[gains <= self._thresholds.extra_gain_from] = 0
        return list(map(_Options, rows, qualities, factors, values))

    def _compute_budget_factors(self, drafts: Sequence[Draft], pool: Pool) -> Floats | float:
        if self._budget == math.inf:
            return 1.0
        limits = np.empty((2, len(drafts), 1))
        for number, draft in enumerate(drafts):
            later = [self._get_pool(step, draft.department) for step in draft.steps]
            reserves = sum(p.min_price for p in later), sum(p.low_price for p in later)
            limits[:, number, 0] = self._budget - draft.cost - np.array(reserves)
        is_affordable, is_cheap = pool.prices <= limits
        return np.where(is_cheap, np.float32(1), np.float32(_EXPENSIVE_FACTOR) * is_affordable)

    def _score_drafts(self, drafts: Sequence[Draft]) -> None:
        for draft in drafts:
            pieces = np.array([draft.given], int), np.array([draft.added], int)
            draft.quality = float(self._score_outfits(*pieces)[0])

    def _score_outfits(self, given: Ints, added: Ints) -> Floats:
        """The ranking score of each outfit, weighted towards a clear verdict."""
        outfit_scorer, question = self._lookup.outfit_scorer, self._candidates.question
        rows, inverse = np.unique(added, return_inverse=True)
        encoded = Encoded.join([self._given, self._lookup.get_encoded(rows, named=False)])
        outfits = np.hstack([given, len(self._given) + inverse.reshape(added.shape)])
        probabilities = outfit_scorer.compute_head_probabilities(encoded, outfits)
        if outfits.shape[1] == 1:  # One piece cannot clash.
            ones = np.ones(len(outfits))
            probabilities = replace(probabilities, taste=ones, compatibility=ones)
        open_shoes = (encoded.traits @ outfit_scorer.open_shoes)[outfits].max(axis=1)
        scores = compute_ranking_scores(
            probabilities,
            question.occasion,
            outfit_scorer.get_calibration(encoded),
            question.compute_weather_fit(probabilities.weather, open_shoes),
        )
        qualities: Floats = scores * np.sqrt(probabilities.compatibility)
        return qualities

    def _select_children(
        self, parents: Sequence[Draft], options: Sequence[_Options], step: Step
    ) -> list[Draft]:
        """The next beam, with a penalty for a piece or a parent like an earlier child's."""
        rows, qualities, factors, values = map(np.concatenate, zip(*options, strict=True))
        owners = np.repeat(np.arange(len(parents)), [len(each.rows) for each in options])
        values = values * np.array([parent.factor for parent in parents])[owners]
        vectors = self._lookup.arrays["semantic"][rows]
        similar_from, duplicate_from = self._thresholds.diversity_limits[:2]
        is_skippable = step.is_optional or step.pin is not None
        children: list[Draft] = []
        childless = dict(enumerate(parents))
        penalties = np.ones(len(rows))
        while len(children) < self._effort.beam_width and values.any():
            best = (values * penalties).argmax()
            parent = parents[owners[best]]
            childless.pop(owners[best], None)
            child = self._add_piece(parent, int(rows[best]), step)
            child.quality, child.factor = float(qualities[best]), parent.factor * factors[best]
            children.append(child)
            values[best] = 0
            is_single = step.is_optional and parent.added
            values[owners == owners[best]] *= 0 if is_single else _SAME_PARENT_FACTOR
            cosines = vectors @ vectors[best]
            penalties[(cosines >= similar_from) & (penalties == 1)] = _SIMILAR_FACTOR
            penalties[cosines >= duplicate_from] = _DUPLICATE_FACTOR
        is_unchanged = is_skippable and (step.is_optional or not children)
        return [*children, *childless.values()] if is_unchanged else children

    def _add_piece(self, draft: Draft, row: int, step: Step) -> Draft:
        occupied = draft.occupied | _get_occupied(self._index.slot_names[self._index.slots[row]])
        price = float(self._candidates.prices[row])
        steps = draft.steps
        if step.pin is not None and any(
            frozenset() < (slots := _get_occupied(s.slots[0])) & occupied < slots for s in steps
        ):
            # The pinned piece rules out the planned dress or suit, so use separates.
            rest = [s for s in steps if s.slots[0] not in ("all-body", "suit", "top")]
            steps = (Step(("top",)), Step(("bottom",)), *rest)
        return replace(
            draft,
            steps=steps,
            added=(*draft.added, row),
            occupied=occupied,
            cost=draft.cost + (0 if math.isnan(price) else price),
            optional_count=draft.optional_count + step.is_optional,
        )


def _group_drafts(drafts: Iterable[Draft]) -> dict[int, list[Draft]]:
    groups = defaultdict(list)
    for draft in drafts:
        groups[draft.group].append(draft)
    return groups
