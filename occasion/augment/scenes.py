"""Synthetic camera frames, composed from photos of people with masks."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageFilter, ImageOps

from occasion.augment.backdrops import BILINEAR, choose_random, pick_backdrop, randomize_lighting
from occasion.augment.views import pad_to_square
from occasion.data.people import MaskedPerson
from occasion.runtime.images.pixels import Box, Preprocessing, compute_placement, expand_box
from occasion.runtime.images.resampling import Pixels
from occasion.runtime.worn.detector import PERSON_MARGIN

_FRAME_SIZES = ((320, 180), (320, 180), (300, 225), (180, 320), (210, 280))


class Scene(NamedTuple):
    pixels: Pixels
    regions: Pixels
    person: int = -1  # index of the person in a close-up, otherwise -1


def _get_silhouette(person: MaskedPerson) -> Image.Image:
    return person.regions.point([0] + [255] * 255)


def extract_background(person: MaskedPerson, size: tuple[int, int]) -> Image.Image:
    """Return the wider strip of background beside `person`, reflected to fill `size`."""
    rgb = np.asarray(person.image)
    left, _, right, _ = map(int, person.box)
    width = rgb.shape[1]
    strip = rgb[:, : max(2, left)] if left > width - right else rgb[:, min(right, width - 2) :]
    padding = max(0, len(strip) * size[0] // size[1] - strip.shape[1])
    padded = np.pad(strip, ((0, 0), (0, padding), (0, 0)), "reflect")
    return Image.fromarray(padded).resize(size, BILINEAR)


def paste_person(
    scene: Image.Image,
    person: MaskedPerson,
    height: float,
    rng: Generator,
    keep_background: bool = False,
) -> Image.Image:
    """Paste `person` into `scene` and return the region labels.

    `height` is a fraction of the scene's height. `keep_background` pastes the whole photo.
    """
    box = (0, 0, *person.image.size) if keep_background else person.box
    scale = height * scene.height / (person.box[3] - person.box[1])
    size = max(1, round((box[2] - box[0]) * scale)), max(1, round((box[3] - box[1]) * scale))
    position = (
        round(rng.beta(2, 2) * (scene.width - size[0])),
        round(rng.uniform(0, max(0, scene.height - size[1]))),
    )
    mask = None if keep_background else _get_silhouette(person).resize(size, BILINEAR, box)
    scene.paste(person.image.resize(size, BILINEAR, box), position, mask)
    regions = Image.new("L", scene.size)
    regions.paste(person.regions.resize(size, Image.Resampling.NEAREST, box), position)
    return regions


@dataclass
class SceneGenerator:
    """Draws random training scenes."""

    people: Sequence[MaskedPerson]
    empty_images: Sequence[Image.Image]
    backdrops: Sequence[Image.Image]
    preprocessing: Preprocessing

    def draw(self, rng: Generator) -> Scene:
        index = int(rng.integers(len(self.people)))
        person = self.people[index]
        choice = rng.random()
        if choice < 0.5:
            scene = self._render_scene(*self._sample_close_up(person, rng), rng)
            return scene._replace(person=index)
        if choice < 0.6:  # the photo as it was taken
            image, regions = person.image, person.regions
        else:
            image = self._sample_backdrop(choose_random(_FRAME_SIZES, rng), rng)
            regions = Image.new("L", image.size)
            if choice < 0.85:
                height = rng.uniform(0.25, 1) if rng.random() < 0.75 else rng.uniform(1, 2)
                if rng.random() < 0.3:  # A more distant person is labelled as background.
                    other = choose_random(self.people, rng)
                    paste_person(image, other, min(height, 1) * rng.uniform(0.3, 0.7), rng)
                keep_background = rng.random() < 0.5
                regions = paste_person(image, person, height, rng, keep_background)
            elif self.empty_images and choice < 0.95:
                image = choose_random(self.empty_images, rng)
                regions = Image.new("L", image.size)
        return self._render_scene(image, regions, (0, 0, *image.size), rng)

    def _sample_backdrop(self, size: tuple[int, int], rng: Generator) -> Image.Image:
        choice = rng.random()
        if choice < 0.25:
            return Image.new("RGB", size, (min(255, int(rng.uniform(170, 330))),) * 3)
        if choice < 0.5:
            return pick_backdrop(self.backdrops, size, rng)
        if choice < 0.7 and self.empty_images:
            return choose_random(self.empty_images, rng).resize(size, BILINEAR)
        return extract_background(choose_random(self.people, rng), size)

    def _sample_close_up(
        self, person: MaskedPerson, rng: Generator
    ) -> tuple[Image.Image, Image.Image, Box]:
        image, regions = person.image, person.regions
        if rng.random() < 0.35:
            backdrop = self._sample_backdrop(image.size, rng)
            image = Image.composite(image, backdrop, _get_silhouette(person))
        if rng.random() < 0.4:
            angle = rng.normal(0, 5)
            image = image.rotate(angle, BILINEAR, fillcolor="grey")
            regions = regions.rotate(angle)
        left, top, right, bottom = person.box
        height = bottom - top
        if (crop_choice := rng.random()) < 0.22:  # half length
            bottom = top + height * rng.uniform(0.42, 0.8)
        elif crop_choice < 0.26:
            top += height * rng.uniform(0.1, 0.4)
        edges = np.array([left, top, right, bottom]) + rng.normal(0, 0.025 * height, 4)
        edges[::2] += np.array([-1, 1]) * height * rng.exponential(0.03)
        left, top, right, bottom = edges.tolist()
        return image, regions, expand_box((left, top, right, bottom), PERSON_MARGIN, image.size)

    def _render_scene(
        self, image: Image.Image, regions: Image.Image, view: Box, rng: Generator
    ) -> Scene:
        left, top, *size = compute_placement(view, self.preprocessing)
        resized = image.resize(size, BILINEAR, view)
        regions = regions.resize(size, Image.Resampling.NEAREST, view)
        if rng.random() < 0.5:
            resized, regions = ImageOps.mirror(resized), ImageOps.mirror(regions)
        if rng.random() < 0.15:
            resized = resized.filter(ImageFilter.GaussianBlur(rng.uniform(0.4, 1.2)))
        if rng.random() < 0.7:
            resized = randomize_lighting(resized, rng.uniform(0.3, 1.6), rng)
        padded = Image.new("L", (self.preprocessing.size,) * 2)
        padded.paste(regions, (left, top))
        return Scene(pad_to_square(resized, self.preprocessing), np.asarray(padded))
