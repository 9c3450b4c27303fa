"""Synthetic backdrops (floors, beds and walls), garment compositing and indoor lighting."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFilter

T = TypeVar("T")
FloatArray = NDArray[np.floating]
BILINEAR = Image.Resampling.BILINEAR
_SIZE = 192  # width and height of a backdrop


def choose_random(options: Sequence[T], rng: Generator) -> T:
    return options[int(rng.integers(len(options)))]


def _sample_noise(rng: Generator, columns: int, rows: int) -> FloatArray:
    cells = Image.fromarray(rng.standard_normal((rows, columns), dtype=np.float32))
    return np.asarray(cells.resize((_SIZE, _SIZE), Image.Resampling.BICUBIC))


def _sample_color(rng: Generator) -> FloatArray:
    return rng.uniform(25, 240) + rng.normal(0, rng.choice([6, 18, 55]), 3)


def _sample_rotated_axes(rng: Generator) -> tuple[FloatArray, FloatArray]:
    y, x = np.mgrid[:_SIZE, :_SIZE]
    angle = rng.choice([0, np.pi / 2, rng.uniform(0, np.pi)]) + rng.normal(0, 0.04)
    return x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)


def _draw_planks(rng: Generator) -> FloatArray:
    width = rng.integers(10, 50)
    y = np.arange(_SIZE)[:, None]
    shade = 1 + rng.normal(0, 0.09, _SIZE)[y // width] + 0.06 * _sample_noise(rng, 5, 90)
    shade *= 1 - rng.uniform(0, 0.5) * (y % width == 0)
    wood = rng.uniform(70, 220) * np.array([1, 0.74, 0.5]) ** rng.uniform(0.2, 1.6)
    return (shade.T if rng.random() < 0.5 else shade)[..., None] * wood


def _draw_tiles(rng: Generator) -> FloatArray:
    u, v = _sample_rotated_axes(rng)
    side = rng.uniform(14, 80)
    grout = (u % side < 1.6) | (v % side < 1.6)
    tile = _sample_color(rng) * (1 + 0.04 * _sample_noise(rng, 14, 14))[..., None]
    return np.where(grout[..., None], _sample_color(rng), tile)


def _draw_weave(rng: Generator) -> FloatArray:
    u, v = _sample_rotated_axes(rng)
    period = rng.uniform(6, 50)
    u = u + 2 * _sample_noise(rng, 4, 4)
    # Stripes or checks.
    mix = ((u % period < period / 2) * 1.0 + (v % period < period / 2) * rng.integers(2)) / 2
    return _sample_color(rng) * mix[..., None] + _sample_color(rng) * (1 - mix[..., None])


def _draw_spots(rng: Generator) -> FloatArray:
    cloth = np.broadcast_to(_sample_color(rng), (_SIZE, _SIZE, 3))
    for cells in rng.integers(6, 40, 2).tolist():
        is_spot = _sample_noise(rng, cells, cells)[..., None] > 0.7
        cloth = is_spot * _sample_color(rng) + ~is_spot * cloth
    return cloth


def _draw_carpet(rng: Generator) -> FloatArray:
    cells = int(rng.integers(50, _SIZE))
    return (
        _sample_color(rng)
        * (1 + rng.uniform(0.02, 0.18) * _sample_noise(rng, cells, cells))[..., None]
    )


def _draw_sheet(rng: Generator) -> FloatArray:
    folds = np.abs(_sample_noise(rng, *rng.integers(3, 14, 2))) ** 0.6
    return _sample_color(rng) * (1 + rng.uniform(0.03, 0.3) * (folds - 0.8))[..., None]


def draw_backdrop(rng: Generator) -> Image.Image:
    generators = [_draw_planks] * 2 + [_draw_tiles, _draw_weave, _draw_spots, _draw_carpet]
    generators += [_draw_sheet] * 2
    texture = choose_random(generators, rng)(rng)
    if rng.random() < 0.25:  # the edge of a bed or a skirting board
        is_past_edge = _sample_rotated_axes(rng)[0][..., None] > rng.uniform(0, _SIZE)
        texture = np.where(is_past_edge, choose_random(generators, rng)(rng), texture)
    return Image.fromarray(texture.clip(0, 255).astype(np.uint8))


def draw_studio_backdrop(rng: Generator) -> Image.Image:
    """Return a paper backdrop, pale or strongly coloured, with a smooth gradient."""
    colour = _sample_color(rng) if rng.random() < 0.4 else rng.normal(rng.uniform(200, 250), 9, 3)
    corners = colour * rng.normal(1, 0.04, (2, 2, 1))
    return Image.fromarray(corners.clip(0, 255).astype(np.uint8)).resize((_SIZE, _SIZE), BILINEAR)


def resize_to_backdrop(photo: Image.Image, box: tuple[float, float, float, float]) -> Image.Image:
    return photo.resize((_SIZE, _SIZE), BILINEAR, box)


def _extract_backdrop(photo: Image.Image, rng: Generator) -> Image.Image:
    """Return a random corner of `photo`, reflected to fill a backdrop."""
    rgb = np.asarray(photo)[:: rng.choice([-1, 1]), :: rng.choice([-1, 1])]
    corner = rgb[: max(2, len(rgb) // 6), : max(2, rgb.shape[1] // 7)]
    side = max(int(rng.integers(90, _SIZE)), *corner.shape)
    padding = ((0, side - corner.shape[0]), (0, side - corner.shape[1]), (0, 0))
    return Image.fromarray(np.pad(corner, padding, mode="reflect")).resize((_SIZE, _SIZE))


def collect_backdrops(
    home_photos: Sequence[Image.Image], synthetic_count: int, seed: int
) -> list[Image.Image]:
    """Return `synthetic_count` drawn backdrops, then one from each of `home_photos`."""
    rng = np.random.default_rng(seed)
    synthetic = [draw_backdrop(rng) for _ in range(synthetic_count)]
    return synthetic + [_extract_backdrop(photo, rng) for photo in home_photos]


def pick_backdrop(
    backdrops: Sequence[Image.Image], size: tuple[int, int], rng: Generator
) -> Image.Image:
    scale = rng.uniform(0.5, 1) * _SIZE / max(size)
    width, height = size[0] * scale, size[1] * scale
    left, top = rng.uniform(0, _SIZE - width), rng.uniform(0, _SIZE - height)
    box = (left, top, left + width, top + height)
    return choose_random(backdrops, rng).resize(size, BILINEAR, box)


def extract_cutout(image: Image.Image, mask: Image.Image) -> Image.Image:
    """Return `image` as RGBA with `mask` as its alpha, cropped to the mask."""
    return Image.merge("RGBA", (*image.split(), mask)).crop(mask.getbbox())


def paste_garment(
    scene: Image.Image, garment: Image.Image, size_fraction: float, angle: float, rng: Generator
) -> tuple[int, int, int, int]:
    """Paste the RGBA `garment` into `scene` and return its bounding box.

    `size_fraction` is relative to the largest size that fits. `angle` is in degrees.
    """
    scale = size_fraction * max(scene.size) / max(garment.size)
    size = (max(1, round(garment.width * scale)), max(1, round(garment.height * scale)))
    garment = garment.resize(size, BILINEAR)
    garment = garment.rotate(angle, BILINEAR, expand=True)
    garment = garment.crop(garment.getbbox())
    max_size = (max(1, int(scene.width * size_fraction)), max(1, int(scene.height * size_fraction)))
    garment.thumbnail(max_size, BILINEAR)
    left = int(rng.beta(3, 3) * (scene.width - garment.width))
    top = int(rng.beta(3, 3) * (scene.height - garment.height))
    if rng.random() < 0.12:
        center_x = left + garment.width // 2
        half_width = garment.width // 3
        hanger = [(center_x - half_width, top + 6), (center_x, top - 3), (center_x, top - 14)]
        hanger += [(center_x, top - 3), (center_x + half_width, top + 6)]
        ImageDraw.Draw(scene).line(hanger, tuple(_sample_color(rng).clip(0, 255).astype(int)), 2)
    shadow_opacity = rng.uniform(0, 0.5)
    shadow = garment.getchannel("A").filter(ImageFilter.BoxBlur(2))
    shadow = shadow.point((np.arange(256) * shadow_opacity).astype(int).tolist())
    scene.paste((0, 0, 0), (left + int(rng.integers(-3, 4)), top + int(rng.integers(4))), shadow)
    scene.paste(garment, (left, top), garment)
    return left, top, left + garment.width, top + garment.height


def randomize_lighting(image: Image.Image, strength: float, rng: Generator) -> Image.Image:
    """Apply random gain, white balance, gradient, haze and noise, scaled by `strength`."""
    warmth = rng.normal(0.02, 0.06) * np.array([1, 0, -1.3]) + rng.normal(0, 0.015, 3)
    gain = np.exp(strength * (rng.uniform(-0.42, 0.14) + warmth)).astype(np.float32)
    slope_x, slope_y = rng.normal(0, 0.1 * strength, 2).tolist()
    y = np.linspace(-1, 1, image.height, dtype=np.float32)[:, None]
    x = np.linspace(-1, 1, image.width, dtype=np.float32).repeat(3)
    rgb = np.asarray(image).reshape(image.height, -1) * np.tile(gain, image.width)
    rgb *= 1 + slope_x * x + slope_y * y
    rgb += strength * rng.uniform(-6, 14)
    rgb += (rng.random(rgb.shape, dtype=np.float32) - 0.5) * (strength * rng.uniform(0, 12))
    return Image.fromarray(rgb.clip(0, 255).astype(np.uint8).reshape(image.height, -1, 3))
