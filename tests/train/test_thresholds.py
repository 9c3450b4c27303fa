"""A threshold is chosen where the total cost of its errors is lowest."""

import numpy as np
import pytest

from occasion.calibration.thresholds import ValidPhotos, choose_threshold, fit_garment_threshold
from occasion.data.photo_sets import LabelledPhoto
from occasion.runtime.images.pixels import Preprocessing
from occasion.runtime.model.thresholds import Thresholds


@pytest.mark.parametrize("miss_cost", [0.2, 1, 15])
def test_the_threshold_of_two_gaussians_is_the_bayes_threshold(miss_cost):
    negatives, positives = np.random.default_rng(0).normal([[-1], [1]], 1, (2, 8000))
    expected = -np.log(miss_cost) / 2
    assert choose_threshold(positives, negatives, miss_cost, 0.1) == pytest.approx(
        expected, abs=0.15
    )


def test_too_few_examples_on_one_side_give_no_threshold():
    assert choose_threshold(np.ones(500), np.zeros(5), 1, 0.1) is None


@pytest.mark.parametrize("other_logit, lowest", [(-30, -8.9), (-6, -6)])
def test_the_garment_threshold_stays_high_when_the_other_photos_are_easy(other_logit, lowest):
    logits = iter([-9, -8, *[8] * 38, *[other_logit] * 40])

    def run_encoder(inputs):
        return {"garment": np.array([[next(logits)] for _ in inputs["pixels"]], float)}

    blank = np.zeros((8, 8), np.uint8)
    photos = ValidPhotos([LabelledPhoto(blank)] * 40, [], [blank] * 40)
    threshold = fit_garment_threshold(run_encoder, Preprocessing(size=16), photos, Thresholds())
    assert lowest < threshold < 8
