"""From embeddings to probabilities: the outfit head and its calibration."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from occasion.runtime.model.manifest import Calibration
from occasion.runtime.support.arrays import Arrays, Floats, Ints

_ITEMS_PER_RUN = 1024
_PADDING_LOGIT = -1e9  # the blame of an index past an outfit's end

Outfits = Sequence[Sequence[int]] | Ints


@dataclass(frozen=True)
class Scores:
    """One row per outfit: logits from `run_head`, probabilities from `calibrate`."""

    compatibility: Floats  # [N]
    taste: Floats  # [N]; as a probability, the overall preference for the outfit
    occasions: Floats  # [N, O]
    suitability: Floats  # [N, O]
    weather: Floats  # [N, 3]
    flaws: Floats  # [N, 6]
    blame: Floats  # [N, longest L]: which item to change first

    def take(self, rows: int | slice | Ints) -> "Scores":
        return Scores(**{name: values[rows] for name, values in vars(self).items()})


def run_head(
    head: Callable[[Arrays], Arrays], embeddings: Floats, categories: Ints, outfits: Outfits
) -> Scores:
    """Score outfits, each a list of rows of `embeddings`, in any order and of any length."""
    groups = _group_by_length(outfits)
    count = len(outfits)
    blame = np.full((count, max(rows.shape[1] for _, rows in groups)), _PADDING_LOGIT)
    logits: Arrays = {}
    for indices, rows in groups:
        # Sort by category, then by embedding, so that the caller's order has no effect.
        order = np.lexsort((embeddings[rows, 1], embeddings[rows, 0], categories[rows]), axis=1)
        rows = rows[np.arange(len(rows))[:, None], order]
        chunk_size = max(1, _ITEMS_PER_RUN // rows.shape[1])
        for start in range(0, len(rows), chunk_size):
            chunk = slice(start, start + chunk_size)
            outputs = head(
                {
                    "embeddings": embeddings[rows[chunk]].astype(np.float32, copy=False),
                    "categories": categories[rows[chunk]].astype(np.int32, copy=False),
                }
            )
            blame[indices[chunk, None], order[chunk]] = outputs.pop("blame", 0)
            for name, values in outputs.items():
                if name not in logits:
                    logits[name] = np.empty((count, *values.shape[1:]))
                logits[name][indices[chunk]] = values
    # The paper's head, and that of format 1, have only some of these.
    defaults = {
        "taste": np.zeros(count),
        "weather": np.zeros((count, 1)),
        "flaws": np.zeros((count, 1)),
    }
    return Scores(**defaults | logits, blame=blame)


def _group_by_length(outfits: Outfits) -> list[tuple[Ints, Ints]]:
    """Outfits of one length share a batch. Nothing is padded, so no score depends on another."""
    if isinstance(outfits, np.ndarray):
        return [(np.arange(len(outfits)), outfits)]
    groups = defaultdict(list)
    for index, outfit in enumerate(outfits):
        groups[len(outfit)].append(index)
    return [(np.array(group), np.array([outfits[i] for i in group])) for group in groups.values()]


def sigmoid(logits: Floats) -> Floats:
    probabilities: Floats = np.exp(-np.logaddexp(0, -logits))
    return probabilities


def softmax(logits: Floats, axis: int = -1) -> Floats:
    exponentials = np.exp(logits - logits.max(axis=axis, keepdims=True))
    probabilities: Floats = exponentials / exponentials.sum(axis=axis, keepdims=True)
    return probabilities


def calibrate_scores(logits: Scores, calibration: Calibration) -> Scores:
    compatibility = sigmoid(
        calibration.compatibility_slope * logits.compatibility + calibration.compatibility_bias
    )
    liking = compatibility.copy()
    if calibration.liking_slopes:
        rating_slope, taste_slope = calibration.liking_slopes
        liking_logit = rating_slope * logits.compatibility + taste_slope * logits.taste
        liking_logit += calibration.liking_bias
        # Taste orders the outfits that work, and cannot lift one that clashes.
        liking = np.sqrt(sigmoid(liking_logit)) * np.minimum(
            1, compatibility / calibration.works_from
        )
    occasions = softmax(
        calibration.occasion_slope * logits.occasions + (calibration.occasion_bias or 0)
    )
    suitability = sigmoid(
        calibration.suitability_slope * logits.suitability + (calibration.suitability_bias or 0)
    )
    return Scores(
        compatibility,
        liking,
        occasions,
        np.maximum(suitability, occasions) if calibration.suits_its_occasion else suitability,
        softmax(calibration.weather_slope * logits.weather),
        softmax(calibration.flaw_slope * logits.flaws),
        softmax(calibration.blame_slope * logits.blame),
    )


def compute_ranking_scores(
    probabilities: Scores,
    occasion: int | Ints | None,
    calibration: Calibration,
    weather_fit: Floats | None = None,
) -> Floats:
    """The ranking score, 0 to 1. `occasion` is one index for all outfits, or one per outfit."""
    score = probabilities.taste
    if occasion is not None:
        suitability = probabilities.suitability[np.arange(len(score)), occasion]
        score = (
            score ** (1 - calibration.occasion_weight) * suitability**calibration.occasion_weight
        )
    return score if weather_fit is None else score * np.sqrt(weather_fit)
