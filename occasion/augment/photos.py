"""Augmentations that change a product photo's setting but preserve the garment."""

import math
from collections.abc import Callable, Sequence

from numpy.random import Generator
from PIL import Image, ImageOps

from occasion.augment.backdrops import (
    BILINEAR,
    choose_random,
    extract_cutout,
    paste_garment,
    pick_backdrop,
    randomize_lighting,
)
from occasion.augment.views import TrimmedPhoto, trim_photo
from occasion.data.people import MaskedPerson
from occasion.runtime.images.pixels import Box, expand_box

_HOME_FRAME_SIZE = (180, 240)
_SCENE_SIDE = 160
_MIN_REPLACED_PIXELS = 150  # minimum area of a worn garment that another is pasted over
SMALLEST_FRAMED = 100  # minimum area of a worn garment passed to `crop_worn_garment`


def darken_image(image: Image.Image, gain: float) -> Image.Image:
    return image.point([int(level * gain) for level in range(256)] * 3)


def rotate_randomly(image: Image.Image, rng: Generator) -> Image.Image:
    return image.rotate(90 * int(rng.integers(1, 4)), expand=True)


def crop_worn_garment(person: MaskedPerson, index: int, rng: Generator) -> Image.Image:
    """Crop the image to garment `index`, with a random margin."""
    box = person.get_mask(index).getbbox() or person.box
    return person.image.crop(expand_box(box, rng.uniform(0.05, 0.25), person.image.size))


def compose_home_photo(
    photo: TrimmedPhoto, backdrops: Sequence[Image.Image], rng: Generator
) -> Image.Image:
    """Paste the garment on a backdrop, rotated and relit. Without a mask, only relight it."""
    if photo.mask is None:
        return randomize_lighting(photo.image, 1, rng)
    scene = pick_backdrop(backdrops, _HOME_FRAME_SIZE, rng)
    garment = extract_cutout(photo.image, photo.mask)
    paste_garment(scene, garment, rng.uniform(0.55, 0.95), rng.normal(0, 7), rng)
    return randomize_lighting(scene, 0.7, rng)


def _scale_box_size(box: Box, scale: float) -> tuple[int, int]:
    return math.ceil((box[2] - box[0]) * scale), math.ceil((box[3] - box[1]) * scale)


class PhotoAugmenter:
    def __init__(self, backdrops: Sequence[Image.Image], people: Sequence[MaskedPerson]) -> None:
        self._backdrops = backdrops
        self._people_by_category: dict[int, list[MaskedPerson]] = {}
        for person in people:
            for index in person.list_garments(_MIN_REPLACED_PIXELS):
                self._people_by_category.setdefault(index, []).append(person)

    def augment(
        self, image: Image.Image, category: int, count: int, rng: Generator
    ) -> list[Image.Image]:
        """Return `count` images, cycling through: backdrop, worn, darkened, rotated or mirrored."""
        photo = trim_photo(image)
        augmentations: list[Callable[[], Image.Image]] = [
            lambda: compose_home_photo(photo, self._backdrops, rng),
            lambda: self._paste_on_person(photo, category, rng),
            lambda: darken_image(image, rng.uniform(0.4, 0.75)),
            lambda: (
                rotate_randomly(image, rng)
                if rng.random() < 0.4
                else randomize_lighting(ImageOps.mirror(image), 0.6, rng)
            ),
        ]
        return [augmentations[index % len(augmentations)]() for index in range(count)]

    def _paste_on_person(self, photo: TrimmedPhoto, category: int, rng: Generator) -> Image.Image:
        """Paste the garment over a random person's garment of the same `category`."""
        if photo.mask is None or category not in self._people_by_category:
            return compose_home_photo(photo, self._backdrops, rng)
        person = choose_random(self._people_by_category[category], rng)
        box = person.get_mask(category).getbbox() or person.box
        view = expand_box(box, rng.uniform(0.08, 0.3), person.image.size)
        scale = _SCENE_SIDE / max(view[2] - view[0], view[3] - view[1])
        scene = person.image.resize(_scale_box_size(view, scale), BILINEAR, view)
        garment = extract_cutout(photo.image, photo.mask)
        garment = garment.resize(_scale_box_size(box, scale), BILINEAR)
        position = round((box[0] - view[0]) * scale), round((box[1] - view[1]) * scale)
        scene.paste(garment, position, garment)
        return randomize_lighting(scene, 0.5, rng)
