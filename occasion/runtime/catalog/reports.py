"""Writes recommendations as JSON lines, CSV, or an HTML sheet to review."""

import base64
import csv
import json
from collections import Counter
from collections.abc import Callable
from html import escape
from pathlib import Path
from typing import Any, TextIO

from occasion.runtime.catalog.catalog import PUBLIC_COLUMNS
from occasion.runtime.catalog.suggestions import Look, Recommendation
from occasion.runtime.errors import OccasionError
from occasion.runtime.result import ResultItem
from occasion.runtime.support.files import require_replaceable
from occasion.runtime.support.table import escape_formula

_CSV_COLUMNS = (
    *("id", "look", "item_id", "category", "name", "title", "price"),
    *("total", "score", "occasion", "department", "missing_categories"),
)
_MAX_SHEET_PRODUCTS = 500
_HTML_START = '<!doctype html><meta charset="utf-8"><meta name="generator" content="occasion">'
_STYLE = """
body { font: 14px system-ui, sans-serif; margin: 2em; background: #f6f3ee; color: #22201d }
section { content-visibility: auto; contain-intrinsic-size: auto 600px; border-top: 1px solid #ccc }
ul { display: flex; flex-wrap: wrap; gap: 10px; list-style: none; padding: 0 }
li { width: 120px; overflow-wrap: anywhere; font-size: 12px }
li i { display: block; height: 150px; background: white center / contain no-repeat }
small { display: block; color: #655f58 }
"""


def _get_attributes(item: ResultItem) -> dict[str, str]:
    return getattr(item, "attributes", {})


class Summary:
    def __init__(self) -> None:
        self.product_count = self.covered_count = self.look_count = 0
        self.uses: Counter[str | None] = Counter()

    def add(self, recommendation: Recommendation) -> None:
        self.product_count += 1
        self.covered_count += bool(recommendation.looks)
        self.look_count += len(recommendation.looks)
        self.uses.update(item.id for look in recommendation.looks for item in look.items)

    def format_text(self) -> str:
        text = f"{self.look_count} looks for {self.covered_count} of {self.product_count} products."
        for item_id, count in self.uses.most_common(1):
            text += f" The most frequent product, {item_id}, is in {count / self.look_count:.1%}."
        return text


class Writer:
    signature: str  # Every file of this format starts with it.

    def __init__(self, stream: TextIO, find_picture: Callable[[str], bytes | None]) -> None:
        self._stream = stream
        self._find_picture = find_picture

    def write(self, recommendation: Recommendation) -> None:
        raise NotImplementedError

    def finish(self, summary: str) -> None:
        """Called after the last recommendation."""


class JsonWriter(Writer):
    """The lines are for publishing, so they have no photo path and no private column."""

    signature = '{"looks": ['

    def write(self, recommendation: Recommendation) -> None:
        line = {
            "looks": list(map(self._convert_look, recommendation.looks)),
            "id": recommendation.id,
        }
        self._stream.write(json.dumps(line, allow_nan=False) + "\n")

    @staticmethod
    def _convert_look(look: Look) -> dict[str, Any]:
        fields = look.to_dict()
        del fields["result"]["items"]
        for item in fields["items"]:
            item["source"] = None
            item["attributes"] = {
                name: value
                for name, value in item["attributes"].items()
                if name in PUBLIC_COLUMNS and name != "description"
            }
        return fields


class CsvWriter(Writer):
    """One row for each piece of each look."""

    signature = ",".join(_CSV_COLUMNS)

    def __init__(self, stream: TextIO, find_picture: Callable[[str], bytes | None]) -> None:
        super().__init__(stream, find_picture)
        self._writer = csv.writer(stream)
        self._writer.writerow(_CSV_COLUMNS)

    def write(self, recommendation: Recommendation) -> None:
        for rank, look in enumerate(recommendation.looks, start=1):
            for item in look.items:
                attributes = _get_attributes(item)
                cells = (
                    *(recommendation.id, str(rank), item.id, item.category, item.name),
                    *(attributes.get("title"), attributes.get("price"), format_total(look)),
                    *(f"{look.score:.3f}", look.result.occasion, look.department),
                    "|".join(look.missing_categories),
                )
                self._writer.writerow(escape_formula(cell or "") for cell in cells)


class HtmlWriter(Writer):
    """One file without scripts, which holds each picture once. A large catalogue is sampled."""

    signature = _HTML_START

    def __init__(self, stream: TextIO, find_picture: Callable[[str], bytes | None]) -> None:
        super().__init__(stream, find_picture)
        self._sample: list[Recommendation] = []
        self._count, self._stride = 0, 1
        self._picture_numbers: dict[str, int] = {}

    def write(self, recommendation: Recommendation) -> None:
        if self._count % self._stride == 0:
            self._sample.append(recommendation)
        self._count += 1
        if len(self._sample) > _MAX_SHEET_PRODUCTS:
            self._sample, self._stride = self._sample[::2], 2 * self._stride

    def finish(self, summary: str) -> None:
        if self._stride > 1:
            summary += f" This sheet shows one product in {self._stride}."
        sections = "\n".join(map(self._format_section, self._sample))
        self._stream.write(f"{_HTML_START}\n<title>Looks to review</title><style>{_STYLE}")
        for item_id, number in self._picture_numbers.items():
            if picture := self._find_picture(item_id):
                url = f"data:image/jpeg;base64,{base64.b64encode(picture).decode()}"
                self._stream.write(f"li .p{number} {{ background-image: url({url}) }}\n")
        self._stream.write(
            f"</style><h1>Looks to review</h1><p>{escape(summary)}</p>\n{sections}\n"
        )

    def _format_section(self, recommendation: Recommendation) -> str:
        body = "".join(map(self._format_look, recommendation.looks))
        if not body:
            body = f"<p>No look.</p><ul><li>{self._format_picture(recommendation.id)}</li></ul>"
        return f"<section><h2>{escape(recommendation.id)}</h2>{body}</section>"

    def _format_picture(self, item_id: str) -> str:
        number = self._picture_numbers.setdefault(item_id, len(self._picture_numbers))
        return f'<i class="p{number}"></i>'

    def _format_look(self, look: Look) -> str:
        tiles = []
        for item in look.items:
            attributes = _get_attributes(item)
            title = escape(attributes.get("title") or str(item.name))
            detail = escape(f"{item.id} {attributes.get('price', '')}")
            tiles.append(
                f"<li>{self._format_picture(str(item.id))}{title}<small>{detail}</small></li>"
            )
        caption = " ".join([look.result.answer, *list_look_remarks(look)])
        return f"<p>{escape(caption)}</p><ul>{''.join(tiles)}</ul>"


_WRITERS: dict[str, type[Writer]] = {
    ".jsonl": JsonWriter,
    ".json": JsonWriter,
    ".ndjson": JsonWriter,
    ".csv": CsvWriter,
    ".html": HtmlWriter,
}


def select_writer(path: Path, as_json: bool) -> type[Writer]:
    """The suffix decides, and otherwise `as_json`. Raise unless `path` may be replaced."""
    writer = _WRITERS.get(path.suffix.lower(), JsonWriter if as_json else None)
    if writer is None:
        raise OccasionError(f"Cannot write looks to {path}. End the name in .jsonl, .csv or .html.")

    def is_own(existing: Path) -> bool:
        with existing.open("rb") as file:
            return file.read(len(writer.signature)) == writer.signature.encode()

    require_replaceable(path, is_own, "file of looks")
    return writer


def format_total(look: Look) -> str:
    return "" if look.total is None else f"{look.total:.3f}".removesuffix("0")


def list_look_remarks(look: Look) -> list[str]:
    """Sentences on a look's total, its missing categories and its notes."""
    remarks = [] if look.total is None else [f"Total: {format_total(look)}."]
    if look.missing_categories:
        remarks.append(f"Not on offer: {', '.join(look.missing_categories)}.")
    return remarks + [note.text for note in look.notes]
