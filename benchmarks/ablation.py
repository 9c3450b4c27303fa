"""What the Bi-LSTM adds: `python benchmarks/ablation.py RUN`.

RUN is a run of the default preset. Its data is read again, and its head is trained anew.
"""

from pathlib import Path

import click
from common import FOLDER, print_table
from torch import Tensor, nn

from occasion.evaluation.metrics import compute_mean
from occasion.train.checkpoint import read_plan
from occasion.train.features.dataset import (
    list_item_photos,
    load_training_dataset,
    read_extra_photos,
)
from occasion.train.features.extraction import AugmentedFeatureExtractor
from occasion.train.features.items import build_item_features
from occasion.train.head.judgement import train_stylist_head
from occasion.train.head.ranking import RankingObjective
from occasion.train.network import load_run_network

VARIANTS = ("the default head", "without the Bi-LSTM")


class NoContext(nn.Module):
    """Replaces the Bi-LSTM with zeros, so that an item gets no context from the others."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.width = width

    def forward(self, items: Tensor) -> tuple[Tensor]:
        return (items.new_zeros(*items.shape[:2], self.width),)


@click.command()
@click.argument("run", type=FOLDER)
def main(run: Path) -> None:
    plan = read_plan(run)
    dataset = load_training_dataset(plan)
    network = load_run_network(run)[0]
    encoder, labels = network.encoder, network.labels
    extra = read_extra_photos(plan.photos, labels.categories)
    photos = list_item_photos(dataset, annotated=extra.garments)
    extractor = AugmentedFeatureExtractor(encoder, labels.categories, plan.settings, extra)
    pooled = extractor.encode_items(photos)
    items = build_item_features(extractor, photos, pooled, extractor.encode_people())
    settings = plan.settings.apply_changes({"taste_steps": 1})

    def evaluate_variant(variant: str) -> tuple:
        objective = RankingObjective(encoder, items, dataset, labels, settings)
        if variant == "without the Bi-LSTM":
            objective.head.lstm = NoContext(2 * settings.lstm_width)
        scores = train_stylist_head(objective, None)
        predictions = objective.eval().predict_split("valid")
        blamed = zip(predictions.judgements, predictions.judged.blame.argmax(axis=1), strict=True)
        weakest = compute_mean(
            [o.items[index] == o.weakest for o, index in blamed if o.is_bad and o.weakest]
        )
        return variant, scores["good_against_bad_auc"], weakest, scores["occasion_auc"]

    headings = ["head", "good against bad", "weakest piece", "occasion AUC"]
    print_table("Ablation on valid, one seed", headings, map(evaluate_variant, VARIANTS))


if __name__ == "__main__":
    main()
