"""The one preprocessing path of training, calibration and the runtime."""

from typing import Annotated

import numpy as np
from msgspec import Meta
from numpy.typing import NDArray
from PIL import Image

from occasion.runtime.images.borders import find_inner_box
from occasion.runtime.images.resampling import Pixels, TrimResult, resize_box, trim_to_square
from occasion.runtime.support.records import Record

Box = tuple[float, float, float, float]  # left, top, right, bottom

_ZOOM_MARGIN = 0.12
_MAX_BORDERS = 3  # such as black bars around a white margin
_BOX_GRID = 32
_ZOOM_BELOW = 0.72


class Preprocessing(Record, frozen=True):
    size: Annotated[int, Meta(ge=16, le=1024)]
    trim: bool = True
    # 0 keeps proportions and 1 fills the square. In between, a narrow garment gets more pixels
    # and its proportions can still be read from the padding.
    stretch: Annotated[float, Meta(ge=0, le=1)] = 0.0


def get_size(picture: Pixels) -> tuple[int, int]:
    return picture.shape[1], picture.shape[0]


def get_full_box(picture: Pixels) -> Box:
    return 0, 0, picture.shape[1], picture.shape[0]


def trim_borders(picture: Pixels, settings: Preprocessing) -> tuple[Pixels, TrimResult | None]:
    """The photo without its borders, and the box around its edges: None if it is blank."""
    trimmed = None
    inner = picture
    for _ in range(_MAX_BORDERS + 1):
        if (attempt := trim_to_square(inner, settings.size, settings.stretch)) is None:
            break  # The supposed border was the outline of a plain, rectangular object.
        picture, trimmed = inner, attempt
        inner_box = find_inner_box(picture, trimmed.edges) if trimmed.has_straight_side else None
        if inner_box is None or _is_inside(trimmed.edges, inner_box):  # A faint border may stay.
            break
        inner = picture[inner_box[1] : inner_box[3], inner_box[0] : inner_box[2]].copy()
    return picture, trimmed


def _is_inside(box: Box, outer: Box) -> bool:
    return box[0] > outer[0] and box[1] > outer[1] and box[2] < outer[2] and box[3] < outer[3]


def expand_box(box: Box, fraction: float, size: tuple[int, int]) -> Box:
    """Add a margin, as a fraction of the long side, in whole pixels and inside the photo."""
    left, top, right, bottom = box
    width, height = map(int, size)  # `Image.crop` refuses NumPy's integers.
    margin = fraction * max(right - left, bottom - top)
    left = min(max(0, round(left - margin)), width - 1)
    top = min(max(0, round(top - margin)), height - 1)
    right = max(min(width, round(right + margin)), left + 1)
    bottom = max(min(height, round(bottom + margin)), top + 1)
    return left, top, right, bottom


def compute_iou(first: Box, second: Box) -> float:
    """Intersection over union."""
    box_width = min(first[2], second[2]) - max(first[0], second[0])
    box_height = min(first[3], second[3]) - max(first[1], second[1])
    intersection = max(box_width, 0) * max(box_height, 0)
    areas = sum((box[2] - box[0]) * (box[3] - box[1]) for box in (first, second))
    return intersection / (areas - intersection) if intersection else 0.0


def compute_placement(box: Box, settings: Preprocessing) -> tuple[int, int, int, int]:
    """Where the content of `box` lands in the square: left, top, width, height."""
    box_width, box_height = box[2] - box[0], box[3] - box[1]
    longest, power = max(box_width, box_height), 1 - settings.stretch
    width = max(1, round(settings.size * (box_width / longest) ** power))
    height = max(1, round(settings.size * (box_height / longest) ** power))
    return (settings.size - width) // 2, (settings.size - height) // 2, width, height


def fit_to_square(picture: Pixels | Image.Image, box: Box, settings: Preprocessing) -> Pixels:
    """The content of `box` as RGB pixels [size, size, 3]."""
    return resize_box(np.asarray(picture), box, compute_placement(box, settings)[2:], settings.size)


def make_first_view(picture: Pixels, settings: Preprocessing) -> tuple[Pixels, Pixels, Box | None]:
    """The photo, the encoder's input, and the part that this shows: None if the photo is blank."""
    inner, trimmed = trim_borders(picture, settings)
    if trimmed and settings.trim:
        return inner, trimmed.square, trimmed.box
    return (
        picture,
        fit_to_square(picture, get_full_box(picture), settings),
        get_full_box(picture) if trimmed else None,
    )


def compute_zoom_box(
    predicted: NDArray[np.float32], view: Box, size: tuple[int, int], settings: Preprocessing
) -> Box | None:
    """The crop to encode again, if the garment was small in the first view.

    `predicted` is the encoder's box, in fractions of the square.
    """
    x0, y0, x1, y1 = predicted.tolist()
    if not 0 < max(x1 - x0, y1 - y0) < _ZOOM_BELOW:
        return None
    # Snapping to a grid keeps rounding differences between machines from moving the crop.
    x0, y0, x1, y1 = (round(v * _BOX_GRID) * settings.size / _BOX_GRID for v in (x0, y0, x1, y1))
    left, top, width, height = compute_placement(view, settings)
    scale_x, scale_y = (view[2] - view[0]) / width, (view[3] - view[1]) / height
    x0, x1 = (view[0] + (x - left) * scale_x for x in (x0, x1))
    y0, y1 = (view[1] + (y - top) * scale_y for y in (y0, y1))
    return expand_box((x0, y0, x1, y1), _ZOOM_MARGIN, size)
