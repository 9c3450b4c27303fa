"""Formats `Result.answer`: one sentence that first answers the question that was asked.

Each claim in it is the `Grade` of one probability that the result also reports, or the verdict.
"""

from dataclasses import dataclass, field
from enum import IntEnum

from occasion.runtime.model.labels import FLAWS
from occasion.runtime.model.thresholds import Thresholds
from occasion.runtime.outfit.phrases import (
    conjugate_verb,
    format_clause,
    format_occasion,
    format_weather,
    join_words,
)
from occasion.runtime.result import Reason

REFUSALS = ("No,", "Not today:")  # the prefixes of negative answers
_CLASH_CODES = ("too-many", "mismatch", *FLAWS)


class Grade(IntEnum):
    NO = 0
    COULD_DO = 1
    SUITS = 2


def get_grade(probability: float, thresholds: Thresholds) -> Grade:
    return Grade((probability >= thresholds.could_do_from) + (probability >= thresholds.suits_from))


@dataclass
class Findings:
    verdict: str | None
    suits: dict[str, float]  # for the model's occasions
    likeliest_occasion: str | None
    missing: list[str]  # such as "a top" and "shoes"
    single_name: str | None  # the name of the only garment
    occasion: str | None  # the phrase for the occasion or dress code that was asked for
    suitability: float  # 1 if no occasion was asked for, and likewise `weather_fit`
    weather: str | None
    weather_fit: float
    too_warm: bool
    reasons: list[Reason] = field(default_factory=list)

    def get_clause(self, *codes: str) -> str | None:
        """The first reason that has one of `codes`, as a clause."""
        return next((format_clause(r.text) for r in self.reasons if r.code in codes), None)

    def get_best_occasion(self) -> str:
        return max(self.suits, key=self.suits.__getitem__)


def format_answer(findings: Findings, thresholds: Thresholds) -> str:
    if findings.occasion or findings.weather:
        text = _format_refusal(findings, thresholds) or _format_approval(findings, thresholds)
    else:
        text = _describe_outfit(findings, thresholds)
    return f"{text[0].upper()}{text[1:]}."


def _format_refusal(findings: Findings, thresholds: Thresholds) -> str | None:
    """None unless the verdict is `clashes` or a probability has the grade NO."""
    if excess := findings.get_clause("too-many"):
        return f"no, this is not one outfit: {excess}"
    occasion_grade = get_grade(findings.suitability, thresholds)
    clash = findings.get_clause(*_CLASH_CODES)
    if violation := findings.get_clause("dress-code"):
        return f"no, {violation}"
    is_clash = findings.verdict == "clashes"
    if occasion_grade == Grade.NO:
        if is_clash:
            return f"no, not for {findings.occasion}: {clash or 'the pieces clash'}"
        if cause := findings.get_clause("occasion"):
            return f"no, {cause}"
        cause = _format_alternative(findings, thresholds) or clash
        return f"no, not for {findings.occasion}" + (f": {cause}" if cause else "")
    if is_clash:
        return "no, the pieces clash" + (f": {clash}" if clash else "")
    if findings.weather and get_grade(findings.weather_fit, thresholds) == Grade.NO:
        cause = findings.get_clause("wrong-weather")
        fault = f"is too {_get_adjective(findings)} for {format_weather(findings.weather)}"
        if findings.occasion and occasion_grade == Grade.SUITS:
            return f"not today: this suits {findings.occasion}, but {cause or f'it {fault}'}"
        return f"no, {cause or f'this {fault}'}"
    return None


def _format_approval(findings: Findings, thresholds: Thresholds) -> str:
    suits_occasion = get_grade(findings.suitability, thresholds) == Grade.SUITS
    suits_weather = get_grade(findings.weather_fit, thresholds) == Grade.SUITS
    weather = findings.weather and format_weather(findings.weather)
    caveats = []
    if findings.verdict == "borderline":
        caveats.append(findings.get_clause(*_CLASH_CODES) or "the pieces are a little off together")
    if not suits_weather:
        ending = f" for {weather}" if findings.occasion else ""
        caveats.append(f"it is a little {_get_adjective(findings)}{ending}")
    if not (suits_occasion or caveats) and (better := _format_alternative(findings, thresholds)):
        caveats.append(better)
    if findings.missing:
        caveats.append(f"it still needs {join_words(findings.missing)}")
    if suits_occasion if findings.occasion else suits_weather:
        suited = [phrase for phrase in (findings.occasion, suits_weather and weather) if phrase]
        opening = f"{'' if caveats else 'yes, '}this suits {join_words(suited)}"
    else:
        opening = f"this could do for {findings.occasion or weather}"
    if len(caveats) > 1:
        caveats[-1] = f"and {caveats[-1]}"
    return f"{opening}, but {', '.join(caveats)}" if caveats else opening


def _get_adjective(findings: Findings) -> str:
    return "warm" if findings.too_warm else "light"


def _format_alternative(findings: Findings, thresholds: Thresholds) -> str | None:
    best = findings.get_best_occasion()
    if get_grade(findings.suits[best], thresholds) == Grade.SUITS:
        return f"it is better for {format_occasion(best)}"
    return None


def _describe_occasions(findings: Findings, thresholds: Thresholds, subject: str) -> str | None:
    """A predicate for `subject`. An occasion is "best" only if it leads by both measures."""
    if not findings.suits:
        return None
    best = findings.get_best_occasion()
    grade = get_grade(findings.suits[best], thresholds)
    if grade == Grade.NO:
        return f"{conjugate_verb(subject, 'has')} no clear occasion"
    if grade == Grade.COULD_DO:
        return f"could do for {format_occasion(best)}"
    if best == findings.likeliest_occasion:
        return f"{conjugate_verb(subject)} best for {format_occasion(best)}"
    names = (best, str(findings.likeliest_occasion))
    suited = [name for name in names if get_grade(findings.suits[name], thresholds) == Grade.SUITS]
    return f"{conjugate_verb(subject, 'suits')} {' or '.join(map(format_occasion, suited))}"


def _describe_outfit(findings: Findings, thresholds: Thresholds) -> str:
    if name := findings.single_name:
        predicate = _describe_occasions(findings, thresholds, name)
        text = f"the {name} {predicate}" if predicate else f"this is the {name} alone"
        return f"{text}; add another piece for a verdict"
    subject = "these pieces" if findings.missing else "this outfit"
    predicate = _describe_occasions(findings, thresholds, subject)
    if findings.verdict is None:
        return f"{subject} {predicate}" if predicate else "there is no verdict on these pieces"
    if excess := findings.get_clause("too-many"):
        return f"this is not one outfit: {excess}"
    if findings.verdict == "works":
        text = "these pieces go together" if findings.missing else "this outfit works"
        text += f" and {predicate}" if predicate else ""
    else:
        text = f"{subject} {conjugate_verb(subject)} a little off"
        if findings.verdict == "clashes":
            text = f"{subject} {conjugate_verb(subject, 'clashes')}"
        if cause := findings.get_clause(*_CLASH_CODES):
            text += f": {cause}"
    if not findings.missing:
        return text
    conjunction = "but" if findings.verdict == "works" else "and"
    return f"{text}, {conjunction} the outfit still needs {join_words(findings.missing)}"
