"""Reads a feed's file within the size limit: CSV, `.xlsx` or XML, gzipped or not."""

import gzip
import io
import zipfile
import zlib
from contextlib import suppress
from pathlib import Path
from xml.etree import ElementTree

from occasion.runtime.errors import OccasionError
from occasion.runtime.support.table import (
    HeaderTest,
    MissingHeaderError,
    Table,
    normalize_heading,
    parse_table,
)

MAX_FEED_BYTES = 512 * 2**20  # after decompression
MAX_ROW_COUNT = 2_000_000
_CHUNK_BYTES = 2**20


def read_source(path: Path, is_header: HeaderTest) -> Table:
    content = _read_content(path)
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix in (".xml", ".rss", ".atom") or content.startswith((b"<?xml", b"<rss")):
        table = _parse_xml(path, content)
        if not is_header(set(table.headings)):
            raise MissingHeaderError(path, table.headings)
        return table
    if suffix == ".xlsx":
        with suppress(zipfile.BadZipFile), zipfile.ZipFile(io.BytesIO(content)) as archive:
            _check_size(path, sum(member.file_size for member in archive.infolist()))
    return parse_table(path, content, is_header)


def check_row_count(path: Path, row_count: int) -> None:
    if row_count > MAX_ROW_COUNT:
        raise OccasionError(f"{path} has more than {MAX_ROW_COUNT:,} rows, the limit for a feed.")


def _check_size(path: Path, byte_count: int) -> None:
    if byte_count > MAX_FEED_BYTES:
        raise OccasionError(
            f"{path} holds more than {MAX_FEED_BYTES / 2**20:g} MiB, the limit for a feed. "
            "Export fewer products or fewer columns."
        )


def _read_content(path: Path) -> bytes:
    try:
        _check_size(path, path.stat().st_size)
        chunks = []
        with path.open("rb") as file:  # in chunks, because a pipe has no size
            while chunk := file.read(_CHUNK_BYTES):
                chunks.append(chunk)
                _check_size(path, (len(chunks) - 1) * _CHUNK_BYTES + len(chunk))
        content = b"".join(chunks)
        if not content.startswith(b"\x1f\x8b"):
            return content
        with gzip.open(io.BytesIO(content)) as archive:  # Seeking measures it in constant memory.
            _check_size(path, archive.seek(MAX_FEED_BYTES + 1))
        return gzip.decompress(content)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise OccasionError(f"{path} is a damaged or truncated gzip file: {error}.") from error
    except OSError as error:
        raise OccasionError(f"Cannot read {path}: {error.strerror}.") from error


def _parse_xml(path: Path, content: bytes) -> Table:
    """The items of RSS or the entries of Atom, numbered in order."""
    items: list[dict[str, str]] = []
    try:
        for _, element in ElementTree.iterparse(io.BytesIO(content.lstrip())):
            if element.tag.rpartition("}")[2] in ("item", "entry"):
                cells: dict[str, str] = {}
                # The first of repeated elements counts, and Google's `id` before Atom's.
                for child in sorted(element, key=lambda child: "google" not in child.tag):
                    if text := " ".join(child.itertext()).strip() or child.get("href"):
                        cells.setdefault(child.tag.rpartition("}")[2], text)
                items.append(cells)
                check_row_count(path, len(items))
                element.clear()
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise OccasionError(f"{path} is not valid XML: {error}.") from error
    tags = list(dict.fromkeys(tag for item in items for tag in item))
    rows = ([item.get(tag, "") for tag in tags] for item in items)
    return Table(list(map(normalize_heading, tags)), enumerate(rows, 1))
