"""Trains read-outs on the frozen backbone: orientation, colour, framing and category."""

import math
import os
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch
from numpy.random import Generator
from sklearn.linear_model import LogisticRegression
from torch import Tensor, nn
from torch.nn import functional

from occasion.data.photo_sets import LabelledPhoto
from occasion.runtime.model.labels import FRAMINGS, WHOLE_PERSON
from occasion.runtime.model.manifest import Labels
from occasion.train.features.dataset import ItemPhotos, index_labels
from occasion.train.features.extraction import AugmentedFeatureExtractor, PersonFeatures
from occasion.train.hardware import get_device
from occasion.train.loop import Objective, Schedule, fit_objective

_PROBE_INPUT_STD = 0.14  # Smaller inputs strengthen the regression's fixed penalty.
_BATCH_SIZE = 256
# A product photo of these categories often shows the whole person, so its framing is unknown.
_UNKNOWN_FRAMING = ("all-body", "bottom")
_compute_cross_entropy = partial(functional.cross_entropy, ignore_index=-1, label_smoothing=0.02)


class _TableObjective(Objective):
    """Trains `module` on random rows of a table of `row_count` examples."""

    def __init__(
        self, module: nn.Module, row_count: int, compute_loss: Callable[[list[int]], Tensor]
    ) -> None:
        super().__init__()
        self.module = module
        self.row_count = row_count
        self.compute_loss = compute_loss

    def forward(self, rng: Generator, progress: float) -> Tensor:
        return self.compute_loss(rng.integers(self.row_count, size=_BATCH_SIZE).tolist())


def train_orientation(extractor: AugmentedFeatureExtractor, photos: ItemPhotos) -> None:
    """Train the read-out `turn`. Later extraction uses it to correct rotated photos."""
    layer, settings = extractor.encoder.turn, extractor.settings
    layouts, turns = extractor.encode_rotations(photos.training + extractor.extra.garments)
    std = float(layouts.std()) + 1e-6
    layouts, turns = (layouts / std).to(get_device()), turns.to(get_device())

    def compute_loss(rows: list[int]) -> Tensor:
        return _compute_cross_entropy(layer(functional.dropout(layouts[rows], 0.3)), turns[rows])

    schedule = Schedule(math.ceil(settings.describing_steps / 2), 1e-3, 1.0, settings.seed, 1)
    fit_objective(_TableObjective(layer, len(layouts), compute_loss), schedule, None, "Orientation")
    layer.weight.data /= std


def train_traits(
    extractor: AugmentedFeatureExtractor,
    labels: Labels,
    photos: ItemPhotos,
    pooled: Tensor,
    people: Sequence[PersonFeatures],
) -> None:
    """Train colour and framing on the training items, the other extra photos, and `people`."""
    encoder, settings = extractor.encoder, extractor.settings
    names = [name for name in ("colour", "framing") if name in labels.traits]
    layers = nn.ModuleDict({name: encoder.get_submodule(name) for name in names})
    if not layers:
        return
    examples: list[tuple[Tensor, str | None, int]] = []  # features, colour, framing

    def add_garments(views: Tensor, garments: Sequence[LabelledPhoto]) -> None:
        for view in views:
            for row, garment in zip(view, garments, strict=True):
                framing = -1 if garment.category in _UNKNOWN_FRAMING else 0
                examples.append((row, garment.traits.get("colour"), framing))

    add_garments(pooled[:, : len(photos.training)], photos.training)
    encoded = {os.path.realpath(photo.path) for photo in photos.training + photos.held_out}
    if others := [p for p in extractor.extra.garments if os.path.realpath(p.path) not in encoded]:
        add_garments(extractor.encode_photos(others, 1), others)
    for view in range(2):
        for person in people:
            for row, index in zip(person.garments[:, view], person.categories, strict=True):
                framing = -1 if labels.categories[index] in _UNKNOWN_FRAMING else 0
                examples.append((row, None, framing))
    for person in people:
        if "shoes" in (labels.categories[index] for index in person.categories):
            examples.append((person.full_length, None, FRAMINGS.index(WHOLE_PERSON)))

    vectors, colours, framings = zip(*examples, strict=True)
    features = torch.stack(vectors).to(get_device())
    targets = {
        "colour": index_labels(colours, labels.traits.get("colour", ())).to(get_device()),
        "framing": torch.tensor(framings, device=get_device()),
    }
    mean, std = features.mean(dim=0), float(features.std(dim=0).mean()) + 1e-6
    features = (features - mean) / std

    def compute_loss(rows: list[int]) -> Tensor:
        losses = [
            _compute_cross_entropy(layer(features[rows]), targets[name][rows], reduction="none")
            for name, layer in layers.items()
        ]
        return torch.stack(losses).sum(dim=0).mean()

    schedule = Schedule(settings.describing_steps, 2e-3, 0.3, settings.seed, checks=1)
    fit_objective(_TableObjective(layers, len(features), compute_loss), schedule, None, "Traits")
    for state in (layer.state_dict() for layer in layers.values()):  # Fold in `mean` and `std`.
        state["weight"] /= std
        state["bias"] -= state["weight"] @ mean


def fit_categories(
    extractor: AugmentedFeatureExtractor, photos: ItemPhotos, pooled: Tensor
) -> None:
    """Replace the category read-out with a logistic regression on `pooled` [views, N, F]."""
    count = len(extractor.categories)
    categories = extractor.index_categories(photos.training).numpy()
    weight = np.zeros((count, pooled.shape[2]))
    bias = np.zeros(count)
    targets = np.tile(categories[categories >= 0], len(pooled))
    present = np.unique(targets)
    if len(present):
        bias[np.setdiff1d(np.arange(count), present)] = -20
    if len(present) > 1:
        rows = np.concatenate(pooled.numpy()[:, np.flatnonzero(categories >= 0)])
        mean, std = rows.mean(axis=0), rows.std(axis=0).mean() / _PROBE_INPUT_STD + 1e-6
        probe = LogisticRegression(class_weight="balanced", max_iter=300)
        probe.fit((rows - mean) / std, targets)
        scored = present[-len(probe.coef_) :]  # Of two classes, only the second gets weights.
        weight[scored] = probe.coef_ / std
        bias[scored] = probe.intercept_ - weight[scored] @ mean
    layer = extractor.encoder.category = nn.Linear(pooled.shape[2], count)
    layer.load_state_dict({"weight": torch.tensor(weight), "bias": torch.tensor(bias)})
