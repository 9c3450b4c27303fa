"""Distillation targets: the teacher's outputs, confined to what each source's labels allow."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from occasion.augment.examples import Example
from occasion.augment.masks import COLOUR_WIDTH, compute_colour_statistics
from occasion.runtime.errors import OccasionError
from occasion.runtime.images.pixels import Preprocessing, fit_to_square
from occasion.runtime.images.resampling import Pixels
from occasion.runtime.model.directory import BUNDLED, READOUTS, Model
from occasion.runtime.model.labels import FRAMINGS, sort_categories
from occasion.runtime.model.manifest import Labels, Trait
from occasion.runtime.support.progress import print_message
from occasion.train.checkpoint import CHECKPOINT_FORMAT, Plan
from occasion.train.features import pretrained
from occasion.train.hardware import get_device, use_mixed_precision
from occasion.train.models.teacher import (
    TEACHER_PREPROCESSING,
    TOWER_NAME,
    Readouts,
    Teacher,
    compute_tower_digest,
    load_tower,
)
from occasion.train.settings import Settings

Targets = dict[str, Tensor]
_LINEAR_TRAITS: tuple[Trait, ...] = ("colour", "pattern", "department")
_SOURCE_PRIOR = 0.02  # added to the teacher's probability of a label that the source states
# A product photo of these categories often shows the whole person, so its framing is unknown.
_UNKNOWN_FRAMING = (None, "all-body", "bottom")


def find_readouts(plan: Plan) -> Readouts | None:
    """Return the read-outs for the teacher of `plan`, or None if it has none."""
    settings, path = plan.settings, BUNDLED / READOUTS
    if plan.readouts:
        return Readouts.load(plan.readouts)
    # A run of an earlier format resumes with the labels and axes that it began with.
    if settings.teacher != TOWER_NAME or plan.format < CHECKPOINT_FORMAT or not path.exists():
        return None
    readouts = Readouts.load(path)
    return readouts if _get_axis_count(readouts) == settings.teacher_width else None


def add_teacher_labels(labels: Labels, plan: Plan) -> Labels:
    """Add the teacher's traits to those of the data, with the kinds of the data's categories.

    With `--readouts`, `large` must give every label too, so the data's other traits are dropped.
    """
    if plan.weights or not (readouts := find_readouts(plan)):
        return labels
    known = _get_teacher_labels(readouts)
    kinds = {k: c for k, c in known.kind_categories.items() if c in labels.categories}
    if plan.readouts and (unknown := set(labels.categories) - set(known.categories)):
        raise OccasionError(f"--readouts has no kind of the category {min(unknown)!r}.")
    traits, teacher_traits = dict(labels.traits), dict(known.traits)
    teacher_traits["kind"] = tuple(kinds)
    for name, names in teacher_traits.items():
        own = tuple(label for label in traits.pop(name, ()) if label not in names)
        if plan.readouts and own:
            print_message(f"--readouts has no {name} {', '.join(own)}. The teacher relabels them.")
        if merged := names if plan.readouts else names + own:
            traits[name] = merged
    if not plan.readouts:
        kinds |= labels.kind_categories
    return labels.replace(traits=traits, kind_categories=kinds)


def _get_axis_count(readouts: Readouts) -> int:
    return len(readouts.weights["style.bias"]) - COLOUR_WIDTH


def _get_teacher_labels(readouts: Readouts) -> Labels:
    metadata = readouts.metadata
    categories = metadata.get("kind_categories") or Model().manifest.kind_categories
    kinds = {kind: categories[kind] for _, kind in metadata["kind"] if kind in categories}
    traits = {name: tuple(metadata[name]) for name in _LINEAR_TRAITS}
    traits["kind"] = tuple(kinds)
    names = sort_categories(kinds.values())
    return Labels(occasions=(), categories=names, traits=traits, kind_categories=kinds)


def _list_labels(labels: Labels) -> dict[str, Sequence[str]]:
    return {"category": labels.categories, **{str(n): v for n, v in labels.traits.items()}}


def _encode_sets(rows: Sequence[Sequence[str | None]], names: Sequence[str]) -> Tensor:
    """Return [rows, names]: 1 where the row contains the name."""
    table = np.array([[name in row for name in names] for row in rows], np.float32)
    return torch.from_numpy(table.reshape(len(rows), len(names))).to(get_device())


def fit_images(examples: Sequence[Example], preprocessing: Preprocessing) -> Iterator[Pixels]:
    return (fit_to_square(e.photo.image, e.photo.box, preprocessing) for e in examples)


class Labeller:
    """The teacher with its read-outs. A label that it lacks has probability 0."""

    def __init__(self, readouts: Readouts, labels: Labels, settings: Settings) -> None:
        if (count := _get_axis_count(readouts)) != settings.teacher_width:
            raise OccasionError(f"--readouts has {count} axes. Set teacher_width={count}.")
        tower, known = load_tower(settings.teacher or ""), _get_teacher_labels(readouts)
        self._cache_name = f"tower-{compute_tower_digest(tower)}"
        self._teacher = Teacher(tower, readouts, known).to(get_device())
        own = _list_labels(labels)
        self._mappings = {
            name: _encode_sets([[label] for label in names], own[name])
            for name, names in _list_labels(known).items()
            if name in own
        }

    def label_examples(self, examples: Sequence[Example]) -> Targets:
        images = fit_images(examples, TEACHER_PREPROCESSING)
        pooled = pretrained.compute_cached_features(
            self._cache_name, self._teacher.pool_pixels, images, len(examples)
        )
        chunks = [self._read_targets(chunk.to(get_device())) for chunk in pooled.split(4096)]
        return {name: torch.cat([chunk[name] for chunk in chunks]) for name in chunks[0]}

    def label_views(self, pixels: Tensor) -> Targets:
        with use_mixed_precision():
            pooled = self._teacher.pool_pixels(pixels)
        return self._read_targets(pooled)

    def _read_targets(self, pooled: Tensor) -> Targets:
        outputs = self._teacher.apply_readouts(pooled)
        targets = {name: outputs[name].softmax(1) @ m for name, m in self._mappings.items()}
        return targets | {"style": outputs["style"], "garment": outputs["garment"].sigmoid()}


def compute_plain_targets(
    examples: Sequence[Example], train_count: int, settings: Settings
) -> Targets:
    """For a teacher without read-outs: its principal axes, and colours measured under masks."""
    images = fit_images(examples, Preprocessing(size=settings.teacher_size))
    features = pretrained.compute_teacher_features(settings.teacher or "", images, len(examples))
    # The teacher also encodes the setting, such as a bedroom. Shifting each source's mean for a
    # category onto that of source 0 removes it.
    groups = [(example.source, example.labels.category) for example in examples]
    means = {
        group: features[[i for i in range(train_count) if groups[i] == group]].mean(dim=0)
        for group in set(groups[:train_count])
    }
    colours = np.full((len(examples), COLOUR_WIDTH), np.nan, np.float32)
    for row, (example, group) in enumerate(zip(examples, groups, strict=True)):
        if (0, group[1]) in means and group in means:
            features[row] += means[0, group[1]] - means[group]
        if example.photo.mask:
            colours[row] = compute_colour_statistics(example.photo.image, example.photo.mask)
    if len(known := colours[~np.isnan(colours[:, 0])]):
        colours = (colours - known.mean(axis=0)) / (known.std(axis=0).mean() + 1e-6)
    reference = features[[i for i in range(train_count) if groups[i][0] == 0]]
    axes = pretrained.project_to_principal_axes(features, reference, settings.teacher_width)
    return {"style": torch.cat([axes, torch.from_numpy(colours)], dim=1).to(get_device())}


class SourceLabels:
    """What the source of each example states, and which labels that allows."""

    def __init__(self, examples: Sequence[Example], labels: Labels) -> None:
        names, categories = _list_labels(labels), labels.kind_categories
        rows = [_list_stated_labels(example, categories) for example in examples]
        self.stated = {n: _encode_sets([r.get(n, []) for r in rows], names[n]) for n in names}
        self._allowed = dict(self.stated)
        kinds = names.get("kind", ())
        self._members = _encode_sets([[categories.get(k)] for k in kinds], labels.categories).T
        if kinds:  # A single kind includes its subtypes: "jacket" allows "leather jacket".
            subtypes = [[other for other in kinds if f" {other}".endswith(f" {k}")] for k in kinds]
            stated = self.stated["kind"]
            is_single = stated.sum(dim=1, keepdim=True) == 1
            self._allowed["kind"] = (stated @ _encode_sets(subtypes, kinds)).where(
                is_single, stated
            )
        self._is_garment = self.stated["category"].any(dim=1, keepdim=True) | torch.tensor(
            [[example.is_whole_person or example.source == 0] for example in examples]
        ).to(get_device())

    def confine_targets(
        self, predicted: Targets, rows: Tensor, changed: Mapping[str, Tensor]
    ) -> Targets:
        """Combine the teacher's `predicted` with the labels of `rows`. A row of zeros is no label.

        `changed[name]` [N, 1] is true where an edit has invalidated the source's label.
        """
        targets = dict(predicted)
        for name in self.stated:
            is_valid = ~changed[name] if name in changed else True
            stated, allowed = (
                table[name][rows] * is_valid for table in (self.stated, self._allowed)
            )
            is_confined = allowed.any(dim=1, keepdim=True)
            if name == "kind":
                categories = self.stated["category"][rows]
                allowed = allowed.where(is_confined, categories @ self._members)
                is_confined = is_confined | categories.any(dim=1, keepdim=True)
            probabilities = predicted.get(name, torch.zeros_like(stated))
            confined = functional.normalize(allowed * (probabilities + _SOURCE_PRIOR * stated), p=1)
            targets[name] = confined.where(is_confined, probabilities)
        is_garment = self._is_garment[rows].float()
        targets["garment"] = predicted.get("garment", torch.ones_like(is_garment)).maximum(
            is_garment
        )
        return targets


def _list_stated_labels(example: Example, categories: Mapping[str, str]) -> dict[str, list[str]]:
    photo = example.labels
    stated = {name: [label] for name, label in photo.traits.items()}
    stated.setdefault("kind", list(photo.kinds))
    inferred = [categories[kind] for kind in stated["kind"] if kind in categories]
    stated["category"] = [photo.category] if photo.category else inferred
    if example.is_whole_person or photo.category not in _UNKNOWN_FRAMING:
        stated["framing"] = [FRAMINGS[example.is_whole_person]]
    return stated
