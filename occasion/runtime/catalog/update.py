"""Updates a catalogue's contents from a feed, or encodes them again with another model."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

from occasion.runtime.catalog.corrections import (
    CorrectionsSource,
    apply_corrections,
    merge_corrections,
)
from occasion.runtime.catalog.download import (
    FetchResult,
    fetch_file,
    is_url,
    redact_attributes,
    redact_location,
)
from occasion.runtime.catalog.entries import Entry, encode_batches, fetch_and_encode, split_batches
from occasion.runtime.catalog.feeds.mapping import FeedMapping
from occasion.runtime.catalog.feeds.precedence import StatementReader, create_statement
from occasion.runtime.catalog.feeds.products import Feed, FeedProduct, read_feed
from occasion.runtime.catalog.reading import compute_model_identity, resolve_rows
from occasion.runtime.catalog.review import find_doubts
from occasion.runtime.catalog.store import CATALOG_FORMAT, Contents, Listing
from occasion.runtime.errors import OccasionError
from occasion.runtime.model.statements import Statement
from occasion.runtime.model.thresholds import Thresholds
from occasion.runtime.pipeline import Pipeline
from occasion.runtime.support.arrays import Arrays
from occasion.runtime.support.directories import normalize_unicode
from occasion.runtime.support.files import PathLike
from occasion.runtime.support.progress import print_message

_MAX_REMOVED_FRACTION = 0.2


@dataclass
class UpdateReport:
    encoded: int = 0
    reused: int = 0
    removed: int = 0
    drafts: int = 0  # products that the feed does not offer for sale
    skipped: list[str] = field(default_factory=list)  # a message for each product left out
    kept: list[str] = field(default_factory=list)  # and for each that kept its previous photo
    withheld: list[str] = field(default_factory=list)  # and for each with a value not understood
    unreadable: int = 0  # known or listed products without a usable photo
    exceeds_limit: bool = False  # whether drafts took the removals past the limit
    corrected: list[str] = field(default_factory=list)  # ids that have a correction
    # The next three are for review, and leave out the corrected products.
    guessed: list[str] = field(default_factory=list)  # ids without a category; least certain first
    unnamed: list[str] = field(default_factory=list)  # other ids, whose kind is unknown
    disputed: dict[str, str] = field(default_factory=dict)  # id -> the label that its photo shows
    format: str = ""
    columns: dict[str, str] = field(default_factory=dict)  # field -> the feed's heading
    messages: list[str] = field(default_factory=list)


class MissingPhotosError(OccasionError):
    """A catalogue cannot be encoded again: it has no pictures, and its photos have moved."""


def update_contents(
    pipeline: Pipeline,
    old: Contents,
    source: Path,
    images: PathLike | None,
    mapping: FeedMapping,
    allow_removal: bool,
    rebuild: bool,
    new_corrections: CorrectionsSource = None,
) -> tuple[Contents, UpdateReport]:
    """Return the contents for the products in `source`. Only photos not in `old` are encoded."""
    mapping = old.listing.mapping.merge(mapping)
    image_root = _resolve_image_root(old, images)
    manifest = pipeline.manifest
    feed = read_feed(
        source,
        manifest.categories,
        image_root or None,
        mapping,
        old.listing,
        manifest.kind_categories,
    )
    corrections = merge_corrections(old.listing.corrections, new_corrections, feed, manifest)
    corrected_ids, messages = apply_corrections(corrections, feed.products, manifest)
    report = UpdateReport(
        drafts=len(feed.unpublished),
        withheld=list(feed.withheld.values()),
        format=feed.format,
        columns=feed.columns,
        messages=feed.messages + messages,
        corrected=corrected_ids,
    )
    if image_root != redact_location(image_root):
        report.messages.append("--images may hold a secret, so it is not remembered.")
        image_root = ""
    old_rows = {normalize_unicode(item_id): row for row, item_id in enumerate(old.listing.ids)}
    entries = list(_create_entries(feed.products, old_rows, report))
    if feed.format == "folder":
        entries += _list_unmounted_entries(old, old_rows, entries, source)
    removed_rows = sorted(set(old_rows.values()) - {entry.old_row for entry in entries})
    report.removed = len(removed_rows)
    if not allow_removal:
        _check_removals(old.listing, removed_rows, feed, source)
        report.exceeds_limit = _exceeds_limit(report.removed, len(old_rows))

    model_identity = compute_model_identity(pipeline.model)
    if old.listing.model != model_identity:  # Its rows can be neither reused nor kept.
        old = Contents(Listing(model=model_identity))
        for entry in entries:
            entry.old_row = None
    pool = fetch_and_encode(pipeline, entries, old, rebuild)
    if not allow_removal:
        _reject_placeholders(entries, old.listing, pool, manifest.thresholds)
    accepted = [entry for entry in entries if _accept_entry(entry, old, report)]
    lost_count = len(old_rows) - report.removed - sum(e.product.id in old_rows for e in accepted)
    if lost_count and not allow_removal:
        raise OccasionError(
            f"The catalogue is of another model, and would lose {lost_count} products, so it is "
            f"unchanged. {report.skipped[0]} Restore the photos, or pass --allow-removal."
        )
    report.removed += lost_count
    if not accepted and not (old.arrays and (allow_removal or feed.unpublished or feed.withheld)):
        causes = [*report.skipped, *report.withheld, *report.messages][:3]
        raise OccasionError(" ".join([f"{source} has no product that can be offered.", *causes]))
    contents = _assemble_contents(pipeline, accepted, pool, old)
    report.guessed, report.unnamed, report.disputed = find_doubts(
        pipeline.outfit_scorer.decoder, contents, set(corrected_ids)
    )
    remembered = {"mapping": mapping, "image_root": image_root, "corrections": corrections}
    return contents.replace_listing(**remembered), report


def reencode_contents(pipeline: Pipeline, old: Contents, path: Path) -> Contents:
    """Encode the same items with another model, from the stored pictures or else the photos."""
    listing = old.listing
    statements = _read_statements(pipeline, listing)
    entries = []
    for row, (item_id, statement) in enumerate(zip(listing.ids, statements, strict=True)):
        # Each is known to be a garment, whatever the new model predicts.
        known = [name for name in statement.categories if name in pipeline.manifest.categories]
        garment = Statement(tuple(known) or pipeline.manifest.categories)
        entries.append(Entry.create(FeedProduct(item_id, old.get_image(row), garment), row))

    def fetch_batch(batch: Sequence[Entry]) -> Sequence[Entry]:
        for entry in batch:
            digest = listing.digests[row := entry.old_row or 0]
            if picture := old.pictures.get(digest):
                entry.fetched = FetchResult(listing.stamps[row], digest, picture)
            else:
                entry.fetch(fetch_file, "")
        return batch

    empty = Contents(Listing(model=compute_model_identity(pipeline.model)), pictures=old.pictures)
    batches = map(fetch_batch, split_batches(entries))
    pool = encode_batches(pipeline, batches, len(entries), empty, {})
    if errors := [entry.error for entry in entries if entry.error] if entries else ["It is empty."]:
        raise MissingPhotosError(
            f"{path} is of another model, and cannot be encoded again. {errors[0]} "
            "Restore its photos, or run `occasion index` on it."
        )
    for entry, statement in zip(entries, statements, strict=True):
        entry.product.statement = statement
    new = _assemble_contents(pipeline, entries, pool, empty)
    names = ("format", "model", "stamps", "digests", "allowed")
    changed = {name: getattr(new.listing, name) for name in names}
    return replace(old, arrays=new.arrays).replace_listing(**changed)


def _read_statements(pipeline: Pipeline, listing: Listing) -> list[Statement]:
    """Older formats stored only categories, so the rest is read from their attributes."""
    statements = list(map(Statement.parse, listing.allowed))
    if listing.format < CATALOG_FORMAT:
        reader = StatementReader(pipeline.manifest.categories, pipeline.manifest.kind_categories)
        for row, stored in enumerate(statements):
            attributes = {name: cells[row] for name, cells in listing.attributes.items()}
            stated = create_statement(attributes, *reader.find_garments(attributes))
            statements[row] = Statement(stored.categories).override(stated)
    return statements


def _resolve_image_root(old: Contents, images: PathLike | None) -> str:
    """Return `images` as an absolute path or a URL. None stands for the remembered value."""
    if images is not None:
        root = os.fspath(images)
        return os.path.abspath(root) if root and not is_url(root) else root
    if root := old.resolve_location(old.listing.image_root):
        print_message(f'Using the remembered --images {root}. To forget it, pass --images "".')
    return root


def _create_entries(
    products: Sequence[FeedProduct], old_rows: dict[str, int], report: UpdateReport
) -> Iterator[Entry]:
    locations: dict[str, str] = {}
    for product in products:
        entry = Entry.create(product, old_rows.get(product.id))
        if product.id in locations:
            report.skipped.append(
                f"{entry.location} has the id {product.id!r}, "
                f"which {locations[product.id]} already has."
            )
            continue
        if not product.image:
            entry.error = f"Row {product.line} names no image."
        locations[product.id] = entry.location
        yield entry


def _list_unmounted_entries(
    old: Contents, old_rows: dict[str, int], entries: Sequence[Entry], source: Path
) -> Iterator[Entry]:
    """Yield the items under a subdirectory that exists but has no photos, like a mount point."""
    listed_ids = {entry.product.id for entry in entries}
    directories = {item_id.rpartition("/")[0] for item_id in listed_ids}
    populated = {parent for name in directories for parent in Path(name, "_").parents}

    @cache
    def find_mount_point(directory: Path) -> Path | None:
        if directory in populated or directory == directory.parent:
            return None
        exists = os.path.lexists(source / directory)
        return source / directory if exists else find_mount_point(directory.parent)

    for item_id, row in old_rows.items():
        if item_id not in listed_ids and (mount_point := find_mount_point(Path(item_id).parent)):
            entry = Entry.create(FeedProduct(item_id, old.get_image(row)), row)
            entry.error = f"{item_id}: {mount_point} has no photos. Delete it to remove its items."
            yield entry


def _exceeds_limit(removed_count: int, item_count: int) -> bool:
    return removed_count > max(1, _MAX_REMOVED_FRACTION * item_count)


def _check_removals(listing: Listing, rows: Sequence[int], feed: Feed, source: Path) -> None:
    """Products that the feed marks as not for sale do not count: they must never stay on sale."""
    missing_ids = [
        listing.ids[row]
        for row in rows
        if listing.ids[row] not in feed.draft_ids and listing.groups[row] not in feed.unpublished
    ]
    if _exceeds_limit(len(missing_ids), len(listing.ids)):
        causes = "".join(f"{message} " for message in list(feed.withheld.values())[:3])
        raise OccasionError(
            f"{source} would remove {len(missing_ids)} of the catalogue's {len(listing.ids)} "
            f"products, such as {', '.join(missing_ids[:3])}, so nothing was changed. {causes}"
            "Check that the source is complete, or pass --allow-removal "
            "(allow_removal=True in Python)."
        )


def _reject_placeholders(
    entries: Sequence[Entry], listing: Listing, pool: Arrays, thresholds: Thresholds
) -> None:
    """A placeholder does not show the product whose photo it replaces, or replaces several."""
    replaced_digests = defaultdict(set)
    placeholders = set()
    for entry in entries:
        if entry.error or entry.old_row is None:
            continue
        if (digest := entry.fetched.digest) != listing.digests[entry.old_row]:
            replaced_digests[digest].add(listing.digests[entry.old_row])
            if len(replaced_digests[digest]) > 1 or not _shows_product(entry, pool, thresholds):
                placeholders.add(digest)
    for entry in entries:
        if entry.fetched.digest in placeholders and (
            entry.old_row is None or entry.fetched.digest != listing.digests[entry.old_row]
        ):
            entry.error = f"{entry.location} looks like a placeholder. --allow-removal accepts it."


def _shows_product(entry: Entry, pool: Arrays, thresholds: Thresholds) -> bool:
    """The model takes many placeholders for some garment, but rarely with confidence."""
    return bool(
        entry.presence is None
        or entry.presence.max() >= thresholds.replacement_any_category_from
        or entry.presence[pool["categories"][entry.old_row]]
        >= thresholds.replacement_same_category_from
        or pool["semantic"][entry.row] @ pool["semantic"][entry.old_row]
        >= thresholds.same_photo_from
    )


def _accept_entry(entry: Entry, old: Contents, report: UpdateReport) -> bool:
    """Count `entry` in `report`. A known product without a usable photo keeps its old row."""
    if not entry.error:
        if entry.row < len(old.listing.ids):
            report.reused += 1
        else:
            report.encoded += 1
        return True
    if (row := entry.old_row) is None:
        report.skipped.append(entry.error)
        report.unreadable += bool(entry.product.line and entry.location and not entry.is_readable)
        return False
    report.kept.append(entry.error)
    report.unreadable += 1
    entry.row, entry.location = row, old.get_image(row)
    entry.fetched = FetchResult(old.listing.stamps[row], old.listing.digests[row])
    return True


def _assemble_contents(
    pipeline: Pipeline, entries: Sequence[Entry], pool: Arrays, old: Contents
) -> Contents:
    products = [entry.product for entry in entries]
    # An empty catalogue keeps its columns, so that a kiosk's filters stay valid.
    names = (
        {name: None for p in products for name in p.attributes}
        if products
        else old.listing.attributes
    )
    attributes = {name: [p.attributes.get(name, "") for p in products] for name in names}
    listing = Listing(
        model=old.listing.model,
        ids=[product.id for product in products],
        groups=[product.group_id or product.id for product in products],
        images=[entry.location for entry in entries],
        stamps=[entry.fetched.stamp for entry in entries],
        digests=[entry.fetched.digest for entry in entries],
        allowed=[product.statement.serialize() for product in products],
        attributes=redact_attributes(attributes),
    )
    rows = [entry.row for entry in entries]
    arrays = {name: array[rows] for name, array in pool.items()}
    old_statements = old.listing.allowed
    changed = {
        index: products[index].statement
        for index, (row, statement) in enumerate(zip(rows, listing.allowed, strict=True))
        if row >= len(old_statements) or statement != old_statements[row]
    }
    resolve_rows(pipeline.outfit_scorer, arrays, changed)
    return Contents(listing, arrays, old.pictures)
