"""Metrics for outfits that are labelled with ratings, flaws and weather."""

from collections import Counter

from occasion.evaluation import metrics
from occasion.evaluation.metrics import Predictions
from occasion.runtime.model.manifest import Calibration, Manifest
from occasion.runtime.support.arrays import Floats


def compute_verdict_fractions(
    kind: str, compatibility: Floats, calibration: Calibration
) -> dict[str, float]:
    verdicts = Counter(map(calibration.get_verdict, compatibility))
    names = ("works", "borderline", "clashes") if verdicts else ()
    return {f"{kind}_{name}": verdicts[name] / verdicts.total() for name in names}


def compute_judgement_metrics(answers: Predictions, manifest: Manifest) -> dict[str, float]:
    outfits = answers.judgements
    scores = answers.judged
    rated, good, bad = metrics.get_rating_masks(outfits)
    results = compute_verdict_fractions("good", scores.compatibility[good], manifest.calibration)
    results |= compute_verdict_fractions("bad", scores.compatibility[bad], manifest.calibration)
    results["compatibility_calibration_error"] = metrics.compute_calibration_error(
        good[rated], scores.compatibility[rated]
    )
    weakest, flaws, weather = [], [], []
    for row, outfit in enumerate(outfits):
        if outfit.is_bad and outfit.weakest:
            weakest.append(outfit.items[scores.blame[row].argmax()] == outfit.weakest)
        if outfit.is_bad and outfit.flaw and manifest.flaws:
            flaws.append(manifest.flaws[scores.flaws[row].argmax()] == outfit.flaw)
        if outfit.weather and manifest.weathers:
            weather.append(manifest.weathers[scores.weather[row].argmax()] == outfit.weather)
    return results | {
        "weakest_accuracy": metrics.compute_mean(weakest),
        "flaw_accuracy": metrics.compute_mean(flaws),
        "weather_accuracy": metrics.compute_mean(weather),
    }
