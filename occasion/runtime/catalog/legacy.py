"""Reads catalogues of format 1 (an `.npz` file) and format 2 (SQLite, with secrets in URLs)."""

import json
import shutil
import sqlite3
import zlib
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import simplejpeg

from occasion.runtime.catalog.download import (
    format_url_stamp,
    is_url,
    redact_attributes,
    redact_location,
)
from occasion.runtime.model.labels import CATEGORIES
from occasion.runtime.support.arrays import Arrays

_FIRST_BUNDLED_ENCODER = "eedce797a914b447220bfc2c"
_FORMAT_1_COLUMNS = {"name": "title", "color": "colour", "sizes": "size", "url": "link"}


def is_format_1(header: bytes) -> bool:
    return header.startswith(b"PK") and b"listing.npy" in header


def _read_npz(path: Path) -> tuple[dict[str, Any], Arrays]:
    with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
        if archive.zip and any(member.compress_type for member in archive.zip.infolist()):
            raise ValueError("The archive is compressed, which format 1 never is.")
        arrays = {name: archive[name] for name in archive.files}
    listing = json.loads(arrays.pop("listing").tobytes())
    attributes = listing.setdefault("attributes", {})
    for heading, name in _FORMAT_1_COLUMNS.items():  # Format 1 stored the feed's own headings.
        if heading in attributes:
            attributes.setdefault(name, attributes[heading])
    return listing, arrays


def read_format_1(path: Path) -> tuple[dict[str, Any], Arrays]:
    """Return the listing and the arrays under format 2's keys. Format 1 has no pictures."""
    listing, stored = _read_npz(path)
    categories = stored["categories"]
    is_stated = (categories != stored["seen_as"]) | ~stored["shows_garment"]
    allowed = [""] * len(categories)
    if listing["model"] == _FIRST_BUNDLED_ENCODER:  # Other models' category names are unknown.
        allowed = [
            CATEGORIES[index] if stated else ""
            for index, stated in zip(categories, is_stated, strict=True)
        ]
    digests = [digest.decode() for digest in stored["hashes"]]
    listing |= {"format": 1, "digests": digests, "allowed": allowed, "stamps": [""] * len(digests)}
    arrays = {name: stored[name] for name in ("embeddings", "semantic", "categories", "seen_as")}
    arrays["fingerprints"] = np.array([int(digest[:15], 16) for digest in digests])
    return listing, arrays


def upgrade_listing(listing: dict[str, Any]) -> dict[str, Any]:
    """Give a listing with format 2's keys those of format 3."""
    stamps = [
        format_url_stamp(image, stamp) if stamp and is_url(image) else stamp
        for image, stamp in zip(listing["images"], listing["stamps"], strict=True)
    ]
    return _redact_listing(listing) | {"stamps": stamps, "groups": listing["ids"]}


def _redact_listing(listing: dict[str, Any]) -> dict[str, Any]:
    return listing | {
        "images": list(map(redact_location, listing["images"])),
        "attributes": redact_attributes(listing.get("attributes", {})),
    }


def copy_without_secrets(source: Path, target: Path) -> None:
    """Keep the format of `source`, so that the release that wrote it can open the copy."""
    with source.open("rb") as file:
        header = file.read(100)
    if is_format_1(header):
        listing, arrays = _read_npz(source)
        content = json.dumps(_redact_listing(listing)).encode()
        with target.open("wb") as output:
            np.savez(output, listing=np.frombuffer(content, np.uint8), **arrays)  # type: ignore[arg-type]
        return
    shutil.copyfile(source, target)
    with closing(sqlite3.connect(target, isolation_level=None)) as database:
        database.executescript("PRAGMA trusted_schema = OFF; PRAGMA journal_mode = OFF")
        chunks = database.execute("SELECT content FROM parts WHERE name = 'listing' ORDER BY rowid")
        listing = json.loads(b"".join(chunk for (chunk,) in chunks))
        content = json.dumps(_redact_listing(listing)).encode()
        database.execute("DELETE FROM parts WHERE name = 'listing'")
        database.execute(
            "INSERT INTO parts VALUES ('listing', ?, ?)", (content, zlib.crc32(content))
        )
        database.execute("VACUUM")  # Free pages still hold the deleted listing.


def is_intact_jpeg(jpeg: bytes) -> bool:
    """Format 2 stores no checksum for a picture, so decode it."""
    try:
        simplejpeg.decode_jpeg(jpeg, "GRAY", min_height=1, min_width=1, strict=True)
    except ValueError:
        return False
    return True
