"""Trains heads on one set of frozen features, for the scripts that compare settings."""

import sys
import time
from dataclasses import dataclass, replace
from pathlib import Path

from scipy.special import softmax

from occasion.data.dataset import Dataset
from occasion.evaluation import metrics
from occasion.train.features.dataset import collect_labels, list_item_photos
from occasion.train.features.extraction import AugmentedFeatureExtractor
from occasion.train.features.items import build_item_features
from occasion.train.head.ranking import RankingObjective
from occasion.train.loop import Schedule, fit_objective
from occasion.train.models.encoder import Encoder
from occasion.train.settings import Settings

SEEDS = (0, 1, 2)


@dataclass
class HeadBenchmark:
    """One pretrained encoder with the items that it has encoded."""

    dataset: Dataset
    settings: Settings
    split: str

    def __post_init__(self) -> None:
        self.labels = collect_labels(self.dataset, self.settings.head)
        self.encoder = Encoder(self.settings, self.labels, True)
        splits = list(dict.fromkeys(("valid", self.split)))
        photos = list_item_photos(self.dataset, splits)
        extractor = AugmentedFeatureExtractor(self.encoder, self.labels.categories, self.settings)
        pooled = extractor.encode_with_shared_cache(photos)
        self.items = build_item_features(extractor, photos, pooled)

    def run_trial(self, settings: Settings, word_vectors: Path | None = None) -> dict[str, float]:
        start = time.process_time()
        objective = RankingObjective(
            self.encoder, self.items, self.dataset, self.labels, settings, word_vectors
        )
        fit_objective(objective, Schedule.from_settings(settings), None, "Training")
        trained = time.process_time()
        predictions = objective.predict_split(self.split)
        timing = {"train_seconds": trained - start, "test_seconds": time.process_time() - trained}
        predictions = replace(
            predictions,
            outfits=replace(
                predictions.outfits, occasions=softmax(predictions.outfits.occasions, 1)
            ),
            choices=replace(
                predictions.choices, occasions=softmax(predictions.choices.occasions, 1)
            ),
        )
        by_occasion = metrics.compute_mean(metrics.check_blanks_by_occasion(predictions, None))
        return metrics.compute_headline_metrics(predictions) | {"by_occasion": by_occasion} | timing

    def run_seeds(self, settings: Settings, **options: object) -> dict[str, list[float]]:
        trials = [
            self.run_trial(settings.apply_changes({"seed": seed}), **options) for seed in SEEDS
        ]
        print(trials, file=sys.stderr, flush=True)
        return {name: [trial[name] for trial in trials] for name in trials[0]}
