"""Runs the frozen encoder once over the photos and their augmented views, and caches the result."""

import copy
import hashlib
import math
import os
import random
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from PIL import Image
from torch import Tensor
from torch.nn import functional

import occasion
from occasion.augment.backdrops import choose_random, collect_backdrops
from occasion.augment.photos import SMALLEST_FRAMED, PhotoAugmenter, crop_worn_garment
from occasion.augment.views import TrimmedPhoto, trim_photo
from occasion.data.dataset import Outfit
from occasion.data.photo_sets import LabelledPhoto
from occasion.runtime.errors import OccasionError
from occasion.runtime.images.photos import WORKING_SIDE, load_photo
from occasion.runtime.outfit.encoding import Prepared, encode_prepared, prepare_photo
from occasion.runtime.support.arrays import Arrays
from occasion.runtime.support.files import get_cache_directory
from occasion.runtime.support.progress import track_progress
from occasion.runtime.worn.cutout import cut_out_garment
from occasion.train.checkpoint import load_tensors, save_tensors
from occasion.train.features.dataset import ExtraPhotos, ItemPhotos, index_labels
from occasion.train.features.pretrained import compute_cached_features
from occasion.train.hardware import get_device, map_in_workers, use_mixed_precision
from occasion.train.models.encoder import Encoder
from occasion.train.models.graph import fold_batch_norms
from occasion.train.models.teacher import TEACHER_PREPROCESSING, Teacher
from occasion.train.settings import Settings

RenderViews = Callable[[int, Generator], list[Image.Image]]  # a photo's index -> its views
_Network = Callable[[Tensor], dict[str, Tensor]]
_PHOTOS_PER_JOB = 12
_FP16_MAX = 65504
_SYNTHETIC_BACKDROPS = 400
_MAX_PHOTO_BACKDROPS = 600
_MAX_ROTATED_PHOTOS = 10_000


@dataclass(frozen=True)
class PersonFeatures:
    outfit: Outfit
    full_length: Tensor  # [F]
    categories: list[int]
    garments: Tensor  # [G, 2, F]: cropped from the scene, and cut out


def load_trimmed(photos: Sequence[LabelledPhoto], plain: bool = True) -> list[TrimmedPhoto]:
    with ThreadPoolExecutor(4) as threads:
        trimmed = threads.map(lambda photo: trim_photo(load_photo(photo.path), plain=plain), photos)
        return list(track_progress(trimmed, "Reading photos", len(photos)))


class AugmentedFeatureExtractor:
    """Encodes views as the runtime does, with the weights that `encoder` has at each call."""

    def __init__(
        self,
        encoder: Encoder,
        categories: Sequence[str],
        settings: Settings,
        extra: ExtraPhotos | None = None,
    ) -> None:
        self.encoder = encoder.to(get_device()).to(memory_format=torch.channels_last).eval()
        self.categories = categories
        self.settings = settings
        self.extra = extra or ExtraPhotos()
        self.preprocessing = settings.preprocessing

    @cached_property
    def _augmenter(self) -> PhotoAugmenter:
        garments, seed = self.extra.garments, self.settings.seed
        sample = random.Random(seed).sample(garments, min(len(garments), 4 * _MAX_PHOTO_BACKDROPS))
        scenes = [photo.image for photo in load_trimmed(sample) if photo.mask is None]
        backdrops = collect_backdrops(scenes[:_MAX_PHOTO_BACKDROPS], _SYNTHETIC_BACKDROPS, seed)
        return PhotoAugmenter(backdrops, self.extra.people)

    def apply_readouts(self, pooled: Tensor) -> dict[str, Tensor]:
        return self.encoder.to(get_device()).eval().apply_readouts(pooled.to(get_device()))

    def index_categories(self, photos: Sequence[LabelledPhoto]) -> Tensor:
        return index_labels([photo.category for photo in photos], self.categories)

    def encode_items(self, items: ItemPhotos) -> Tensor:
        """Return pooled features [views, N, F]. Held-out items are not augmented."""
        pooled = self.encode_photos(items.training, self.settings.moved_views)
        if not items.held_out:
            return pooled
        held_out = self.encode_photos(items.held_out, 0)
        return torch.cat([pooled, held_out.expand(len(pooled), -1, -1)], dim=1)

    def encode_with_shared_cache(self, items: ItemPhotos) -> Tensor:
        """Return pooled features [1, N, F] of a pretrained backbone, which all runs share."""
        settings, photos = self.settings, items.training + items.held_out
        name = "-".join(map(str, (settings.backbone, *(settings.blocks or ()))))
        images = (prepare_photo(photo.path, settings.preprocessing).pixels for photo in photos)
        return compute_cached_features(
            name, lambda pixels: self.encoder(pixels)["pooled"], images, len(photos)
        )[None]

    def encode_photos(self, photos: Sequence[LabelledPhoto], view_count: int) -> Tensor:
        """Return pooled features [1 + view_count, N, F]: the original, then augmented views."""
        augmenter = self._augmenter if view_count else None  # Built before the workers fork.
        categories = self.index_categories(photos).tolist()

        def render_views(index: int, rng: Generator) -> list[Image.Image]:
            image = load_photo(photos[index].path, side=max(WORKING_SIDE, self.settings.size))
            if not augmenter:
                return [image]
            return [image, *augmenter.augment(image, categories[index], view_count, rng)]

        paths = [photo.path for photo in photos]
        return torch.stack(self._extract_cached("items", paths, render_views, view_count), dim=1)

    def encode_people(self) -> list[PersonFeatures]:
        people = self.extra.people
        categories = [person.list_garments(SMALLEST_FRAMED) for person in people]

        def render_views(index: int, rng: Generator) -> list[Image.Image]:
            person = people[index]
            views = [person.image]
            for category in categories[index]:
                views.append(crop_worn_garment(person, category, rng))
                views.append(cut_out_garment(person.image, person.get_mask(category))[0])
            return views

        encoded = self._extract_cached("people", [p.photo.path for p in people], render_views)
        return [
            PersonFeatures(person.photo.outfit, views[0], worn, views[1:].unflatten(0, (-1, 2)))
            for person, worn, views in zip(people, categories, encoded, strict=True)
        ]

    def encode_rotations(self, photos: Sequence[LabelledPhoto]) -> tuple[Tensor, Tensor]:
        """Return layout features [N, F] of rotated photos, and the quarter turns of each."""
        count = min(_MAX_ROTATED_PHOTOS, 4 * len(photos))
        photos = random.Random(self.settings.seed).choices(photos, k=count)
        categories = self.index_categories(photos).tolist()
        augmenter = self._augmenter

        def render_views(index: int, rng: Generator) -> list[Image.Image]:
            image = load_photo(photos[index].path)
            if rng.random() < 0.3:
                image = choose_random(augmenter.augment(image, categories[index], 3, rng), rng)
            return [image.rotate(90 * index, expand=True)]

        paths = [photo.path for photo in photos]
        layouts = self._extract_cached("rotated photos", paths, render_views, output="layout")
        return torch.cat(layouts), torch.arange(count) % 4

    def _extract_cached(
        self,
        label: str,
        paths: Sequence[Path],
        render_views: RenderViews,
        view_count: int = 0,
        output: str = "pooled",
    ) -> list[Tensor]:
        """Return the encoder's `output` [views, F] for each of `paths`."""
        if not paths:
            return []
        key = occasion.__version__, self.preprocessing, self.settings.seed, self.categories
        sizes = view_count, len(self.extra.garments), len(self.extra.people)
        hasher = hashlib.sha256(
            repr((key, sizes, label, [*map(_get_file_signature, paths)])).encode()
        )
        for weight in self._list_cached_weights():
            hasher.update(weight.cpu().numpy().tobytes())
        path = get_cache_directory("features") / f"{hasher.hexdigest()[:32]}.safetensors"
        if not path.exists():
            save_tensors(path, self._encode_views(label, len(paths), render_views, output), {})
        stored = load_tensors(path)[0]
        return list(stored["values"].float().split(stored["counts"].tolist()))

    def _create_network(self) -> _Network:
        encoder = copy.deepcopy(self.encoder)
        fold_batch_norms(encoder)
        return encoder.to(get_device()).to(memory_format=torch.channels_last)

    def _list_cached_weights(self) -> list[Tensor]:
        """Return weights that identify the network whose outputs are cached."""
        state = self.encoder.state_dict()
        return [state[name] for name in state if name.startswith(("backbone", "box", "turn"))]

    def _encode_views(
        self, label: str, photo_count: int, render_views: RenderViews, output: str
    ) -> dict[str, Tensor]:
        preprocessing, network = self.preprocessing, self._create_network()

        def run_encoder(inputs: Arrays) -> Arrays:
            with torch.no_grad(), use_mixed_precision():
                outputs = network(torch.from_numpy(inputs["pixels"]).to(get_device()))
            return {name: value.float().cpu().numpy() for name, value in outputs.items()}

        def prepare_job(job: int) -> list[list[Prepared]]:
            rng = np.random.default_rng([self.settings.seed, job])
            indices = range(photo_count)[job * _PHOTOS_PER_JOB :][:_PHOTOS_PER_JOB]
            return [
                [prepare_photo(v, preprocessing) for v in render_views(i, rng)] for i in indices
            ]

        jobs = range(math.ceil(photo_count / _PHOTOS_PER_JOB))
        values = []
        counts: list[int] = []
        for groups in track_progress(
            map_in_workers(prepare_job, jobs), f"Encoding {label}", len(jobs)
        ):
            views = [view for group in groups for view in group]
            if output == "layout":  # `encode_prepared` would correct the rotation to be learnt.
                outputs = run_encoder({"pixels": np.stack([view.pixels for view in views])})
            else:
                outputs = encode_prepared(run_encoder, views, preprocessing)
            values.append(torch.from_numpy(outputs[output]).clamp(-_FP16_MAX, _FP16_MAX).half())
            counts += map(len, groups)
        return {"values": torch.cat(values), "counts": torch.tensor(counts)}


class TeacherFeatureExtractor(AugmentedFeatureExtractor):
    """Encodes the same views as `student` does, with the encoder of `large`."""

    def __init__(self, teacher: Teacher, student: AugmentedFeatureExtractor) -> None:
        super().__init__(student.encoder, student.categories, student.settings, student.extra)
        if teacher.width != self.encoder.width:
            raise OccasionError(
                f"The teacher gives {teacher.width} features, and the head reads "
                f"{self.encoder.width}. Check --readouts and the setting teacher_width."
            )
        self.teacher = teacher.to(get_device())
        self.preprocessing = TEACHER_PREPROCESSING

    def apply_readouts(self, pooled: Tensor) -> dict[str, Tensor]:
        return self.teacher.apply_readouts(pooled.to(get_device()))

    def _create_network(self) -> _Network:
        student = super()._create_network()

        def run_teacher(pixels: Tensor) -> dict[str, Tensor]:
            planes = pixels.permute(0, 3, 1, 2).float()
            small = functional.adaptive_avg_pool2d(planes, self.settings.size).permute(0, 2, 3, 1)
            return {"pooled": self.teacher.pool_pixels(pixels), "turn": student(small)["turn"]}

        return run_teacher

    def _list_cached_weights(self) -> list[Tensor]:
        return [*super()._list_cached_weights(), self.teacher.position_embedding]


def _get_file_signature(path: Path) -> tuple[object, ...]:
    with suppress(OSError):  # Reading the file will report the cause.
        return os.path.realpath(path), path.stat().st_size, path.stat().st_mtime_ns
    return ()
