"""A descriptor of a person's clothes. It is measured below the neck, so it has no face in it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from occasion.runtime.support.arrays import Floats
from occasion.runtime.worn.detector import Person
from occasion.runtime.worn.frames import load_worn_opencv
from occasion.runtime.worn.serialization import Array

_BAND_CENTRES = np.linspace(0.24, 0.96, 10, dtype=np.float32)[:, None]  # 0 is the top of the head.
_BAND_RADIUS = 0.08
_UPPER_BANDS, _LOWER_BANDS = slice(0, 4), slice(6, 10)
# The mean change of each feature between frames of one person, which is the unit of distances:
# log level, red - green, green - blue, contrast, texture, width, and horizontal spread.
_FEATURE_NOISE = np.array([0.013, 0.004, 0.004, 0.009, 0.003, 0.005, 0.002], np.float32)
_MAX_FEATURE_DISTANCE = 12
_LOG_LEVELS = np.log(np.arange(256, dtype=np.float32) + 24)  # The offset damps noise in black.
_PALETTE_LEVELS = 5  # for each of red, green and blue
_PALETTE_STRIDE = 4
_MIN_PALETTE_FRACTION = 0.004  # A colour with less does not count as present.
# [256, levels]. Soft binning makes the histogram continuous under a change of light.
_LEVEL_POSITIONS = np.sqrt(np.linspace(0, 1, 256, dtype=np.float32)) * (_PALETTE_LEVELS - 1)
_LEVEL_WEIGHTS = (1 - np.abs(_LEVEL_POSITIONS[:, None] - np.arange(_PALETTE_LEVELS))).clip(0)


class Distances(NamedTuple):
    style: float  # a cosine distance
    upper: float  # in units of `_FEATURE_NOISE`
    lower: float


@dataclass(frozen=True)
class Appearance:
    style: Array  # the parser's vector for the whole outfit
    bands: Array  # [bands, features], from the shoulders to the lowest part in view
    palette: Array  # a colour histogram of the garments
    width: float  # the silhouette's mean width, in the frame's pixels
    is_cut_off: bool
    is_grey: bool

    @classmethod
    def from_person(cls, person: Person, exposure: float) -> "Appearance":
        """`exposure` is the frame's typical level, to which the person's levels are relative."""
        x, y, width, height = load_worn_opencv().boundingRect(person.silhouette)
        crop = np.s_[y : y + height, x : x + width]
        mask = person.silhouette[crop]
        bands = _measure_bands(person.picture[crop], mask)
        bands[:, 0] -= _LOG_LEVELS[round(exposure)]
        scale = (person.body[3] - person.body[1]) / height
        return cls(
            person.outputs["style"] / (np.linalg.norm(person.outputs["style"]) + 1e-9),
            bands,
            _measure_palette(person),
            float(scale * np.count_nonzero(mask) / height),
            bool(person.is_cut_off),
            person.is_grey,
        )

    def compute_distances(self, other: "Appearance") -> Distances:
        bands = np.minimum(np.abs(self.bands - other.bands) / _FEATURE_NOISE, _MAX_FEATURE_DISTANCE)
        norms = np.linalg.norm(self.style) * np.linalg.norm(other.style) + 1e-9
        return Distances(
            float(1 - self.style @ other.style / norms),
            float(bands[_UPPER_BANDS].mean()),
            float(bands[_LOWER_BANDS].mean()),
        )

    def compute_palette_overlap(self, whole: "Appearance") -> float:
        """The fraction of these colours that `whole` has. It is near 1 for any part of `whole`."""
        return float(1 - self.palette[whole.palette < _MIN_PALETTE_FRACTION].sum())

    def blend(self, other: "Appearance", weight: float) -> "Appearance":
        return Appearance(
            self.style + weight * (other.style - self.style),
            self.bands + weight * (other.bands - self.bands),
            self.palette + weight * (other.palette - self.palette),
            self.width + weight * (other.width - self.width),
            other.is_cut_off,
            other.is_grey,
        )


def _measure_bands(picture: np.ndarray, mask: np.ndarray) -> Floats:
    """Statistics of horizontal bands, which neither a shift nor a flip of the person changes."""
    cv2 = load_worn_opencv()
    height, width = mask.shape
    rows = (np.arange(height, dtype=np.float32) + 0.5) / height
    weights = (1 - np.abs(rows - _BAND_CENTRES) / _BAND_RADIUS).clip(0)  # [bands, rows]
    body = (mask > 0).astype(np.float32)
    # The edge of the silhouette has the background's colour.
    core = cv2.erode(body, np.ones((5, 5), np.uint8), borderValue=0)
    red, green, blue = cv2.split(cv2.LUT(picture, _LOG_LEVELS))
    level = (red + green + blue) / 3
    texture = np.abs(cv2.Laplacian(cv2.blur(level, (3, 3)), -1))
    planes = level, red - green, green - blue, level * level, texture
    sums = np.stack([np.einsum("rc,rc->r", plane, core) for plane in planes], axis=1)
    means = weights @ sums / (weights @ core.sum(axis=1) + 1e-3)[:, None]
    means[:, 3] = np.sqrt((means[:, 3] - means[:, 0] ** 2).clip(0))
    columns = np.arange(width, dtype=np.float32) / height
    area, first, second = (weights @ (body @ columns[:, None] ** np.arange(3, dtype=np.float32))).T
    variance = second / (area + 1e-3) - (first / (area + 1e-3)) ** 2
    widths = area / (weights.sum(axis=1) + 1e-3) / height
    return np.column_stack([means, widths, np.sqrt(variance.clip(0))])


def _measure_palette(person: Person) -> Floats:
    if not person.masks:
        return np.zeros(_PALETTE_LEVELS**3, np.float32)
    sample = np.s_[::_PALETTE_STRIDE, ::_PALETTE_STRIDE]
    is_garment = np.any([mask[sample] for mask in person.masks.values()], axis=0)
    red, green, blue = _LEVEL_WEIGHTS[person.picture[sample][is_garment].T]
    green_blue = (green[:, :, None] * blue[:, None]).reshape(-1, _PALETTE_LEVELS**2)
    return (np.einsum("pr,pc->rc", red, green_blue).ravel() / max(1, len(red))).astype(np.float32)
