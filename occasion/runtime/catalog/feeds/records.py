"""The typed record that every platform's rows become, and the parsing that fills it."""

import datetime
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import TypeVar

from pydantic import BaseModel, InstanceOf

from occasion.runtime.catalog.feeds import formats, values
from occasion.runtime.catalog.feeds.platforms import RowGroup, get_first_image
from occasion.runtime.catalog.feeds.rows import EXTRA_PREFIX, VISIBILITY_FIELDS, FeedRows, get_field
from occasion.runtime.catalog.feeds.values import Price, UnknownValueError, clean_text
from occasion.runtime.catalog.sizes import replace_decimal_commas
from occasion.runtime.model.labels import normalize_label
from occasion.runtime.support.table import Row

_T = TypeVar("_T")
_TEXT_FIELDS = (
    *("title", "description", "category", "taxonomy", "tags", "link", "brand"),
    *("kind", "department", "age_group", "material", "pattern", "fit", "season"),
)
_HTML_BLOCK = re.compile(r"<(p|div|br|ul|style)\b", re.IGNORECASE)


class WithheldError(Exception):
    """A product's rows cannot be read with certainty. The message names the row."""


class Variant(BaseModel):
    sku: str
    size: str
    colour: str
    price: InstanceOf[Price] | None  # what is charged today
    in_stock: bool | None  # None if the feed does not say
    quantity: float | None


class ProductRecord(BaseModel):
    id: str
    line: int
    image: str
    variants: list[Variant]
    extra: dict[str, str]  # unmapped columns
    aliases: tuple[str, ...] = ()  # other ids than its variants' SKUs
    title: str = ""
    description: str = ""
    category: str = ""  # the shop's own
    kind: str = ""
    taxonomy: str = ""  # a path or a number of Google's or Shopify's standard categories
    tags: str = ""
    link: str = ""
    brand: str = ""
    department: str = ""
    age_group: str = ""
    material: str = ""
    pattern: str = ""
    fit: str = ""
    season: str = ""


class RecordParser:
    def __init__(self, feed_rows: FeedRows) -> None:
        self._feed_rows = feed_rows
        self._today = datetime.date.today()
        self._visibility_keys = [k for k in feed_rows.headings if get_field(k) in VISIBILITY_FIELDS]

    def _parse_cell(self, row: Row, key: str, parse: Callable[..., _T], *options: object) -> _T:
        try:
            return parse(row.cells[key], *options)
        except UnknownValueError as error:
            cell = values.quote_cell(row.cells[key])
            raise WithheldError(
                f"row {row.line}, column {self._feed_rows.get_heading(key)!r}: {cell} is not "
                f"understood; expected {error}. Correct the cell, or say what it means with "
                f'--value "{get_field(key)}:{cell[1:-1]}=MEANING".'
            ) from None

    def find_exclusion(self, row: Row) -> str:
        """Why `row` is deliberately not on sale, or the empty text if it is on sale."""
        unknown = None
        for key in self._visibility_keys:
            if key not in row.cells:
                continue
            field = get_field(key)
            allow_list = values.BOOLEANS if field == "hidden" else values.VISIBILITIES
            try:
                if self._parse_cell(row, key, values.parse_flag, allow_list) == (field == "hidden"):
                    cell = self._feed_rows.original_cells.get((key, row.cells[key]), row.cells[key])
                    meaning = "no" if field == "hidden" else "yes"
                    return (
                        f"{self._feed_rows.get_heading(key)!r} is {cell!r}; to include such "
                        f'products, add --value "{field}:{cell}={meaning}"'
                    )
            except WithheldError as error:  # It does not matter if another column says no.
                unknown = error
        if unknown:
            raise unknown
        return ""

    @cached_property
    def _checkbox_keys(self) -> list[str]:
        """A sheet's `published` columns that never say no, so that an empty cell may mean it."""
        if self._feed_rows.format is not formats.SHEET:
            return []
        keys = []
        for key in (key for key in self._visibility_keys if get_field(key) == "published"):
            words = {row.cells[key] for row in self._feed_rows.rows if key in row.cells}
            flags = {values.VISIBILITIES.get(values.normalize_word(word)) for word in words}
            keys += [key] if flags and False not in flags else []
        return keys

    def select_variants(self, group: RowGroup) -> tuple[list[Row], str]:
        """The rows that are on sale and, if there are none, the reason."""
        first = group.parent or group.variants[0]
        reason = self.find_exclusion(first) if group.parent else ""
        if reason := reason or group.exclusion:
            return [], reason
        if group.problem:
            raise WithheldError(group.problem)
        if self._checkbox_keys and first.cells.keys().isdisjoint(
            [*self._visibility_keys, "in_stock"]
        ):
            heading = self._feed_rows.get_heading(self._checkbox_keys[0])
            raise WithheldError(
                f"row {first.line}, column {heading!r} is empty, which may mean no. Fill it in, or "
                'add --value "published:=yes" or --value "published:=no".'
            )
        on_sale = []
        for row in group.variants:
            if not row.cells.keys().isdisjoint(self._visibility_keys):
                reason = self.find_exclusion(row)
            elif group.parent or self._feed_rows.format is not formats.SHEET:
                reason = ""  # Only in a sheet does an empty cell repeat the status above it.
            if not reason:
                on_sale.append(row)
        return on_sale, "" if on_sale else reason

    def parse_records(self, group: RowGroup, rows: list[Row]) -> list[ProductRecord]:
        """One record, or one for each colour if the colours have photos of their own."""
        parent = group.parent or rows[0]
        default_colour = parent.get_text("colour")
        by_colour: dict[str, list[Row]] = {}
        for row in rows:
            by_colour.setdefault(row.cells.get("colour", default_colour), []).append(row)
        if len(by_colour) > 1:
            merged: dict[str, list[Row]] = {}
            for colour, members in by_colour.items():
                merged.setdefault(get_colour_id(group.id, colour), []).extend(members)
            if len(merged) > 1 and len(set(map(_find_variant_image, merged.values()))) > 1:
                return [
                    self._parse_record(colour_id, group, members)
                    for colour_id, members in merged.items()
                ]
        return [self._parse_record(group.id, group, rows)]

    def _parse_record(self, product_id: str, group: RowGroup, rows: list[Row]) -> ProductRecord:
        parent = group.parent or group.variants[0]
        cells: dict[str, str] = {}  # The first row that fills a cell gives its value.
        for row in reversed([parent, *rows] if group.parent else [*rows, parent]):
            cells |= row.cells
        texts = {name: clean_text(cells[name]) for name in _TEXT_FIELDS if name in cells}
        is_sheet = self._feed_rows.format is formats.SHEET
        if "description" in cells and (not is_sheet or _HTML_BLOCK.search(cells["description"])):
            texts["description"] = values.strip_markup(cells["description"])
        if "title" in cells and not is_sheet:
            texts["title"] = values.strip_markup(cells["title"])
        if "title" in texts and len(rows) > 1 and "size" in cells:
            texts["title"] = texts["title"].removesuffix(f" - {cells['size']}")
        if "@" in texts.get("link", ""):
            texts["link"] = re.sub(r"(?<=://)[^/]*@", "", texts["link"])
        image = _find_variant_image(rows) or cells.get("gallery_image") or cells.get("image", "")
        return ProductRecord(
            id=product_id,
            line=parent.line,
            image=get_first_image(image),
            variants=[self._parse_variant(row, parent, group.id) for row in rows],
            extra={
                key[1:]: values.remove_url_secrets(cell) if "//" in cell else cell
                for key, cell in cells.items()
                if key[0] == EXTRA_PREFIX
            },
            **texts,  # type: ignore[arg-type]
        )

    def _parse_variant(self, row: Row, parent: Row, group_id: str) -> Variant:
        cells = row.cells
        in_stock, quantity = self._parse_stock(row)
        sku = cells.get("sku") or cells.get("id", "")
        has_own_price = "price" in cells or "sale_price" in cells
        return Variant(
            sku="" if sku == group_id and self._feed_rows.format is formats.SHEET else sku,
            # A variation with no size of its own stands for any of its parent's.
            size=replace_decimal_commas(cells.get("size") or parent.cells.get("size", "")),
            colour=clean_text(cells.get("colour") or parent.cells.get("colour", "")),
            price=self._parse_price(row if has_own_price else parent),
            in_stock=in_stock,
            quantity=quantity,
        )

    def _parse_stock(self, row: Row) -> tuple[bool | None, float | None]:
        """A variant is in stock only if each of its stock columns says so."""
        in_stock, quantity = None, None
        if "stock" in row.cells:
            level = self._parse_cell(row, "stock", values.parse_stock)
            quantity = None if isinstance(level, bool) else level
            in_stock = level > 0 or (
                "oversells" in row.cells
                and self._parse_cell(row, "oversells", values.parse_flag, values.BOOLEANS)
            )
        if "in_stock" in row.cells:
            is_available = self._parse_cell(row, "in_stock", values.parse_stock) > 0
            in_stock = is_available and in_stock is not False
        return in_stock, quantity

    def _parse_price(self, row: Row) -> Price | None:
        has_point = self._feed_rows.format.has_decimal_point
        price = None
        if "price" in row.cells:
            price = self._parse_cell(row, "price", values.parse_price, has_point)
        if "sale_price" in row.cells:
            sale = self._parse_cell(row, "sale_price", values.parse_price, has_point)
            if (
                sale
                and (price is None or sale.amount < price.amount)
                and self._is_sale_running(row)
            ):
                return sale
        return price

    @cached_property
    def _date_orders(self) -> set[str]:
        """The orders of day and month in which all the feed's dates are valid."""
        orders = {"day first", "month first"}
        for key in ("sale_from", "sale_until"):
            for cell in {row.cells[key] for row in self._feed_rows.rows if key in row.cells}:
                with suppress(UnknownValueError):
                    orders &= values.parse_date(cell).keys()
        return orders

    def _is_sale_running(self, row: Row) -> bool:
        verdicts: dict[str, set[bool]] = {}
        for key in row.cells.keys() & {"sale_from", "sale_until"}:
            dates = self._parse_cell(row, key, values.parse_date)
            verdicts[key] = {
                dates[order] <= self._today if key == "sale_from" else dates[order] >= self._today
                for order in self._date_orders or dates
            }
        if {False} in verdicts.values():
            return False
        if ambiguous := [key for key in sorted(verdicts) if len(verdicts[key]) > 1]:
            raise WithheldError(
                f"row {row.line}, column {self._feed_rows.get_heading(ambiguous[0])!r}: the day "
                f"and month of {row.cells[ambiguous[0]]!r} are ambiguous, and decide whether the "
                "sale price applies today. Write the date year first, as in 2030-12-31."
            )
        return True


def get_colour_id(group_id: str, colour: str) -> str:
    return f"{group_id}-{normalize_label(colour).replace(' ', '-')}".rstrip("-")


def _find_variant_image(rows: Sequence[Row]) -> str:
    for row in rows:
        if image := row.cells.get("variant_image") or row.cells.get("image"):
            return image
    return ""
