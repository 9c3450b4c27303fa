"""Fetches and encodes the photos of an update, reusing the rows of unchanged ones."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from occasion.runtime.catalog.download import (
    MAX_CONCURRENT_DOWNLOADS,
    Downloader,
    FetchResult,
    fetch_file,
    is_url,
    redact_location,
)
from occasion.runtime.catalog.feeds.products import FeedProduct
from occasion.runtime.catalog.pictures import PictureStore, encode_thumbnail
from occasion.runtime.catalog.reading import encode_photos
from occasion.runtime.catalog.store import Contents
from occasion.runtime.errors import PhotoError
from occasion.runtime.images.resampling import Pixels
from occasion.runtime.model.statements import Statement
from occasion.runtime.outfit.encoded import NO_GARMENT
from occasion.runtime.pipeline import Pipeline
from occasion.runtime.support.arrays import Arrays, Floats
from occasion.runtime.support.progress import track_progress

_BATCH_SIZE = 64
EncodingKey = tuple[str, tuple[str, ...], tuple[str, ...]]


def _create_key(digest: str, statement: Statement) -> EncodingKey:
    """All that an encoding depends on: the categories decide which garment is cut out."""
    return digest, statement.categories, statement.suggested


@dataclass(slots=True)
class Entry:
    """The state of one product during an update."""

    product: FeedProduct
    location: str  # `product.image` without secrets, to store and to print
    old_row: int | None = None
    fetched: FetchResult = FetchResult("", "")
    error: str | None = None  # why its photo is unusable
    is_readable: bool = False
    presence: Floats | None = None  # by category, from a newly encoded photo alone
    row: int = -1  # in the old rows followed by the newly encoded ones

    @classmethod
    def create(cls, product: FeedProduct, old_row: int | None = None) -> "Entry":
        return cls(product, redact_location(product.image), old_row)

    def get_key(self) -> EncodingKey:
        return _create_key(self.fetched.digest, self.product.statement)

    def fetch(self, fetch_photo: Callable[[str, str], FetchResult], stamp: str) -> None:
        try:
            self.fetched = fetch_photo(self.product.image, stamp)
        except PhotoError as error:
            self.error = str(error)


def split_batches(entries: Sequence[Entry]) -> list[Sequence[Entry]]:
    return [entries[start : start + _BATCH_SIZE] for start in range(0, len(entries), _BATCH_SIZE)]


def fetch_and_encode(
    pipeline: Pipeline, entries: Sequence[Entry], old: Contents, rebuild: bool
) -> Arrays:
    """Return the old rows followed by those of new photos. Set each entry's `row` or `error`."""
    listing = old.listing
    # A photo whose stored picture is missing or damaged is fetched again, which repairs it.
    reusable_digests = set() if rebuild else set(filter(old.pictures.get, set(listing.digests)))
    keys = map(_create_key, listing.digests, map(Statement.parse, listing.allowed))
    rows = {key: row for row, key in enumerate(keys) if key[0] in reusable_digests}
    batches = _fetch_batches(entries, old, rows)
    return encode_batches(pipeline, batches, len(entries), old, rows)


def _fetch_batches(
    entries: Sequence[Entry], old: Contents, reusable_keys: Collection[EncodingKey]
) -> Iterator[Sequence[Entry]]:
    """Download or hash the next batch while the caller encodes the current one."""
    listing = old.listing
    downloader = Downloader()
    executor = ThreadPoolExecutor(MAX_CONCURRENT_DOWNLOADS, "occasion-download")

    def fetch_entry(entry: Entry, fetch_photo: Callable[[str, str], FetchResult]) -> None:
        row = entry.old_row
        if (
            row is None
            or _create_key(listing.digests[row], entry.product.statement) not in reusable_keys
            or old.get_image(row) != entry.location
        ):
            entry.fetch(fetch_photo, "")
            return
        entry.fetch(fetch_photo, listing.stamps[row])
        if not entry.fetched.digest:
            entry.fetched = FetchResult(listing.stamps[row], listing.digests[row])

    def fetch_files(batch: Sequence[Entry]) -> None:
        for entry in batch:
            fetch_entry(entry, fetch_file)

    def submit_batch(batch: Sequence[Entry]) -> list[Future[None]]:
        futures, local = [], []
        for entry in (entry for entry in batch if not entry.error):
            if is_url(entry.location):
                futures.append(executor.submit(fetch_entry, entry, downloader.fetch))
            else:
                local.append(entry)
        return [*futures, executor.submit(fetch_files, local)]

    batches = split_batches(entries)
    try:
        pending = submit_batch(entries[:_BATCH_SIZE])
        for batch, next_batch in zip(batches, [*batches[1:], []], strict=False):
            running, pending = pending, submit_batch(next_batch)
            for future in running:
                future.result()
            yield batch
    finally:
        downloader.cancel()
        executor.shutdown(wait=False, cancel_futures=True)


def encode_batches(
    pipeline: Pipeline,
    batches: Iterable[Sequence[Entry]],
    entry_count: int,
    old: Contents,
    rows: dict[EncodingKey, int],
) -> Arrays:
    """Encode each key that is not yet in `rows` once, and append it to `old.arrays`."""
    row_count = len(old.listing.ids)
    parts = [old.arrays] if old.arrays else []
    encoded: dict[EncodingKey, Entry] = {}
    for batch in track_progress(batches, "Reading photos", math.ceil(entry_count / _BATCH_SIZE)):
        keyed = [(e, e.get_key()) for e in batch if not e.error]
        if new := {key: e for e, key in keyed if key not in rows and key not in encoded}:
            parts.append(_encode_entries(pipeline, list(new.values()), old.pictures, row_count))
            row_count += len(new)
            encoded |= new
        for entry, key in keyed:
            if key in rows:
                entry.row, entry.is_readable = rows[key], True
                continue
            first = encoded[key]
            entry.row, entry.is_readable = first.row, first.is_readable
            entry.presence = first.presence
            entry.error = first.error and first.error.replace(first.location, entry.location)
        for entry, _ in keyed:
            if entry.fetched.photo is not None:
                entry.fetched = entry.fetched._replace(photo=None)
    if len(parts) < 2:
        return parts[0] if parts else {}
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _encode_entries(
    pipeline: Pipeline, entries: Sequence[Entry], pictures: PictureStore, first_row: int
) -> Arrays:
    def record_error(index: int, error: PhotoError) -> None:
        entry = entries[index]
        entry.error = str(error).replace(f"photo {index + 1}:", f"{entry.location}:")

    def store_picture(index: int, image: Pixels) -> None:
        pictures.add(entries[index].fetched.digest, encode_thumbnail(image))

    photos = [entry.fetched.photo or b"" for entry in entries]
    statements = [entry.product.statement for entry in entries]
    arrays, presence = encode_photos(pipeline, photos, statements, record_error, store_picture)
    for index, entry in enumerate(entries):
        entry.row, entry.is_readable = first_row + index, not entry.error
        entry.presence = presence[index]
        if entry.is_readable and arrays["categories"][index] == NO_GARMENT:
            entry.error = f"No garment was found in {entry.location}."
    return arrays
