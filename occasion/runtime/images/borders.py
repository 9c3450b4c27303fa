"""Finds a picture inside a plain border: a margin, a transparent surround or black bars."""

import numpy as np
from numpy.typing import NDArray

from occasion.runtime.images.resampling import Pixels

_MIN_VISIBLE_FRACTION = 0.7  # of a border's edge; a garment of the same colour may hide the rest
_LOW_CONTRAST = 40  # grey levels from the border
_MAX_ASPECT_RATIO = 1.8  # Inside four margins, anything wider than 16:9 is a clutch or a belt.
_MIN_CONTRAST = 2  # grey levels
_MAX_BORDER_VARIATION = 3  # grey levels by which a border's outermost line may vary
_RINGING_WIDTH = 10  # pixels before an edge that JPEG ringing affects
_SEARCH_DEPTH = 32  # pixels: the ringing, and two cells of the edge grid
_MIN_SIDE = 24  # pixels


def find_inner_box(picture: Pixels, edges: tuple[int, ...]) -> tuple[int, int, int, int] | None:
    """The picture's box, if every plain margin ends at a straight line with square corners.

    `edges` is the box around the photo's edges. No margin reaches far into it.
    """
    height, width = picture.shape[:2]
    if min(height, width) < _MIN_SIDE:
        return None
    pixels = picture[..., 1]  # The green channel approximates luminance.
    # Each view of the pixels has another side on top: left, top, right, bottom.
    sides = pixels.T, pixels, pixels.T[::-1], pixels[::-1]
    gaps = edges[0], edges[1], width - edges[2], height - edges[3]
    depths = [
        _measure_margin(side[: gap + _SEARCH_DEPTH]) for side, gap in zip(sides, gaps, strict=True)
    ]
    left, top, right, bottom = depths
    box = left, top, width - right, height - bottom
    if not any(depths) or min(box[2] - left, box[3] - top) < _MIN_SIDE:
        return None
    if all(depths) and box[2] - left > _MAX_ASPECT_RATIO * (box[3] - top):
        return None
    spans = slice(top, box[3]), slice(left, box[2])
    for side, depth, span in zip(sides, depths, spans * 2, strict=True):
        if depth and not _is_straight_edge(side, depth, span):
            return None
    return box


def _measure_margin(pixels: NDArray[np.uint8]) -> int:
    """How many rows at the top are one plain colour."""
    low, level, high = _compute_quantiles(pixels[0], 0.1, 0.5, 0.9)
    if high - low > _MAX_BORDER_VARIATION:
        return 0
    distance = np.abs(pixels[:, ::2].astype(np.float32) - level).mean(axis=1)
    first = int((distance > _MIN_CONTRAST / 2).argmax())
    steps = np.diff(distance[max(0, first - 1) : first + _RINGING_WIDTH])
    if not len(steps) or not first:
        return 0
    edge = int(steps.argmax())
    # Resizing leaves a row that is part border and part picture.
    blurred = edge + 1 < len(steps) and steps[edge + 1] > steps[edge] / 8
    return first + edge + int(blurred)


def _is_straight_edge(pixels: NDArray[np.uint8], depth: int, span: slice) -> bool:
    """Whether the edge at `depth` is straight with square corners, unlike a garment's outline."""
    (level,) = _compute_quantiles(pixels[0, span], 0.5)
    before, after = np.abs(pixels[[max(0, depth - 3), depth], span].astype(np.int16) - level)
    (contrast,) = _compute_quantiles(after, 0.5)
    plain_before = _compute_quantiles(before, 0.9)[0] <= max(_MIN_CONTRAST, contrast / 10)
    if contrast < _LOW_CONTRAST:  # A studio's backdrop may fade into a white margin here and there.
        return bool(plain_before and contrast >= _MIN_CONTRAST)
    straight = np.mean(after >= contrast / 4) >= _MIN_VISIBLE_FRACTION
    return bool(plain_before and straight and min(after[0], after[-1]) >= _LOW_CONTRAST / 2)


def _compute_quantiles(levels: NDArray[np.integer], *fractions: float) -> list[int]:
    """`np.quantile` takes ten times as long on so few values."""
    ordered = np.sort(levels, kind="stable")
    return [int(ordered[int(fraction * len(ordered))]) for fraction in fractions]
