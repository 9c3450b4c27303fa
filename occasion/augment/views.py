"""Random views of a training photo, with varied framing, backdrop and lighting."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw, ImageFilter, ImageOps

from occasion.augment.backdrops import (
    BILINEAR,
    choose_random,
    extract_cutout,
    paste_garment,
    pick_backdrop,
    randomize_lighting,
)
from occasion.augment.masks import segment_garment
from occasion.runtime.images.pixels import (
    Box,
    Preprocessing,
    compute_placement,
    expand_box,
    trim_borders,
)
from occasion.runtime.images.resampling import PADDING, Pixels

_FRAME_SIZES = ((108, 144), (108, 144), (128, 128), (144, 108), (90, 144), (132, 144))
_REFERENCE_INPUT_SIZE = 96  # `_FRAME_SIZES` scale with the encoder's input size over this
_ROTATION_PROBABILITY = 0.2
_UNKNOWN_BOX = (0.0, 0.0, 0.0, 0.0)


@dataclass
class TrimmedPhoto:
    """A photo trimmed to its content."""

    image: Image.Image
    box: Box
    mask: Image.Image | None


class View(NamedTuple):
    pixels: Pixels
    box: Box  # the garment's box in fractions of the image size; all zero if unknown
    clarity: float  # how well the view preserves the garment's appearance, from 0 to 1
    turn: int = 0  # quarter turns anticlockwise


def trim_photo(
    image: Image.Image, mask: Image.Image | None = None, plain: bool = True
) -> TrimmedPhoto:
    pixels, content = trim_borders(np.asarray(image), Preprocessing(size=_REFERENCE_INPUT_SIZE))
    inner = Image.fromarray(pixels)
    if mask is None:
        image = inner
    box: Box = content.box if content and inner.size == image.size else (0, 0, *image.size)
    if mask is None and plain:
        mask = segment_garment(image)
    crop_box = expand_box(box, 0.1, image.size)
    box = (box[0] - crop_box[0], box[1] - crop_box[1], box[2] - crop_box[0], box[3] - crop_box[1])
    mask = mask.crop(crop_box) if mask else None
    return TrimmedPhoto(image.crop(crop_box), box, mask if mask and mask.getbbox() else None)


def make_garment_view(
    photo: TrimmedPhoto,
    backdrops: Sequence[Image.Image],
    preprocessing: Preprocessing,
    rng: Generator,
) -> View:
    if photo.mask is None:
        view = _make_unmasked_view(photo, preprocessing, rng)
    elif rng.random() < 0.5:
        size_fraction = rng.uniform(0.2, 0.65) if rng.random() < 0.22 else None
        view = make_composited_view(photo, backdrops, preprocessing, rng, size_fraction)
    else:
        image = photo.image
        if rng.random() < 0.3:
            level = rng.uniform(215, 275) if rng.random() < 0.7 else rng.uniform(0, 120)
            tone = np.clip(level + rng.normal(0, 4, 3), 0, 255).astype(int)
            image = Image.composite(image, Image.new("RGB", image.size, tuple(tone)), photo.mask)
        crop_box = _jitter_box(photo.box, 0.03, image.size, rng)
        view = _render_view(image, crop_box, photo.mask.getbbox(), 0.2, 1, preprocessing, rng)
    for _ in range(rng.integers(1, 4) if rng.random() < _ROTATION_PROBABILITY else 0):
        left, top, right, bottom = view.box
        box = view.box if view.box == _UNKNOWN_BOX else (top, 1 - right, bottom, 1 - left)
        view = View(np.rot90(view.pixels), box, view.clarity, view.turn + 1)
    return view


def roughen_mask(photo: TrimmedPhoto, rng: Generator) -> TrimmedPhoto:
    """Erode the mask's edge at random, to imitate the parser's errors."""
    if photo.mask is None:
        return photo
    cells = Image.fromarray(rng.integers(60, 230, (6, 6), dtype=np.uint8))
    thresholds = np.asarray(cells.resize(photo.mask.size, Image.Resampling.BICUBIC))
    blurred = photo.mask.filter(ImageFilter.BoxBlur(max(photo.mask.size) / 40))
    inside = np.asarray(blurred) > thresholds
    if not inside.any():
        return photo
    mask = Image.fromarray(inside).convert("L")
    image = Image.composite(photo.image, Image.new("RGB", mask.size, PADDING), mask)
    return TrimmedPhoto(image, photo.box, mask)


def make_composited_view(
    photo: TrimmedPhoto,
    backdrops: Sequence[Image.Image],
    preprocessing: Preprocessing,
    rng: Generator,
    size_fraction: float | None = None,
) -> View:
    """Return a view of the garment pasted on one of `backdrops`, which by default it fills."""
    assert photo.mask is not None
    size = choose_random(_FRAME_SIZES, rng)
    if size_fraction is None and rng.random() < 0.6:  # cropped like the second encoder pass
        width, height = photo.box[2] - photo.box[0], photo.box[3] - photo.box[1]
        longest = max(width, height)
        size = round(29 + 115 * width / longest), round(29 + 115 * height / longest)
    size_fraction = size_fraction or rng.uniform(0.72, 1)
    size = _scale_frame_size(size, preprocessing)
    scene = pick_backdrop(backdrops, size, rng)
    mask = photo.mask
    if rng.random() < 0.25:  # a dilated edge, as imprecise segmentation gives
        mask = mask.filter(ImageFilter.BoxBlur(1)).point([0] * 40 + [255] * 216)
    garment = extract_cutout(photo.image, mask)
    box = paste_garment(scene, garment, size_fraction, _sample_angle(rng, 0), rng)
    clarity = min(1.0, (size_fraction / 0.65) ** 2)
    return _render_view(scene, (0, 0, *size), box, rng.uniform(0.3, 1), clarity, preprocessing, rng)


def _make_unmasked_view(photo: TrimmedPhoto, preprocessing: Preprocessing, rng: Generator) -> View:
    """Return a view of a photo that has no mask, such as one taken at home."""
    image = photo.image
    if rng.random() < 0.6:
        corner = image.getpixel((0, 0))
        image = image.rotate(_sample_angle(rng, 0), BILINEAR, fillcolor=corner)
    full_box = (0, 0, *image.size)
    view = _jitter_box(full_box, 0.07, image.size, rng)
    # The garment fills such photos. This box stops the detector from selecting a T-shirt's print.
    garment_box = expand_box(full_box, -0.06, image.size)
    return _render_view(image, view, garment_box, 0.8, 1, preprocessing, rng)


def make_negative_view(
    photo: TrimmedPhoto | None,
    backdrops: Sequence[Image.Image],
    preprocessing: Preprocessing,
    rng: Generator,
) -> View:
    """Return a view without a garment: the non-garment `photo`, or a backdrop or noise if None."""
    size = _scale_frame_size(choose_random(_FRAME_SIZES, rng), preprocessing)
    scene = pick_backdrop(backdrops, size, rng)
    jitter = 0.0
    if photo is None:
        if rng.random() < 0.3:
            level = rng.choice([8, rng.uniform(0, 255)])
            std = rng.choice([2, 8, 60])
            noise = rng.normal(level, std, (scene.height, scene.width, 3))
            scene = Image.fromarray(noise.clip(0, 255).astype(np.uint8))
    elif rng.random() < 0.2:  # so that not every object on a backdrop is a garment
        if rng.random() < 0.6:
            scene.paste((int(rng.integers(225, 256)),) * 3, (0, 0, *scene.size))
        outline = Image.new("L", photo.image.size)
        corner_radius = rng.uniform(0, min(outline.size) / 2)
        ImageDraw.Draw(outline).rounded_rectangle((0, 0, *outline.size), corner_radius, 255)
        distractor = Image.merge("RGBA", (*photo.image.split(), outline))
        paste_garment(scene, distractor, rng.uniform(0.7, 1), _sample_angle(rng, 0.2), rng)
    else:
        scene = photo.image.rotate(90 * int(rng.choice([0, 0, 0, 1, 3])), expand=True)
        jitter = 0.15
    view = _jitter_box((0, 0, *scene.size), jitter, scene.size, rng)
    return _render_view(scene, view, None, 1, 0, preprocessing, rng)


def pad_to_square(image: Image.Image, preprocessing: Preprocessing) -> Pixels:
    size = preprocessing.size
    canvas = Image.new("RGB", (size, size), PADDING)
    canvas.paste(image, ((size - image.width) // 2, (size - image.height) // 2))
    return np.asarray(canvas)


def _scale_frame_size(frame: tuple[int, int], preprocessing: Preprocessing) -> tuple[int, int]:
    scale = preprocessing.size / _REFERENCE_INPUT_SIZE
    return round(frame[0] * scale), round(frame[1] * scale)


def _sample_angle(rng: Generator, quarter_turn_probability: float) -> float:
    tilt = rng.normal(0, 7)
    return tilt + (90 * int(rng.integers(1, 4)) if rng.random() < quarter_turn_probability else 0)


def _jitter_box(box: Box, std: float, size: tuple[int, int], rng: Generator) -> Box:
    sides = np.tile([box[2] - box[0], box[3] - box[1]], 2)
    left, top, right, bottom = (box + sides * rng.normal(0, std, 4).clip(-0.3, 0.3)).tolist()
    return expand_box((left, top, right, bottom), 0, size)


def _render_view(
    image: Image.Image,
    view: Box,
    garment: Box | None,
    lighting_strength: float,
    clarity: float,
    preprocessing: Preprocessing,
    rng: Generator,
) -> View:
    left, top, width, height = compute_placement(view, preprocessing)
    resized = image.resize((width, height), BILINEAR, view)
    if rng.random() < 0.1:
        resized = resized.filter(ImageFilter.GaussianBlur(rng.uniform(0.3, 0.9)))
    if lighting_strength > 0.5 or rng.random() < 0.6:
        resized = randomize_lighting(resized, lighting_strength, rng)
    mirrored = rng.random() < 0.5
    canvas = pad_to_square(ImageOps.mirror(resized) if mirrored else resized, preprocessing)
    if garment is None:
        return View(canvas, _UNKNOWN_BOX, clarity)
    x = np.interp(garment[::2], view[::2], (0, 1))
    y = (top + height * np.interp(garment[1::2], view[1::2], (0, 1))) / preprocessing.size
    x = (left + width * (1 - x[::-1] if mirrored else x)) / preprocessing.size
    return View(canvas, (x[0], y[0], x[1], y[1]), clarity)
