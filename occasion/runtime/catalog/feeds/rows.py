"""Matches a feed's headings to fields, and keys each row's cells by those fields."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from operator import itemgetter
from pathlib import Path

from occasion.runtime.catalog.feeds import formats
from occasion.runtime.catalog.feeds.formats import FeedFormat, get_heading_key, split_headings
from occasion.runtime.catalog.feeds.mapping import FIELDS, FeedMapping
from occasion.runtime.catalog.feeds.source import check_row_count, read_source
from occasion.runtime.catalog.feeds.values import normalize_word, quote_cell
from occasion.runtime.errors import OccasionError
from occasion.runtime.support.table import (
    MissingHeaderError,
    Row,
    Table,
    normalize_heading,
    reject_duplicate_headings,
    require_id,
)

VISIBILITY_FIELDS = ("status", "published", "hidden")
EXTRA_PREFIX = "+"  # of the keys of unmapped columns
# The attributes that the reader writes, and those that older catalogues served.
_RESERVED_NAMES = frozenset(
    ["title", "description", "link", "brand", "tags", "price", "size_prices", "size", "colour"]
    + ["sold_out_sizes", "in_stock", "stock", "skus", "shop_category", "department", "age_group"]
    + ["material", "pattern", "fit", "season", "wear", "kind", "name", "color", "sizes", "url"]
)


@dataclass
class FeedRows:
    """A cell's key is its field, `field:index` for visibility, or `+` and its heading."""

    path: Path
    format: FeedFormat
    mapping: FeedMapping
    headings: dict[str, list[str]]  # by key, with the preferred one first
    rows: list[Row]
    original_cells: dict[tuple[str, str], str]  # by key and meaning, for messages
    open_cell: tuple[str, str] | None  # the key and text of a last cell that may be truncated

    def get_heading(self, key: str) -> str:
        return " or ".join(self.headings.get(key, [key]))


def get_field(key: str) -> str:
    return key.partition(":")[0]


def get_extra_key(heading: str) -> str:
    """An unmapped column never gets the name of an attribute that shoppers are shown."""
    name = normalize_heading(heading)
    return EXTRA_PREFIX + (f"column_{name}" if name in _RESERVED_NAMES else name)


def read_rows(path: Path, mapping: FeedMapping) -> FeedRows:
    mapped = {get_heading_key(heading) for heading in mapping.columns.values() if heading}

    def is_header(headings: set[str]) -> bool:
        has_image = mapping.columns.get("image") or formats.detect_format(headings)
        return bool(has_image) and mapped <= set(map(get_heading_key, headings))

    try:
        table = read_source(path, is_header)
    except MissingHeaderError as error:
        raise OccasionError(_describe_missing_header(path, error.headings, mapping)) from None
    feed_format = formats.detect_format(table.headings) or formats.SHEET
    indices = _match_columns(path, table.headings, feed_format, mapping)
    rows, last_cells = _create_rows(path, table, indices)
    last_key = next((k for k, found in indices.items() if len(table.headings) - 1 in found), None)
    feed_rows = FeedRows(
        path,
        feed_format,
        mapping,
        {key: [table.headings[index] for index in found] for key, found in indices.items()},
        rows,
        {},
        (last_key, last_cells[-1]) if last_key and not table.is_terminated else None,
    )
    _translate_words(feed_rows)
    for key in indices.keys() & {"id", "group", "parent"}:
        for row in rows:
            if (cell := row.cells.get(key)) and not (cell.isascii() and "+" not in cell):
                row.cells[key] = require_id(path, row, key)
    return feed_rows


def _describe_missing_header(path: Path, headings: Sequence[str], mapping: FeedMapping) -> str:
    keys = set(map(get_heading_key, headings))
    missing = [
        f"{heading!r}, which was named for {field}"
        for field, heading in mapping.columns.items()
        if heading and get_heading_key(heading) not in keys
    ]
    cause = "; nor ".join(missing) or "called image, photo or picture"
    listed = ", ".join(quote_cell(heading) for heading in headings[:200] if heading) or "none"
    return (
        f"{path} has no header row with a column {cause}. Its headings are: {listed}. Name them "
        'with --column FIELD=HEADING, such as --column "image=Main photo". '
        f"The fields are: {', '.join(FIELDS)}."
    )


def _match_columns(
    path: Path, headings: Sequence[str], feed_format: FeedFormat, mapping: FeedMapping
) -> dict[str, list[int]]:
    """The indices of the columns for each key, with the preferred one first."""
    keys = list(map(get_heading_key, headings))
    positions = {key: index for index, key in reversed(list(enumerate(keys))) if key}
    names = list(map(normalize_heading, headings))
    named = {}
    for field, heading in mapping.columns.items():
        if heading:  # `Price` and `Price (EUR)` have one key, so an exact match comes first.
            name = normalize_heading(heading)
            named[field] = names.index(name) if name in names else keys.index(get_heading_key(name))
    matched = {field: [index] for field, index in named.items()}
    for field, candidates in feed_format.headings.items():
        found = [positions[key] for key in split_headings(candidates) if key in positions]
        found = [index for index in found if index not in named.values()]
        if found and field not in mapping.columns:
            # In a sheet, a second candidate such as Name beside Title may hold anything.
            is_single = feed_format is formats.SHEET and field not in VISIBILITY_FIELDS
            matched[field] = found[:1] if is_single else found
    used = {index for found in matched.values() for index in found}
    may_repeat = ("image", "category") if feed_format in (formats.GOOGLE, formats.META) else ()
    unique = {
        names[i] for field, found in matched.items() if field not in may_repeat for i in found
    }
    reject_duplicate_headings(path, (name for name in names if name in unique))
    for field in VISIBILITY_FIELDS:  # Each such column has a veto.
        matched |= {f"{field}:{index}": [index] for index in matched.pop(field, ())}
    for index, heading in enumerate(headings):
        if heading and index not in used:
            matched.setdefault(get_extra_key(heading), []).append(index)
    return matched


def _create_rows(
    path: Path, table: Table, indices: Mapping[str, list[int]]
) -> tuple[list[Row], list[str]]:
    """The rows, and the cells of the last one."""
    pairs = [(key, index) for key, found in indices.items() for index in reversed(found)]
    keys = [key for key, _ in pairs]
    select_cells = itemgetter(*(index for _, index in pairs), 0)  # Two or more give a tuple.
    width = len(table.headings)
    rows: list[Row] = []
    short_lines = []
    last_cells: list[str] = []
    for record_count, (line, cells) in enumerate(table.records, 1):
        check_row_count(path, record_count)
        if not cells:
            continue
        if len(cells) < width:
            short_lines.append(line)
            cells += [""] * (width - len(cells))
        selected = select_cells(cells)
        rows.append(Row(line, dict(compress(zip(keys, selected, strict=False), selected))))
        last_cells = cells
    if not rows:
        raise OccasionError(f"{path} has a header and no products.")
    # Some programs omit trailing empty cells, but then in other rows too.
    if short_lines[-1:] == [rows[-1].line] and (len(short_lines) == 1 or not table.is_terminated):
        raise OccasionError(
            f"{path}, row {rows[-1].line}: the last row is cut short, with fewer than the header's "
            f"{width} cells. Export or copy the file again, or complete the row."
        )
    return rows, last_cells[:width]


def _translate_words(feed_rows: FeedRows) -> None:
    """Replace the platform's own words, and those of `--value`, by their meanings."""
    for key in feed_rows.headings:
        field = get_field(key)
        own_words = feed_rows.format.words.get(field, {})
        meanings = {normalize_word(word): meaning for word, meaning in own_words.items()}
        meanings |= feed_rows.mapping.values.get(field, {})
        if not meanings:
            continue
        distinct = {row.cells.get(key, "") for row in feed_rows.rows}
        changes = {
            cell: meanings[w] for cell in distinct if (w := normalize_word(cell)) in meanings
        }
        feed_rows.original_cells |= {(key, meaning): cell for cell, meaning in changes.items()}
        for _, cells in feed_rows.rows if changes else ():
            if meaning := changes.get(cells.get(key, "")):
                cells[key] = meaning
            elif meaning is not None:
                del cells[key]
