"""Conversion from a photo's colour space to sRGB."""

import io
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from PIL import Image

if TYPE_CHECKING:
    from PIL.ImageCms import ImageCmsTransform

# HEIC and AVIF may name their space by the codes of ITU-T H.273 ("nclx") instead of a profile.
_BT2020, _DISPLAY_P3 = 9, 12
SRGB_CURVE, _PQ, _HLG = 13, 16, 18
HDR_CURVES = (_PQ, _HLG)
_TO_SRGB_PRIMARIES = {
    _BT2020: [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]],
    _DISPLAY_P3: [[1.2249, -0.2249, 0], [-0.0421, 1.0421, 0], [-0.0196, -0.0786, 1.0983]],
}
_WHITE_NITS, _PQ_PEAK_NITS = 203, 10_000  # Reference white is that of ITU-R BT.2408.
_HLG_WHITE, _HLG_DISPLAY_GAMMA = 0.265, 1.2  # from ITU-R BT.2408 and BT.2100


def convert_from_profile(image: Image.Image, profile: bytes) -> Image.Image:
    """Phones save Display P3, whose colours look washed out when read as sRGB."""
    transform = _build_transform(profile, image.mode)
    return image if transform is None else transform.apply(image)


def needs_conversion(profile: bytes | None, mode: str) -> bool:
    """Whether `convert_from_profile` would change anything."""
    return bool(profile) and _build_transform(profile, mode) is not None


@lru_cache(maxsize=8)
def _build_transform(profile: bytes, mode: str) -> "ImageCmsTransform | None":
    from PIL import ImageCms

    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        if ImageCms.getProfileDescription(source).startswith("sRGB"):
            return None
        return ImageCms.buildTransform(source, ImageCms.createProfile("sRGB"), mode, "RGB")
    except (OSError, ImageCms.PyCMSError):
        return None  # Viewers ignore an unusable profile too.


def convert_from_nclx(image: Image.Image, primaries: int, transfer: int) -> Image.Image:
    """HDR values above reference white are clipped."""
    if primaries not in _TO_SRGB_PRIMARIES and transfer not in HDR_CURVES:
        return image
    light = _decode_transfer(np.arange(256) / 255, transfer)[np.asarray(image.convert("RGB"))]
    return Image.fromarray(
        _encode_srgb(light @ np.transpose(_TO_SRGB_PRIMARIES.get(primaries, np.eye(3))))
    )


def convert_from_hdr16(levels: NDArray[np.uint16], transfer: int) -> Image.Image:
    """Apply the sRGB curve to 16-bit `levels`. PQ at 8 bits would show banding."""
    return Image.fromarray(
        _encode_srgb(_decode_transfer(np.linspace(0, 1, 2**16), transfer))[levels]
    )


def _encode_srgb(light: NDArray[np.floating]) -> NDArray[np.uint8]:
    light = light.clip(0, 1)
    signal = np.where(light <= 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)
    return (255 * signal).round().astype(np.uint8)


def _decode_transfer(signal: NDArray[np.floating], transfer: int) -> NDArray[np.floating]:
    """Linear light with white at 1, by SMPTE ST 2084, ITU-R BT.2100 and sRGB."""
    if transfer == _PQ:
        root = signal ** (1 / 78.84375)
        ratio = (root - 0.8359375).clip(min=0) / (18.8515625 - 18.6875 * root)
        return ratio ** (1 / 0.1593017578125) * _PQ_PEAK_NITS / _WHITE_NITS
    if transfer == _HLG:
        bright = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
        return (np.where(signal <= 0.5, signal**2 / 3, bright) / _HLG_WHITE) ** _HLG_DISPLAY_GAMMA
    return np.where(signal <= 0.04045, signal / 12.92, ((signal + 0.055) / 1.055) ** 2.4)
