"""Fast JPEG decoding. The pixels are exactly Pillow's, with far less Python."""

import io
import math
import re
from collections.abc import Iterator

import simplejpeg
from PIL.JpegImagePlugin import JpegImageFile

from occasion.runtime.images.resampling import Pixels

START, END = b"\xff\xd8\xff", b"\xff\xd9"
# EXIF, XMP and colour profiles. These two bytes never occur within entropy-coded data.
_TAGS = re.compile(rb"\xff[\xe1\xe2]")
_SEGMENT = re.compile(rb"\xff+(.)(..)", re.DOTALL)  # its marker and its length
_SEQUENTIAL_MARKERS, _PROGRESSIVE_MARKER, _SCAN_MARKER = b"\xc0\xc1", b"\xc2", b"\xda"
_MAX_HALVINGS = 3  # that libjpeg makes while it decodes


def has_tags(content: bytes) -> bool:
    return _TAGS.search(content) is not None


def count_halvings(size: tuple[int, int], side: int) -> int:
    """How often a photo can be halved before its long side falls below `side`."""
    return max(0, (max(size) // side).bit_length() - 1)


def read_size(content: bytes) -> tuple[int, int]:
    """Width and height. Raises `ValueError` for anything unusual, which Pillow must handle."""
    try:
        height, width, colour_space, _ = simplejpeg.decode_jpeg_header(content)
    except KeyError as error:
        raise ValueError(f"Unsupported subsampling {error}.") from error
    if colour_space not in ("YCbCr", "Gray"):
        raise ValueError(f"Unsupported colour space {colour_space}.")
    return width, height


def _iter_segments(content: bytes) -> Iterator[tuple[bytes, int]]:
    """Yield each header segment's marker and the offset of its payload."""
    offset = 2
    while segment := _SEGMENT.match(content, offset):
        yield segment[1], segment.end()
        offset = segment.start(2) + int.from_bytes(segment[2], "big")


def has_multiple_scans(content: bytes) -> bool:
    """Whether libjpeg must buffer every coefficient: for a progressive or non-interleaved file."""
    component_count = None
    for marker, offset in _iter_segments(content):
        if marker in _SEQUENTIAL_MARKERS:
            component_count = content[offset + 5 : offset + 6]
        elif marker == _SCAN_MARKER:
            return content[offset : offset + 1] != component_count
    return True


def read_tags(content: bytes) -> JpegImageFile:
    """The header, with its size set to 1 x 1 so that Pillow's process-wide limit does not apply."""
    for marker, offset in _iter_segments(content):
        if marker in _SEQUENTIAL_MARKERS + _PROGRESSIVE_MARKER:
            header = io.BytesIO(content)
            header.seek(offset + 1)
            header.write(b"\0\1\0\1")
            header.seek(0)
            return JpegImageFile(header)
    raise ValueError("The JPEG has no frame header.")


def decode_pixels(content: bytes, size: tuple[int, int], side: int) -> Pixels:
    """RGB pixels, scaled down while decoding as far as `side` allows."""
    scale = 1 << min(_MAX_HALVINGS, count_halvings(size, side))
    return simplejpeg.decode_jpeg(
        content, min_width=math.ceil(size[0] / scale), min_height=math.ceil(size[1] / scale)
    )
