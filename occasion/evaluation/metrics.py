"""Evaluation metrics."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import recall_score, roc_auc_score

from occasion.data.dataset import FAILS, PASSES, Outfit
from occasion.data.tasks import Tasks
from occasion.runtime.model.manifest import Calibration
from occasion.runtime.outfit.head import Scores, calibrate_scores, compute_ranking_scores
from occasion.runtime.support.arrays import Floats, Ints

ScoreOutfits = Callable[[Sequence[Sequence[str]]], Scores]
_BIN_COUNT = 10


@dataclass(frozen=True)
class Predictions:
    """A model's scores for every task of one split, with the ground truth."""

    tasks: Scores  # of real and synthetic outfits
    real: NDArray[np.bool_]
    outfits: Scores  # of the real outfits that have an occasion
    occasion: Ints
    suits: NDArray[np.bool_]  # [outfits, O]: the label and `also_suits`
    labelled: list[Outfit]  # those outfits
    judged: Scores  # of the outfits that have a rating or a weather
    judgements: list[Outfit]
    choices: Scores  # of every blank filled with each choice, the correct one first
    first_choice: Ints  # [blanks], each one's first row in `choices`
    blank_occasion: Ints  # [blanks], -1 where there is none


def collect_predictions(
    score: ScoreOutfits, tasks: Tasks, outfits: Sequence[Outfit], occasions: Sequence[str]
) -> Predictions:
    index: Mapping[str | None, int] = {name: i for i, name in enumerate(occasions)}
    labelled = [outfit for outfit in outfits if outfit.occasion in index]
    filled = [
        (*blank.items, choice)
        for blank in tasks.blanks
        for choice in sorted(blank.choices, key=blank.answer.__ne__)
    ]
    task_outfits = [items for items, _ in tasks.compatibility]
    judgements = [outfit for outfit in outfits if outfit.rating or outfit.weather]
    groups = task_outfits, [o.items for o in labelled], [o.items for o in judgements], filled
    scores = score([items for group in groups for items in group])
    ends = np.cumsum([0, *map(len, groups)])
    task_scores, outfit_scores, judged, choices = (
        scores.take(slice(*span)) for span in pairwise(ends)
    )
    suits = [[outfit.suits(name) for name in occasions] for outfit in labelled]
    return Predictions(
        tasks=task_scores,
        real=np.array([real for _, real in tasks.compatibility], bool),
        outfits=outfit_scores,
        occasion=np.array([index[outfit.occasion] for outfit in labelled], int),
        suits=np.array(suits, bool).reshape(len(labelled), len(occasions)),
        labelled=labelled,
        judged=judged,
        judgements=judgements,
        choices=choices,
        first_choice=np.cumsum([0, *(len(blank.choices) for blank in tasks.blanks)])[:-1],
        blank_occasion=np.array([index.get(blank.occasion, -1) for blank in tasks.blanks], int),
    )


def calibrate_predictions(logits: Predictions, calibration: Calibration) -> Predictions:
    parts = {
        name: calibrate_scores(part, calibration)
        for name, part in vars(logits).items()
        if isinstance(part, Scores)
    }
    return replace(logits, **parts)  # type: ignore[arg-type]


def compute_mean(values: Sequence[float] | NDArray[np.generic]) -> float:
    """Return the mean, or NaN if `values` is empty."""
    return float(np.asarray(values, float).mean()) if len(values) else np.nan


def compute_auc(labels: NDArray[np.bool_], scores: Floats) -> float:
    return float(roc_auc_score(labels, scores)) if 0 < labels.sum() < len(labels) else np.nan


def compute_macro_auc(labels: Ints, scores: Floats, min_count: int = 1) -> float:
    present, counts = np.unique(labels, return_counts=True)
    classes = present[counts >= min_count]
    return compute_mean([compute_auc(labels == label, scores[:, label]) for label in classes])


def compute_multilabel_auc(labels: NDArray[np.bool_], scores: Floats) -> float:
    """Return the mean AUC over the columns that have positive and negative labels."""
    areas = [compute_auc(column, values) for column, values in zip(labels.T, scores.T, strict=True)]
    return compute_mean([area for area in areas if np.isfinite(area)])


def compute_mean_recall(labels: Sequence[object], predicted: Sequence[object]) -> float:
    """Return the mean of per-class recall (balanced accuracy)."""
    if not len(labels):
        return np.nan
    expected, actual = list(map(str, labels)), list(map(str, predicted))
    return float(recall_score(expected, actual, labels=sorted(set(expected)), average="macro"))


def check_blanks(answers: Predictions, scores: Floats) -> NDArray[np.bool_]:
    """Return, for each blank, whether the correct choice has the strictly highest score."""
    if not len(answers.first_choice):
        return np.zeros(0, bool)
    others = scores.copy()
    others[answers.first_choice] = -np.inf
    return scores[answers.first_choice] > np.maximum.reduceat(others, answers.first_choice)


def check_blanks_by_occasion(
    answers: Predictions, calibration: Calibration | None
) -> NDArray[np.bool_]:
    """Rank as `fill` does, or by occasion alone (as in the paper) if `calibration` is None."""
    choices = answers.choices
    counts = np.diff(answers.first_choice, append=len(choices.compatibility))
    occasions = answers.blank_occasion.repeat(counts)
    if calibration is None:
        scores = choices.occasions[np.arange(len(occasions)), occasions]
    else:
        scores = compute_ranking_scores(choices, occasions, calibration)
    return check_blanks(answers, scores)[answers.blank_occasion >= 0]


def compute_balanced_weights(real: NDArray[np.bool_]) -> Floats:
    """Return sample weights that give real and synthetic outfits equal total weight."""
    class_sizes = np.where(real, real.sum(), (~real).sum())
    return len(real) / 2 / class_sizes


def compute_reliability(
    labels: NDArray[np.bool_], probabilities: Floats, weights: Floats | None = None
) -> tuple[Floats, Floats, Floats]:
    """Return the mean probability, positive rate and weight of each non-empty bin."""
    weights = np.ones(len(labels)) if weights is None else weights
    bins = np.minimum((probabilities * _BIN_COUNT).astype(int), _BIN_COUNT - 1)
    mass, confidence, accuracy = (
        np.bincount(bins, weights * v, _BIN_COUNT) for v in (1, probabilities, labels)
    )
    used = mass > 0
    return confidence[used] / mass[used], accuracy[used] / mass[used], mass[used] / mass.sum()


def compute_calibration_error(
    labels: NDArray[np.bool_], probabilities: Floats, weights: Floats | None = None
) -> float:
    if not len(labels):
        return np.nan
    confidence, accuracy, fractions = compute_reliability(labels, probabilities, weights)
    return float(np.abs(confidence - accuracy) @ fractions)


def compute_headline_metrics(answers: Predictions) -> dict[str, float]:
    """The paper's two tasks are ranked by `score`, which combines taste and compatibility."""
    return {
        "compatibility_auc": compute_auc(answers.real, answers.tasks.taste),
        "fill_in_the_blank": compute_mean(check_blanks(answers, answers.choices.taste)),
        "occasion_auc": compute_macro_auc(answers.occasion, answers.outfits.occasions),
        "good_against_bad_auc": compute_rating_auc(
            answers.judgements, answers.judged.compatibility
        ),
    }


def get_rating_masks(outfits: Sequence[Outfit]) -> NDArray[np.bool_]:
    """Return three masks over `outfits`: rated, rated as good, and rated as bad."""
    ratings = np.array([outfit.rating or 0 for outfit in outfits])
    return np.stack([ratings > 0, ratings >= PASSES, (ratings > 0) & (ratings <= FAILS)])


def compute_rating_auc(outfits: Sequence[Outfit], compatibility: Floats) -> float:
    """Return the AUC of ratings 4 and 5 against ratings 1 and 2."""
    _, good, bad = get_rating_masks(outfits)
    return compute_auc(good[good | bad], compatibility[good | bad])
