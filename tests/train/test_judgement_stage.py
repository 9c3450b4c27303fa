"""A new head learns ratings, flaws, weakest items and weather that hold on unseen items."""

import random

import numpy as np
import pytest
from conftest import COLOURS

from occasion.runtime.model.directory import Model
from occasion.runtime.model.labels import FLAWS, WEATHERS
from occasion.runtime.support.table import write_table
from occasion.train.checkpoint import Plan
from occasion.train.features.dataset import collect_labels, list_item_photos, load_training_dataset
from occasion.train.features.extraction import AugmentedFeatureExtractor
from occasion.train.features.items import build_item_features
from occasion.train.head.judgement import train_stylist_head
from occasion.train.head.ranking import RankingObjective
from occasion.train.network import load_model_network

# garments, rating, flaw, weakest garment, weather
OUTFITS = [
    ("shirt trousers pumps", 4, "", "", "mild"),
    ("shirt blazer trousers pumps", 5, "", "", "mild"),
    ("shirt trousers trainers", 2, "formality", "trainers", "mild"),
    ("shirt blazer shorts pumps", 1, "weather", "shorts", "hot"),
    ("dress trousers pumps", 2, "style", "dress", "cold"),
]


@pytest.fixture(scope="module")
def rated_shop(shop, tmp_path_factory):
    """Labels depend on the garments alone, and the last two colours are held out."""
    directory = tmp_path_factory.mktemp("rated")
    rng = random.Random(0)
    rows = []
    for index, colour in enumerate(COLOURS):
        for garments, rating, flaw, weakest, weather in OUTFITS:
            items = [f"{colour}-{garment}" for garment in garments.split()]
            rng.shuffle(items)
            labels = [str(rating), flaw, weakest and f"{colour}-{weakest}", weather]
            rows.append(["train" if index < 4 else "valid", "work", "|".join(items), *labels])
    columns = ["split", "occasion", "items", "rating", "flaw", "weakest", "weather"]
    write_table(directory / "outfits.csv", columns, rows)
    items = (shop / "items.csv").read_bytes().replace(b"images/", bytes(shop / "images") + b"/")
    (directory / "items.csv").write_bytes(items)
    return directory


@pytest.fixture(scope="module")
def predictions(rated_shop):
    """Each outfit of valid with the logits of a new head on the bundled encoder."""
    bundled = load_model_network(Model())
    changes = {"steps": 120, "taste_steps": 1, "batch": 16, "moved_views": 0}
    settings = bundled.settings.apply_changes(changes)
    dataset = load_training_dataset(Plan(settings=settings, data=rated_shop))
    labels = collect_labels(dataset, settings.head, bundled.labels)
    photos = list_item_photos(dataset)
    extractor = AugmentedFeatureExtractor(bundled.encoder, labels.categories, settings)
    items = build_item_features(extractor, photos, extractor.encode_items(photos))
    ranking = RankingObjective(bundled.encoder, items, dataset, labels, settings)
    train_stylist_head(ranking, None)
    result = ranking.predict_split("valid")
    assert len(result.judgements) == 10
    return [(outfit, result.judged.take(row)) for row, outfit in enumerate(result.judgements)]


def test_held_out_outfits_rated_4_or_5_get_a_positive_logit(predictions):
    assert np.mean([(logits.compatibility > 0) == o.is_good for o, logits in predictions]) >= 0.9


def test_held_out_bad_outfits_get_their_flaw(predictions):
    correct = [FLAWS[logits.flaws.argmax()] == o.flaw for o, logits in predictions if o.flaw]
    assert np.mean(correct) >= 0.8


def test_held_out_bad_outfits_blame_their_weakest_item(predictions):
    correct = [
        o.items[logits.blame.argmax()] == o.weakest for o, logits in predictions if o.weakest
    ]
    assert np.mean(correct) >= 0.8


def test_held_out_outfits_get_their_weather(predictions):
    correct = [WEATHERS[logits.weather.argmax()] == o.weather for o, logits in predictions]
    assert np.mean(correct) >= 0.9
