"""Distillation: a small ResNet learns a large teacher's features and labels from augmented views.

The teacher sees a garment after its edits, but without the view's backdrop, light and rotation.
The student must predict the same values with them, which makes a score independent of them.
"""

from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from occasion.augment.backdrops import choose_random
from occasion.augment.examples import UNKNOWN_TURN, ViewGenerator
from occasion.augment.masks import COLOUR_WIDTH
from occasion.augment.views import make_negative_view
from occasion.data import photo_sets
from occasion.data.dataset import Dataset, collect_item_ids
from occasion.evaluation.metrics import compute_mean_recall
from occasion.runtime.errors import OccasionError
from occasion.runtime.images.pixels import fit_to_square
from occasion.runtime.model.manifest import Labels
from occasion.runtime.support.progress import print_message
from occasion.train.checkpoint import Plan, assign_weights, read_safetensors, save_tensors
from occasion.train.encoder.pool import PhotoPool
from occasion.train.encoder.targets import (
    Labeller,
    SourceLabels,
    Targets,
    compute_plain_targets,
    find_readouts,
    fit_images,
)
from occasion.train.features.dataset import label_items
from occasion.train.hardware import get_device, is_first_process, use_mixed_precision
from occasion.train.loop import Metrics, RenderingObjective, Schedule, fit_objective
from occasion.train.models.encoder import Encoder
from occasion.train.models.teacher import TEACHER_PREPROCESSING
from occasion.train.settings import Settings

_MAX_CPU_VIEWS = 1_000_000  # More than this takes days on a CPU.
_OTHER_FRACTION, _EMPTY_FRACTION = 0.06, 0.02  # of a batch: other objects, and empty frames
_EDITABLE_OUTPUTS = ("style", "colour", "pattern", "kind")
_LABEL_WEIGHTS = {"category": 0.5, "kind": 0.6}
_DEFAULT_LABEL_WEIGHT = 0.3


def distil_encoder(
    encoder: Encoder, dataset: Dataset, labels: Labels, plan: Plan, directory: Path
) -> None:
    """Train `encoder`, or load it from `plan.weights` or from this stage's earlier result."""
    settings = plan.settings
    result_path = directory / "encoder.safetensors"
    if plan.weights or result_path.exists():
        path = plan.weights or result_path
        assign_weights(encoder, read_safetensors(path)[0], path, ("colour", "framing", "turn"))
        return
    steps = settings.distil_steps
    if get_device().type == "cpu" and steps * settings.distil_batch > _MAX_CPU_VIEWS:
        print_message("On a CPU, this takes days. Use a GPU, --from default or fewer distil_steps.")
    readouts = find_readouts(plan)
    if not readouts:
        if settings.labelled_views:
            raise OccasionError(f"labelled_views needs --readouts FILE for {settings.teacher}.")
        print_message(f"{settings.teacher} has no read-outs, so only your data gives labels.")
    labeller = Labeller(readouts, labels, settings) if readouts else None
    train, valid = (_load_pool(dataset, plan, split) for split in ("train", "valid"))
    examples = train.examples + valid.examples
    if labeller:
        originals = labeller.label_examples(examples)
    else:
        originals = compute_plain_targets(examples, len(train.examples), settings)
    objective = DistillationObjective(encoder, train, valid, labels, settings, originals, labeller)
    schedule = Schedule(steps, settings.distil_learning_rate, 0.05, settings.seed, keep_best=False)
    fit_objective(objective, schedule, directory / "distil.safetensors", "Distilling")
    if is_first_process():
        header = {"category": labels.categories, "kind_categories": labels.kind_categories}
        header |= {str(name): names for name, names in labels.traits.items()}
        save_tensors(result_path, encoder.state_dict(), {}, **header)


def _load_pool(dataset: Dataset, plan: Plan, split: str) -> PhotoPool:
    pool = PhotoPool()
    pool.add_products(label_items(dataset, collect_item_ids(dataset.split(split))), 0)
    for source, directory in enumerate(plan.photos, start=1):
        photos = photo_sets.read_photo_set(directory, split)
        if any(photo.mask for photo in photos):
            pool.add_people(photos, photo_sets.read_mask_labels(directory), source)
        else:
            pool.add_products(photos, source)
    for directory in plan.not_clothes:
        pool.add_negatives(photo_sets.read_photo_set(directory, split))
    return pool


class DistillationObjective(RenderingObjective):
    """`originals` has the teacher's outputs for each example of `train`, then of `valid`."""

    def __init__(
        self,
        encoder: Encoder,
        train: PhotoPool,
        valid: PhotoPool,
        labels: Labels,
        settings: Settings,
        originals: Targets,
        labeller: Labeller | None,
    ) -> None:
        super().__init__(settings.distil_steps, settings.seed)
        self.encoder = encoder.to(memory_format=torch.channels_last)
        self.pool = train
        self.valid = valid
        self.settings = settings
        self.originals = originals
        self.labeller = labeller
        self.sources = SourceLabels(train.examples + valid.examples, labels)
        self.generator = ViewGenerator(train.examples, settings.preprocessing, settings.seed)
        self.probabilities = train.compute_sampling_probabilities()
        negative_fraction = _EMPTY_FRACTION + (_OTHER_FRACTION if train.negatives else 0)
        self.negative_count = max(1, round(settings.distil_batch * negative_fraction))
        self.example_count = settings.distil_batch - self.negative_count
        requested = settings.labelled_views
        if requested is None:
            requested = 0 if get_device().type == "cpu" else self.example_count
        self.labelled_count = min(requested, self.example_count) if labeller else 0

    def render_batch(self, rng: Generator) -> list[tuple[object, ...]]:
        """Return one tuple of arrays, because they differ in length. Negatives come last."""
        rows = rng.choice(len(self.probabilities), self.example_count, p=self.probabilities)
        samples = [self.generator.draw_sample(self.pool.examples[row], rng) for row in rows]
        views = [sample.view for sample in samples]
        negatives, backdrops = self.pool.negatives, self.generator.backdrops
        for _ in range(self.negative_count):
            is_empty = rng.random() < _EMPTY_FRACTION / (_EMPTY_FRACTION + _OTHER_FRACTION)
            photo = None if is_empty or not negatives else choose_random(negatives, rng)
            views.append(make_negative_view(photo, backdrops, self.settings.preprocessing, rng))
        subjects = [
            fit_to_square(sample.subject.image, sample.subject.box, TEACHER_PREPROCESSING)
            for sample in samples[: self.labelled_count]
        ]
        changed = [[name in sample.changed for name in _EDITABLE_OUTPUTS] for sample in samples]
        return [(rows, changed, subjects, *zip(*views, strict=True))]

    def compute_targets(self, rows: Tensor, changed: Tensor, subjects: Tensor) -> Targets:
        """The teacher labels `subjects`, the first views. The rest inherit what still holds."""
        is_changed = dict(zip(_EDITABLE_OUTPUTS, changed.split(1, dim=1), strict=True))
        predicted = {name: values[rows] for name, values in self.originals.items()}
        for name in predicted.keys() & is_changed.keys():
            predicted[name].masked_fill_(is_changed[name], torch.nan if name == "style" else 0)
        if self.labeller and len(subjects):
            for name, values in self.labeller.label_views(subjects).items():
                predicted[name][: len(subjects)] = values
        return self.sources.confine_targets(predicted, rows, is_changed)

    def forward(self, rng: Generator, progress: float) -> Tensor:
        batch = [column[0] for column in self.fetch_batch(progress)]
        rows, changed, subjects, pixels, *view_labels = batch
        boxes, clarity, turns = (values[: len(rows)] for values in view_labels)
        targets = self.compute_targets(rows, changed, subjects)
        with use_mixed_precision():
            outputs = {name: value.float() for name, value in self.encoder(pixels).items()}
        is_garment = targets["garment"][:, 0]
        garment_loss = functional.binary_cross_entropy_with_logits(
            outputs["garment"][:, 0], functional.pad(is_garment, (0, self.negative_count))
        )

        outputs = {name: value[: len(rows)] for name, value in outputs.items()}
        errors = (outputs["style"] - targets["style"].nan_to_num()).square()
        axes, colours = (errors * ~targets["style"].isnan()).tensor_split([-COLOUR_WIDTH], dim=1)
        loss = clarity.float() * (4 * axes.mean(dim=1) + colours.mean(dim=1))
        loss += 4 * (outputs["box"] - boxes.float()).abs().mean(dim=1)
        for name in self.sources.stated:
            if name in outputs:
                weight = _LABEL_WEIGHTS.get(name, _DEFAULT_LABEL_WEIGHT)
                loss += weight * _compute_label_loss(outputs[name], targets[name])
        if "turn" in outputs:
            loss += _DEFAULT_LABEL_WEIGHT * functional.cross_entropy(
                outputs["turn"], turns, ignore_index=UNKNOWN_TURN, reduction="none"
            )
        return (is_garment * loss).mean() + garment_loss

    def compute_metrics(self) -> Metrics:
        if not (examples := self.valid.examples):
            return {}
        pixels = np.stack([*fit_images(examples, self.settings.preprocessing)])
        with use_mixed_precision():
            outputs = [self.encoder(b.to(get_device())) for b in torch.tensor(pixels).split(64)]
        style = torch.cat([output["style"] for output in outputs]).float()[:, :-COLOUR_WIDTH]
        predicted = torch.cat([output["category"] for output in outputs]).argmax(dim=1).cpu()
        start = len(self.pool.examples)
        cosines = functional.cosine_similarity(
            style, self.originals["style"][start:, :-COLOUR_WIDTH]
        )
        stated = self.sources.stated["category"][start:].cpu()
        sources = torch.tensor([example.source for example in examples])
        metrics = {"cosine to teacher": float(cosines.cpu()[sources == 0].mean())}
        is_labelled = stated.sum(dim=1) == 1
        for source in sources[is_labelled].unique().tolist():
            rows = (sources == source) & is_labelled
            metrics[f"category in source {source}"] = compute_mean_recall(
                stated[rows].argmax(dim=1).tolist(), predicted[rows].tolist()
            )
        return metrics


def _compute_label_loss(logits: Tensor, probabilities: Tensor) -> Tensor:
    """Cross-entropy with label smoothing. It is 0 for a row of zeros, which has no label."""
    smoothed = probabilities.lerp(probabilities.mean(dim=1, keepdim=True), 0.03)
    return functional.cross_entropy(logits, smoothed, reduction="none")
