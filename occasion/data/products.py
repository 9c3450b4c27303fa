"""Product tables: an `items.csv`, or a directory of photos."""

from dataclasses import dataclass, field
from pathlib import Path

from occasion.runtime.errors import OccasionError
from occasion.runtime.model.labels import normalize_label
from occasion.runtime.support.directories import (
    find_table,
    list_photos_by_id,
    normalize_unicode,
    resolve_listed_path,
)
from occasion.runtime.support.table import Row, read_table, require_id

PRODUCT_COLUMNS = ("item_id", "image", "category", "description")


@dataclass(frozen=True, slots=True)
class Product:
    id: str
    image: Path | None
    category: str | None = None
    description: str = ""
    attributes: dict[str, str] = field(default_factory=dict)
    line: int | None = None


def get_product_table_path(source: Path) -> Path:
    """Return the `items.csv` in `source` if there is one, otherwise `source`."""
    return find_table(source, "items") or source


def resolve_path_cell(directory: Path, row: Row, column: str) -> Path | None:
    text = row.get_text(column)
    return resolve_listed_path(directory, text) if text else None


def read_products(source: Path) -> list[Product]:
    """Read a table, or a directory in which each photo's id is its path without the extension."""
    source = get_product_table_path(source)
    if source.is_dir():
        return [Product(item, path) for item, path in list_photos_by_id(source)]
    if not source.exists():
        raise OccasionError(f"{source} does not exist. Name a folder of photos or an items.csv.")
    directory = source.parent
    return [_parse_product(source, directory, row) for row in read_table(source, "image")]


def _parse_product(table_path: Path, directory: Path, row: Row) -> Product:
    image = resolve_path_cell(directory, row, "image")
    return Product(
        id=require_id(table_path, row, "item_id") or normalize_unicode(image.stem if image else ""),
        image=image,
        category=normalize_label(row.get_text("category")) or None,
        description=row.get_text("description"),
        attributes={k: v for k, v in row.cells.items() if k not in PRODUCT_COLUMNS},
        line=row.line,
    )
