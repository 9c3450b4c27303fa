"""Looks for every product of a catalogue, with a limit on how often each product appears."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from occasion.runtime.catalog.candidates import Candidates
from occasion.runtime.catalog.request import Request
from occasion.runtime.catalog.styling import Draft, Effort, OutfitSearch
from occasion.runtime.catalog.suggestions import Recommendation
from occasion.runtime.errors import OccasionError
from occasion.runtime.model.labels import DEPARTMENTS
from occasion.runtime.outfit.answer import Grade
from occasion.runtime.support.arrays import Floats, Ints
from occasion.runtime.support.progress import track_progress

DEFAULT_MAX_FRACTION = 0.05
_MAX_BATCH_SIZE, _MIN_BATCH_COUNT = 128, 40  # Usage counts are updated between batches.
_SCORED_PER_LOOK = 16
_RETRY_EFFORT = Effort(8, 200, is_relaxed=True)
_MIN_ANCHOR_SUITABILITY = 0.15  # A product below it is in no look that suits the occasion.
_SMALL_SLOT_ALLOWANCE = 3  # By default, a product may appear this many times its even share.
_USAGE_PENALTY = 0.7  # the negative logarithm of the weight of a product at its limit


class Recommender:
    """`request.offered` are both the products that get looks and the candidates."""

    def __init__(self, request: Request, top: int, max_fraction: float | None) -> None:
        if max_fraction is not None and not 0 < max_fraction <= 1:
            raise OccasionError(f"max_fraction must be above 0 and at most 1, not {max_fraction}.")
        self._request = request
        self._top = top
        self._lookup = request.index.lookup
        self._candidates = Candidates(
            request.index, request.offered, request.question, request.prices
        )
        self._fractions = (
            self._compute_default_fractions()
            if max_fraction is None
            else np.full(len(request.offered), max_fraction)
        )
        self._anchors = self._select_anchors()
        # A margin, because some products get fewer than `top` looks.
        expected_count = 0.85 * top * len(self._anchors)
        self._max_counts = np.floor(self._fractions * expected_count).clip(min=top + 1)
        if max_fraction is not None and 0 < max_fraction * expected_count < top + 1:
            raise OccasionError(
                f"max_fraction {max_fraction:g} is too low for {len(self._anchors)} products with "
                f"{top} looks each. Give at least {min(1, (top + 1) / expected_count + 0.005):.2f}."
            )
        self._is_strict = max_fraction is not None
        self._counts = np.zeros(len(request.offered))
        self._counts[self._anchors] = top  # A product is in its own looks too.

    def _compute_default_fractions(self) -> Floats:
        """A slot with few products in a department gets a higher limit, or looks would lack it."""
        index = self._request.index
        fractions = np.full(len(index.slots), DEFAULT_MAX_FRACTION)
        for department in DEPARTMENTS:
            members = self._candidates.eligible & (index.departments.fits[department] >= 0.5)
            sizes = np.bincount(index.slots[members], minlength=len(index.slot_names))
            needed = _SMALL_SLOT_ALLOWANCE / sizes[index.slots[members]]
            fractions[members] = np.maximum(fractions[members], needed)
        return fractions

    def _select_anchors(self) -> Ints:
        """In an order that does not depend on the feed's."""
        request, arrays = self._request, self._lookup.arrays
        mask = self._candidates.eligible.copy()
        if request.question.occasion is not None and self._lookup.outfit_scorer.manifest.flaws:
            mask &= arrays["suits"][:, request.question.occasion] >= _MIN_ANCHOR_SUITABILITY
        if request.department:
            mask &= request.index.departments.fits[request.department] >= 0.5
        rows = np.flatnonzero(mask)
        return rows[np.argsort(arrays["fingerprints"][rows], kind="stable")]

    def _create_request(self, rows: Sequence[int]) -> Request:
        return replace(self._request, given=self._lookup.get_encoded(list(rows)))

    def _find_drafts(self, rows: Sequence[int], effort: Effort) -> dict[int, list[Draft]]:
        """The accepted drafts of each of `rows` that has any."""
        request = self._create_request(rows)
        index = request.index
        usage = self._counts / self._max_counts
        weights = (index.rules.boosts * np.exp(-_USAGE_PENALTY * usage) * (usage < 1)).astype("f4")
        search = OutfitSearch(
            self._candidates, request.given, request.given_rows, weights, request.budget, effort
        )
        starts = []
        for number in range(len(rows)):
            departments = index.departments.select_for_looks(
                request.department, request.given, [number]
            )
            starts += search.list_starts(number, departments, [number])
        groups = search.complete(starts, effort.beam_width)
        drafts = [draft for each in groups.values() for draft in each]
        looks = iter(request.build_looks(drafts, shows_all_given=False))
        found: dict[int, list[Draft]] = {}
        for number, each in groups.items():
            pairs = [(draft, next(looks)) for draft in each]
            for draft, _ in request.select_looks(pairs, self._top, Grade.SUITS):
                added = list(draft.added)
                if added and (self._counts[added] < self._max_counts[added]).all():
                    self._counts[added] += 1
                    found.setdefault(rows[number], []).append(draft)
        return found

    def _enforce_limits(self, found: dict[int, list[Draft]]) -> None:
        """Remove looks, lowest ranks first, until the limits hold for the actual total."""
        while True:
            counts = np.zeros(len(self._counts))
            for row, drafts in found.items():
                for draft in drafts:
                    counts[[row, *draft.added]] += 1
            limits = np.floor(self._fractions * sum(map(len, found.values())))
            excess = counts - (limits if self._is_strict else limits.clip(min=2 * self._top))
            if excess.max(initial=0) <= 0:
                return
            for rank in reversed(range(self._top)):
                for row, drafts in found.items():
                    if rank < len(drafts) and excess[rows := [row, *drafts[rank].added]].max() > 0:
                        excess[rows] -= 1
                        del drafts[rank]

    def list_recommendations(self, listed_rows: Sequence[int]) -> Iterator[Recommendation]:
        """Search all the looks first, and then build the results of `listed_rows` lazily."""
        anchors = self._anchors.tolist()
        size = min(_MAX_BATCH_SIZE, len(anchors) // _MIN_BATCH_COUNT + 1)
        effort = Effort(self._top + 1, _SCORED_PER_LOOK * max(3, self._top))
        retry_effort = _RETRY_EFFORT._replace(beam_width=max(_RETRY_EFFORT.beam_width, self._top))
        found: dict[int, list[Draft]] = {}
        for start in track_progress(range(0, len(anchors), size), "Finding looks"):
            rows = anchors[start : start + size]
            found |= self._find_drafts(rows, effort)
            if failed := [row for row in rows if row not in found]:
                found |= self._find_drafts(failed, retry_effort)
        self._enforce_limits(found)
        ids = self._lookup.contents.listing.ids
        for start in range(0, len(listed_rows), _MAX_BATCH_SIZE):
            rows = list(listed_rows[start : start + _MAX_BATCH_SIZE])
            drafts = [
                replace(draft, given=(number,))
                for number, row in enumerate(rows)
                for draft in found.get(row, ())
            ]
            looks = iter(self._create_request(rows).build_looks(drafts, shows_all_given=False))
            for row in rows:
                yield Recommendation(ids[row], [next(looks) for _ in found.get(row, ())])
