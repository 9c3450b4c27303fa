"""Builds an outfit's reasons from the head's outputs for it, its pairs and its single items."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from occasion.runtime.model.manifest import Manifest
from occasion.runtime.outfit import dress_rules
from occasion.runtime.outfit.answer import Findings
from occasion.runtime.outfit.dress_rules import OPEN_SHOES
from occasion.runtime.outfit.head import Outfits, Scores
from occasion.runtime.outfit.phrases import (
    conjugate_verb,
    format_weather,
    join_words,
)
from occasion.runtime.outfit.question import Question
from occasion.runtime.result import Reason, ResultItem
from occasion.runtime.support.arrays import Floats, Ints


@dataclass
class SubsetScores:
    """Scores of single items and of pairs, each computed in one batch at its first use."""

    score_outfits: Callable[[Outfits], Scores]
    outfits: Sequence[Sequence[int]]
    blamed: dict[int, int]  # for the index of an outfit that does not work, the item to change

    @cached_property
    def _singles(self) -> tuple[Ints, Scores]:
        rows = np.array(sorted({row for outfit in self.outfits for row in outfit}))
        return rows, self.score_outfits(rows[:, None])

    @cached_property
    def pairs(self) -> dict[tuple[int, int], float]:
        """The compatibility of each blamed row with each other row of its outfit."""
        blamed = [(self.outfits[i][item], self.outfits[i]) for i, item in self.blamed.items()]
        pairs = list({(row, other) for row, rows in blamed for other in rows if other != row})
        compatibility = self.score_outfits(np.array(pairs)).compatibility
        return dict(zip(pairs, compatibility.tolist(), strict=True))

    def get_singles(self, rows: Sequence[int]) -> Scores:
        known, scores = self._singles
        return scores.take(known.searchsorted(rows))


@dataclass
class ReasonBuilder:
    """Explains one outfit. An `item` or a partner is an index into these three lists."""

    items: Sequence[ResultItem]
    rows: Sequence[int]  # in `subsets`
    result_indices: Sequence[int]  # in `Result.items`
    subsets: SubsetScores
    manifest: Manifest

    @cached_property
    def _singles(self) -> Scores:
        return self.subsets.get_singles(self.rows)

    @cached_property
    def _formality(self) -> Floats:
        scale = dress_rules.FORMALITY
        levels = [scale.get(name, scale["casual"]) for name in self.manifest.occasions]
        return self._singles.occasions @ np.array(levels or [0])

    @cached_property
    def _warmth(self) -> Floats:
        return self._singles.weather[:, -1] - self._singles.weather[:, 0]

    def list_reasons(
        self,
        findings: Findings,
        probabilities: Scores,
        blamed: int | None,
        question: Question,
        violations: Sequence[int],
    ) -> list[Reason]:
        """Worst first. `violations` are the items that the dress code forbids."""
        suits_from = self.manifest.thresholds.suits_from
        ranked: list[tuple[float, Reason | None]] = []
        if violations:
            ranked.append((-2.0, self._explain_violations(violations, str(findings.occasion))))
        if findings.verdict and blamed is not None:
            # A clash comes first, since it is also why the outfit suits nothing.
            rank = -1.0 if findings.verdict == "clashes" else float(probabilities.compatibility)
            ranked.append((rank, self._explain_clash(blamed, probabilities)))
        if findings.occasion and not violations and findings.suitability < suits_from:
            reason = self._explain_occasion(question, findings.occasion)
            ranked.append((findings.suitability, reason))
        if findings.weather and findings.weather_fit < suits_from:
            reason = self._explain_weather(findings.weather, findings.too_warm)
            ranked.append((findings.weather_fit, reason))
        return [reason for _, reason in sorted(ranked, key=lambda pair: pair[0]) if reason]

    def _build_reason(
        self, code: str, item: int, verb: str, complement: str, partners: Sequence[int] = ()
    ) -> Reason:
        """The text has the form `The ITEM VERB COMPLEMENT the PARTNERS.`"""
        name, *others = (str(self.items[index].name) for index in (item, *partners))
        ending = f" the {join_words(others)}" if others else ""
        text = f"The {name} {conjugate_verb(name, verb)} {complement}{ending}."
        return Reason(code, text, [self.result_indices[index] for index in (item, *partners)])

    def _describe_formality(self, item: int, gap: float) -> str:
        if gap > 0:
            return "dressy"
        occasions = dict(zip(self.manifest.occasions, self._singles.occasions[item], strict=False))
        is_sporty = occasions.get("sport", 0) >= self.manifest.thresholds.sporty_from
        return "sporty" if is_sporty else "casual"

    def _explain_clash(self, item: int, probabilities: Scores) -> Reason | None:
        thresholds, flaws = self.manifest.thresholds, probabilities.flaws
        if not self.manifest.flaws or probabilities.blame[item] < thresholds.blame_from:
            return None
        others = [other for other in range(len(self.rows)) if other != item]
        pairs = np.array([self.subsets.pairs[self.rows[item], self.rows[o]] for o in others])
        limit = pairs.min() + thresholds.partner_margin
        partners = [others[index] for index in pairs.argsort()[:2] if pairs[index] <= limit]
        flaw = self.manifest.flaws[flaws.argmax()] if flaws.max() >= thresholds.flaw_from else None
        if flaw in ("formality", "weather"):
            scale = self._formality if flaw == "formality" else self._warmth
            gaps = scale[item] - scale
            gap = gaps[partners[0]]
            # Running shoes are not "too dressy", even beside something less formal.
            is_plain = flaw == "formality" and gap > 0 and scale[item] < thresholds.dressy_from
            if abs(gap) >= thresholds.clear_gap and not is_plain:
                partners = [p for p in partners if gaps[p] * np.sign(gap) >= thresholds.clear_gap]
                adjective = "warm" if gap > 0 else "summery"
                if flaw == "formality":
                    adjective = self._describe_formality(item, gap)
                return self._build_reason(flaw, item, "is", f"too {adjective} for", partners)
        if flaw == "department" and (own := self.items[item].department):
            unlike = [other for other in others if self.items[other].department not in (None, own)]
            if unlike:
                complement = f"like {own}swear, unlike"
                return self._build_reason(flaw, item, "looks", complement, unlike[:2])
        if flaw in ("colour", "pattern"):
            return self._build_reason(flaw, item, "clashes", f"in {flaw} with", partners)
        if flaw == "style":
            return self._build_reason(flaw, item, "differs", "in style from", partners)
        return self._build_reason("mismatch", item, "does", "not go with", partners)

    def _explain_violations(self, violations: Sequence[int], phrase: str) -> Reason:
        names = [str(self.items[item].name) for item in violations]
        verb = conjugate_verb(names[0], "breaks") if len(names) == 1 else "break"
        indices = [self.result_indices[item] for item in violations]
        return Reason("dress-code", f"The {join_words(names)} {verb} {phrase}.", indices)

    def _explain_occasion(self, question: Question, phrase: str) -> Reason | None:
        thresholds, occasion = (
            self.manifest.thresholds,
            self.manifest.occasions[question.occasion or 0],
        )
        suitability = question.get_suitability(self._singles.suitability)
        item = int(suitability.argmin())
        if suitability[item] > thresholds.unsuitable_item_up_to:
            return None
        formality = self._formality[item]
        gap = formality - dress_rules.FORMALITY.get(occasion, formality)
        is_plain = gap > 0 and formality < thresholds.dressy_from  # such as jeans at the gym
        is_clear = abs(gap) >= 3 * thresholds.clear_gap and not is_plain
        fault = f"too {self._describe_formality(item, gap)}" if is_clear else "not right"
        return self._build_reason("occasion", item, "is", f"{fault} for {phrase}")

    def _explain_weather(self, weather: str, too_warm: bool) -> Reason | None:
        open_shoes = [index for index, item in enumerate(self.items) if item.kind in OPEN_SHOES]
        if open_shoes and weather in dress_rules.COAT_WEATHERS:
            item, adjective = open_shoes[0], "open"
        else:
            exempt = dress_rules.NEVER_TOO_WARM if too_warm else dress_rules.NEVER_TOO_LIGHT
            is_exempt = [item.category in exempt for item in self.items]
            gaps = np.where(is_exempt, 0, self._warmth if too_warm else -self._warmth)
            item, adjective = int(gaps.argmax()), "warm" if too_warm else "light"
            if gaps[item] < self.manifest.thresholds.clear_gap:
                return None
        complement = f"too {adjective} for {format_weather(weather)}"
        return self._build_reason("wrong-weather", item, "is", complement)
