import numpy as np

from occasion.calibration.scores import fit_calibration
from occasion.data.tasks import BlankQuestion, Tasks
from occasion.evaluation import metrics
from occasion.evaluation.metrics import calibrate_predictions
from occasion.runtime.outfit.head import Scores


def make_scores(values):
    return Scores(values, values, *[values[:, None]] * 5)


def test_a_tie_in_fill_in_the_blank_counts_as_incorrect():
    tasks = Tasks(
        blanks=[
            BlankQuestion(("a",), ("b", "c"), "b"),
            BlankQuestion(("a",), ("b", "best"), "best"),
        ]
    )

    def score(outfits):
        values = np.array([float("best" in outfit) for outfit in outfits])
        return make_scores(values)

    assert (
        metrics.compute_headline_metrics(metrics.collect_predictions(score, tasks, [], ()))[
            "fill_in_the_blank"
        ]
        == 0.5
    )


def test_calibration_assumes_balanced_classes_and_bounds_verdict_errors():
    rng, real = np.random.default_rng(0), np.arange(8000) % 4 == 0
    tasks = Tasks([(("a",), flag) for flag in real])
    values = 30 * rng.normal(real * 0.7) - 100
    logits = metrics.collect_predictions(lambda _: make_scores(values), tasks, [], ())
    calibration = fit_calibration(logits)
    probabilities = calibrate_predictions(logits, calibration).tasks.compatibility
    assert (
        metrics.compute_calibration_error(
            real, probabilities, metrics.compute_balanced_weights(real)
        )
        < 0.03
    )
    assert (probabilities[real] < calibration.clashes_below).mean() <= 0.1
    assert (probabilities[~real] >= calibration.works_from).mean() <= 0.25
