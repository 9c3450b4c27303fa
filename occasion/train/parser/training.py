"""Trains the parser on synthetic scenes of people with masks, and loads it from a run."""

import random
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional
from torch.nn.functional import binary_cross_entropy_with_logits

from occasion.augment.backdrops import collect_backdrops
from occasion.augment.scenes import Scene, SceneGenerator
from occasion.data.people import MaskedPerson
from occasion.data.photo_sets import read_mask_labels, read_photo_set
from occasion.evaluation.metrics import compute_mean, compute_mean_recall
from occasion.runtime.errors import OccasionError
from occasion.runtime.images.photos import load_photo
from occasion.runtime.images.pixels import Preprocessing, expand_box, fit_to_square
from occasion.runtime.model.directory import Model
from occasion.runtime.model.labels import WEATHERS
from occasion.runtime.model.manifest import ParserShape, Worn
from occasion.runtime.worn.cutout import cut_out_garment
from occasion.runtime.worn.detector import FIRST_GARMENT, PERSON_MARGIN
from occasion.train.checkpoint import Plan, load_final_weights, read_plan
from occasion.train.features.dataset import index_labels
from occasion.train.features.pretrained import compute_teacher_features, project_to_principal_axes
from occasion.train.hardware import get_device, use_mixed_precision
from occasion.train.legacy import describe_format_1_parser, parse_stored_settings
from occasion.train.loop import Metrics, RenderingObjective
from occasion.train.models.graph import fold_batch_norms
from occasion.train.models.parser import Parser
from occasion.train.network import load_model_network
from occasion.train.settings import PRESETS, Settings

_PREPROCESSING = Preprocessing(size=192, trim=False, stretch=0.75)
_MAX_EMPTY_SCENES = 600  # from each directory of `--nobody`
_STRIDE = 4  # input pixels for each cell of the output `regions`
_MIN_WORN_FRACTION = 0.006  # of a person's area, for a garment to count as worn
_STYLE_WEIGHT, _READOUT_WEIGHT = 2.0, 0.5


def select_categories(plan: Plan, model: Model, stored: Sequence[str] | None) -> tuple[str, ...]:
    """Return those `stored` in the `--parser` file, or else the model's that the masks label."""
    labelled = set(read_mask_labels(plan.data).values())
    categories = tuple(stored or (name for name in model.manifest.categories if name in labelled))
    if unknown := set(categories) - set(model.manifest.categories):
        raise OccasionError(f"The model lacks the category {min(unknown)} of {plan.weights}.")
    if not categories:
        raise OccasionError(
            f"{plan.data / 'mask_labels.csv'} names none of the model's categories."
        )
    return categories


def describe_parser(plan: Plan, categories: Sequence[str], occasions: Sequence[str]) -> Worn:
    if plan.format == 1:
        return describe_format_1_parser(categories)
    shape = ParserShape(occasions=tuple(occasions))
    return Worn(categories=tuple(categories), preprocessing=_PREPROCESSING, shape=shape)


def load_parser(directory: Path) -> tuple[Parser, Worn]:
    weights, metadata = load_final_weights(directory)
    plan = read_plan(directory)
    worn = describe_parser(plan, metadata["categories"], metadata.get("occasions", ()))
    parser = Parser(len(worn.categories), worn.shape, folded=plan.format == 1)
    if "middle.0.bn1.weight" not in weights:  # It was initialised from a model's folded encoder.
        for stage in (parser.early, parser.middle, parser.late):
            fold_batch_norms(stage)
    parser.load_state_dict(weights)
    return parser.eval(), worn


class ParserObjective(RenderingObjective):
    """Creates a parser for `model`. If that has a teacher, the output `style` is distilled too."""

    def __init__(
        self,
        plan: Plan,
        model: Model,
        worn: Worn,
        train: list[MaskedPerson],
        valid: list[MaskedPerson],
    ) -> None:
        super().__init__(plan.settings.steps, plan.settings.seed)
        self.preprocessing = worn.preprocessing
        self.valid = valid
        self.batch_size = plan.settings.batch
        self.region_count = FIRST_GARMENT + len(worn.categories)
        pretrained = plan.settings.pretrained and not plan.weights
        source, default = parse_stored_settings(model.manifest.training), PRESETS["default"]
        uses_teacher = pretrained and source.teacher
        backbone = None
        if uses_teacher and (source.backbone, source.blocks) == (default.backbone, default.blocks):
            backbone = load_model_network(model).encoder.backbone  # already trained on garments
        parser = Parser(len(worn.categories), worn.shape, pretrained, backbone, plan.format == 1)
        self.parser = parser.to(memory_format=torch.channels_last)

        empty_scenes = []
        for directory in plan.not_clothes:
            photos = read_photo_set(directory, "train")
            sample = random.Random(0).sample(photos, min(len(photos), _MAX_EMPTY_SCENES))
            empty_scenes += [load_photo(photo.path) for photo in sample]
        backdrops = collect_backdrops([], min(600, 4 * len(train)), seed=0)
        self.generator = SceneGenerator(train, empty_scenes, backdrops, worn.preprocessing)

        outfits, occasions = [person.photo.outfit for person in train], worn.shape.occasions
        targets = {
            "occasion": index_labels([outfit.occasion for outfit in outfits], occasions),
            "weather": index_labels([outfit.weather for outfit in outfits], WEATHERS),
            "suits": torch.tensor([[o.suits(name) for name in occasions] for o in outfits]).float(),
        }
        if uses_teacher:
            targets["style"] = _compute_style_targets(train, source, worn.shape.style_width)
        self.targets = {name: values.to(get_device()) for name, values in targets.items()}
        areas = self._measure_areas(train)
        self.region_weights = ((areas.sum(dim=0) + 100) / areas.sum()).pow(-0.3).to(get_device())
        # Rare and common garments get the same total weight, as in balanced accuracy.
        frequency = _is_worn(areas).float().mean(dim=0).clamp(0.1, 0.9)
        self.worn_weight = ((1 - frequency) / frequency).to(get_device())

    def _measure_areas(self, people: Sequence[MaskedPerson]) -> Tensor:
        return torch.tensor([p.regions.histogram()[: self.region_count] for p in people]).float()

    def render_batch(self, rng: Generator) -> list[Scene]:
        return [self.generator.draw(rng) for _ in range(self.batch_size)]

    def forward(self, rng: Generator, progress: float) -> Tensor:
        pixels, masks, rows = self.fetch_batch(progress)
        with use_mixed_precision():
            regions, worn, person, *readouts = (output.float() for output in self.parser(pixels))
        areas = torch.stack(
            [m.flatten().bincount(minlength=self.region_count) for m in masks]
        ).float()
        has_person = (areas[:, 1:].sum(dim=1, keepdim=True) > 0).float()
        # A cell's target is the fraction of its pixels in each region.
        cells = masks.unfold(1, _STRIDE, _STRIDE).unfold(2, _STRIDE, _STRIDE).flatten(3).long()
        fractions = regions.new_zeros(*cells.shape[:3], self.region_count)
        fractions.scatter_add_(3, cells, regions.new_full(cells.shape, 1 / _STRIDE**2))
        weights = has_person * 2 / (1 + self.worn_weight)
        loss = functional.cross_entropy(regions, fractions.permute(0, 3, 1, 2), self.region_weights)
        loss = loss + binary_cross_entropy_with_logits(
            worn, _is_worn(areas).float(), weights, pos_weight=self.worn_weight
        )
        loss = loss + 0.5 * binary_cross_entropy_with_logits(person, has_person)
        return loss + self._compute_outfit_loss(rows, *readouts)

    def _compute_outfit_loss(self, rows: Tensor, style: Tensor, *readouts: Tensor) -> Tensor:
        """`rows` indexes the person of each close-up, and is -1 for other scenes."""
        targets = {name: values[rows] for name, values in self.targets.items()}
        losses = torch.zeros_like(style[:, 0])
        if "style" in targets:
            losses = losses + _STYLE_WEIGHT * (style - targets["style"]).square().mean(dim=1)
        if readouts:
            occasions, suits, weather = readouts
            entropy = partial(functional.cross_entropy, ignore_index=-1, reduction="none")
            labels = entropy(occasions, targets["occasion"]) + entropy(weather, targets["weather"])
            suits = binary_cross_entropy_with_logits(suits, targets["suits"], reduction="none")
            labels = labels + suits.mean(dim=1) * (targets["occasion"] >= 0)
            losses = losses + _READOUT_WEIGHT * labels
        return losses[rows >= 0].sum() / (rows >= 0).sum().clamp(min=1)

    @torch.no_grad()
    def compute_metrics(self) -> Metrics:
        crops = [(p.image, expand_box(p.box, PERSON_MARGIN, p.image.size)) for p in self.valid]
        pixels = torch.from_numpy(np.stack([fit_to_square(*c, self.preprocessing) for c in crops]))
        with use_mixed_precision():
            logits = torch.cat(
                [self.parser(batch.to(get_device()))[1] for batch in pixels.split(32)]
            )
        columns = zip(_is_worn(self._measure_areas(self.valid)).T, (logits > 0).T, strict=True)
        recalls = [compute_mean_recall(e.tolist(), p.tolist()) for e, p in columns if e.sum() > 2]
        return {"balanced accuracy": compute_mean(recalls)}


def _is_worn(areas: Tensor) -> Tensor:
    return areas[:, FIRST_GARMENT:] > _MIN_WORN_FRACTION * areas[:, 1:].sum(dim=1, keepdim=True)


def _compute_style_targets(
    people: Sequence[MaskedPerson], settings: Settings, width: int
) -> Tensor:
    """Return the teacher's features of each person, cut out to exclude the background."""
    preprocessing = Preprocessing(size=settings.teacher_size, stretch=0.5)
    cutouts = (cut_out_garment(p.image, p.regions.point([0] + [255] * 255))[0] for p in people)
    images = (fit_to_square(cutout, (0, 0, *cutout.size), preprocessing) for cutout in cutouts)
    features = compute_teacher_features(settings.teacher or "", images, len(people))
    return project_to_principal_axes(features, features, width)
