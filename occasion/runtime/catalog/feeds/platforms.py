"""How each platform lays a product out over rows: a reader groups them and undoes its quirks."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import PurePosixPath

from occasion.runtime.catalog.feeds import formats
from occasion.runtime.catalog.feeds.rows import FeedRows, get_extra_key
from occasion.runtime.catalog.feeds.values import (
    BOOLEANS,
    normalize_word,
    quote_cell,
    remove_url_secrets,
)
from occasion.runtime.support.directories import normalize_unicode
from occasion.runtime.support.table import Row

_NOT_CLOTHES = "not clothes"
_SET = "a set of other products"
_OPTION_KEYS = ("option1_value", "option2_value", "option3_value")
_MAX_COMPARED_ROWS = 100  # keeps a feed with one id throughout linear
_IMAGE_SEPARATOR = re.compile(
    r"\s*[,;|]\s*(?=https?://)|(?<=\.jpg|\.png|\.gif|jpeg|webp|avif|heic)\s*[,;|]", re.IGNORECASE
)


@dataclass(slots=True)
class RowGroup:
    """The rows of one product."""

    id: str
    parent: Row | None  # the row that speaks for all variants, if the platform has one
    variants: list[Row]
    exclusion: str = ""  # why it is deliberately left out
    problem: str = ""  # why it is withheld


def group_rows(feed_rows: FeedRows) -> Iterator[RowGroup]:
    if "parent" in feed_rows.headings:  # also WooCommerce in a language that `--column` names
        return _read_woocommerce(feed_rows)
    return _READERS.get(feed_rows.format.name, _read_flat_rows)(feed_rows)


def get_first_image(cell: str) -> str:
    has_separator = "," in cell or ";" in cell or "|" in cell
    return _IMAGE_SEPARATOR.split(cell, 1)[0] if has_separator else cell


def _reject_row(row: Row, problem: str) -> RowGroup:
    return RowGroup(f"row {row.line}", row, [row], problem=f"row {row.line} {problem}.")


def _is_true(cells: Mapping[str, str], key: str) -> bool | None:
    return BOOLEANS.get(normalize_word(cells.get(key, "")))


def _create_option_reader(feed_rows: FeedRows) -> Callable[[Row, Row], None]:
    """A function that moves a row's option values to the fields that a second row names."""
    numbers = range(formats.MAX_OPTION_COUNT, 0, -1)  # The first option for a field wins.
    pairs = [(f"option{n}_name", f"option{n}_value") for n in numbers]
    pairs = [pair for pair in pairs if pair[1] in feed_rows.headings]

    @cache
    def get_option_key(name: str) -> str:
        name = feed_rows.mapping.values.get("option", {}).get(normalize_word(name), name)
        return formats.find_option_field(name) or get_extra_key(name)

    def read_options(row: Row, naming_row: Row) -> None:
        for name_key, value_key in pairs:
            value = row.cells.get(value_key)
            name = row.cells.get(name_key) or naming_row.cells.get(name_key)
            if name and value and value != "Default Title":  # Shopify's word for no options
                key = get_option_key(name)
                if meanings := feed_rows.mapping.values.get(key):
                    value = meanings.get(normalize_word(value), value)
                row.cells[key] = value

    return read_options


def _read_shopify(feed_rows: FeedRows) -> Iterator[RowGroup]:
    """A handle's first row describes the product. Each row may add a variant and a photo."""
    read_options = _create_option_reader(feed_rows)
    has_tracker = "tracker" in feed_rows.headings
    handles: dict[str, list[Row]] = {}
    for row in feed_rows.rows:
        if handle := row.cells.get("group"):
            handles.setdefault(handle, []).append(row)
        else:
            yield _reject_row(row, "has no handle")
    for handle, rows in handles.items():
        parent = next((row for row in rows if "title" in row.cells), rows[0])
        image = next((row.cells["image"] for row in rows if "image" in row.cells), None)
        variants = []
        for row in rows:
            cells = row.cells
            if "price" in cells or "option1_value" in cells or "stock" in cells:
                variants.append(row)
            read_options(row, parent)
            if has_tracker and "tracker" not in cells and "stock" in cells:
                del cells["stock"]
                cells["in_stock"] = "yes"  # Its stock is not counted.
            if "sku" in cells:  # The exporter protects digits from spreadsheets with an apostrophe.
                cells["sku"] = cells["sku"].removeprefix("'")
            cells.pop("image", None)  # The gallery's order is unrelated to the variants'.
        if image:
            parent.cells["gallery_image"] = image
        is_gift_card = _is_true(parent.cells, "gift_card")
        yield RowGroup(handle, parent, variants or [parent], _NOT_CLOTHES if is_gift_card else "")


def _split_woocommerce_list(cell: str) -> list[str]:
    """Values are separated by commas, and a comma inside one has a backslash before it."""
    values = re.split(r"(?<!\\),(?!5\b)", cell)
    return [value.strip().replace("\\,", ",") for value in values]


def _read_woocommerce(feed_rows: FeedRows) -> Iterator[RowGroup]:
    """A variation names its parent by SKU, or as `id:` and the parent's post ID."""
    read_options = _create_option_reader(feed_rows)
    list_keys = [key for key in feed_rows.headings if key.endswith("_value")]
    groups: dict[str, RowGroup] = {}
    references: dict[str, RowGroup] = {}
    for row in feed_rows.rows:
        cells = row.cells
        for key in list_keys:
            if "," in cells.get(key, ""):
                cells[key] = "|".join(_split_woocommerce_list(cells[key]))
        if "image" in cells:
            cells["image"] = cells["image"].partition(", ")[0]
        if "category" in cells:
            cells["category"] = cells["category"].replace("\\,", ",")
        if "parent" in cells:
            continue
        read_options(row, row)
        if not (product_id := cells.get("id") or cells.get("post_id")):
            yield _reject_row(row, "has neither a SKU nor an ID")
        elif product_id in groups:
            yield _reject_duplicate(row, product_id, groups[product_id].parent or row)
        else:
            groups[product_id] = references[product_id] = RowGroup(product_id, row, [])
            references[f"id:{cells.get('post_id') or cells.get('+id')}"] = groups[product_id]
    for row in feed_rows.rows:
        if reference := row.cells.get("parent"):
            if (group := references.get(reference)) and group.parent:
                read_options(row, group.parent)
                group.variants.append(row)
            else:
                yield _reject_row(
                    row, f"names the parent {quote_cell(reference)}, which is missing"
                )
    for group in groups.values():
        yield _apply_product_type(group)


def _apply_product_type(group: RowGroup) -> RowGroup:
    """Handle a WooCommerce or Magento product that has no variants."""
    if group.parent and not group.variants:
        group.variants = [group.parent]
        types = set(re.findall(r"\w+", group.parent.get_text("product_type").casefold()))
        if types & {"virtual", "downloadable", "giftcard"}:
            group.exclusion = _NOT_CLOTHES
        elif types & {"grouped", "bundle"}:
            group.exclusion = _SET
        elif types & {"variable", "configurable"} and "price" not in group.parent.cells:
            group.problem = (
                f"row {group.parent.line} has no price, and none of its variants is here."
            )
    return group


def _reject_duplicate(row: Row, product_id: str, first_row: Row) -> RowGroup:
    return _reject_row(
        row, f"has the id {quote_cell(product_id)}, which row {first_row.line} already has"
    )


def _unpack_attributes(text: str) -> dict[str, str]:
    """The fields, and the SKU, in a Magento cell such as `sku=a,size=M,color=Red`."""
    fields = {}
    for part in re.split(r",(?=\w+=)", text):
        name, _, value = part.partition("=")
        field = "sku" if name == "sku" else formats.find_option_field(name)
        if field and value:
            fields[field] = value.replace('"', "").strip()
    return fields


def _normalize_magento_row(cells: dict[str, str]) -> None:
    if packed := cells.pop("packed_attributes", None):
        cells |= _unpack_attributes(packed) | cells
    if image := cells.get("image") or cells.get("small_image"):
        cells["image"] = image.lstrip("/")  # It is relative to `catalog/product` all the same.
    if _is_true(cells, "default_oversells"):
        cells.pop("oversells", None)
    if _is_true(cells, "manage_stock") is False and not _is_true(cells, "default_manage_stock"):
        cells.pop("stock", None)
        cells["in_stock"] = "yes"


def _read_magento(feed_rows: FeedRows) -> Iterator[RowGroup]:
    """A configurable or grouped product lists the SKUs of its children."""
    visibility_key = next((key for key in feed_rows.headings if key.startswith("status:")), "")
    rows: dict[str, Row] = {}
    # A row with a store view translates the row without one.
    for row in sorted(feed_rows.rows, key=lambda row: "store_view" in row.cells):
        if not (sku := row.cells.get("id")):
            yield _reject_row(row, "has no sku")
        elif sku not in rows:
            rows[sku] = row
            _normalize_magento_row(row.cells)
        elif "store_view" not in row.cells:
            yield _reject_duplicate(row, sku, rows[sku])
    children: dict[str, list[Row]] = {}
    for sku, row in rows.items():
        for variation in filter(None, row.get_text("variations").split("|")):
            options = _unpack_attributes(variation)
            if child := rows.get(normalize_unicode(options.pop("sku", ""))):
                child.cells.update(options)
                children.setdefault(sku, []).append(child)
        for member in filter(None, row.get_text("associated_skus").split(",")):
            child = rows.get(normalize_unicode(member.partition("=")[0].strip()))
            if child and child.get_text(visibility_key) == "hidden":  # Others are sold alone.
                children.setdefault(sku, []).append(child)
    child_lines = set()
    for sku, variants in children.items():
        for child in variants:
            child_lines.add(child.line)
            child.cells.pop(visibility_key, None)  # It is visible through its parent.
            if _is_true(rows[sku].cells, "in_stock") is False:
                child.cells["in_stock"] = "no"
    for sku, row in rows.items():
        if row.line not in child_lines:
            yield _apply_product_type(RowGroup(sku, row, children.get(sku, [])))


def _derive_id(image: str) -> str:
    """The photo's file name without its extension."""
    path = remove_url_secrets(get_first_image(image)).replace("\\", "/")
    return normalize_unicode(PurePosixPath(path).stem)


def _is_variant_of(row: Row, earlier_rows: Sequence[Row]) -> bool:
    """Whether `row` adds to the product that has its id, or is another product by mistake."""

    def has_difference(other: Row, *keys: str) -> bool:
        return any(row.cells.get(key) != other.cells.get(key) for key in keys)

    first = earlier_rows[0]
    keys = ["title", "category"] + (
        [] if has_difference(first, "colour", *_OPTION_KEYS) else ["image"]
    )
    if has_difference(first, *(key for key in keys if key in row.cells and key in first.cells)):
        return False
    for other in earlier_rows[-_MAX_COMPARED_ROWS:]:
        if not has_difference(other, "size", "colour", "sku", *_OPTION_KEYS):
            return not has_difference(other, "price", "sale_price")
    return True


def _read_flat_rows(feed_rows: FeedRows) -> Iterator[RowGroup]:
    """Google, Meta and sheets: each row is a whole variant, with an id and perhaps a group."""
    read_options = _create_option_reader(feed_rows)
    groups: dict[str, list[Row]] = {}
    rows_by_id: dict[str, list[Row]] = {}
    for row in feed_rows.rows:
        cells = row.cells
        if "sale_dates" in cells:
            dates = zip(
                ("sale_from", "sale_until"), cells["sale_dates"].split("/", 1), strict=False
            )
            cells.update((key, date.strip()) for key, date in dates if date.strip())
        if cells.get("category", "").isdigit() and feed_rows.format is not formats.SHEET:
            del cells["category"]  # a number of Meta's own taxonomy
        row_id = cells.get("id")
        if not (product_id := cells.get("group") or row_id or _derive_id(row.get_text("image"))):
            yield RowGroup(f"row {row.line}", row, [row], "a row without an id or a photo")
            continue
        has_own_id = row_id or "group" not in cells
        same_id = rows_by_id.setdefault(row_id or product_id, []) if has_own_id else []
        if same_id and len(same_id[0].cells) > 2 and cells.keys() == {"id", "image"}:
            continue  # a further photo
        if same_id and not _is_variant_of(row, same_id):
            yield _reject_duplicate(row, row_id or product_id, same_id[0])
            continue
        same_id.append(row)
        rows = groups.setdefault(product_id, [])
        rows.append(row)
        read_options(row, rows[0])
    for product_id, rows in groups.items():
        yield RowGroup(product_id, None, rows)


_READERS = {
    formats.SHOPIFY.name: _read_shopify,
    formats.WOOCOMMERCE.name: _read_woocommerce,
    formats.MAGENTO.name: _read_magento,
}
