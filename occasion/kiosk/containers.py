"""Detection of truncated video files from the sizes that their containers declare."""

import os
import struct
from typing import BinaryIO

_MATROSKA_MAGIC = b"\x1a\x45\xdf\xa3"
_MATROSKA_SEGMENT = b"\x18\x53\x80\x67"
_UNKNOWN_RIFF_SIZE = 2**32 - 1


def is_truncated(path: str) -> bool:
    """Whether an MP4, QuickTime, AVI, Matroska or WebM file ends inside its media data."""
    file_size = os.path.getsize(path)
    with open(path, "rb") as file:
        return _read_declared_size(file) > file_size


def _read_declared_size(file: BinaryIO) -> int:
    """The end offset of the last media element, or 0 if the container declares none."""
    header = file.read(256)
    if header.startswith(_MATROSKA_MAGIC) and _MATROSKA_SEGMENT in header[:-12]:
        offset = header.index(_MATROSKA_SEGMENT) + len(_MATROSKA_SEGMENT)
        width = 9 - header[offset].bit_length()  # Leading zeros encode the integer's width.
        mask = (1 << 7 * width) - 1
        size = int.from_bytes(header[offset : offset + width], "big") & mask
        return 0 if size == mask else offset + width + size  # All ones means an unknown size.
    offset = end = 0
    file.seek(0)
    while len(header := file.read(16)) == 16:
        if header.startswith(b"RIFF"):
            size = int.from_bytes(header[4:8], "little")
            kind, size = b"RIFF", 0 if size == _UNKNOWN_RIFF_SIZE else size + 8
        else:
            size, kind, large_size = struct.unpack(">I4sQ", header)
            size = large_size if size == 1 else size
        if not 8 <= size < 2**40 or not kind.isalnum():
            break
        offset += size
        if kind in (b"RIFF", b"mdat", b"moof"):  # Phones append trailers that are not boxes.
            end = offset
        file.seek(offset)
    return end
