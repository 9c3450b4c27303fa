"""Separates a foreground mask into people."""

import numpy as np
from numpy.typing import NDArray

from occasion.runtime.images.pixels import Box
from occasion.runtime.support.arrays import Bools
from occasion.runtime.worn.frames import load_worn_opencv

Mask = NDArray[np.uint8]

_MIN_BODY_RATIO = 0.15  # of a person's area to the largest one's
_MIN_VALLEY_DEPTH = 0.07  # between two heads, as a fraction of the mask's height
_MIN_SPLIT_FRACTION = 0.25  # of the area on each side of that valley
_MIN_BODY_AREA = 0.08  # of the square of the height; a raised arm with its flank has less


def split_components(mask: Bools, min_ratio: float, gap: int = 1) -> list[Mask]:
    """The connected components with at least `min_ratio` of the largest one's area.

    Gaps of up to `gap` pixels do not separate components.
    """
    cv2 = load_worn_opencv()
    binary = mask.view(np.uint8)
    dilated = cv2.dilate(binary, np.ones((gap, gap), np.uint8)) if gap > 1 else binary
    contours = cv2.findContours(dilated, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    if len(contours) < 2:
        return [binary * np.uint8(255)] * len(contours)
    # A contour runs through the middle of the outermost pixels, which adds half of each.
    areas = [
        cv2.contourArea(contour) + cv2.arcLength(contour, True) / 2 + 1 for contour in contours
    ]
    min_area = min_ratio * max(areas)
    return [
        cv2.drawContours(np.zeros_like(binary), [contour], -1, 255, cv2.FILLED) * binary
        for contour, area in zip(contours, areas, strict=True)
        if area >= min_area
    ]


def split_bodies(foreground: Bools, gap: int) -> list[Mask]:
    """One mask for each person, the largest first."""
    components = split_components(foreground, _MIN_BODY_RATIO, gap)
    bodies = [body for component in components for body in _split_between_heads(component)]
    return sorted(bodies, key=np.count_nonzero, reverse=True)


def _split_between_heads(mask: Mask) -> list[Mask]:
    """People who touch form one component, whose upper contour has a valley between the heads."""
    _, top, _, height = load_worn_opencv().boundingRect(mask)
    counts = np.count_nonzero(mask, axis=0)
    contour = np.where(counts, top + height - mask.argmax(axis=0), 0)
    peaks = np.minimum(np.maximum.accumulate(contour), np.maximum.accumulate(contour[::-1])[::-1])
    is_central = np.abs(counts.cumsum() / counts.sum() - 0.5) <= 0.5 - _MIN_SPLIT_FRACTION
    depths = (peaks - contour) * is_central
    column = int(depths.argmax())
    if depths[column] < max(2, _MIN_VALLEY_DEPTH * height):
        return [mask]
    left, right = mask.copy(), mask.copy()
    left[:, column:] = right[:, :column] = 0
    if any(
        np.count_nonzero(part) < _MIN_BODY_AREA * _get_height(part) ** 2 for part in (left, right)
    ):
        return [mask]
    return _split_between_heads(left) + _split_between_heads(right)


def _get_height(mask: Mask) -> int:
    return load_worn_opencv().boundingRect(mask)[3]


def compute_mask_box(view: Box, mask: Mask) -> Box:
    """The box around a mask that covers `view`, in the frame's pixels."""
    x, y, width, height = load_worn_opencv().boundingRect(mask)
    scale_x, scale_y = (view[2] - view[0]) / mask.shape[1], (view[3] - view[1]) / mask.shape[0]
    left, top = view[0] + x * scale_x, view[1] + y * scale_y
    return left, top, left + width * scale_x, top + height * scale_y
