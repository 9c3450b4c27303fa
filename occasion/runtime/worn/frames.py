"""Prepares a camera frame for the parser: downscales and brightens it."""

from typing import Any, NamedTuple

import numpy as np

from occasion.runtime.images.jpeg import count_halvings
from occasion.runtime.images.opencv import load_opencv
from occasion.runtime.images.photos import MAX_PIXELS, Photo, get_source_path, load_pixels
from occasion.runtime.images.pixels import Box
from occasion.runtime.images.resampling import Pixels

_FRAME_SIDE = 640
_DIM_LEVEL, _NORMAL_LEVEL, _MIN_LEVEL = 110, 190, 24  # the level of a frame's highlights
_HIGHLIGHT_FRACTION = 0.02  # of the frame's pixels
_SAMPLE_SIDE = 32
_GUESS_ROWS = 48
_GUESS_ASPECT = 0.62  # the width of a guessed close-up, as a fraction of the frame's height
_MIN_GUESS_CONTRAST = 1.5  # of the deviation inside that close-up to the deviation outside
_MAX_GREY_CHROMA = 6  # levels; compression leaves a few
_MAX_COLOURED_FRACTION = 0.003  # Even a person in black and white shows more skin than this.


class WornFrame(NamedTuple):
    image: Pixels
    shrink: int  # the downscaling factor from the caller's frame
    source: str | None

    @classmethod
    def from_photo(cls, photo: Photo) -> "WornFrame":
        image, shrink = _convert_camera_frame(photo) or load_pixels(photo, "the frame", _FRAME_SIDE)
        return cls(brighten_frame(image), shrink, get_source_path(photo))


def load_worn_opencv() -> Any:
    return load_opencv("Finding worn garments")


def _convert_camera_frame(photo: Photo) -> tuple[Pixels, int] | None:
    """A fast path for BGR video frames, with the same output as `load_pixels`."""
    if not isinstance(photo, np.ndarray) or photo.dtype != np.uint8 or photo.shape[2:] != (3,):
        return None
    height, width = photo.shape[:2]
    steps = count_halvings((width, height), _FRAME_SIDE)
    shrink = 1 << steps
    if height % shrink or width % shrink or not 0 < height * width <= MAX_PIXELS:
        return None
    cv2 = load_worn_opencv()
    for _ in range(steps):
        photo = cv2.resize(photo, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return cv2.cvtColor(photo, cv2.COLOR_BGR2RGB), shrink


def brighten_frame(image: Pixels) -> Pixels:
    """Correct underexposure, under which every garment would be classified as dark."""
    cv2 = load_worn_opencv()
    sample = cv2.resize(image, (_SAMPLE_SIDE, _SAMPLE_SIDE), interpolation=cv2.INTER_NEAREST_EXACT)
    levels = np.sort(sample, axis=None, kind="stable")
    highlight = max(float(levels[-round(_HIGHLIGHT_FRACTION * len(levels))]), _MIN_LEVEL)
    gain = float(np.interp(highlight, (_DIM_LEVEL, _NORMAL_LEVEL), (_NORMAL_LEVEL / highlight, 1)))
    if gain <= 1:
        return image
    return cv2.LUT(image, np.minimum(np.arange(256) * gain, 255).astype(np.uint8))


def is_monochrome(image: Pixels) -> bool:
    """Whether `image` is grey, or grey with one tint, as a camera's night mode gives."""
    pixels = image[::4, ::4].reshape(-1, 3).astype(np.float32)
    levels, chroma = pixels[:, 1:2], pixels[:, ::2] - pixels[:, 1:2]
    tint = (levels * chroma).sum(axis=0) / (np.square(levels).sum() + 1)
    is_coloured = np.abs(chroma - levels * tint) > _MAX_GREY_CHROMA
    return bool(is_coloured.mean() < _MAX_COLOURED_FRACTION / 2)


def guess_close_up(image: Pixels) -> Box | None:
    """The full-height strip of a landscape frame that stands out most from its rows."""
    height, width = image.shape[:2]
    if not height <= width <= 3 * height:
        return None
    cv2 = load_worn_opencv()
    scale = height / _GUESS_ROWS
    sample = cv2.resize(image, (round(width / scale), _GUESS_ROWS)).astype(np.int16)
    medians = np.sort(sample, axis=1)[:, sample.shape[1] // 2, None]
    deviations = np.abs(sample - medians).sum(axis=2)
    # Furniture rarely stands out at every height, as a person does.
    thirds = deviations[_GUESS_ROWS // 8 : -_GUESS_ROWS // 8].reshape(3, -1, sample.shape[1])
    profile = thirds.mean(axis=1).min(axis=0)
    span = round(_GUESS_ASPECT * _GUESS_ROWS)
    start = int(np.convolve(profile, np.hanning(span), "valid").argmax())
    inside = profile[start : start + span].sum()
    if inside / span <= _MIN_GUESS_CONTRAST * (profile.sum() - inside) / (len(profile) - span):
        return None
    return round(start * scale), 0, min(width, round((start + span) * scale)), height
