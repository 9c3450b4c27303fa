"""Trains a head to rank real outfits above sampled negatives, and to embed descriptions."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from occasion.data.dataset import Dataset
from occasion.data.tasks import get_negative_group, load_tasks
from occasion.evaluation import metrics
from occasion.runtime.model.manifest import Calibration, Labels
from occasion.runtime.outfit.head import Scores, run_head
from occasion.train.baselines.word_vectors import embed_descriptions
from occasion.train.features.dataset import count_words
from occasion.train.features.items import CachedFeatures, ItemFeatures, LiveFeatures, OutfitExample
from occasion.train.hardware import get_device
from occasion.train.loop import Metrics, Objective
from occasion.train.models.encoder import Encoder
from occasion.train.models.head import RankingBatch
from occasion.train.network import HeadGraph, create_head
from occasion.train.settings import Settings

_MAX_STYLIST_BATCH = 56  # Each outfit comes with its negatives, and larger batches overfit.
_LIKING_SLOPES = (0.3, 1.0)  # for validation; close to what the export's calibration fits
_PSEUDO_LABEL_START = 0.3  # fraction of training after which pseudo-labels are used


class RankingObjective(Objective):
    """Creates a new head for `items`. It is the only stage of a baseline."""

    def __init__(
        self,
        encoder: Encoder,
        items: ItemFeatures,
        dataset: Dataset,
        labels: Labels,
        settings: Settings,
        word_vectors: Path | None = None,
    ) -> None:
        super().__init__()
        self.items = items
        self.dataset = dataset
        self.labels = labels
        self.settings = settings
        count = items.training_count
        products = [dataset.products[item] for item in items.photos.ids]
        self.text = count_words(products, labels.vocabulary)
        if settings.text != "learned" and word_vectors:
            self.text = embed_descriptions(
                self.text, labels.vocabulary, word_vectors, settings.text, count, settings.seed
            )
        torch.manual_seed(settings.seed)
        self.head = create_head(settings, labels, encoder.width, self.text.shape[1])
        self.head.to(get_device())
        categories = torch.from_numpy(items.categories[:count]).to(get_device())
        self.head.fit_statistics(items.features[0, :count], categories)
        self.features = (
            LiveFeatures(encoder, items.photos, settings)
            if settings.end_to_end
            else CachedFeatures(items, settings)
        )
        self.valid_tasks = load_tasks(dataset, "valid")
        self.item_rows = {item: row for row, item in enumerate(items.photos.ids)}
        self.examples = [
            OutfitExample([self.item_rows[item] for item in outfit.items], outfit)
            for outfit in dataset.split("train")
        ]

        # Unrated outfits were composed by stylists. If all are rated, use the good ones.
        positives = [example for example in self.examples if example.outfit.rating is None]
        positives = positives or [e for e in self.examples if e.outfit.is_good] or self.examples
        self.outfit_rows = [np.array(example.rows) for example in positives]
        self.lengths = np.array([len(rows) for rows in self.outfit_rows])
        outfits = [example.outfit for example in positives]
        names = labels.occasions or ("",)
        self.occasion = torch.tensor([[o.occasion == n for n in names] for o in outfits]).float()
        self.also_suits = torch.tensor(
            [[n in o.also_suits for n in names] for o in outfits]
        ).float()

        # `negative_pool` lists every use of an item, grouped by category and season.
        # `negative_spans` holds the offset and length of each item's group.
        groups = defaultdict(list)
        for row in np.concatenate(self.outfit_rows):
            groups[items.categories[row], get_negative_group(products[row])].append(row)
        self.negative_pool = np.concatenate(list(groups.values()))
        self.negative_spans = np.zeros((count, 2), int)
        offset = 0
        for rows in groups.values():
            self.negative_spans[rows] = offset, len(rows)
            offset += len(rows)

    def _sample_batch(self, rng: Generator) -> RankingBatch:
        # All outfits of a batch have one length, so that nothing is padded, as at run time.
        peers = np.flatnonzero(self.lengths == self.lengths[rng.integers(len(self.lengths))])
        size = min(self.settings.batch, len(peers))
        if self.settings.head == "stylist":
            size = min(size, _MAX_STYLIST_BATCH)
        chosen = rng.choice(peers, size, replace=False).tolist()
        rows = np.stack([self.outfit_rows[index] for index in chosen])
        order = (self.items.categories[rows] + rng.random(rows.shape)).argsort(axis=1)
        rows = np.take_along_axis(rows, order, axis=1)
        offsets, counts = self.negative_spans[rows[:, None]].transpose(3, 0, 1, 2)
        shape = (len(rows), self.head.negative_count, rows.shape[1])
        negatives = self.negative_pool[offsets + rng.integers(counts, size=shape)]
        all_rows = np.concatenate([rows[:, None], negatives], axis=1)
        unique_rows, inverse = np.unique(all_rows, return_inverse=True)
        extra_rows = rng.integers(self.items.training_count, size=self.head.extra_item_count)
        unique_rows = np.append(unique_rows, extra_rows)
        device = get_device()
        indices = torch.from_numpy(inverse.reshape(all_rows.shape)).to(device)
        return RankingBatch(
            features=self.features(unique_rows, rng),
            text=torch.from_numpy(self.text[unique_rows].toarray()).float().to(device),
            outfits=indices[:, 0],
            negatives=indices[:, 1:],
            categories=torch.from_numpy(self.items.categories[rows]).long().to(device),
            occasion=self.occasion[chosen].to(device),
            also_suits=self.also_suits[chosen].to(device),
        )

    def forward(self, rng: Generator, progress: float) -> Tensor:
        batch = self._sample_batch(rng)
        uses_pseudo_labels = self.settings.self_label_above < 1 and self.labels.occasions
        if uses_pseudo_labels and progress >= _PSEUDO_LABEL_START:
            batch = self._add_pseudo_labels(batch)
        return self.head.compute_loss(batch)

    @torch.no_grad()
    def _add_pseudo_labels(self, batch: RankingBatch) -> RankingBatch:
        """Label outfits that have no occasion, where the model, without dropout, is confident."""
        unlabelled = ~batch.occasion.any(dim=1, keepdim=True)
        if not unlabelled.any():
            return batch
        embeddings = self.head.eval().embed_features(batch.features[batch.outfits])
        probabilities = self.head.predict_occasions(embeddings)[0].softmax(dim=1)
        self.head.train()
        confident = (probabilities > self.settings.self_label_above) & unlabelled
        return replace(batch, occasion=batch.occasion + confident)

    @torch.no_grad()
    def predict_split(self, split: str) -> metrics.Predictions:
        """Return logits for the tasks of `split`, whose items must be in `self.items`."""
        tasks = self.valid_tasks if split == "valid" else load_tasks(self.dataset, split)
        chunks = np.array_split(np.arange(len(self.item_rows)), len(self.item_rows) // 512 + 1)
        features = torch.cat([self.features(chunk) for chunk in chunks])
        self.head.update_reference_items(features[: self.items.training_count])
        embeddings = self.head.embed_features(features).cpu().numpy()

        def score_outfits(outfits: Sequence[Sequence[str]]) -> Scores:
            rows = [[self.item_rows[item] for item in outfit] for outfit in outfits]
            return run_head(HeadGraph(self.head).run, embeddings, self.items.categories, rows)

        outfits = self.dataset.split(split)
        return metrics.collect_predictions(score_outfits, tasks, outfits, self.labels.occasions)

    def compute_metrics(self) -> Metrics:
        slopes = _LIKING_SLOPES if "taste" in self.head.outputs else None
        logits = self.predict_split("valid")
        calibrated = metrics.calibrate_predictions(logits, Calibration(liking_slopes=slopes))
        return metrics.compute_headline_metrics(calibrated)
