"""Calibrates a model for worn outfits, on people that its parser was not trained on."""

from collections.abc import Sequence

import numpy as np

from occasion.calibration.scores import (
    fit_compatibility,
    fit_occasions,
    fit_pass_probability,
    fit_temperatures,
)
from occasion.data.dataset import PASSES
from occasion.data.people import MaskedPerson
from occasion.evaluation.intervals import bootstrap_interval
from occasion.evaluation.metrics import Predictions, compute_auc
from occasion.evaluation.worn import predict_exchanges, predict_worn
from occasion.runtime.model.manifest import Calibration, Worn
from occasion.runtime.scorer import Scorer, get_pipeline
from occasion.runtime.support.progress import print_message

_MIN_AUC = 0.53  # for the lower end of the AUC's interval
# People rarely clash, and a mirror must not tell a well-dressed person that they do.
_GOOD_WORK_RATE = 0.92
_GOOD_CLASH_RATE = 0.005
_MAX_EXCHANGED_PEOPLE = 1000


def calibrate_worn(
    scorer: Scorer, train: Sequence[MaskedPerson], valid: Sequence[MaskedPerson]
) -> Worn:
    """With ratings, a verdict means what it does for products. Without, it must beat chance."""
    fields: dict[str, object] = {}
    if predictions := predict_worn(scorer, valid):
        fields = (
            fit_occasions(predictions) | fit_temperatures(predictions) | _fit_verdicts(predictions)
        )
    has_verdict = "works_from" in fields
    if not has_verdict:
        # The head was not trained on these outfits, so the train split is held out too.
        exchanged = predict_exchanges(scorer, [*valid, *train][:_MAX_EXCHANGED_PEOPLE])
        real = exchanged.real
        logits = exchanged.tasks.compatibility
        low, high = bootstrap_interval(
            np.cumsum(real).tolist(), lambda rows: compute_auc(real[rows], logits[rows])
        )
        print_message(f"Worn outfits against exchanged garments: AUC {low:.2f} to {high:.2f}")
        fields |= fit_compatibility(exchanged)
        has_verdict = low > _MIN_AUC
    pipeline = get_pipeline(scorer)
    inherited = {"liking_slopes", "liking_bias", "flaw_slope", "blame_slope"}
    inherited |= {"suits_its_occasion", "occasion_weight"}
    fields |= {name: getattr(pipeline.manifest.calibration, name) for name in inherited}
    calibration = Calibration.from_dict(fields)
    return pipeline.worn.settings.replace(calibration=calibration, has_verdict=has_verdict)


def _fit_verdicts(predictions: Predictions) -> dict[str, object]:
    if not (fitted := fit_pass_probability(predictions)):
        return {}
    fields, probabilities, ratings = fitted
    probabilities = probabilities[ratings >= PASSES]
    return fields | {
        "works_from": min(0.5, np.quantile(probabilities, 1 - _GOOD_WORK_RATE)),
        "clashes_below": min(0.15, np.quantile(probabilities, _GOOD_CLASH_RATE)),
    }
