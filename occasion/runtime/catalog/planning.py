"""Dresses several days, with varied pieces or with few."""

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from occasion.runtime.catalog.look_rules import MAX_OPTIONAL_ITEMS
from occasion.runtime.catalog.request import Request
from occasion.runtime.catalog.suggestions import Look, NoLookError, Plan
from occasion.runtime.errors import OccasionError
from occasion.runtime.outfit.question import Question, Weather
from occasion.runtime.support.arrays import Floats

MAX_DAYS = 31
_TOP_SLOTS = ("top", "all-body")  # worn on one day only, while there are others
_REUSE_FACTOR = 0.8  # for each earlier use of another piece, unless items are minimized
_UNPACKED_FACTOR = 0.4  # for a piece that would lengthen the packing list
_OPTION_COUNT = 5
_MAX_REPLANS = 12


def list_days(
    occasions: str | Iterable[str | None], weather: Weather | Iterable[Weather | None] | None
) -> list[tuple[str | None, Weather | None]]:
    """Each day's occasion and weather. A single value applies to all the days."""
    columns: list[list[Any]] = [
        [values] if isinstance(values, str) or not isinstance(values, Iterable) else list(values)
        for values in (occasions, weather)
    ]
    lengths = [len(column) for column in columns]
    if not set(lengths) <= {1, count := max(lengths)}:
        raise OccasionError(
            f"There are {lengths[0]} occasions and {lengths[1]} values of weather. "
            "Give one of each for all the days, or one for each day."
        )
    if not 1 <= count <= MAX_DAYS:
        raise OccasionError(f"A plan has 1 to {MAX_DAYS} days, not {count}.")
    return list(zip(*(column * (count // len(column)) for column in columns), strict=True))


class Planner:
    """`questions` has one question for each day, in place of that of `request`."""

    def __init__(
        self, request: Request, questions: Sequence[Question], minimize_items: bool
    ) -> None:
        by_question = {question: replace(request, question=question) for question in questions}
        self._requests = requests = [by_question[question] for question in questions]
        self._minimize_items = minimize_items
        self._index = index = requests[0].index
        self._is_top = np.isin(index.slot_names, _TOP_SLOTS)[index.slots]
        # Days with few suitable tops choose first.
        self._order = sorted(range(len(requests)), key=lambda day: self._count_tops(requests[day]))

    def _count_tops(self, request: Request) -> float:
        """The expected number of tops that suit the day."""
        arrays, question = self._index.lookup.arrays, request.question
        mask = self._is_top & request.candidates.eligible
        fits = question.compute_weather_fit(arrays["weather"][mask], np.zeros(mask.sum()))
        if question.occasion is not None:
            fits = fits * arrays["suits"][mask, question.occasion]
        return float(fits.sum())

    def _get_rows(self, look: Look) -> list[int]:
        return [self._index.lookup.get_row(item.id) for item in look.items]

    def _count_uses(self, looks: Sequence[Look]) -> Counter[int]:
        return Counter(row for look in looks for row in self._get_rows(look))

    def _compute_cost(self, looks: Sequence[Look]) -> tuple[int, ...]:
        """Lower is better: missing categories, repeated tops, days that only could do, pieces."""
        uses = self._count_uses(looks)
        grades = map(Request.grade_result, self._requests, (look.result for look in looks))
        repeats = sum(count - 1 for row, count in uses.items() if self._is_top[row])
        missing = sum(len(look.missing_categories) for look in looks)
        return missing, repeats, -sum(grades), len(uses)

    def create_plan(self) -> Plan:
        plan = self._fill_days(packed=set(), excluded=None)
        tried: set[int] = set()
        # A local search: plan again without one shared piece, preferring the other packed ones.
        while self._minimize_items and len(tried) < _MAX_REPLANS:
            uses = self._count_uses(plan)
            if not (untried := [r for r in uses if r not in tried and not self._is_top[r]]):
                break
            tried.add(row := min(untried, key=uses.__getitem__))
            with suppress(NoLookError):
                other = self._fill_days(uses.keys() - {row}, row)
                plan = min(plan, other, key=self._compute_cost)
        return plan

    def _fill_days(self, packed: set[int], excluded: int | None) -> Plan:
        looks: dict[int, Look] = {}
        for day in self._order:
            uses = np.zeros(len(self._is_top))
            for row, count in self._count_uses(list(looks.values())).items():
                uses[row] = count
            weights = _REUSE_FACTOR**uses * self._requests[day].compute_daily_weights()
            if self._minimize_items:
                weights = np.where((uses > 0) | self._is_top, 1, _UNPACKED_FACTOR)
                weights[list(packed)] = weights[list(packed)].clip(min=_REUSE_FACTOR)
            if excluded is not None:
                weights[excluded] = 0
            departments = [look.department for look in looks.values()][:1]
            options = self._find_options(day, departments, weights, uses)
            if self._minimize_items:
                options.sort(key=lambda look: np.sum(uses[self._get_rows(look)] == 0))
            looks[day] = options[0]
        return Plan(look for _, look in sorted(looks.items()))

    def _find_options(
        self, day: int, departments: Sequence[str | None], weights: Floats, uses: Floats
    ) -> list[Look]:
        """Looks with the least worn tops that give any. Failing that, looks that lack shoes."""
        requests = [self._requests[day]]
        if requests[0].budget is None:  # A budget must not be met by leaving the shoes out.
            is_shoe = np.isin(self._index.slot_names, ["shoes"])[self._index.slots]
            requests.append(replace(requests[0], offered=requests[0].offered & ~is_shoe))
        top, max_optional = (_OPTION_COUNT, 0) if self._minimize_items else (1, MAX_OPTIONAL_ITEMS)
        errors = []
        for request in requests:
            for max_uses in sorted({0, *uses[self._is_top].tolist()}):
                is_allowed = ~self._is_top | (uses <= max_uses)
                try:
                    return request.find_looks(top, departments, weights * is_allowed, max_optional)
                except NoLookError as error:
                    message = f"Day {day + 1}: {error}"
            errors.append(message)
        raise NoLookError(errors[0])
