"""One request for suggestions: its constraints, and the looks that meet them."""

import datetime
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real

import numpy as np

from occasion.runtime.catalog import look_rules
from occasion.runtime.catalog.candidates import (
    NEVER_PAIR_CONFLICT,
    CandidateIndex,
    Candidates,
    hash_by_day,
)
from occasion.runtime.catalog.departments import UNKNOWN, UNKNOWN_DEPARTMENT, parse_department
from occasion.runtime.catalog.filters import Where
from occasion.runtime.catalog.look_rules import MAX_OPTIONAL_ITEMS
from occasion.runtime.catalog.lookup import CatalogItem
from occasion.runtime.catalog.styling import Draft, Effort, OutfitSearch, select_varied
from occasion.runtime.catalog.suggestions import Look, NoLookError
from occasion.runtime.errors import OccasionError
from occasion.runtime.model.labels import DEPARTMENTS, get_label_index
from occasion.runtime.model.manifest import MAX_ITEMS
from occasion.runtime.outfit.answer import Grade, get_grade
from occasion.runtime.outfit.encoded import Encoded
from occasion.runtime.outfit.phrases import format_clause, format_weather, join_words
from occasion.runtime.outfit.question import Question
from occasion.runtime.result import Result
from occasion.runtime.support.arrays import Bools, Floats, Ints

MAX_ADDED_ITEMS = 4  # a top, a bottom, shoes and a coat
_FIRST_EFFORT = Effort(7, 320)
_MIN_RETRY_WIDTH, _MAX_RETRY_WIDTH = 14, 200
_RETRY_WORK = 8000  # the beam width times the number of eligible products
_TRADITIONAL_FACTOR = 0.65  # The head rates these kinds above all others for a wedding.
_DAILY_DEMOTED_FRACTION, _DAILY_FACTOR = 0.4, 0.75  # only for looks without given items


@dataclass(frozen=True)
class Request:
    index: CandidateIndex
    given: Encoded
    question: Question
    department: str | None  # the one that was asked for
    offered: Bools
    prices: Floats  # NaN where a product has none
    budget: float | None
    day: int

    @cached_property
    def garments(self) -> list[int]:
        return self.given.list_garments(range(len(self.given)))

    @cached_property
    def given_rows(self) -> Ints:
        """The catalogue row of each given item, or -1."""
        lookup = self.index.lookup
        rows = [
            lookup.get_row(item.id)
            if isinstance(item, CatalogItem) and lookup.has_item(item.id)
            else -1
            for item in self.given.items
        ]
        return np.array(rows, int)

    @cached_property
    def candidates(self) -> Candidates:
        focus = self.index.compute_hints(self.given.embeddings[self.garments]).sum(axis=0)
        return Candidates(self.index, self.offered, self.question, self.prices, focus)

    def remove_given(self) -> "Request":
        return replace(self, given=self.given.take([]))

    def compute_daily_weights(self) -> Floats:
        """Demote 40% of the products, by a hash of their fingerprint and `day`."""
        hashes = hash_by_day(self.index.lookup.arrays["fingerprints"], self.day)
        return np.where(hashes < _DAILY_DEMOTED_FRACTION, _DAILY_FACTOR, 1)

    def create_search(self, effort: Effort, weights: Floats | None = None) -> OutfitSearch:
        boosts = self.index.rules.boosts
        if not any(item.kind in look_rules.TRADITIONAL_KINDS for item in self.given.items):
            probabilities = self.index.get_kind_probabilities(look_rules.TRADITIONAL_KINDS)
            boosts = boosts * (1 - (1 - _TRADITIONAL_FACTOR) * probabilities)
        weights = boosts if weights is None else boosts * weights.astype(np.float32)
        return OutfitSearch(
            self.candidates, self.given, self.given_rows, weights, self.budget, effort, self.day
        )

    def build_results(self, outfits: Sequence[Sequence[int]], rows: Sequence[int]) -> list[Result]:
        """`outfits` index the given items, followed by the catalogue's `rows`."""
        if not outfits:
            return []
        lookup = self.index.lookup
        pieces = Encoded.join([self.given, lookup.get_encoded(list(rows))])
        return lookup.outfit_scorer.build_results(pieces, outfits, self.question)

    def grade_result(self, result: Result) -> Grade:
        """The lowest grade among the verdict, the occasion and the weather."""
        if result.verdict not in ("works", None):
            return Grade.NO
        weather = self.question.weather
        lowest = min(
            1 if result.suitability is None else result.suitability,
            result.weather[weather] if weather else 1,
        )
        return get_grade(lowest, self.index.lookup.outfit_scorer.manifest.thresholds)

    def compute_boost(self, rows: Sequence[int]) -> float:
        return float(self.index.rules.boosts[list(rows)].prod())

    def build_looks(self, drafts: Sequence[Draft], shows_all_given: bool = True) -> list[Look]:
        """With `shows_all_given`, a look also has the given photos that are not scored."""
        rows = sorted({row for draft in drafts for row in draft.added})
        indices = {row: index for index, row in enumerate(rows, start=len(self.given))}
        outfits = [
            [
                *(range(len(self.given)) if shows_all_given else d.given),
                *(indices[r] for r in d.added),
            ]
            for d in drafts
        ]
        looks = []
        for draft, result in zip(drafts, self.build_results(outfits, rows), strict=True):
            products = [r for r in self.given_rows[list(draft.given)] if r >= 0] + [*draft.added]
            total = round(float(self.prices[products].sum()), 3) if products else np.nan
            looks.append(
                Look(
                    result.items,
                    result,
                    result.score * self.compute_boost(draft.added),
                    None if np.isnan(total) else total,
                    [look_rules.SLOT_CATEGORIES.get(slot, slot) for slot in draft.missing],
                    draft.department if draft.department in DEPARTMENTS else None,
                    [UNKNOWN_DEPARTMENT] if draft.department == UNKNOWN else [],
                )
            )
        return looks

    def select_looks(
        self, pairs: Sequence[tuple[Draft, Look]], top: int, min_grade: Grade = Grade.COULD_DO
    ) -> list[tuple[Draft, Look]]:
        """Up to `top` varied looks of the highest grade among `pairs`, best first."""
        grades = [
            self.grade_result(look.result) if _is_look(draft) else Grade.NO for draft, look in pairs
        ]
        best_grade = max(min_grade, *grades, Grade.NO)
        best = {id(pair[0]): pair for pair, g in zip(pairs, grades, strict=True) if g == best_grade}
        varied = select_varied((draft for draft, _ in best.values()), top)
        return sorted((best[id(draft)] for draft in varied), key=lambda pair: -pair[1].score)

    def _get_retry_effort(self) -> Effort:
        """For when no look suits at first. The fewer the products, the more exhaustive it is."""
        width = _RETRY_WORK // (int(self.candidates.eligible.sum()) + 1)
        width = int(np.clip(width, _MIN_RETRY_WIDTH, _MAX_RETRY_WIDTH))
        return Effort(width, 40 * width, is_relaxed=True)

    def find_looks(
        self,
        top: int,
        departments: Sequence[str | None] = (),
        weights: Floats | None = None,
        max_optional: int = MAX_OPTIONAL_ITEMS,
    ) -> list[Look]:
        """Raise NoLookError if there is none. Up to `top` = 5, the search is the same."""
        departments = departments or self.index.departments.select_for_looks(
            self.department, self.given, self.garments
        )
        if weights is None and not self.garments:
            weights = self.compute_daily_weights()
        max_optional = min(max_optional, MAX_ITEMS - MAX_ADDED_ITEMS - len(self.given))
        tried: list[tuple[Draft, Look]] = []
        for effort in (_FIRST_EFFORT, self._get_retry_effort()):
            width = max(effort.beam_width, top + 2)
            effort = effort._replace(beam_width=width)
            if effort.is_relaxed and not self.select_looks(tried, 1):
                effort = effort._replace(max_conflict=NEVER_PAIR_CONFLICT)  # better than no look
            search = self.create_search(effort, weights)
            starts = search.list_starts(0, departments, self.garments)
            drafts = search.complete(starts, width, max_optional).get(0, [])
            drafts = [draft for draft in drafts if draft.given or draft.added]
            tried += zip(drafts, self.build_looks(drafts), strict=True)
            if self.select_looks(tried, 1, Grade.SUITS):
                break
        if selected := self.select_looks(tried, top):
            return [look for _, look in selected]
        raise NoLookError(self._explain_failure(starts[0], tried))

    def format_purpose(self) -> str:
        """Such as " for work and cold weather", or "" if nothing was asked."""
        occasion = self.question.format_occasion(self.index.lookup.outfit_scorer.manifest)
        weather = self.question.weather and format_weather(self.question.weather)
        purposes = [phrase for phrase in (occasion, weather) if phrase]
        return f" for {join_words(purposes)}" if purposes else ""

    def _explain_failure(self, start: Draft, tried: Sequence[tuple[Draft, Look]]) -> str:
        purpose = self.format_purpose()
        limit = "" if self.budget is None else f" within a budget of {self.budget:g}"
        if looks := [look for draft, look in tried if _is_look(draft)]:
            message = f"The catalogue has no look{limit} that works{purpose}."
            message += f" {UNKNOWN_DEPARTMENT.text}" if start.department == UNKNOWN else ""
            if reasons := max(looks, key=lambda look: look.score).result.reasons:
                message += f" In the nearest, {format_clause(reasons[0].text)}."
            return message
        if not start.missing:
            return f"The catalogue has no look{limit or ' that its rules allow'}{purpose}."
        opening = (
            "Cannot complete the outfit: the catalogue has nothing in the category "
            + " or ".join(look_rules.SLOT_CATEGORIES.get(slot, slot) for slot in start.missing)
        )
        in_slots = np.isin(self.index.slot_names, start.missing)[self.index.slots]
        if not in_slots.any():
            return f"{opening}. Add some, or bring your own."
        if not self.offered[in_slots].any():
            return f"{opening} that passes the filter{limit}. Loosen the filter."
        remedy = " Choose the department men or women." if start.department == UNKNOWN else ""
        return f"{opening}{_DEPARTMENT_PHRASES[start.department]}{purpose}.{remedy}"


def create_request(
    index: CandidateIndex,
    given: Encoded,
    question: Question,
    where: Where | None,
    department: str | None,
    budget: float | None,
    exclude: Iterable[str],
    include: Iterable[str],
    day: datetime.date | None = None,
) -> Request:
    """Validate the arguments of a `Catalog` method."""
    lookup = index.lookup
    if given.items:
        given.require_garments(range(len(given)))
    allowed = lookup.compute_mask(where) & ~np.isin(
        lookup.arrays["fingerprints"], given.fingerprints
    )
    excluded = [exclude] if isinstance(exclude, str) else exclude
    allowed[[lookup.get_row(item) for item in excluded if lookup.has_item(item)]] = False
    prices = lookup.get_prices(where)
    if budget is not None:
        if isinstance(budget, bool) or not isinstance(budget, Real) or not 0 < budget < math.inf:
            raise OccasionError(f"budget must be a positive number, not {budget!r}.")
        if np.isnan(prices).all():
            raise OccasionError("The catalogue has no prices, so it cannot keep to a budget.")
        allowed &= ~np.isnan(prices)
    return Request(
        index,
        given,
        question,
        None if department is None else parse_department(department),
        index.compute_offered_mask(
            allowed, _list_included(include, lookup.parse_filters(where), given)
        ),
        prices,
        None if budget is None else float(budget),
        (day or datetime.date.today()).toordinal(),
    )


def _list_included(
    include: Iterable[str], filters: Mapping[str, Sequence[str]], given: Encoded
) -> list[str]:
    """The `WEAR_KINDS` that `include`, a filter or a given product asks for."""
    names = list(look_rules.WEAR_KINDS)
    texts = [include] if isinstance(include, str) else include
    words = {names[get_label_index(text, names, "value of include")] for text in texts}
    words |= {value.casefold() for key in ("kind", "wear") for value in filters.get(key, ())}
    for item in given.items:
        if isinstance(item, CatalogItem):
            words |= {str(item.kind), item.attributes.get("wear", "")}
    return [name for name, kinds in look_rules.WEAR_KINDS.items() if words & {name, *kinds}]


_DEPARTMENT_PHRASES: Mapping[str | None, str] = {
    None: "",
    UNKNOWN: " in both departments",
    **{name: f" in {name}swear" for name in DEPARTMENTS},
}


def _is_look(draft: Draft) -> bool:
    """An incomplete outfit counts only if it adds a piece, and has at least two."""
    return not draft.missing or (len(draft.added) > 0 and len(draft.given + draft.added) > 1)
