"""Simple drawn garments, for self-checks and benchmarks that have no photos."""

from itertools import pairwise

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from occasion.runtime.images.resampling import PADDING, Pixels

# The right half of each outline, on a 100 x 100 grid, and its color.
_SHAPES = (
    ([(8, 10), (25, 12), (45, 35), (33, 44), (25, 34), (25, 92), (0, 92)], (170, 40, 50)),
    ([(20, 5), (27, 95), (7, 95), (0, 35)], (40, 60, 110)),
    ([(12, 5), (16, 30), (10, 42), (32, 95), (0, 97)], (30, 30, 32)),
    ([(18, 15), (40, 85), (0, 88)], (190, 160, 110)),
)
_SKIN = (214, 166, 138)
_WORN_SHAPES = (  # the right halves of trousers, a top and shoes
    [(15, 48), (17, 60), (12, 93)],
    [(5, 17), (19, 20), (24, 38), (17, 39), (15, 30), (15, 50)],
    [(12, 92), (15, 98)],
)


def sketch_garments(width: int, height: int) -> Pixels:
    images = []
    for half, color in _SHAPES:
        image = Image.new("RGB", (width, height), PADDING)
        outline = half + [(-x, y) for x, y in reversed(half)]
        points = [((50 + x) * width / 100, y * height / 100) for x, y in outline]
        ImageDraw.Draw(image).polygon(points, color)
        images.append(np.asarray(image.filter(ImageFilter.BoxBlur(1))))
    return np.stack(images)


def sketch_people(side: int) -> Pixels:
    """Draw three people in a top and trousers, cropped like the parser's second pass."""
    images = []
    for (_, top), (_, bottom) in pairwise(_SHAPES):
        image = Image.new("RGB", (100, 100), (176, 172, 165))
        draw = ImageDraw.Draw(image)
        draw.ellipse((41, 2, 59, 14), (70, 45, 30))
        draw.ellipse((43, 5, 57, 17), _SKIN)
        for arm in ((27, 36, 33, 54), (67, 36, 73, 54)):
            draw.rounded_rectangle(arm, 2, _SKIN)
        for outline, color in zip(_WORN_SHAPES, (bottom, top, (25, 22, 20)), strict=True):
            mirrored = [(-x, y) for x, y in reversed(outline)]
            draw.polygon([(50 + x, y) for x, y in outline + mirrored], color)
        draw.line((50, 62, 50, 98), (176, 172, 165), 3)
        images.append(np.asarray(image.resize((side, side), Image.Resampling.BICUBIC)))
    return np.stack(images)
