"""A catalogue's contents, and their file: one self-contained SQLite database."""

import io
import json
import os
import sqlite3
import sys
import tokenize
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import groupby
from pathlib import Path, PurePath
from typing import Any
from urllib.parse import quote

import numpy as np
from pydantic import BaseModel

from occasion.runtime.catalog import legacy
from occasion.runtime.catalog.download import is_url
from occasion.runtime.catalog.feeds.mapping import FeedMapping
from occasion.runtime.catalog.pictures import CREATE_PICTURES, PictureStore, insert_picture
from occasion.runtime.errors import OccasionError
from occasion.runtime.support.arrays import Arrays
from occasion.runtime.support.files import (
    link_or_copy,
    replace_file_atomically,
    require_replaceable,
)

CATALOG_FORMAT = 3
BACKUP_SUFFIX = ".previous"
_ITEM_FIELDS = ("ids", "groups", "images", "stamps", "digests", "allowed")
_APPLICATION_ID = int.from_bytes(b"occa", "big")
_SQLITE_MAGIC = b"SQLite format 3\0"
_USER_VERSION_BYTES, _APPLICATION_ID_BYTES = slice(60, 64), slice(68, 72)  # in SQLite's header
_CHUNK_BYTES = 1 << 22
_OPEN_FILES_ARE_LOCKED = sys.platform == "win32"
_CORRUPTION_ERRORS = (
    OSError,
    sqlite3.Error,
    zipfile.BadZipFile,
    ValueError,
    LookupError,
    TypeError,
    EOFError,
    RuntimeError,
    MemoryError,
    AttributeError,
    SyntaxError,
    tokenize.TokenError,
)


class Listing(BaseModel):
    """Each of `_ITEM_FIELDS`, and each column of `attributes`, has one entry per item."""

    format: int = CATALOG_FORMAT
    model: str  # the identity of the graphs that computed the arrays
    mapping: FeedMapping = FeedMapping()  # the remembered --column and --value options
    image_root: str = ""  # the remembered --images option, stored like an entry of `images`
    corrections: dict[str, dict[str, str]] = {}  # by id, also of products that are gone
    ids: list[str] = []
    groups: list[str] = []  # the feed's product id, which the colours of a product share
    images: list[str] = []  # redacted URLs, or paths relative to `Contents.base_directory`
    stamps: list[str] = []
    digests: list[str] = []
    allowed: list[str] = []  # each a serialized `Statement`, of the feed and the corrections
    attributes: dict[str, list[str]] = {}  # by column; "" where an item has no value


@dataclass(frozen=True)
class Contents:
    """Immutable, so that a search can run while an update builds the next version."""

    listing: Listing
    arrays: Arrays = field(default_factory=dict)  # one row per item
    pictures: PictureStore = field(default_factory=PictureStore)
    base_directory: str = ""  # empty if the listing's paths are absolute

    def resolve_location(self, location: str) -> str:
        if not (self.base_directory and location) or is_url(location):
            return location
        return os.path.normpath(os.path.join(self.base_directory, location))

    def get_image(self, row: int) -> str:
        return self.resolve_location(self.listing.images[row])

    def replace_listing(self, **fields: Any) -> "Contents":
        return replace(self, listing=self.listing.model_copy(update=fields))

    def select_rows(self, rows: Sequence[int]) -> "Contents":
        def select(cells: list[str]) -> list[str]:
            return [cells[row] for row in rows]

        arrays = {name: array[list(rows)] for name, array in self.arrays.items()}
        return replace(self, arrays=arrays).replace_listing(
            **{name: select(getattr(self.listing, name)) for name in _ITEM_FIELDS},
            attributes={name: select(cells) for name, cells in self.listing.attributes.items()},
        )


class DamagedCatalogError(OccasionError):
    def __init__(self, path: Path | str) -> None:
        backup = Path(f"{path}{BACKUP_SUFFIX}")
        remedy = f"Restore {backup}, or run" if backup.is_file() else "Run"
        super().__init__(
            f"{path} is damaged or is not a catalogue. {remedy} `occasion index` with a new --out."
        )


def write_contents(contents: Contents, path: Path) -> None:
    """Replace `path` atomically, and keep the file that was there under `BACKUP_SUFFIX`."""
    backup = Path(f"{path}{BACKUP_SUFFIX}")
    for target in (path, backup):
        require_replaceable(target, _is_catalog, "catalogue")
    listing = dict(contents.listing) | _get_relative_locations(contents, path)
    listing |= {"format": CATALOG_FORMAT, "mapping": contents.listing.mapping.model_dump()}
    with replace_file_atomically(path) as temporary:
        temporary.touch()  # SQLite's own error would not name the cause.
        try:
            _write_database(temporary, listing, contents)
        except sqlite3.Error as error:
            raise OccasionError(f"Cannot write {path}: {error}.") from error
        if path.exists() and path.stat().st_size:
            _write_backup(path, backup)


def _write_database(path: Path, listing: dict[str, Any], contents: Contents) -> None:
    with closing(sqlite3.connect(path)) as database:
        database.executescript(
            f"""PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;
            PRAGMA application_id = {_APPLICATION_ID}; PRAGMA user_version = {CATALOG_FORMAT};
            CREATE TABLE parts (name TEXT, content BLOB, crc32 INTEGER); {CREATE_PICTURES}"""
        )
        chunks = _serialize_parts(listing, contents.arrays)
        database.executemany("INSERT INTO parts VALUES (?, ?, ?)", chunks)
        for digest in dict.fromkeys(contents.listing.digests):
            if jpeg := contents.pictures.get(digest):
                insert_picture(database, digest, jpeg)
        database.commit()


def _write_backup(path: Path, backup: Path) -> None:
    header = _read_header(path)
    is_legacy = legacy.is_format_1(header) or int.from_bytes(header[_USER_VERSION_BYTES], "big") < 3
    # A damaged older file cannot be redacted, and so gets no backup.
    with suppress(*_CORRUPTION_ERRORS), replace_file_atomically(backup, path) as temporary:
        (legacy.copy_without_secrets if is_legacy else link_or_copy)(path, temporary)


def _get_relative_locations(contents: Contents, path: Path) -> dict[str, Any]:
    """Make paths relative to the catalogue file, so that it can be moved with the photos."""
    base_directory = path.resolve().parent

    @cache
    def relativize_directory(directory: str) -> str:
        directory = contents.resolve_location(directory or ".")
        with suppress(ValueError):  # On Windows, another drive has no relative path.
            return os.path.relpath(os.path.realpath(directory), base_directory).replace(os.sep, "/")
        return directory

    def relativize(location: str) -> str:
        if not location or is_url(location):
            return location
        directory, name = os.path.split(location)
        return f"{relativize_directory(directory)}/{name}"

    return {
        "images": list(map(relativize, contents.listing.images)),
        "image_root": relativize(contents.listing.image_root),
    }


def _serialize_parts(listing: dict[str, Any], arrays: Arrays) -> Iterator[tuple[str, bytes, int]]:
    """Yield the listing as JSON and each array as `.npy`, in checksummed chunks."""
    for name, value in {"listing": listing, **arrays}.items():
        buffer = io.BytesIO()
        if isinstance(value, np.ndarray):
            np.save(buffer, value)
        else:
            buffer.write(json.dumps(value).encode())
        buffer.seek(0)
        while chunk := buffer.read(_CHUNK_BYTES):
            yield name, chunk, zlib.crc32(chunk)


def _read_header(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(100)


def _is_catalog(path: Path) -> bool:
    header = _read_header(path)
    if header.startswith(_SQLITE_MAGIC):
        return int.from_bytes(header[_APPLICATION_ID_BYTES], "big") == _APPLICATION_ID
    return legacy.is_format_1(header)


def read_contents(path: Path) -> Contents:
    try:
        if not _is_catalog(path):
            raise ValueError("The header is not a catalogue's.")
        if legacy.is_format_1(_read_header(path)):
            pictures = PictureStore()
            fields, arrays = legacy.read_format_1(path)
        else:
            pictures = PictureStore(snapshot := _open_snapshot(path))
            fields, arrays = _read_parts(snapshot, path)
        is_legacy = fields["format"] < 3
        listing = Listing.model_validate(legacy.upgrade_listing(fields) if is_legacy else fields)
        columns = [getattr(listing, name) for name in _ITEM_FIELDS]
        lengths = set(map(len, [*columns, *listing.attributes.values(), *arrays.values()]))
        if len(lengths) > 1:
            raise ValueError(f"The columns have different lengths: {lengths}.")
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise OccasionError(
            f"Cannot read {path}: {error.strerror}. `occasion index` makes a catalogue."
        ) from error
    except _CORRUPTION_ERRORS as error:
        raise DamagedCatalogError(path) from error
    return Contents(listing, arrays, pictures, str(path.resolve().parent))


def format_sqlite_uri(path: PurePath) -> str:
    """`Path.as_uri` makes a Windows share's server the URI's authority, which SQLite rejects."""
    text = path.as_posix()
    return f"file://{'' if text.startswith('/') else '/'}{quote(os.fsencode(text), safe='/:')}"


def _open_snapshot(path: Path) -> sqlite3.Connection:
    """A catalogue file is only ever replaced whole, so a reader needs no lock."""
    uri = f"{format_sqlite_uri(path.resolve())}?immutable=1&mode=ro"
    snapshot = sqlite3.connect(uri, uri=True, check_same_thread=False)
    if _OPEN_FILES_ARE_LOCKED:  # Read a temporary copy, so that `index` can replace the file.
        with closing(snapshot) as original, ExitStack() as on_error:
            snapshot = on_error.enter_context(closing(sqlite3.connect("", check_same_thread=False)))
            original.backup(snapshot)
            on_error.pop_all()
    snapshot.execute("PRAGMA trusted_schema = OFF")
    return snapshot


def _read_parts(database: sqlite3.Connection, path: Path) -> tuple[dict[str, Any], Arrays]:
    if database.execute("PRAGMA user_version").fetchone()[0] > CATALOG_FORMAT:
        raise OccasionError(f"The catalogue {path} needs a newer release. Upgrade occasion.")
    # SQLite reads the missing end of a truncated last page as zeros.
    size, page_size = path.stat().st_size, database.execute("PRAGMA page_size").fetchone()[0]
    if size % page_size:
        raise ValueError(f"File size {size} is not a multiple of page_size {page_size}.")
    parts = {}
    rows = database.execute("SELECT name, content, crc32 FROM parts ORDER BY rowid")
    for name, chunks in groupby(rows, key=lambda row: row[0]):
        buffer = io.BytesIO()
        for _, chunk, checksum in chunks:
            if zlib.crc32(chunk) != checksum:
                raise ValueError(f"A chunk of {name} does not match its CRC-32.")
            buffer.write(chunk)
        buffer.seek(0)
        parts[name] = json.load(buffer) if name == "listing" else np.load(buffer)
    return parts.pop("listing"), parts
