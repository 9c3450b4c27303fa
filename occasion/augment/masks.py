"""Garment segmentation on plain backdrops, and color statistics of the masked pixels."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage

_LOW_CONTRAST = 35  # grey levels from the backdrop
_LIGHTNESS = np.linspace(0.08, 0.98, 7)
_HUES = np.linspace(0, 2 * np.pi, 12, endpoint=False)
COLOUR_WIDTH = len(_LIGHTNESS) + 2 * len(_HUES) + 6


def segment_garment(image: Image.Image) -> Image.Image | None:
    """Return the garment's mask, or None if the backdrop is not uniform enough."""
    planes = np.stack([np.asarray(band) for band in image.split()]).astype(np.int16)  # [3, H, W]
    edges = np.zeros(planes.shape[1:], bool)
    edges[1:-1] = np.abs(planes[:, 2:] - planes[:, :-2]).max(axis=0) > 4
    edges[:, 1:-1] |= np.abs(planes[:, :, 2:] - planes[:, :, :-2]).max(axis=0) > 4
    outline = _find_enclosed_pixels(ndimage.maximum_filter(edges, 5))
    basis, border = _build_polynomial_basis(*edges.shape)
    if outline[border].mean() > 0.3 or outline.mean() < 0.003:
        return None
    # Studio lighting varies smoothly, so a cubic polynomial fits the backdrop.
    background_indices = np.flatnonzero(~outline)[::23]
    coefficients = np.linalg.lstsq(
        basis[background_indices], planes.reshape(3, -1)[:, background_indices].T, rcond=None
    )[0]
    backdrop = np.einsum("pt,tc->cp", basis, coefficients.astype(np.float32), optimize=True)
    distance = np.abs(planes - backdrop.reshape(planes.shape)).max(axis=0)
    inside = ndimage.minimum_filter(outline, 7)
    if np.median(distance.flat[background_indices]) > 3 or not inside.any():
        return None
    median_distance, contrast = np.percentile(distance[inside][::3], [50, 80])
    if contrast < _LOW_CONTRAST and median_distance > 2.8:
        mask = inside  # A white garment has too little contrast, so use its outline.
    else:
        mask = (inside | edges) & (distance > np.clip(0.3 * contrast, 5, 32))
        # Fill tinted holes. Untinted holes, such as the inside of a bag's handle, are backdrop.
        components = ndimage.label(~mask)[0]
        areas = np.bincount(components.ravel())
        tinted = np.bincount(components.ravel(), distance.ravel()) > 9 * areas
        tinted[components[border]] = False
        mask |= tinted[components]
    return Image.fromarray(mask.astype(np.uint8) * 255) if mask.mean() >= 0.003 else None


@lru_cache(maxsize=8)
def _build_polynomial_basis(
    height: int, width: int
) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
    y, x = np.linspace(-1, 1, height)[:, None], np.linspace(-1, 1, width)
    basis = [(x**i * y**j).ravel() for i in range(4) for j in range(4 - i)]
    return np.stack(basis, axis=1, dtype=np.float32), np.maximum(np.abs(x), np.abs(y)) > 0.96


def _find_enclosed_pixels(edges: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Return a mask of pixels with an edge on all four sides, allowing gaps in the bottom edge."""
    accumulate_any = np.logical_or.accumulate
    between = accumulate_any(edges, 1) & accumulate_any(edges[:, ::-1], 1)[:, ::-1]
    below = accumulate_any(edges[::-1], 0)[::-1] | ndimage.maximum_filter1d(edges, 25, axis=1)
    enclosed: NDArray[np.bool_] = between & accumulate_any(edges, 0) & below
    return enclosed


def compute_colour_statistics(image: Image.Image, mask: Image.Image) -> NDArray[np.float32]:
    """Return soft histograms of greys, light hues and dark hues, then color means and stds."""
    rgb = np.asarray(image)[np.asarray(mask) > 127][::11] / 255
    red, green, blue = rgb.T
    lightness = rgb.mean(axis=1)
    a, b = red - (green + blue) / 2, (green - blue) * 0.866
    saturation = 1 - np.exp(-((np.hypot(a, b) / 0.1) ** 2))
    greys = np.exp(-(((lightness[:, None] - _LIGHTNESS) / 0.11) ** 2)) * (1 - saturation[:, None])
    hues = np.exp(14 * (np.cos(np.arctan2(b, a)[:, None] - _HUES) - 1)) * saturation[:, None]
    light_weight = 1 / (1 + np.exp((0.5 - lightness[:, None]) * 12))
    histogram = np.hstack([greys, hues * light_weight, hues * (1 - light_weight)]).mean(axis=0)
    axes = np.stack([lightness, 2 * a, 2 * b])
    return np.concatenate(
        [np.sqrt(histogram), axes.mean(axis=1), axes.std(axis=1)], dtype=np.float32
    )
