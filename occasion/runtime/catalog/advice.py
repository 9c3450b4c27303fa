"""Swaps, additions, and the smallest step after which an outfit works."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

from occasion.runtime.catalog.departments import UNKNOWN, UNKNOWN_DEPARTMENT
from occasion.runtime.catalog.look_rules import SLOT_CATEGORIES, SWAP_GROUPS
from occasion.runtime.catalog.request import Request
from occasion.runtime.catalog.styling import Draft, Effort
from occasion.runtime.catalog.suggestions import Addition, Advice, Look, NoLookError, Swap, Swaps
from occasion.runtime.model.labels import DEPARTMENTS
from occasion.runtime.outfit.answer import Grade
from occasion.runtime.outfit.dress_rules import (
    REQUIRED_CATEGORIES,
    get_covered_categories,
)
from occasion.runtime.outfit.phrases import conjugate_verb, join_words
from occasion.runtime.result import Result, ResultItem

_SCORED_PER_SWAP = 600  # shared between the outfit's pieces
_MAX_PAIRS = 6
_MIN_GAIN = 0.01  # in score
_BODY_CATEGORIES = {"top", "bottom", "all-body"}


class _Change(NamedTuple):
    indices: tuple[int, ...]  # of the given garments that are replaced
    draft: Draft
    result: Result
    grade: Grade
    score: float


class Adviser:
    """Suggests changes to the given outfit of one request."""

    def __init__(self, request: Request) -> None:
        self._request = request
        self._items = request.given.items
        self._outfit_scorer = request.index.lookup.outfit_scorer
        self._result = self._outfit_scorer.build_result(request.given, request.question)
        self._grade = request.grade_result(self._result)
        self._department = request.index.departments.select_for_person(
            request.department, request.given, request.garments
        )
        self._notes = [UNKNOWN_DEPARTMENT] if self._department == UNKNOWN else []
        self._blamed = self._find_blamed()

    def _find_blamed(self) -> dict[int, str]:
        """For the index of each garment that a reason blames, a sentence about that garment."""
        blamed: dict[int, str] = {}
        for reason in self._result.reasons:
            if reason.code != "dress-code":
                blamed.setdefault(reason.items[0], reason.text)
                continue
            code = self._request.question.format_occasion(self._outfit_scorer.manifest)
            for index in reason.items:
                name = str(self._items[index].name)
                blamed.setdefault(index, f"The {name} {conjugate_verb(name, 'breaks')} {code}.")
        return blamed

    def find_swaps(self, top: int) -> Swaps:
        return Swaps(
            (self._build_swaps(each)[0] for each in self._find_changes(1, top)), self._notes
        )

    def _find_changes(self, size: int, top: int) -> list[_Change]:
        """Replacements of `size` garments, of the highest grade, that answer a reason if any do."""
        request = self._request
        if len(request.garments) <= size:
            return []
        search = request.create_search(Effort(max(6, top + 2), _SCORED_PER_SWAP // size))
        steps = {i: step for i in request.garments if (step := search.create_replacement_step(i))}
        subsets = sorted(combinations(steps, size), key=self._count_blamed, reverse=True)
        starts = [
            replace(
                search.create_draft(
                    0, self._department, [i for i in request.garments if i not in s]
                ),
                steps=tuple(steps[index] for index in s),
            )
            for s in subsets[: _MAX_PAIRS if size > 1 else None]
        ]
        changes = self._build_changes(search.fill(starts).get(0, []))
        best_grade = max([Grade.COULD_DO, self._grade, *(change.grade for change in changes)])
        changes = [change for change in changes if change.grade == best_grade]
        changes = [c for c in changes if self._count_blamed(c.indices)] or changes
        changes.sort(key=lambda change: -change.draft.value)
        return sorted(changes[:top], key=lambda change: -change.score)

    def _count_blamed(self, indices: Sequence[int]) -> int:
        return sum(index in self._blamed for index in indices)

    def _build_changes(self, drafts: Sequence[Draft]) -> list[_Change]:
        """Keep the drafts that score higher, and whose pieces differ from those they replace."""
        request, count = self._request, len(self._items)
        rows = sorted({row for draft in drafts for row in draft.added})
        replacements = [
            dict(zip((i for i in request.garments if i not in d.given), d.added, strict=True))
            for d in drafts
        ]
        outfits = [
            [count + rows.index(each[i]) if i in each else i for i in range(count)]
            for each in replacements
        ]
        results = request.build_results(outfits, rows)
        return [
            _Change(
                tuple(each),
                draft,
                result,
                request.grade_result(result),
                result.score * request.compute_boost(draft.added),
            )
            for draft, each, result in zip(drafts, replacements, results, strict=True)
            if result.score > self._result.score + _MIN_GAIN
            and not any(self._is_same(i, row, result.items[i]) for i, row in each.items())
        ]

    def _is_same(self, index: int, row: int, item: ResultItem) -> bool:
        """Whether the replacement looks the same as the garment, or has the same name."""
        cosine = (
            self._request.index.lookup.arrays["semantic"][row] @ self._request.given.semantic[index]
        )
        same_product_from = self._outfit_scorer.manifest.thresholds.same_product_from
        return bool(cosine >= same_product_from) or item.name == self._items[index].name

    def _build_swaps(self, change: _Change) -> list[Swap]:
        after = change.result
        return [
            Swap(self._items[i], after.items[i], self._explain_swap(i, after), after, change.score)
            for i in change.indices
        ]

    def _explain_swap(self, index: int, after: Result) -> str:
        before = self._result
        if index in self._blamed:
            return self._blamed[index]
        question = self._request.question
        gains = {"the other pieces": (after.compatibility or 0) - (before.compatibility or 0)}
        if question.occasion is not None:
            gains["the occasion"] = (after.suitability or 0) - (before.suitability or 0)
        if weather := question.weather:
            gains["the weather"] = after.weather[weather] - before.weather[weather]
        name, subject = str(self._items[index].name), max(gains, key=gains.__getitem__)
        return (
            f"The {name} {conjugate_verb(name, 'suits')} {subject} less well "
            f"than {_format_product(after.items[index])}."
        )

    def build_advice(self, top: int) -> Advice:
        """The first step that makes the outfit suit; failing that, the first that improves it."""
        advice = Advice(
            self._result,
            "keep",
            "Keep this outfit as it is.",
            department=self._department if self._department in DEPARTMENTS else None,
            notes=self._notes,
        )
        fallback = None
        if {reason.code for reason in self._result.reasons} <= {"wrong-weather"}:
            grade, completed = self._advise_additions(advice, top)
            if self._grade == Grade.SUITS:
                return replace(completed, swaps=list(self.find_swaps(top)))
            if completed.step == "add" and grade == Grade.SUITS:
                return completed
            fallback = completed if completed.step == "add" and grade > self._grade else None
        for advise in (self._advise_swap, self._advise_two_swaps, self._advise_new_look):
            grade, step = advise(advice, top)
            if grade == Grade.SUITS:
                return step
            fallback = fallback or (step if grade > self._grade else None)
        if fallback:
            return fallback
        return self._advise_nothing(advice, self._list_missing_categories())

    def _advise_nothing(self, advice: Advice, missing: list[str]) -> Advice:
        nouns = join_words([_CATEGORY_NOUNS.get(name, name) for name in missing])
        text = f"The catalogue lacks suitable {nouns}{self._request.format_purpose()}."
        if self._department == UNKNOWN:
            text = "Choose menswear or womenswear to see suggestions."
        return replace(advice, step="unavailable", text=text, missing_categories=missing)

    def _advise_swap(self, advice: Advice, top: int) -> tuple[Grade, Advice]:
        if not (changes := self._find_changes(1, top)):
            return Grade.NO, advice
        swaps = [self._build_swaps(change)[0] for change in changes]
        text = f"Swap {_format_swap(swaps[0])}."
        return changes[0].grade, replace(advice, step="swap", text=text, swaps=swaps)

    def _advise_two_swaps(self, advice: Advice, top: int) -> tuple[Grade, Advice]:
        if not (changes := self._find_changes(2, 1)):
            return Grade.NO, advice
        swaps = self._build_swaps(changes[0])
        text = f"Swap {_format_swap(swaps[0])}, and {_format_swap(swaps[1])}."
        return changes[0].grade, replace(advice, step="swap-two", text=text, swaps=swaps)

    def _find_looks(self, request: Request, top: int) -> list[Look]:
        with suppress(NoLookError):
            return request.find_looks(top, [self._department])
        return []

    def _advise_new_look(self, advice: Advice, top: int) -> tuple[Grade, Advice]:
        request = self._request.remove_given()
        looks = self._find_looks(request, top)
        if not looks or _BODY_CATEGORIES.intersection(looks[0].missing_categories):
            return Grade.NO, advice
        return request.grade_result(looks[0].result), replace(
            advice,
            step="new-look",
            text=f"Try a new look{request.format_purpose()}.",
            looks=looks,
            missing_categories=looks[0].missing_categories,
        )

    def _advise_additions(self, advice: Advice, top: int) -> tuple[Grade, Advice]:
        """The step is `add` if a required piece is missing. A worn one may be out of view."""
        request, count = self._request, len(self._items)
        is_worn = bool(request.given.worn.any())
        starts = request.create_search(Effort(1, 1)).list_starts(
            0, [self._department], request.garments
        )
        required = {slot for start in starts for step in start.steps for slot in step.slots}
        looks = self._find_looks(request, top)
        missing = [*starts[0].missing, *(() if looks else (s.slots[0] for s in starts[0].steps))]
        if missing and not is_worn:
            advice = self._advise_nothing(advice, [SLOT_CATEGORIES.get(s, s) for s in missing])
        if not looks:
            return Grade.NO, advice
        lookup = request.index.lookup
        items = {lookup.get_row(item.id): item for look in looks for item in look.items[count:]}
        slots = {row: request.index.slot_names[request.index.slots[row]] for row in items}
        if is_worn:
            items = {r: item for r, item in items.items() if item.category not in _BODY_CATEGORIES}
            required &= {"outerwear", "layer"} if self._grade < Grade.SUITS else set()
        rows = sorted(items, key=lambda row: slots[row] not in required)[:top]
        results = request.build_results(
            [[*range(count), count + n] for n in range(len(rows))], rows
        )
        additions = [
            Addition(
                **vars(items[row]),
                why=self._explain_addition(items[row], slots[row] in required),
                result=result,
                score=result.score,
            )
            for row, result in zip(rows, results, strict=True)
            if slots[row] in required or request.grade_result(result) >= self._grade
        ]
        advice = replace(advice, additions=additions)
        needed = [
            _format_product(item)
            for item in looks[0].items[count:]
            if slots[lookup.get_row(item.id)] in required
        ]
        if needed:
            advice = replace(advice, step="add", text=f"Add {join_words(needed)}.")
        return request.grade_result(looks[0].result), advice

    def _explain_addition(self, item: ResultItem, is_required: bool) -> str:
        name = str(item.name)
        if not is_required:
            return f"The {name} {conjugate_verb(name, 'suits')} this outfit."
        if item.category == "outerwear":
            return "The weather calls for an outer layer."
        return f"The outfit lacks {REQUIRED_CATEGORIES.get(str(item.category), 'a main piece')}."

    def _list_missing_categories(self) -> list[str]:
        """The categories without candidates; else those of the blamed garments, or of all."""
        search = self._request.remove_given().create_search(Effort(1, 1))
        lacking = list(search.list_starts(0, [self._department], [])[0].missing)
        indices = self._blamed or self._request.garments
        return lacking or list(dict.fromkeys(str(self._items[i].category) for i in indices))


def list_replaced(outfit: Sequence[ResultItem], products: Sequence[ResultItem]) -> list[int]:
    """The indices of the items of `outfit` that have the role of one of `products`."""
    roles = {role for product in products for role in _get_roles(product)}
    return [index for index, item in enumerate(outfit) if roles.intersection(_get_roles(item))]


def _get_roles(item: ResultItem) -> Sequence[str | None]:
    group = next((kinds for kinds in SWAP_GROUPS if item.kind in kinds), None)
    return group or get_covered_categories(item.category, item.kind)


_CATEGORY_NOUNS = {
    "top": "tops",
    "bottom": "bottoms",
    "all-body": "one-pieces",
    "bag": "bags",
    "accessory": "accessories",
}


def _format_swap(swap: Swap) -> str:
    return f"the {swap.remove.name} for {_format_product(swap.add)}"


def _format_product(item: ResultItem) -> str:
    return f"{'this' if conjugate_verb(str(item.name)) == 'is' else 'these'} {item.name}"
