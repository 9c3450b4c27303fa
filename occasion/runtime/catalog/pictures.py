"""The thumbnail that a catalogue stores for each product."""

import sqlite3
import threading
import weakref
import zlib
from contextlib import suppress

import simplejpeg

from occasion.runtime.catalog.legacy import is_intact_jpeg
from occasion.runtime.errors import OccasionError
from occasion.runtime.images.pixels import get_full_box, get_size
from occasion.runtime.images.resampling import Pixels, resize_box
from occasion.runtime.support.forks import register_fork_reset

CREATE_PICTURES = (
    "CREATE TABLE pictures (digest TEXT PRIMARY KEY, jpeg BLOB NOT NULL, crc32 INTEGER)"
)
_MAX_SIDE = 384  # enough to show on a kiosk, and for another model to encode
_QUALITY = 85


def encode_thumbnail(picture: Pixels) -> bytes:
    if (longest_side := max(get_size(picture))) > _MAX_SIDE:
        size = tuple(max(1, round(side * _MAX_SIDE / longest_side)) for side in get_size(picture))
        picture = resize_box(picture, get_full_box(picture), size)
    return simplejpeg.encode_jpeg(picture, _QUALITY, colorsubsampling="420")


class PictureStore:
    """Thumbnails by their photo's digest, on disk: in `snapshot` or in a temporary database.

    It owns `snapshot`, a connection that still reads the loaded file after that is replaced.
    """

    def __init__(self, snapshot: sqlite3.Connection | None = None) -> None:
        self._snapshot = snapshot
        self._added: sqlite3.Connection | None = None
        if snapshot:
            weakref.finalize(self, snapshot.close)
        self.reset_after_fork()
        register_fork_reset(self)

    def reset_after_fork(self) -> None:
        self._lock = threading.Lock()

    def add(self, digest: str, jpeg: bytes) -> None:
        with self._lock:
            try:
                if self._added is None:  # SQLite deletes an unnamed database when it is closed.
                    self._added = sqlite3.connect("", check_same_thread=False)
                    weakref.finalize(self, self._added.close)
                    self._added.execute(CREATE_PICTURES)
                insert_picture(self._added, digest, jpeg)
            except sqlite3.Error as error:
                raise OccasionError(
                    f"Cannot write the products' pictures to a temporary file: {error}."
                ) from error

    def get(self, digest: str) -> bytes | None:
        """Return None if the picture is missing or damaged."""
        with self._lock:
            return _select_picture(self._added, digest) or _select_picture(self._snapshot, digest)


def _compute_checksum(digest: str, jpeg: bytes) -> int:
    """It covers `digest`, since a damaged index may point to another product's row."""
    return zlib.crc32(jpeg, zlib.crc32(digest.encode()))


def insert_picture(database: sqlite3.Connection, digest: str, jpeg: bytes) -> None:
    row = digest, jpeg, _compute_checksum(digest, jpeg)
    database.execute("INSERT OR REPLACE INTO pictures VALUES (?, ?, ?)", row)


def _select_picture(database: sqlite3.Connection | None, digest: str) -> bytes | None:
    query = "SELECT * FROM pictures WHERE digest = ?"
    with suppress(sqlite3.Error, ValueError):
        match database and database.execute(query, (digest,)).fetchone():
            case (_, bytes(jpeg), checksum) if checksum == _compute_checksum(digest, jpeg):
                return jpeg
            case (_, bytes(jpeg)) if is_intact_jpeg(jpeg):
                return jpeg
    return None
