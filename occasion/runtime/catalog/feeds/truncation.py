"""Detects a file that ends inside its last cell, where no missing separator shows it."""

import re
from collections.abc import Mapping

from occasion.runtime.catalog.feeds.rows import VISIBILITY_FIELDS, FeedRows, get_field
from occasion.runtime.errors import OccasionError

_PRICE_FIELDS = ("price", "sale_price")
_SALE_FIELDS = (*_PRICE_FIELDS, "sale_from", "sale_until", "sale_dates")
_STOCK_FIELDS = ("stock", "in_stock")


def check_last_cell(
    feed_rows: FeedRows,
    attributes: Mapping[str, str],
    previous: Mapping[str, str] | None,
    is_update: bool,
) -> None:
    """Raise if the last row's product, with `attributes`, looks like the result of truncation.

    Ordinary files lack a final line break too, so that alone is no error. The evidence is the
    product's `previous` attributes if the catalogue has it, and otherwise the rows above.
    """
    if feed_rows.open_cell is None:
        return
    key, cell = feed_rows.open_cell
    if previous is not None:
        has_sale = "sale_price" in feed_rows.rows[-1].cells
        is_suspect = _conflicts_with_catalogue(get_field(key), cell, has_sale, attributes, previous)
    elif (
        is_update
        and not cell
        and get_field(key) in VISIBILITY_FIELDS
        and _is_product_row(feed_rows)
    ):
        is_suspect = True  # It may be the draft that the catalogue has always left out.
    else:
        is_suspect = _conflicts_with_column(feed_rows, key, cell)
    if is_suspect:
        raise OccasionError(
            f"{feed_rows.path}, row {feed_rows.rows[-1].line}: the last row seems cut short in the "
            f"column {feed_rows.get_heading(key)!r}, where the file ends without a line break. "
            "Export or copy the file again. If it is complete, add a line break at its end."
        )


def _is_product_row(feed_rows: FeedRows) -> bool:
    """Whether the last row describes its product, and does not only add a variant."""
    return "title" in feed_rows.rows[-1].cells or "title" not in feed_rows.headings


def _conflicts_with_catalogue(
    field: str,
    cell: str,
    has_sale: bool,
    attributes: Mapping[str, str],
    previous: Mapping[str, str],
) -> bool:
    has_colours = "|" in attributes.get("colour", "")
    if field in (*_STOCK_FIELDS, *VISIBILITY_FIELDS):  # A variant may have come on sale.
        names = ["size", "colour", "in_stock"] + (["price"] if has_colours else [])
        return not cell and any(attributes.get(n, "") != previous.get(n, "") for n in names)
    old_prices, prices = (
        [each.get("price", ""), *re.findall(r"=([^|]*)", each.get("size_prices", ""))]
        for each in (previous, attributes)
    )
    if field not in _SALE_FIELDS or prices == old_prices:
        return False
    # The catalogue lacks the regular price during a sale, and that of a size's dearer colours.
    is_unrecorded = has_colours or (field == "price" and has_sale)
    return is_unrecorded or any(price.startswith(cell) for price in old_prices)


def _conflicts_with_column(feed_rows: FeedRows, key: str, cell: str) -> bool:
    field = get_field(key)
    others = feed_rows.rows[:-1]
    if field in VISIBILITY_FIELDS:
        products = [row for row in others if "title" in row.cells] or others
        return not cell and _is_product_row(feed_rows) and all(key in row.cells for row in products)
    if field not in (*_PRICE_FIELDS, *_STOCK_FIELDS) or len(others) < 2:
        return False
    if not cell:
        return _is_product_row(feed_rows) and all(key in row.cells for row in others)
    endings = {_get_ending(row.cells[key]) for row in others if key in row.cells}
    ending = _get_ending(cell)
    is_shorter = [other != ending and other.startswith(ending) for other in endings]
    return field in _PRICE_FIELDS and is_shorter == [True]


def _get_ending(price: str) -> str:
    """The pattern after the whole units: `.00 EUR` for `1,299.50 EUR`."""
    return re.sub(r"\d", "0", re.sub(r"^\D*\d+([ .,']\d{3}(?!\d))*", "", price))
