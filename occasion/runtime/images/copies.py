"""Measures whether one photo is an edited copy of another: resized, cropped or brightened."""

import numpy as np
from PIL import Image

from occasion.runtime.images.resampling import Pixels
from occasion.runtime.support.arrays import Floats

_THUMBNAIL_SIDE = 64
_COMPARED_SIDE = 16
_MAX_CROP = 0.12  # as a fraction of a side
_ALIGNMENT_STEPS = 2
_UNRELATED_FROM = 0.8  # an error that no small crop explains
_SATURATED_FROM = 250
_RAMP = (np.arange(_COMPARED_SIDE, dtype=np.float32) + 0.5) / _COMPARED_SIDE
# How far each row or column moves with the near and the far margin: [2, side], in pixels.
_SHIFTS = _COMPARED_SIDE * np.stack([1 - _RAMP, -_RAMP])


def create_thumbnail(picture: Pixels) -> Pixels:
    """Subsampled without a filter, because every photo needs one and few are ever compared."""
    stride = max(1, min(max(picture.shape) // _THUMBNAIL_SIDE, *picture.shape[:2]))
    rows = picture[stride // 2 :: stride]
    return rows.take(np.arange(stride // 2, rows.shape[1], stride), axis=1)


def measure_difference(first: Pixels, second: Pixels) -> float:
    """The RMS error in standard deviations of the pixels, under the best crop and gain."""
    images = Image.fromarray(first), Image.fromarray(second)
    crop = np.zeros(4)  # A positive margin crops `first`, and a negative one `second`.
    errors = []
    for step in range(_ALIGNMENT_STEPS + 1):
        views = _match_brightness(_crop_image(images[0], crop), _crop_image(images[1], -crop))
        difference, mean = (views[1] - views[0]).ravel(), (views[0] + views[1]) / 2
        errors.append(float(np.sqrt(difference @ difference / len(difference)) / (mean.std() + 1)))
        if errors[0] >= _UNRELATED_FROM or step == _ALIGNMENT_STEPS:
            break
        # One Gauss-Newton step, from each margin's effect on the pixels.
        down, across = np.gradient(mean, axis=(0, 1))
        effects = np.stack([across * _SHIFTS[:, None, :, None], down * _SHIFTS[..., None, None]], 1)
        effects = effects.reshape(4, -1)
        change = np.linalg.solve(effects @ effects.T + np.eye(4), effects @ difference)
        crop = (crop + change).clip(-_MAX_CROP, _MAX_CROP)
    return min(errors)


def _crop_image(image: Image.Image, margins: Floats) -> Floats:
    """`margins` are left, top, right and bottom. A negative one counts as 0."""
    left, top, right, bottom = (margins.clip(0) * (*image.size, *image.size)).tolist()
    box = left, top, image.width - right, image.height - bottom
    resized = image.resize((_COMPARED_SIDE, _COMPARED_SIDE), Image.Resampling.BILINEAR, box)
    return np.asarray(resized, np.float32)


def _match_brightness(first: Floats, second: Floats) -> tuple[Floats, Floats]:
    if first.sum() > second.sum():
        return _match_brightness(second, first)[::-1]
    is_unsaturated = second < _SATURATED_FROM
    gain = (second[is_unsaturated].sum() + 1) / (first[is_unsaturated].sum() + 1)
    return np.minimum(first * gain, 255), second
