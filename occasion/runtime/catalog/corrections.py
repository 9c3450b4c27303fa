"""The owner's corrections, which outrank what a feed and a photo say of a product."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from occasion.runtime.catalog.feeds.products import Feed, FeedProduct
from occasion.runtime.catalog.feeds.values import quote_cell
from occasion.runtime.errors import OccasionError
from occasion.runtime.model.manifest import Labels
from occasion.runtime.model.statements import STATED_FIELDS, parse_statement
from occasion.runtime.support.directories import normalize_unicode
from occasion.runtime.support.files import PathLike
from occasion.runtime.support.table import normalize_heading, read_table, require_id

WITHDRAWN = "auto"
Values = dict[str, str]  # by field
Corrections = dict[str, Values]  # by id, the latest last
CorrectionsSource = PathLike | Mapping[str, Mapping[str, str | None] | None] | None
_ID_HEADINGS = ("id", "item_id", "product_id", "sku", "handle")
_FIELD_ALIASES = {"color": "colour", "gender": "department"}
_IGNORED_HEADINGS = (*_ID_HEADINGS, "title", "name", "image", "photo", "note", "notes", "comment")


def merge_corrections(
    stored: Corrections, source: CorrectionsSource, feed: Feed, labels: Labels
) -> Corrections:
    """Add the corrections in `source`. An unknown id, field or value raises."""
    if source is None:
        return stored
    known_ids = {*stored, *feed.draft_ids, *feed.unpublished, *feed.withheld}
    known_ids.update(*map(_list_ids, feed.products))
    merged = dict(stored)
    given: Corrections = {}
    for location, item_id, cells in _read_rows(source):
        try:
            if not (values := _parse_values(cells, labels)):
                continue
            if item_id not in known_ids:
                raise OccasionError(f"No product has the id {quote_cell(item_id)}.")
            earlier = given.setdefault(item_id, values)
            if repeated := [
                name for name in values if earlier.get(name) not in (None, values[name])
            ]:
                raise OccasionError(f"An earlier row gives {item_id} another {repeated[0]}.")
            earlier |= values
            _parse_values(earlier, labels)
        except OccasionError as error:
            raise OccasionError(f"{location}: {error} Nothing was changed.") from None
        merged[item_id] = _merge_values(merged.pop(item_id, {}), values, labels)
    return merged


def _read_rows(source: CorrectionsSource) -> list[tuple[str, str, Mapping[str, str | None]]]:
    """Each correction's location for messages, its id and its cells."""
    if isinstance(source, Mapping):
        withdrawn = dict.fromkeys(STATED_FIELDS)
        return [
            (f"corrections[{key!r}]", normalize_unicode(str(key)), withdrawn if c is None else c)
            for key, c in source.items()
        ]
    if not isinstance(source, str | Path):
        raise OccasionError(f"corrections must be a path or a dict, not {type(source).__name__}.")
    rows: list[tuple[str, str, Mapping[str, str | None]]] = []
    for row in read_table(path := Path(source), any_of=_ID_HEADINGS):
        heading = next((name for name in _ID_HEADINGS if name in row.cells), "")
        cells = {name: cell for name, cell in row.cells.items() if name not in _IGNORED_HEADINGS}
        rows.append((f"{path}, row {row.line}", require_id(path, row, heading), cells))
    return rows


def _parse_values(cells: Mapping[str, str | None], labels: Labels) -> Values:
    if not isinstance(cells, Mapping):
        raise OccasionError(f"Expected a dict such as {{'kind': 'skirt'}}, not {cells!r}.")
    values = {}
    for heading, cell in cells.items():
        name = normalize_heading(str(heading))
        if (name := _FIELD_ALIASES.get(name, name)) not in STATED_FIELDS:
            raise OccasionError(
                f"{heading!r} cannot be corrected. The fields are: {', '.join(STATED_FIELDS)}."
            )
        if text := WITHDRAWN if cell is None else str(cell).strip().casefold():
            values[name] = text
    parse_statement(labels, **_drop_withdrawn(values))
    return values


def _drop_withdrawn(values: Values) -> Values:
    return {name: value for name, value in values.items() if value != WITHDRAWN}


def _merge_values(older: Values, newer: Values, labels: Labels) -> Values:
    """A newer kind replaces an older category that contradicts it, and the reverse."""
    try:
        return _parse_values(older | newer, labels)
    except OccasionError:
        return older | {"category": WITHDRAWN, "kind": WITHDRAWN} | newer


def _list_ids(product: FeedProduct) -> set[str]:
    skus = normalize_unicode(product.attributes.get("skus", "")).split("|")
    return {product.id, product.group_id, *skus} - {""}


def apply_corrections(
    corrections: Corrections, products: Sequence[FeedProduct], labels: Labels
) -> tuple[list[str], list[str]]:
    """Change `products` in place. Return the corrected ids, and messages for invalid values."""
    corrected_ids, messages = [], []
    positions = {item_id: position for position, item_id in enumerate(corrections)}
    for product in products if corrections else ():
        values: Values = {}
        for item_id in sorted(_list_ids(product) & positions.keys(), key=positions.__getitem__):
            values = _merge_values(values, corrections[item_id], labels)
        if not (values := _drop_withdrawn(values)):
            continue
        try:
            statement = parse_statement(labels, **values)
        except OccasionError as error:  # It was valid for another model.
            messages.append(f"The correction of {product.id} is not applied. {error}")
            continue
        previous, product.statement = product.statement, statement.override(product.statement)
        # Shoppers see the attributes, and filters and rules read them.
        for name, chosen in (("colour", statement.colours), ("department", statement.departments)):
            if chosen and (name in product.attributes or name == "department"):
                product.attributes[name] = "|".join(chosen)
        if statement.kinds or product.statement.kinds != previous.kinds:
            product.attributes.pop("wear", None)
            product.attributes.pop("kind", None)
        corrected_ids.append(product.id)
    return corrected_ids, messages
