"""95% bootstrap intervals of the headline metrics."""

from collections.abc import Callable, Sequence

import numpy as np

from occasion.evaluation.evaluate import Evaluation, Metrics
from occasion.evaluation.metrics import check_blanks, compute_auc, compute_macro_auc, compute_mean
from occasion.runtime.support.arrays import Ints

RESAMPLES = 300


def bootstrap_interval(
    groups: Sequence[object], statistic: Callable[[Ints], float]
) -> tuple[float, float]:
    """Return the 95% interval of `statistic`. Rows of the same group are resampled together."""
    members: dict[object, list[int]] = {}
    for row, group in enumerate(groups):
        members.setdefault(group, []).append(row)
    rows = list(members.values())
    rng = np.random.default_rng(0)
    draws = (rng.integers(len(rows), size=len(rows)) for _ in range(RESAMPLES))
    values = [statistic(np.concatenate([rows[i] for i in draw])) for draw in draws]
    low, high = np.nanpercentile(values, [2.5, 97.5])
    return float(low), float(high)


def compute_intervals(evaluation: Evaluation, results: Metrics) -> dict[str, tuple[float, float]]:
    answers = evaluation.answers
    is_real, taste = answers.real, answers.tasks.taste
    labels, occasions = answers.occasion, answers.outfits.occasions
    is_correct = check_blanks(answers, answers.choices.taste)
    outfits = [frozenset((*blank.items, blank.answer)) for blank in evaluation.tasks.blanks]
    statistics: dict[str, tuple[Sequence[object], Callable[[Ints], float]]] = {
        "compatibility_auc": (range(len(taste)), lambda r: compute_auc(is_real[r], taste[r])),
        "fill_in_the_blank": (outfits, lambda r: compute_mean(is_correct[r])),
        "occasion_auc": (range(len(labels)), lambda r: compute_macro_auc(labels[r], occasions[r])),
    }
    return {name: bootstrap_interval(*statistics[name]) for name in statistics if name in results}
