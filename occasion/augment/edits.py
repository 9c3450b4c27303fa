"""Edits that make a new product photo from an existing one."""

import colorsys

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageFilter, ImageOps

from occasion.augment.backdrops import BILINEAR, FloatArray, extract_cutout
from occasion.augment.views import TrimmedPhoto
from occasion.runtime.images.pixels import expand_box
from occasion.runtime.images.resampling import PADDING

_SHADE_OFFSET = 30  # grey levels; keeps the noise of a black garment from being amplified
_MIN_CLOTH_FRACTION = 0.5  # of the garment's pixels that must have its main colour


def recolour_garment(photo: TrimmedPhoto, rng: Generator) -> TrimmedPhoto | None:
    """Replace the garment's main colour. Return None if it has none."""
    saturation = rng.uniform(0, 0.1) if rng.random() < 0.3 else rng.uniform(0.15, 0.9)
    colour = colorsys.hsv_to_rgb(rng.random(), saturation, rng.uniform(25, 240))
    return _paint_cloth(photo, np.array(colour, np.float32))


def replace_cloth(photo: TrimmedPhoto, donor: TrimmedPhoto) -> TrimmedPhoto | None:
    """Tile the centre of `donor` over the garment. Return None if either is unsuitable."""
    centre = _get_centre_box(donor)
    if donor.mask is None or not np.asarray(donor.mask.crop(centre)).all():
        return None
    patch = np.asarray(donor.image.crop(centre), np.float32)
    width, height = photo.image.size
    cloth = np.pad(patch, ((0, height), (0, width), (0, 0)), "symmetric")[:height, :width]
    return _paint_cloth(photo, cloth)


def crop_closely(photo: TrimmedPhoto, rng: Generator) -> TrimmedPhoto:
    """Cut up to a fifth from each side of the garment."""
    left, top, right, bottom = photo.box
    cuts = rng.uniform(0, 0.2, 4) * np.array(
        [right - left, bottom - top, left - right, top - bottom]
    )
    image = photo.image.crop(expand_box(tuple(photo.box + cuts), 0, photo.image.size))
    return TrimmedPhoto(image, (0, 0, *image.size), None)


def pair_shoes(photo: TrimmedPhoto, rng: Generator) -> TrimmedPhoto:
    """Overlap two copies of a shoe, and rotate the pair by any angle."""
    assert photo.mask is not None
    shoe = extract_cutout(photo.image, photo.mask)
    shoe.thumbnail((144, 144), BILINEAR)
    if shoe.width > 1.9 * shoe.height:  # A photo that is less wide may show a pair already.
        left, top = (rng.uniform((0, 0.4), (0.3, 0.9)) * shoe.size).astype(int).tolist()
        pair = Image.new("RGBA", (shoe.width + left, shoe.height + top))
        pair.paste(ImageOps.mirror(shoe) if rng.random() < 0.3 else shoe)
        pair.alpha_composite(shoe, (left, top))
        shoe = pair
    shoe = shoe.rotate(rng.uniform(0, 360), BILINEAR, expand=True)
    image, mask = Image.new("RGB", shoe.size, PADDING), shoe.getchannel("A")
    image.paste(shoe, mask=mask)
    return TrimmedPhoto(image, mask.getbbox() or (0, 0, *mask.size), mask)


def _get_centre_box(photo: TrimmedPhoto) -> tuple[int, int, int, int]:
    left, top, right, bottom = photo.box
    x, y = (right - left) / 3, (bottom - top) / 3
    box = expand_box((left + x, top + y, right - x, bottom - y), 0, photo.image.size)
    return int(box[0]), int(box[1]), int(box[2]), int(box[3])


def _paint_cloth(photo: TrimmedPhoto, cloth: FloatArray) -> TrimmedPhoto | None:
    """Replace the pixels of the garment's main colour, so that skin, prints and shading remain."""
    rgb = np.asarray(photo.image, np.float32) + _SHADE_OFFSET
    if photo.mask:
        inside = np.asarray(photo.mask) > 127
    else:
        left, top, right, bottom = _get_centre_box(photo)
        inside = np.zeros(rgb.shape[:2], bool)
        inside[top:bottom, left:right] = True
    if not inside.any():
        return None
    main = np.median(rgb[inside][::7], axis=0)
    red, green, blue = np.moveaxis(rgb / main, 2, 0)
    shade = (red + green + blue) / 3
    tint = (np.abs(red - green) + np.abs(green - blue)) / shade
    tolerance = 0.17 + 0.6 * np.ptp(main) / main.max()  # A saturated colour varies more.
    matches = (tint < tolerance) & (np.abs(np.log(shade)) < 0.65)
    # Where the backdrop has the garment's colour, even a mask does not separate the two.
    if matches[inside].mean() < _MIN_CLOTH_FRACTION or matches[:, [0, -1]].mean() > 0.3:
        return None
    if photo.mask:
        matches &= inside
    painted = (cloth + _SHADE_OFFSET) * shade[..., None] ** 0.7 - _SHADE_OFFSET
    alpha = Image.fromarray(matches).convert("L").filter(ImageFilter.BoxBlur(1))
    image = Image.fromarray(painted.clip(0, 255).astype(np.uint8))
    return TrimmedPhoto(Image.composite(image, photo.image, alpha), photo.box, photo.mask)
