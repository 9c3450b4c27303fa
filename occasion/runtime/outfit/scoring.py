"""From encoded items to results."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from occasion.runtime.backends.interface import Backend
from occasion.runtime.model.labels import WHOLE_PERSON
from occasion.runtime.model.manifest import Calibration
from occasion.runtime.outfit.answer import Findings, format_answer
from occasion.runtime.outfit.attributes import AttributeDecoder
from occasion.runtime.outfit.dress_codes import resolve_dress_codes
from occasion.runtime.outfit.dress_rules import OPEN_SHOES
from occasion.runtime.outfit.encoded import NO_GARMENT, Encoded, split_biases
from occasion.runtime.outfit.head import (
    Outfits,
    Scores,
    calibrate_scores,
    compute_ranking_scores,
    run_head,
)
from occasion.runtime.outfit.notes import NO_WORN_VERDICT, build_notes, find_missing_categories
from occasion.runtime.outfit.question import Question, Weather, is_too_warm
from occasion.runtime.outfit.reasons import ReasonBuilder, SubsetScores
from occasion.runtime.outfit.wearable import Excess, KindRules, WearingRules
from occasion.runtime.result import Choice, Note, Reason, Result
from occasion.runtime.support.arrays import Bools, Floats, Ints

if TYPE_CHECKING:
    from occasion.runtime.outfit.shop_rules import RulesSource

_EXCESS_FACTOR = 0.01  # scales the probabilities of an outfit that exceeds a wearing limit
_VIOLATION_FACTOR = 0.02  # scales the suitability of an outfit that violates the dress code
_UNSUITED_PENALTY = 10.0  # on the logits of an occasion that an item's kind rules out


class OutfitScorer:
    """Runs the head. An outfit is a list of rows of an `Encoded`."""

    def __init__(
        self, backend: Backend, notes: Sequence[Note], rules: "RulesSource" = None
    ) -> None:
        self._backend = backend
        self.notes = list(notes)  # for every result
        self.manifest = backend.model.manifest
        self.decoder = AttributeDecoder(self.manifest)
        self.rules = None
        if rules is not None:  # Only then is pydantic imported.
            from occasion.runtime.outfit.shop_rules import load_rules

            self.rules = load_rules(rules)
        own_codes = self.rules.dress_codes if self.rules else {}
        self.dress_codes = resolve_dress_codes(own_codes, self.manifest)
        self._wearing_rules = WearingRules(self.decoder)
        self._kind_rules = KindRules(self.decoder, self.manifest.occasions)
        # One occasion is always the best, so the nearest to being at home is never ruled out.
        self._is_dressed = np.array(self.manifest.occasions or ("",)) != "weekend"
        self.open_shoes = self.decoder.build_selector("kind", *OPEN_SHOES)
        self._whole_person = self.decoder.build_selector("framing", WHOLE_PERSON)

    def parse_question(self, occasion: str | None, weather: Weather | None = None) -> Question:
        return Question.parse(self.manifest, occasion, weather, self.dress_codes)

    def get_calibration(self, encoded: Encoded | None = None) -> Calibration:
        """The calibration for worn outfits if any item is worn, and otherwise that for photos."""
        if encoded and self.manifest.worn and encoded.worn.any():
            return self.manifest.worn.calibration
        return self.manifest.calibration

    def run_head(self, embeddings: Floats, categories: Ints, outfits: Outfits) -> Scores:
        return run_head(partial(self._backend.run, "head"), embeddings, categories, outfits)

    def compute_logits(self, encoded: Encoded, outfits: Outfits) -> Scores:
        categories = self._kind_rules.get_head_categories(encoded.traits, encoded.categories)
        logits = self.run_head(encoded.embeddings, categories, outfits)
        if not encoded.biases.any():
            return logits
        if isinstance(outfits, np.ndarray):
            totals = encoded.biases[outfits].sum(axis=1)
        else:
            totals = np.stack([encoded.biases[list(rows)].sum(axis=0) for rows in outfits])
        occasions, suitability, weather = split_biases(totals)
        return replace(
            logits,
            occasions=logits.occasions + occasions,
            suitability=logits.suitability + suitability,
            weather=logits.weather + weather,
        )

    def compute_head_probabilities(self, encoded: Encoded, outfits: Outfits) -> Scores:
        logits = self.compute_logits(encoded, outfits)
        if (is_unsuited := self._kind_rules.find_unsuited_occasions(encoded.traits)).any():
            masks = np.stack([is_unsuited[list(rows)].any(axis=0) for rows in outfits])
            logits = replace(
                logits,
                occasions=logits.occasions - _UNSUITED_PENALTY * (masks & self._is_dressed),
                suitability=logits.suitability - _UNSUITED_PENALTY * masks,
            )
        return calibrate_scores(logits, self.get_calibration(encoded))

    def compute_probabilities(self, encoded: Encoded, outfits: Sequence[Sequence[int]]) -> Scores:
        """The head's probabilities, scaled down for outfits that exceed a wearing limit."""
        return self._apply_limits(encoded, outfits)[0]

    def _apply_limits(
        self, encoded: Encoded, outfits: Sequence[Sequence[int]]
    ) -> tuple[Scores, dict[int, Excess]]:
        probabilities = self.compute_head_probabilities(encoded, outfits)
        if excesses := self._wearing_rules.find_excesses(encoded.traits, outfits):
            for name in ("compatibility", "taste", "suitability"):
                getattr(probabilities, name)[list(excesses)] *= _EXCESS_FACTOR
        return probabilities, excesses

    def compute_suitabilities(
        self,
        encoded: Encoded,
        outfits: Sequence[Sequence[int]],
        question: Question,
        probabilities: Scores,
    ) -> Floats:
        """The suitability of each outfit for the occasion or dress code. It is 1 without either."""
        violations = self._find_violations(encoded, question)
        factors = [_VIOLATION_FACTOR if violations[list(rows)].any() else 1 for rows in outfits]
        return question.get_suitability(probabilities.suitability) * np.array(factors)

    def _find_violations(self, encoded: Encoded, question: Question) -> Bools:
        if question.dress_code is None:
            return np.zeros(len(encoded), bool)
        return question.dress_code.find_violations(encoded, self.decoder)

    def shows_person(self, encoded: Encoded) -> Bools:
        probabilities = encoded.traits @ self._whole_person
        return (probabilities >= self.manifest.thresholds.whole_person_from) & ~encoded.worn

    def build_result(self, encoded: Encoded, question: Question) -> Result:
        """The result for all the items as one outfit."""
        return self.build_results(encoded, [range(len(encoded))], question)[0]

    def build_results(
        self,
        encoded: Encoded,
        outfits: Sequence[Sequence[int]],
        question: Question,
        people: Bools | None = None,
    ) -> list[Result]:
        """`people` marks the rows that show a whole person; by default the encoder decides."""
        manifest, calibration = self.manifest, self.get_calibration(encoded)
        people = self.shows_person(encoded) if people is None else people
        garments = [encoded.require_garments(outfit) for outfit in outfits]
        batch, excesses = self._apply_limits(encoded, garments)
        by_item = (encoded.traits @ self.open_shoes).clip(0, 1).tolist()
        open_shoes = [max(by_item[row] for row in rows) for rows in garments]
        weather_fits = question.compute_weather_fit(batch.weather, np.array(open_shoes))
        violations = self._find_violations(encoded, question).tolist()
        suitabilities = self.compute_suitabilities(encoded, garments, question, batch)
        scores = compute_ranking_scores(
            replace(batch, suitability=suitabilities[:, None]),
            None if question.occasion is None else 0,
            calibration,
            weather_fits,
        )
        blamed = {
            index: int(batch.blame[index, : len(garments[index])].argmax())
            for index, compatibility in enumerate(batch.compatibility.tolist())
            if calibration.get_verdict(compatibility) != "works"
        }
        subsets = SubsetScores(partial(self.compute_head_probabilities, encoded), garments, blamed)
        asked = question.get_occasion_name(manifest)
        results = []
        for index, (outfit, rows) in enumerate(zip(outfits, garments, strict=True)):
            probabilities = batch.take(index)
            worn = bool(encoded.worn[rows].any())
            gives_verdicts = not (worn and manifest.worn) or manifest.worn.has_verdict
            has_verdict = gives_verdicts and len(rows) > 1
            compatibility = float(probabilities.compatibility) if has_verdict else None
            occasions = _label_values(manifest.occasions, probabilities.occasions)
            suits = _label_values(manifest.occasions, probabilities.suitability)
            items = [encoded.items[row] for row in outfit]
            counted = [outfit.index(row) for row in rows]
            counted_items = [encoded.items[row] for row in rows]
            missing = find_missing_categories(counted_items, manifest.categories)
            weather = {}
            if manifest.weathers:
                weather = question.label_weather(probabilities.weather, open_shoes[index])
            violating = [item for item, row in enumerate(rows) if violations[row]]
            findings = Findings(
                verdict=calibration.get_verdict(compatibility),
                suits=suits,
                likeliest_occasion=max(occasions, key=occasions.__getitem__, default=None),
                missing=[] if worn else list(missing.values()),  # They may be out of view.
                single_name=counted_items[0].name if len(rows) == 1 and not worn else None,
                occasion=question.format_occasion(manifest),
                suitability=float(suitabilities[index]),
                weather=question.weather,
                weather_fit=weather[question.weather] if question.weather else 1.0,
                too_warm=is_too_warm(question.weather, weather),
            )
            if excess := excesses.get(index):
                text = f"Nobody can wear {excess.phrase} at once."
                findings.reasons = [Reason("too-many", text, list(map(outfit.index, excess.rows)))]
            else:
                builder = ReasonBuilder(counted_items, rows, counted, subsets, manifest)
                findings.reasons = builder.list_reasons(
                    findings, probabilities, blamed.get(index), question, violating
                )
            notes = build_notes(items, counted, missing, [people[row] for row in outfit], worn)
            result = Result(
                answer=format_answer(findings, manifest.thresholds),
                compatibility=compatibility,
                verdict=findings.verdict,
                reasons=findings.reasons,
                score=float(scores[index]) if has_verdict else 0.0,
                occasions=occasions,
                occasion=findings.likeliest_occasion,
                suits=suits | {asked: findings.suitability} if asked else suits,
                suitability=findings.suitability if asked else None,
                weather=weather,
                items=items,
                notes=notes + ([] if gives_verdicts else [NO_WORN_VERDICT]) + self.notes,
                backend=self._backend.info,
            )
            results.append(result)
        return results

    def rank_choices(self, encoded: Encoded, given_count: int, question: Question) -> list[Choice]:
        """The first `given_count` rows are an outfit. The others are ranked as its last item."""
        given, offered = range(given_count), range(given_count, len(encoded))
        encoded.require_garments(given)
        encoded.require_garments(offered)
        garments = [row for row in offered if encoded.categories[row] != NO_GARMENT]
        outfits = [[*given, row] for row in garments]
        results = dict(zip(garments, self.build_results(encoded, outfits, question), strict=True))
        choices = []
        for index, row in enumerate(offered):
            result = results.get(row)
            choices.append(
                Choice(index, result.score if result else 0.0, encoded.items[row], result)
            )
        return sorted(choices, key=lambda choice: -choice.score)


def _label_values(labels: Sequence[str], values: Floats) -> dict[str, float]:
    """A model without such labels has one placeholder value, which is dropped."""
    return dict(zip(labels, values.tolist(), strict=False))
