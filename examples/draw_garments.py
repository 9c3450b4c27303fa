"""Draws the example garments: `python examples/draw_garments.py` rewrites examples/images."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

Colour = tuple[int, int, int]
Points = Sequence[tuple[float, float]]
_SCALE = 5  # pixels for one unit; x runs from -50 to 50 and y from 0 to 130


class Canvas:
    def __init__(self, colour: Colour) -> None:
        self.colour = np.array(colour)
        self.layer = Image.new("RGBA", (100 * _SCALE, 130 * _SCALE))
        self.pen = ImageDraw.Draw(self.layer)

    def _get_shade(self, tone: float) -> tuple[int, ...]:
        """Below 1 darkens the garment's colour, and above 1 lightens it."""
        shade = self.colour * tone if tone <= 1 else 255 - (255 - self.colour) / tone
        return tuple(shade.astype(int))

    def _smooth_path(self, points: Points) -> list[tuple[float, float]]:
        path = np.array(points, float)
        for _ in range(3):  # Chaikin's corner cutting
            inner = np.stack(
                [0.85 * path[:-1] + 0.15 * path[1:], 0.15 * path[:-1] + 0.85 * path[1:]], 1
            )
            path = np.vstack([path[:1], inner.reshape(-1, 2), path[-1:]])
        return [((50 + x) * _SCALE, y * _SCALE) for x, y in path]

    def draw_shape(self, points: Points, tone: float = 1) -> None:
        self.pen.polygon(self._smooth_path(points), self._get_shade(tone))

    def draw_symmetric(self, right_half: Points, tone: float = 1) -> None:
        self.draw_shape([*right_half, *((-x, y) for x, y in reversed(right_half))], tone)

    def draw_seams(
        self, *lines: Points, tone: float = 0.72, width: float = 0.5, mirror: bool = True
    ) -> None:
        for points in lines:
            for side in (1, -1) if mirror else (1,):
                path = self._smooth_path([(side * x, y) for x, y in points])
                self.pen.line(path, self._get_shade(tone), round(width * _SCALE), "curve")

    def draw_buttons(self, *centres: tuple[float, float], tone: float = 0.55) -> None:
        for x, y in centres:
            self.pen.circle(((50 + x) * _SCALE, y * _SCALE), 0.8 * _SCALE, self._get_shade(tone))

    def render_photo(self, seed: int) -> Image.Image:
        """Adds folds, weave and a soft shadow."""
        rng, size = np.random.default_rng(seed), self.layer.size
        folds = Image.fromarray(rng.normal(1, 0.035, (7, 22)).astype(np.float32)).resize(size)
        light = np.asarray(folds) + rng.normal(0, 0.02, size[::-1])
        cloth = (np.asarray(self.layer)[..., :3] * light[..., None]).clip(0, 255).astype(np.uint8)
        outline = self.layer.getchannel("A")
        photo = Image.new("RGB", size, (240, 239, 236))
        photo.paste((215, 213, 209), (2, 4), outline.filter(ImageFilter.GaussianBlur(5)))
        photo.paste(Image.fromarray(cloth), mask=outline)
        return photo.resize((240, 312), Image.Resampling.LANCZOS)


_SLEEVED = [
    (0, 22),
    (8, 21),
    (10, 25),
    (27, 30),
    (35, 62),
    (38, 100),
    (30, 101),
    (26, 66),
    (23, 50),
]


def draw_shirt(canvas: Canvas) -> None:
    canvas.draw_symmetric([*_SLEEVED, (23, 98), (12, 104), (0, 105)])
    canvas.draw_symmetric([(0, 23), (7, 22), (0, 32)], 0.8)
    canvas.draw_seams(
        [(8, 21), (10, 28), (7, 36), (0, 31)],
        [(1.6, 33), (1.6, 104)],
        [(25, 33), (23, 50)],
        [(29.5, 94), (37.5, 93)],
    )
    canvas.draw_seams([(8, 44), (17, 44), (17, 54), (8, 54), (8, 44)], mirror=False)
    canvas.draw_buttons(*((0, y) for y in range(37, 100, 11)))


def draw_t_shirt(canvas: Canvas) -> None:
    canvas.draw_symmetric(
        [(0, 28), (9, 26), (28, 32), (42, 54), (30, 60), (25, 52), (26, 100), (0, 101)]
    )
    canvas.draw_symmetric([(0, 29), (8, 27), (6, 33), (0, 35)], 0.8)
    canvas.draw_seams([(26, 34), (25, 52)], [(0, 97), (23, 96)], [(10, 27), (7, 35), (0, 37)])


def draw_blazer(canvas: Canvas) -> None:
    canvas.draw_symmetric([*_SLEEVED, (21, 72), (25, 106), (5, 108), (0, 92)])
    canvas.draw_symmetric([(0, 24), (7, 23), (0, 68)], 0.6)
    canvas.draw_seams(
        [(8, 22), (14, 35), (11, 38), (15, 41), (0, 70)],
        [(11, 86), (22, 85), (22, 89), (11, 90)],
        [(25, 33), (23, 50)],
        tone=1.18,
    )
    canvas.draw_buttons((0, 73), (0, 84), tone=1.4)


def draw_trousers(canvas: Canvas) -> None:
    outer = [(0, 11), (15, 10), (16, 11), (20, 34), (24, 119), (24, 121)]
    canvas.draw_symmetric([*outer, (4, 122), (2.5, 121), (0.5, 45), (0, 44)])
    canvas.draw_seams([(0, 15), (16.5, 14)], [(12, 15), (19, 29)])
    canvas.draw_seams([(8, 15), (13, 121)], tone=0.55, width=0.8)  # creases
    canvas.draw_seams([(0, 15), (0, 42)], [(3.5, 15), (3.5, 33), (0, 37)], tone=0.5, mirror=False)
    canvas.draw_seams([(0, 13), (16, 12)], tone=0.3, width=2.6)  # a belt and its buckle
    canvas.draw_seams([(0, 13), (1.5, 13)], tone=4, width=3)


def draw_shorts(canvas: Canvas) -> None:
    canvas.draw_symmetric([(0, 39), (26, 37), (32, 58), (36, 87), (5, 92), (1, 72), (0, 72)])
    canvas.draw_seams(
        [(0, 45), (27, 43)],
        [(14, 45), (18, 54), (30, 55)],
        [(5, 88), (35, 83)],
        [(0, 45), (0, 70)],
        tone=1.4,
    )
    canvas.draw_buttons((0, 42), tone=2)


def draw_dress(canvas: Canvas) -> None:
    canvas.draw_seams([(9, 28), (10, 8)], tone=1, width=1.2)
    canvas.draw_symmetric([(0, 34), (9, 24), (14, 32), (10, 50), (17, 72), (25, 120), (0, 123)])
    canvas.draw_seams([(0, 50), (10, 50)], [(3, 52), (6, 121)], [(7, 52), (16, 120)], tone=0.85)


def draw_pump(canvas: Canvas) -> None:
    canvas.draw_shape(
        [(-37, 66), (-27, 68), (-30, 82), (-30, 100), (-33, 100), (-33, 82), (-37, 66)], 0.8
    )
    canvas.draw_shape(
        [
            (-32, 46),
            (-20, 58),
            (-4, 80),
            (10, 87),
            (19, 86),
            (43, 97),
            (38, 100),
            (2, 100),
            (-9, 90),
            (-24, 72),
            (-38, 68),
            (-37, 55),
            (-32, 46),
        ]
    )
    canvas.draw_seams([(-31, 48), (-20, 59), (-4, 81), (10, 88), (19, 87)], tone=1.4, mirror=False)


def draw_trainer(canvas: Canvas) -> None:
    canvas.draw_shape(
        [
            (-40, 60),
            (-30, 66),
            (-18, 65),
            (-11, 57),
            (8, 72),
            (36, 79),
            (43, 89),
            (-42, 89),
            (-40, 60),
        ]
    )
    canvas.draw_shape([(-43, 86), (44, 86), (42, 95), (-42, 95), (-43, 86)], 0.78)
    canvas.draw_seams(
        *([(x, 68 + 0.75 * x), (x - 5, 75 + 0.75 * x)] for x in range(-9, 10, 4)),
        tone=0.5,
        width=1,
        mirror=False,
    )
    canvas.draw_seams([(24, 77), (20, 86)], [(-40, 72), (-28, 76), (-26, 86)], mirror=False)


def draw_bag(canvas: Canvas) -> None:
    canvas.draw_seams([(14, 58), (14, 38), (8, 28), (0, 27)], tone=0.8, width=2.2)
    canvas.draw_symmetric([(0, 56), (30, 56), (35, 102), (0, 103)])
    canvas.draw_seams([(28, 61), (30, 76), (0, 80)], [(14, 56), (14, 66)], tone=0.65, width=0.8)
    canvas.draw_buttons((0, 76), (14, 65), (-14, 65), tone=2.5)


GARMENTS: dict[str, tuple[Callable[[Canvas], None], str]] = {
    "shirt": (draw_shirt, "top"),
    "t-shirt": (draw_t_shirt, "top"),
    "blazer": (draw_blazer, "outerwear"),
    "trousers": (draw_trousers, "bottom"),
    "shorts": (draw_shorts, "bottom"),
    "dress": (draw_dress, "all-body"),
    "pumps": (draw_pump, "shoes"),
    "trainers": (draw_trainer, "shoes"),
    "bag": (draw_bag, "bag"),
}
OUTFIT = {
    "shirt": (196, 214, 236),
    "blazer": (150, 112, 78),
    "trousers": (150, 112, 78),
    "pumps": (110, 70, 45),
    "bag": (110, 70, 45),
}


def draw(garment: str, colour: Colour, seed: int = 0) -> Image.Image:
    canvas = Canvas(colour)
    GARMENTS[garment][0](canvas)
    return canvas.render_photo(seed)


if __name__ == "__main__":
    output_directory = Path(__file__).parent / "images"
    output_directory.mkdir(exist_ok=True)
    for name, colour in OUTFIT.items():
        draw(name, colour).save(output_directory / f"{name}.jpg", quality=92)
