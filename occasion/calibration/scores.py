"""Turns a head's logits into probabilities and verdicts that hold on `valid`."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.optimize import minimize, minimize_scalar
from scipy.special import log_softmax
from sklearn.linear_model import LogisticRegression

from occasion.data.dataset import FAILS, PASSES
from occasion.evaluation.metrics import (
    Predictions,
    check_blanks_by_occasion,
    compute_balanced_weights,
    compute_mean,
)
from occasion.runtime.model.labels import FLAWS, WEATHERS
from occasion.runtime.model.manifest import Calibration
from occasion.runtime.outfit.head import calibrate_scores, sigmoid
from occasion.runtime.support.arrays import Bools, Floats, Ints

# The documented limits are 0.1 and 0.25. These leave a margin for outfits unlike those of valid.
_REAL_CLASH_RATE = 0.08
_NEGATIVE_WORK_RATE = 0.21
_GOOD_WORK_RATE = 0.87
_BAD_CLASH_RATE = 0.78
_MAX_LOSS = 10  # An item that was not seen as a garment has no logit at all.
_OCCASION_WEIGHTS = (0.5, 0.4, 0.6, 0.3, 0.7, 0.2, 0.8, 0.1, 0.9)  # A tie goes to the earlier one.


def fit_calibration(logits: Predictions) -> Calibration:
    fields = (_fit_rating(logits) or fit_compatibility(logits)) | fit_occasions(logits)
    calibration = Calibration.from_dict(fields | _fit_liking(logits) | fit_temperatures(logits))
    if not (logits.blank_occasion >= 0).any():
        return calibration
    predictions = replace(logits, choices=calibrate_scores(logits.choices, calibration))
    candidates = [calibration.replace(occasion_weight=weight) for weight in _OCCASION_WEIGHTS]
    return max(
        candidates, key=lambda each: compute_mean(check_blanks_by_occasion(predictions, each))
    )


def _fit_logistic(
    logits: Floats, targets: Bools, weights: Floats | None = None
) -> tuple[Floats, float]:
    """Return a positive slope for each column of `logits`, and a bias."""
    mean = logits.mean(axis=0)
    std = logits.std(axis=0) + 1e-9
    regression = LogisticRegression().fit((logits - mean) / std, targets, weights)
    slopes = regression.coef_[0].clip(min=0.01) / std
    return slopes, float(regression.intercept_[0] - slopes @ mean)


def fit_pass_probability(predictions: Predictions) -> tuple[dict[str, object], Floats, Ints] | None:
    """Fit P(rating >= 4). Return its fields, and the rated outfits' probabilities and ratings."""
    ratings = np.array([outfit.rating or 0 for outfit in predictions.judgements], int)
    logits, ratings = predictions.judged.compatibility[ratings > 0], ratings[ratings > 0]
    if len(np.unique(ratings >= PASSES)) < 2:
        return None
    return *_fit_probability(logits, ratings >= PASSES), ratings


def _fit_probability(
    logits: Floats, targets: Bools, weights: Floats | None = None
) -> tuple[dict[str, object], Floats]:
    (slope,), bias = _fit_logistic(logits[:, None], targets, weights)
    fields = {"compatibility_slope": slope, "compatibility_bias": bias}
    return fields, sigmoid(slope * logits + bias)


def _fit_rating(predictions: Predictions) -> dict[str, object]:
    """Return no fields unless there are both good and bad outfits."""
    if not (fitted := fit_pass_probability(predictions)) or fitted[2].min() > FAILS:
        return {}
    fields, probabilities, ratings = fitted
    good, bad = probabilities[ratings >= PASSES], probabilities[ratings <= FAILS]
    return fields | {
        "clashes_below": np.clip(np.quantile(bad, _BAD_CLASH_RATE), 0.1, 0.35),
        "works_from": np.clip(np.quantile(good, 1 - _GOOD_WORK_RATE), 0.45, 0.65),
    }


def _fit_liking(predictions: Predictions) -> dict[str, object]:
    tasks = predictions.tasks
    if predictions.real.all() or not tasks.taste.any():
        return {}
    logits = np.column_stack([tasks.compatibility, tasks.taste])
    slopes, bias = _fit_logistic(
        logits, predictions.real, compute_balanced_weights(predictions.real)
    )
    return {"liking_slopes": tuple(slopes.tolist()), "liking_bias": bias}


def fit_temperatures(predictions: Predictions) -> dict[str, object]:
    outfits = predictions.judgements
    weather = [WEATHERS.index(o.weather) if o.weather else -1 for o in outfits]
    flaw = [FLAWS.index(o.flaw) if o.flaw else -1 for o in outfits]
    weakest = [o.items.index(o.weakest) if o.weakest else -1 for o in outfits]
    return {
        "weather_slope": _fit_temperature(predictions.judged.weather, np.array(weather, int)),
        "flaw_slope": _fit_temperature(predictions.judged.flaws, np.array(flaw, int)),
        "blame_slope": _fit_temperature(predictions.judged.blame, np.array(weakest, int)),
    }


def _fit_temperature(logits: Floats, targets: Ints) -> float:
    rows = np.flatnonzero((targets >= 0) & (targets < logits.shape[1]))

    def compute_loss(slope: float) -> float:
        losses = -log_softmax(slope * logits[rows], axis=1)[np.arange(len(rows)), targets[rows]]
        return float(losses.clip(max=_MAX_LOSS).sum() + (slope - 1) ** 2)

    return float(minimize_scalar(compute_loss, bounds=(0.1, 3)).x)


def fit_compatibility(predictions: Predictions) -> dict[str, object]:
    """Without ratings: the probability that an outfit is real, with balanced classes."""
    logits = predictions.tasks.compatibility
    real = predictions.real
    if real.all():
        return {}
    fields, probabilities = _fit_probability(logits, real, compute_balanced_weights(real))
    low = np.quantile(probabilities[real], _REAL_CLASH_RATE, method="lower")
    high = np.quantile(probabilities[~real], 1 - _NEGATIVE_WORK_RATE, method="higher")
    return fields | {"clashes_below": min(0.5, low), "works_from": max(0.5, high)}


def fit_occasions(predictions: Predictions) -> dict[str, object]:
    if not len(predictions.occasion):
        return {}
    rows = np.arange(len(predictions.occasion))
    signs = np.where(predictions.suits, -1, 1)
    occasion = _fit_slope_and_biases(
        predictions.outfits.occasions, lambda z: -log_softmax(z, 1)[rows, predictions.occasion]
    )
    # Where some are rated, only those list all the occasions that they suit.
    rated = np.array([outfit.rating is not None for outfit in predictions.labelled])
    known = rated if rated.any() else ~rated
    suits = _fit_slope_and_biases(
        predictions.outfits.suitability[known], lambda z: np.logaddexp(0, signs[known] * z)
    )
    return {
        "occasion_slope": occasion[0],
        "occasion_bias": occasion[1:],
        "suitability_slope": suits[0],
        "suitability_bias": suits[1:],
    }


def _fit_slope_and_biases(logits: Floats, loss: Callable[[Floats], Floats]) -> tuple[float, ...]:
    """One slope, then a bias for each occasion, regularised toward 1 and 0."""
    start = np.append(1.0, np.zeros(logits.shape[1]))

    def compute_total(values: Floats) -> float:
        return float(loss(values[0] * logits + values[1:]).sum() + np.square(values - start).sum())

    bounds = [(0.05, None)] + [(None, None)] * logits.shape[1]
    return tuple(minimize(compute_total, start, bounds=bounds).x.tolist())
