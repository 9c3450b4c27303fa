"""`read_feed`: from a shop's export, or a directory of photos, to the products on sale."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol
from urllib.parse import urljoin, urlsplit

from occasion.runtime.catalog.download import is_url
from occasion.runtime.catalog.feeds import classify, taxonomy
from occasion.runtime.catalog.feeds.mapping import FIELDS, FeedMapping
from occasion.runtime.catalog.feeds.platforms import RowGroup, group_rows
from occasion.runtime.catalog.feeds.precedence import StatementReader, create_statement
from occasion.runtime.catalog.feeds.records import (
    ProductRecord,
    RecordParser,
    Variant,
    WithheldError,
    get_colour_id,
)
from occasion.runtime.catalog.feeds.rows import VISIBILITY_FIELDS, FeedRows, get_field, read_rows
from occasion.runtime.catalog.feeds.truncation import check_last_cell
from occasion.runtime.catalog.feeds.values import Price, quote_cell
from occasion.runtime.catalog.numbers import AMBIGUOUS_NUMBER
from occasion.runtime.errors import OccasionError
from occasion.runtime.model.statements import Statement
from occasion.runtime.support.directories import find_table, list_photos_by_id, resolve_listed_path
from occasion.runtime.support.files import PathLike

_COPIED_FIELDS = (
    *("title", "description", "link", "brand", "tags"),
    *("kind", "material", "pattern", "fit", "season"),
)
# `//cdn.shop.com/a.jpg` is a URL without its scheme, but `//nas/a.jpg` is a network share.
_INTERNET_HOST = re.compile(r"//([\w-]+\.)+(?!(local|lan|home|internal|corp)/)[a-z]{2,}/")
_MAX_LISTED_IDS = 5


class PreviousListing(Protocol):
    @property
    def ids(self) -> Sequence[str]: ...
    @property
    def attributes(self) -> Mapping[str, Sequence[str]]: ...


@dataclass(slots=True)
class FeedProduct:
    id: str
    image: str  # an absolute path or a URL; empty if the feed names none
    statement: Statement = Statement()
    attributes: dict[str, str] = field(default_factory=dict)
    line: int | None = None
    group_id: str = ""  # the id that the products of its other colours share


@dataclass
class Feed:
    products: list[FeedProduct]
    format: str
    columns: dict[str, str] = field(default_factory=dict)  # the heading of each field
    withheld: dict[str, str] = field(default_factory=dict)  # id: what is wrong with its rows
    unpublished: dict[str, str] = field(default_factory=dict)  # id: why it is not for sale
    draft_ids: set[str] = field(default_factory=set)  # those, and their colours' ids
    messages: list[str] = field(default_factory=list)


def read_feed(
    source: Path,
    categories: Sequence[str],
    images: PathLike | None = None,
    mapping: FeedMapping | None = None,
    previous: PreviousListing | None = None,
    kind_categories: Mapping[str, str] | None = None,
) -> Feed:
    """The labels are the model's. Relative paths start at `images`, a directory or a URL."""
    source = find_table(source, "items") or source
    if source.is_dir():
        photos = list_photos_by_id(source)
        return Feed([FeedProduct(item, os.path.abspath(path)) for item, path in photos], "folder")
    if not source.exists():
        name = re.sub(r"(?<=:/)\S*@|\?\S*=.*", "", str(source))
        raise OccasionError(f"{name} does not exist. Name a folder of photos or a shop's export.")
    root = os.fspath(source.parent if images is None else images)
    if not (is_url(root) or os.path.isdir(root)):
        raise OccasionError(
            f"{quote_cell(root, None)} is not a folder, so relative photo paths cannot start there."
        )
    root = root if is_url(root) else os.path.abspath(root)
    feed_rows = read_rows(source, mapping or FeedMapping())
    feed = Feed([], feed_rows.format.name, _list_columns(feed_rows))
    parser = RecordParser(feed_rows)
    reader = StatementReader(tuple(categories), kind_categories or {})
    last_row = feed_rows.rows[-1]
    for group in group_rows(feed_rows):
        try:
            records, exclusion = _parse_group(parser, group)
            products = [_create_product(record, group.id, reader, root) for record in records]
        except WithheldError as error:
            feed.withheld[group.id] = f"{source}, {error}"
            continue
        if exclusion:
            feed.unpublished[group.id] = exclusion
        if sum(len(record.variants) for record in records) < len(group.variants):
            ids = {get_colour_id(group.id, row.get_text("colour")) for row in group.variants}
            feed.draft_ids |= (ids | {group.id}) - {product.id for product in products}
        if feed_rows.open_cell and any(row is last_row for row in (group.parent, *group.variants)):
            for product in products:
                old_attributes = _get_previous_attributes(previous, product.id)
                is_update = bool(previous and previous.ids)
                check_last_cell(feed_rows, product.attributes, old_attributes, is_update)
        feed.products += products
    feed.messages = _list_messages(feed, feed_rows)
    return feed


def _parse_group(parser: RecordParser, group: RowGroup) -> tuple[list[ProductRecord], str]:
    """The records of `group` or, if it has none, why it is deliberately left out."""
    rows, exclusion = parser.select_variants(group)
    records = parser.parse_records(group, rows) if rows else []
    for record in records:
        record.taxonomy = taxonomy.resolve_taxonomy(record.taxonomy)
        if taxonomy.is_other_goods(record.taxonomy or record.category):
            return [], "not clothes, by the category"
    if records:  # A parent's SKU stands for its first colour that is in stock.
        in_stock = (r for r in records if any(v.in_stock is not False for v in r.variants))
        first = next(in_stock, records[0])
        first.aliases = (group.id,) if first.id != group.id else ()
    return records, exclusion


def _get_previous_attributes(
    previous: PreviousListing | None, product_id: str
) -> dict[str, str] | None:
    if previous is None or product_id not in previous.ids:
        return None
    index = previous.ids.index(product_id)
    return {name: cells[index] for name, cells in previous.attributes.items()}


def _list_columns(feed_rows: FeedRows) -> dict[str, str]:
    headings: dict[str, list[str]] = {}
    for key, found in feed_rows.headings.items():
        headings.setdefault(get_field(key), []).extend(found)
    return {name: ", ".join(headings[name]) for name in FIELDS if name in headings}


def _list_messages(feed: Feed, feed_rows: FeedRows) -> list[str]:
    ids_by_reason: dict[str, list[str]] = {}
    for product_id, reason in feed.unpublished.items():
        ids_by_reason.setdefault(reason, []).append(product_id)
    messages = []
    for reason, ids in ids_by_reason.items():
        listed = ", ".join(ids[:_MAX_LISTED_IDS])
        others = f" and {len(ids) - _MAX_LISTED_IDS} more" if len(ids) > _MAX_LISTED_IDS else ""
        messages.append(f"Left out {listed}{others}: {reason}.")
    if "price" in feed.columns and not feed.columns.keys() & {"stock", "in_stock"}:
        messages.append(
            f"{feed_rows.path} gives no stock, so every size is offered. If a column has it, name "
            "it with --column stock=HEADING."
        )
    if feed_rows.mapping.columns and not feed.columns.keys() & set(VISIBILITY_FIELDS):
        messages.append(
            f"{feed_rows.path} marks no drafts, so every product is offered. If a column does, "
            "name it with --column published=HEADING."
        )
    for product in feed.products:
        price = product.attributes.get("price", "")
        if "." in price and AMBIGUOUS_NUMBER.fullmatch(price):
            messages.append(f"Prices such as {price} are read as {price.replace('.', '')}.")
            break
    return messages


def _create_product(
    record: ProductRecord, group_id: str, reader: StatementReader, root: str
) -> FeedProduct:
    texts = vars(record)
    attributes = record.extra | {name: texts[name] for name in _COPIED_FIELDS if texts[name]}
    attributes |= _summarize_variants(record.variants)
    attributes["skus"] = _join_distinct([*(v.sku for v in record.variants), *record.aliases])
    attributes["shop_category"] = record.category or record.taxonomy
    shelved, titled = reader.find_garments(attributes, record.taxonomy)
    attributes["department"], attributes["age_group"] = classify.classify_audience(
        record, shelved.categories or titled.categories
    )
    attributes["wear"] = classify.classify_wear(record, titled.categories)
    return FeedProduct(
        record.id,
        _locate_image(record, root),
        create_statement(attributes, shelved, titled),
        {name: value for name, value in attributes.items() if value},
        record.line,
        group_id,
    )


def _locate_image(record: ProductRecord, root: str) -> str:
    image = f"https:{record.image}" if _INTERNET_HOST.match(record.image) else record.image
    if not image:
        return ""
    try:
        if is_url(root) and not image.startswith(("//", "\\\\")):
            image = urljoin(root.rstrip("/") + "/", image)
        if "://" in image:
            if not (is_url(image) and urlsplit(image).netloc):
                raise ValueError
            return image
    except ValueError:
        raise WithheldError(
            f"row {record.line}: the photo {quote_cell(image)} is not a valid http or https URL."
        ) from None
    if image.isascii():
        return os.path.normpath(os.path.join(root, image.replace("\\", "/")))
    return os.path.abspath(resolve_listed_path(Path(root), image))


def _join_distinct(texts: Iterable[str]) -> str:
    return "|".join(dict.fromkeys(filter(None, texts)))


def _summarize_variants(variants: Sequence[Variant]) -> dict[str, str]:
    """`size` and `price` are those of the variants in stock, and each price is the lowest."""
    available = [variant for variant in variants if variant.in_stock is not False]
    prices: dict[str, Price | None] = {}
    for variant in available or variants:
        for size in variant.size.split("|"):
            lowest = prices.get(size)
            is_lower = lowest is None or (variant.price is not None and variant.price < lowest)
            prices[size] = variant.price if is_lower else lowest
    summary = {
        "size": _join_distinct(prices),
        "colour": _join_distinct(variant.colour for variant in variants),
    }
    if known_prices := list(filter(None, prices.values())):
        summary["price"] = min(known_prices).text
        if len({price and price.amount for price in prices.values()}) > 1:
            pairs = (f"{size}={price.text if price else ''}" for size, price in prices.items())
            summary["size_prices"] = "|".join(pairs)
    if 0 < len(available) < len(variants):
        sizes = (size for variant in variants for size in variant.size.split("|"))
        summary["sold_out_sizes"] = _join_distinct(size for size in sizes if size not in prices)
    if any(variant.in_stock is not None for variant in variants):
        summary["in_stock"] = "yes" if available else "no"
    if quantities := [max(v.quantity, 0) for v in variants if v.quantity is not None]:
        summary["stock"] = f"{sum(quantities):.15g}"
    return summary
