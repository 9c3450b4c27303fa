"""Tables as spreadsheets save them: CSV in its usual encodings and separators, and `.xlsx`."""

import csv
import io
import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from occasion.runtime.errors import OccasionError
from occasion.runtime.support.directories import normalize_unicode
from occasion.runtime.support.files import write_atomically

_SEPARATORS = ",;\t|"
_MAX_CHAOS = 0.2  # charset-normalizer's own limit for a plausible decoding
# What Excel writes in western languages, in order of preference, and the codecs that drop a BOM.
_CODECS = {"utf_8": "utf-8-sig", "utf_16": "utf-16", "cp1252": "cp1252"}
_MAX_TITLE_ROWS = 20
_MAX_CELL_LENGTH = 2**31 - 1  # The csv module's default is less than one inline image.
_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_NUMBER = re.compile(r"[+-]?\d+([.,]\d+)?")
_ROUNDED_ID = re.compile(r"\d[.,]\d+E\+\d+")  # what a spreadsheet makes of a long article number

HeaderTest = Callable[[set[str]], bool]
Record = tuple[int, list[str]]  # the number of a row, and its cells


class Table(NamedTuple):
    headings: list[str]
    records: Iterator[Record]  # the rows below the header; an empty row has no cells
    is_terminated: bool = True  # False if the file ends inside an unquoted cell


class MissingHeaderError(OccasionError):
    def __init__(self, path: Path, headings: list[str]) -> None:
        super().__init__(f"{path} has no header row that is recognised.")
        self.headings = headings  # the cells of the row that is most likely the header


class Row(NamedTuple):
    line: int
    cells: dict[str, str]

    def get_text(self, column: str) -> str:
        return self.cells.get(column, "")

    def get_id(self, column: str) -> str:
        return normalize_unicode(self.get_text(column))

    def parse_integer(self, column: str) -> int | None:
        """A whole number, which a spreadsheet may have written as 4.0 or 4E+00. Else None."""
        try:
            number = float(self.get_text(column).replace(",", "."))
        except ValueError:
            return None
        return int(number) if number.is_integer() else None

    def split_cell(self, column: str) -> list[str]:
        """The ids or labels in a cell such as `a|b`."""
        return [part.strip() for part in self.get_id(column).split("|") if part.strip()]


def require_id(path: Path, row: Row, column: str) -> str:
    if _ROUNDED_ID.fullmatch(row.get_text(column)):
        raise OccasionError(
            f"{path}, row {row.line}: a spreadsheet has rounded the id {row.get_text(column)}. "
            "Format that column as text, and enter the ids again."
        )
    return row.get_id(column)


def normalize_heading(title: str) -> str:
    return re.sub(r"[\s_-]+", "_", normalize_unicode(title).strip()).casefold()


def read_table(path: Path, *required: str, any_of: Sequence[str] = ()) -> list[Row]:
    """The rows below the header row, which must name the `required` columns and one of `any_of`."""

    def is_header(headings: set[str]) -> bool:
        return headings.issuperset(required) and not (any_of and headings.isdisjoint(any_of))

    try:
        table = parse_table(path, path.read_bytes(), is_header)
    except OSError as error:
        raise OccasionError(f"Cannot read {path}: {error.strerror}.") from error
    except MissingHeaderError:
        raise OccasionError(
            f"{path} needs a header row that names: {', '.join([*required, *any_of[:1]])}."
        ) from None
    columns = [normalize_heading(title) for title in table.headings]
    reject_duplicate_headings(path, columns)
    return [
        Row(line, named)
        for line, cells in table.records
        if (named := {name: c for name, c in zip(columns, cells, strict=False) if name and c})
    ]


def reject_duplicate_headings(path: Path, headings: Iterable[str]) -> None:
    for heading, count in Counter(filter(None, headings)).items():
        if count > 1:
            raise OccasionError(f"{path} has two columns named {heading!r}. Rename one.")


def parse_table(path: Path, content: bytes, is_header: HeaderTest) -> Table:
    """The table whose header row, as a set of normalised headings, passes `is_header`."""
    parse = _parse_workbook if path.suffix.lower() == ".xlsx" else _parse_csv
    table = parse(path, content, is_header)
    return table._replace(records=_clean_records(path, table))


def _clean_records(path: Path, table: Table) -> Iterator[Record]:
    width = len(table.headings)
    for line, raw_cells in table.records:
        cells = list(map(str.strip, raw_cells))
        if len(cells) > width and any(cells[width:]):
            raise OccasionError(
                f"{path}, row {line}: more cells than the header has columns. "
                "Put quotes around a cell that contains the separator."
            )
        text = "".join(cells)
        if not text or cells == table.headings:  # Pages of an export may each repeat the header.
            cells = []
        yield line, list(map(_unescape_formula, cells)) if "'" in text else cells


def _count_filled(cells: Sequence[str]) -> int:
    """The number of filled cells. Meta's template has a comment above each heading: that is 0."""
    filled = [cell for cell in cells if cell.strip()]
    return 0 if len(filled) > 1 and all(c.startswith("#") for c in filled[:2]) else len(filled)


def _find_header(rows: Sequence[list[str]], is_header: HeaderTest) -> int | None:
    """The index of the header. A row below an equally full one is data, whatever it says."""
    max_filled = 0
    for index, cells in enumerate(rows):
        filled = _count_filled(cells)
        if max_filled < max(filled, 3) and is_header(set(map(normalize_heading, cells))):
            return index
        max_filled = max(max_filled, filled)
    return None


def _parse_workbook(path: Path, content: bytes, is_header: HeaderTest) -> Table:
    """The table of the one sheet that has the header."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        sheets = {n: book.get_sheet_by_name(n).to_python(False) for n in book.sheet_names}
    except CalamineError as error:
        raise OccasionError(f"{path} is damaged or is not an Excel workbook: {error}.") from error
    tables = {}
    candidates: list[list[str]] = []
    for name, sheet in sheets.items():
        rows = [list(map(_format_cell, cells)) for cells in sheet]
        candidates += rows[:_MAX_TITLE_ROWS]
        if (index := _find_header(rows[:_MAX_TITLE_ROWS], is_header)) is not None:
            tables[name] = Table(rows[index], enumerate(rows[index + 1 :], index + 2))
    if len(tables) > 1:
        raise OccasionError(f"{path} has several such sheets: {', '.join(tables)}. Keep one.")
    if not tables:
        raise MissingHeaderError(path, max(candidates, key=_count_filled, default=[]))
    return tables.popitem()[1]


def _format_cell(value: object) -> str:
    """A workbook stores the id 1001 as a float."""
    return f"{value:.15g}" if isinstance(value, float) else str(value).strip()


def _detect_codec(path: Path, content: bytes) -> str:
    from charset_normalizer import from_bytes

    # Almost any bytes are Windows-1252, and the library may find that likelier than valid UTF-8.
    encodings = list(_CODECS)
    matches = from_bytes(content, cp_isolation=encodings, threshold=math.inf)
    match = min(matches, key=lambda each: encodings.index(each.encoding), default=None)
    if match is None or (match.encoding == "cp1252" and match.chaos > _MAX_CHAOS):
        raise OccasionError(
            f'{path} is not UTF-8, UTF-16 or Windows-1252 text. Save it as "CSV UTF-8".'
        )
    return _CODECS[match.encoding]


def _parse_csv(path: Path, content: bytes, is_header: HeaderTest) -> Table:
    """The table under the separator that gives the header its columns."""
    csv.field_size_limit(_MAX_CELL_LENGTH)
    codec = _detect_codec(path, content)
    lines = io.TextIOWrapper(io.BytesIO(content), codec, errors="replace", newline="")
    first_lines = list(islice(lines, _MAX_TITLE_ROWS))
    rows = {
        separator: [_split_line(line, separator) for line in first_lines]
        for separator in _SEPARATORS
    }
    found = [
        (index, -len(rows[separator][index]), _SEPARATORS.index(separator))
        for separator in _SEPARATORS
        if (index := _find_header(rows[separator], is_header)) is not None
    ]
    if not found:
        candidates = chain.from_iterable(zip(*rows.values(), strict=True))
        raise MissingHeaderError(path, max(candidates, key=_count_filled, default=[]))
    index, _, separator_index = min(found)
    separator = _SEPARATORS[separator_index]
    headings = rows[separator][index]
    remaining = chain(first_lines[index + 1 :], lines)
    records = _read_records(path, remaining, index + 2, separator, len(headings))
    # Without its zero bytes, the end of UTF-16 text reads like that of any other.
    last_line = re.split(rb"[\r\n]", content[-4096:].replace(b"\0", b""))[-1]
    return Table(headings, records, last_line.endswith(b'"') or not last_line.strip(b" ,;|\t"))


def _split_line(line: str, separator: str) -> list[str]:
    cells = next(csv.reader([line.replace("\0", "")], delimiter=separator, skipinitialspace=True))
    return list(map(str.strip, cells))


def _read_records(
    path: Path, lines: Iterable[str], line_number: int, separator: str, width: int
) -> Iterator[Record]:
    record_lines: list[str] = []

    def track_lines() -> Iterator[str]:
        for line in lines:
            record_lines.append(line)
            yield line

    try:
        for cells in csv.reader(track_lines(), delimiter=separator, skipinitialspace=True):
            if len(record_lines) > 1 or record_lines[0].count('"') % 2:
                _check_quotes(record_lines, separator, width)
            yield line_number, cells
            line_number += len(record_lines)
            record_lines.clear()
    except csv.Error as error:
        raise OccasionError(
            f"{path}, row {line_number}: a quote opens a cell and is not closed in that row "
            f'({error}). If the file is complete, remove it, or write the cell like """Luna"" top".'
        ) from error


def _check_quotes(lines: list[str], separator: str, width: int) -> None:
    """Raise if a stray quote made one record of several rows. A cell may have line breaks."""
    list(csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True))
    counts = [line.count(separator) + 1 for line in lines if line.strip()]
    if width > 1 and len(counts) > 1 and set(counts) == {width}:
        raise csv.Error(f"it would take in {len(counts) - 1} more rows")


def escape_formula(cell: str) -> str:
    """Keep a spreadsheet from running a user's text as a formula."""
    return f"'{cell}" if _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else cell


def _unescape_formula(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def write_table(path: Path, columns: Sequence[str], rows: Iterable[Sequence[str | None]]) -> None:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerows([escape_formula(cell or "") for cell in row] for row in (columns, *rows))
    write_atomically(path, text.getvalue())
