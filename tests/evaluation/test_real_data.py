"""Lower bounds on the bundled model's metrics. They use `valid`, so `test` stays held out."""

import pytest

from occasion.evaluation.evaluate import evaluate_model

FLOORS = {
    "judged": {
        "good_against_bad_auc": 0.93,
        "good_works": 0.83,
        "bad_clashes": 0.72,
        "occasion_auc": 0.945,
        "weakest_accuracy": 0.68,
    },
    "people": {"garments_balanced_accuracy": 0.82, "occasion_auc": 0.85, "good_works": 0.85},
    "mango": {
        "compatibility_auc": 0.65,
        "fill_in_the_blank": 0.39,
        "occasion_auc": 0.9,
        "category_accuracy": 0.9,
    },
    "home-photos": {"category_accuracy": 0.82},
    "not-clothes": {"left_out": 0.85},
    "street": {"people_found": 0.98, "garments_balanced_accuracy": 0.7, "boxes_overlapping": 0.7},
}


@pytest.mark.parametrize("name", FLOORS)
def test_the_bundled_model_keeps_its_quality(name, scorer, real_data):
    metrics = evaluate_model(scorer, real_data / name, "valid")[0]
    assert {key: metrics[key] for key, floor in FLOORS[name].items() if metrics[key] < floor} == {}
