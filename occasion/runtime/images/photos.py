"""Decoding of any supported input to a downscaled, upright sRGB image."""

import io
import os
import re
import threading
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from functools import cache
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps, JpegImagePlugin, UnidentifiedImageError

from occasion.runtime.errors import PhotoError
from occasion.runtime.images import colour, jpeg
from occasion.runtime.images.budget import PixelBudget
from occasion.runtime.images.resampling import Pixels
from occasion.runtime.support.files import PathLike
from occasion.runtime.support.forks import register_fork_reset

# glibc returns blocks of over 32 MiB to the system. Smaller ones stay in each thread's arena.
Image.core.set_block_size(64 * 2**20)  # type: ignore[attr-defined]

MAX_PIXELS = 80_000_000
MAX_JPEG_PIXELS = 256_000_000  # A single-scan JPEG is never held at its full size.
_DECODE_BUDGET = PixelBudget(50_000_000)
_STRIP_PIXELS = 2_000_000
# Large photos are halved until one more halving would take the long side below this.
WORKING_SIDE = 320
FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "HEIF", "GIF", "BMP", "TIFF")
_FIRST_READ_BYTES = 120_000  # Most catalogue photos are smaller.
_MAX_JPEG_BYTES = 256_000_000  # A larger file is not read into memory.
_HEADER_BYTES = 2048

Photo = PathLike | bytes | bytearray | memoryview | IO[bytes] | Image.Image | NDArray[np.uint8]


@dataclass(frozen=True, eq=False)
class Item:
    """A photo together with what the host application knows about it."""

    image: Photo
    category: str | None = None
    id: str | None = None
    kind: str | None = None
    colour: str | None = None
    department: str | None = None


class _CallerLock:
    """Serialises reads of callers' PIL images and open files, which threads may share."""

    def __init__(self) -> None:
        self.reset_after_fork()
        register_fork_reset(self)

    def reset_after_fork(self) -> None:
        self.lock = threading.Lock()


_CALLER_LOCK = _CallerLock()


def get_source_path(photo: Photo) -> str | None:
    return os.fspath(photo) if isinstance(photo, str | os.PathLike) else None


def format_sheet_signature(size: tuple[int, int]) -> str:
    """The EXIF software tag of a result sheet. It has `size`, so that a crop does not match."""
    return f"occasion result sheet {size[0]}x{size[1]}"


def is_sheet(image: Image.Image) -> bool:
    return image.getexif().get(ExifTags.Base.Software) == format_sheet_signature(image.size)


def copy_photo(photo: Photo) -> Photo:
    """Copy `photo`, in case the caller reuses its buffer."""
    if isinstance(photo, bytearray | memoryview):
        return bytes(photo)
    if isinstance(photo, np.ndarray):
        return photo.copy()
    with suppress(PhotoError, OSError, ValueError):  # Loading it will name the cause.
        if hasattr(photo, "read"):
            return _read_stream(photo)
        if isinstance(photo, Image.Image):
            return _load_caller_image(photo).copy()
    return photo


def load_photo(photo: Photo, label: str = "the image", side: int = WORKING_SIDE) -> Image.Image:
    """Decode `photo`. Errors name its path, or `label` where it has none."""
    image = _load_image(photo, label, side)[0]
    return image if isinstance(image, Image.Image) else Image.fromarray(image)


def load_pixels(
    photo: Photo, label: str = "the image", side: int = WORKING_SIDE
) -> tuple[Pixels, int]:
    """Like `load_photo`, but return an array and the factor by which it was downscaled."""
    image, scale = _load_image(photo, label, side)
    return np.asarray(image), scale


def _load_image(photo: Photo, label: str, side: int) -> tuple[Image.Image | Pixels, int]:
    try:
        if isinstance(photo, np.ndarray):
            return _normalize_image(_convert_array(photo), side)
        if isinstance(photo, Image.Image):
            return _normalize_image(_load_caller_image(photo), side)
        with _open_file(photo) as file:
            return _decode_file(file, side)
    except (UnidentifiedImageError, SyntaxError):
        cause = "it is damaged, or not a JPEG, PNG, WebP, AVIF, HEIC, GIF, BMP or TIFF photo"
    except Image.DecompressionBombError:
        cause = _format_size_error(MAX_PIXELS)
    except PhotoError as error:
        cause = str(error)
    except (OSError, ValueError, EOFError, RuntimeError) as error:
        cause = getattr(error, "strerror", None) or f"it is truncated or damaged ({error})"
    raise PhotoError(f"Cannot read {get_source_path(photo) or label}: {cause}.")


def _open_file(photo: Any) -> IO[bytes]:
    if isinstance(photo, str | os.PathLike):
        return open(photo, "rb", buffering=0)
    if isinstance(photo, bytes | bytearray | memoryview):
        return io.BytesIO(photo)
    if hasattr(photo, "read"):
        return io.BytesIO(_read_stream(photo))
    raise PhotoError(
        f"it is a {type(photo).__name__}, "
        "not a path, encoded bytes, an open file, a PIL image or a uint8 array"
    )


def _read_stream(stream: Any) -> bytes:
    """Read from offset 0, since a buffer that was just written is positioned at its end."""
    if getattr(stream, "closed", False):
        raise PhotoError("its file is closed")
    if isinstance(stream, io.TextIOBase):
        raise PhotoError('its file is open for text; open it with "rb"')
    with _CALLER_LOCK.lock:
        with suppress(AttributeError, OSError):  # A pipe or a response is not seekable.
            stream.seek(0)
        return bytes(stream.read())


def _load_caller_image(image: Image.Image) -> Image.Image:
    _check_size(image.size)
    try:
        with _CALLER_LOCK.lock:
            image.load()
            image.getexif()
    except (AssertionError, AttributeError, ValueError) as error:  # It varies with Pillow.
        raise PhotoError("the PIL image is closed; pass it before closing it") from error
    return image


def _convert_array(array: NDArray[Any]) -> Image.Image:
    channels = array.shape[2] if array.ndim == 3 else 1
    if array.dtype != np.uint8 or array.ndim not in (2, 3) or channels not in (1, 3, 4):
        raise PhotoError(
            f"it is a {array.dtype} array of shape {array.shape}; "
            "pass uint8, height x width x 3, in OpenCV's BGR order"
        )
    size = (array.shape[1], array.shape[0])
    _check_size(size)
    mode, order = {1: ("L", "L"), 3: ("RGB", "BGR"), 4: ("RGBA", "BGRA")}[channels]
    return Image.frombytes(mode, size, np.ascontiguousarray(array).data, "raw", order)


def _format_size_error(limit: int) -> str:
    return f"it is over the limit of {limit // 10**6} megapixels; scale it down"


def _check_size(size: tuple[int, int], limit: int = MAX_PIXELS) -> None:
    if size[0] * size[1] > limit:
        raise PhotoError(_format_size_error(limit))
    if 0 in size:
        raise PhotoError("it has no pixels")


def _decode_file(file: IO[bytes], side: int) -> tuple[Image.Image | Pixels, int]:
    content = file.read(_FIRST_READ_BYTES)
    if content.startswith(jpeg.START):
        if len(content) == _FIRST_READ_BYTES:
            content += file.read(_MAX_JPEG_BYTES)
        with suppress(ValueError, OSError, SyntaxError):  # Pillow reads it, or names the cause.
            return _decode_common_jpeg(content, side)
    if not file.seekable():
        return _decode_with_pillow(io.BytesIO(content + file.read()), side)
    file.seek(0)
    return _decode_with_pillow(io.BufferedReader(file), side)  # type: ignore[type-var]


def _decode_common_jpeg(content: bytes, side: int) -> tuple[Image.Image | Pixels, int]:
    """Decode a YCbCr or grey JPEG straight to a fraction of its size."""
    size = jpeg.read_size(content)
    is_buffered = size[0] * size[1] > _STRIP_PIXELS and jpeg.has_multiple_scans(content)
    _check_size(size, MAX_PIXELS if is_buffered else MAX_JPEG_PIXELS)
    tags = None
    if jpeg.has_tags(content):
        tags = jpeg.read_tags(content)
        if tags.getexif().get(ExifTags.Base.Software) == format_sheet_signature(size):
            return _create_blank_image(), 1
        is_rotated = tags.getexif().get(ExifTags.Base.Orientation, 1) != 1
        if not is_rotated and not colour.needs_conversion(tags.info.get("icc_profile"), tags.mode):
            tags = None
    with _DECODE_BUDGET.reserve_pixels(size) if is_buffered else nullcontext():
        pixels = jpeg.decode_pixels(content, size, side)
    if tags or max(pixels.shape[:2]) >= 2 * side:
        image = Image.fromarray(pixels)
        if tags:
            image = image.convert(tags.mode)
            image.info = tags.info
        pixels = np.asarray(_normalize_image(image, side)[0])
    return pixels, round(max(size) / max(pixels.shape[:2]))


@cache
def _load_heif_plugin() -> Any:
    """Imported at the first photo that is no JPEG, because it takes 10 ms."""
    import pillow_heif

    pillow_heif.register_heif_opener()
    return pillow_heif


def _decode_with_pillow(file: IO[bytes], side: int) -> tuple[Image.Image, int]:
    header = file.read(_HEADER_BYTES)
    file.seek(0)
    if not header:
        raise PhotoError("it is empty")
    if header.startswith(jpeg.START):
        try:
            return _decode_jpeg(file, side)
        except OSError:
            file.seek(0)
            if (decoded := _decode_unterminated_jpeg(file.read(), side)) is None:
                raise
            return decoded
    _load_heif_plugin()
    image: Image.Image = Image.open(file, formats=FORMATS)
    _check_size(image.size)
    if image.format == "AVIF" and (box := re.search(rb"colrnclx\0(.)\0(.)", header, re.DOTALL)):
        # Pillow does not pass these codes on, as pillow-heif does.
        codes = {"color_primaries": ord(box[1]), "transfer_characteristics": ord(box[2])}
        image.info["nclx_profile"] = codes
    with _DECODE_BUDGET.reserve_pixels(image.size):
        if image.format == "HEIF" and image.info["bit_depth"] > 8:
            image = _decode_hdr_heif(file, image.info.get("nclx_profile")) or image
        if image.format == "HEIF" and (decoded := _decode_heif_thumbnail(image, side)):
            return decoded
        image.load()
        image, scale = _normalize_image(image, side)  # Rebinding frees the full-size image.
    return image, scale


def _decode_heif_thumbnail(image: Image.Image, side: int) -> tuple[Image.Image, int] | None:
    """Decode an embedded thumbnail whose long side is at least `side`, if there is one."""
    width, height = image.size
    scale = 1 << jpeg.count_halvings(image.size, side)
    min_size = (side, 1) if width > height else (1, side)
    if scale == 1 or not image.draft(None, min_size):
        return None
    # Callers map boxes back to the photo with an integer scale.
    resized = image.resize((-(-width // scale), -(-height // scale)), Image.Resampling.LANCZOS)
    return _normalize_image(resized, side)[0], scale


def _decode_hdr_heif(file: IO[bytes], nclx: dict[str, int] | None) -> Image.Image | None:
    if not nclx or nclx["transfer_characteristics"] not in colour.HDR_CURVES:
        return None
    file.seek(0)
    levels = np.asarray(_load_heif_plugin().open_heif(file, convert_hdr_to_8bit=False))
    image = colour.convert_from_hdr16(levels, nclx["transfer_characteristics"])
    image.info["nclx_profile"] = nclx | {"transfer_characteristics": colour.SRGB_CURVE}
    return image


def _decode_jpeg(file: IO[bytes], side: int) -> tuple[Image.Image, int]:
    image = JpegImagePlugin.JpegImageFile(file)
    _check_size(image.size)
    if is_sheet(image):
        return _create_blank_image(), 1
    full_size = image.size
    if halvings := jpeg.count_halvings(image.size, side):
        image.draft(None, (max(1, image.width >> halvings), max(1, image.height >> halvings)))
    with _DECODE_BUDGET.reserve_pixels(full_size):
        image.load()
    normalized = _normalize_image(image, side)[0]
    return normalized, round(max(full_size) / max(normalized.size))


def _decode_unterminated_jpeg(content: bytes, side: int) -> tuple[Image.Image, int] | None:
    """Accept a missing end marker only if padding before a new one changes no pixel."""
    body = content.removesuffix(jpeg.END[:1])
    unpadded, padded = (
        _decode_jpeg(io.BytesIO(body + filler + jpeg.END), side) for filler in (b"", b"\x55" * 512)
    )
    return unpadded if unpadded[0].tobytes() == padded[0].tobytes() else None


def _create_blank_image() -> Image.Image:
    """The replacement for a result sheet that is found among the photos."""
    return Image.new("RGB", (8, 8), "white")


def _normalize_image(image: Image.Image, side: int) -> tuple[Image.Image, int]:
    if is_sheet(image):
        return _create_blank_image(), 1
    full_side = max(image.size)
    orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
    profile = image.info.get("icc_profile")
    nclx = image.info.get("nclx_profile")
    image = _downscale_image(image, jpeg.count_halvings(image.size, side))
    if image.mode == "RGBA":
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")
    if profile:
        image = colour.convert_from_profile(image, profile)
    elif nclx:
        image = colour.convert_from_nclx(
            image, nclx["color_primaries"], nclx["transfer_characteristics"]
        )
    if image.mode != "RGB":
        image = image.convert("RGB")
    return _correct_orientation(image, orientation), round(full_side / max(image.size))


def _downscale_image(image: Image.Image, halvings: int) -> Image.Image:
    """Convert to 8 bits and halve. A large image goes in strips, as each step copies its input."""
    scale = 1 << halvings
    strip_height = scale * (_STRIP_PIXELS // (image.width * scale) + 1)
    if halvings and image.height > strip_height:
        strips = [
            _downscale_image(
                image.crop((0, top, image.width, min(top + strip_height, image.height))), halvings
            )
            for top in range(0, image.height, strip_height)
        ]
        size = (strips[0].width, sum(strip.height for strip in strips))
        return Image.frombytes(strips[0].mode, size, b"".join(strip.tobytes() for strip in strips))
    image = _convert_to_8_bits(image)
    for _ in range(halvings):  # One halving at a time gives the same pixels as `worn/frames.py`.
        image = image.reduce(2)
    return image


def _correct_orientation(image: Image.Image, orientation: int) -> Image.Image:
    if orientation == 1:
        return image
    image = image.copy()
    image.info.clear()  # Pillow would write the other tags anew, and fail on a damaged one.
    image.getexif()[ExifTags.Base.Orientation] = orientation
    return ImageOps.exif_transpose(image)


def _convert_to_8_bits(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I"):
        # Pillow's own conversion clips 16-bit grey instead of scaling it.
        levels = np.asarray(image)
        grey = (levels >> 8).astype(np.uint8)
        if "transparency" in image.info:
            grey[levels == image.info["transparency"]] = 255
        return Image.fromarray(grey)
    if image.has_transparency_data:
        return image.convert("RGBA")
    return image if image.mode in ("RGB", "L", "CMYK") else image.convert("RGB")
