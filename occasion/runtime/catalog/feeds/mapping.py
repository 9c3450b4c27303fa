"""`--column` and `--value`: how the owner says what a feed's headings and words mean."""

import re
from collections.abc import Iterable, Mapping

from pydantic import BaseModel, ConfigDict

from occasion.runtime.catalog.feeds import values as parsers
from occasion.runtime.errors import OccasionError
from occasion.runtime.support.table import normalize_heading

FIELDS = (
    *("id", "image", "title", "description", "category", "kind", "taxonomy", "tags", "link"),
    *("price", "sale_price", "sale_from", "sale_until", "stock", "in_stock"),
    *("published", "status", "hidden", "size", "colour", "department", "age_group"),
    *("brand", "material", "pattern", "fit", "season", "group", "parent", "sku"),
    "variant_image",
    *(f"option{number}_{part}" for number in (1, 2, 3) for part in ("name", "value")),
)
_FIELD_ALIASES = {
    "photo": "image",
    "name": "title",
    "color": "colour",
    "gender": "department",
    "quantity": "stock",
    "availability": "in_stock",
    "visibility": "published",
    "active": "published",
    "url": "link",
}


class FeedMapping(BaseModel):
    model_config = ConfigDict(frozen=True)

    columns: dict[str, str] = {}  # field: heading, which is empty if the field must not be read
    values: dict[str, dict[str, str]] = {}  # field: {word: meaning}

    @classmethod
    def create(
        cls,
        columns: Mapping[str, str] | None = None,
        values: Mapping[str, Mapping[str, str]] | None = None,
    ) -> "FeedMapping":
        meanings: dict[str, dict[str, str]] = {}
        for name, words in (values or {}).items():
            field = _resolve_field(name, (*FIELDS, "option"))
            for word, meaning in words.items():
                text = str(meaning).strip()
                _validate_meaning(field, text)
                meanings.setdefault(field, {})[parsers.normalize_word(str(word))] = text
        headings = {
            _resolve_field(name, FIELDS): heading.strip()
            for name, heading in (columns or {}).items()
        }
        return cls(columns=headings, values=meanings)

    @classmethod
    def parse_options(cls, columns: Iterable[str], values: Iterable[str]) -> "FeedMapping":
        headings = {}
        for option in columns:
            field, separator, headings[field] = option.partition("=")
            if not separator:
                raise OccasionError(f"--column {option!r} should look like FIELD=HEADING.")
        meanings: dict[str, dict[str, str]] = {}
        for option in values:
            if not (match := re.fullmatch(r"([^:=]+):(.*)=([^=]+)", option)):
                raise OccasionError(f"--value {option!r} should look like FIELD:WORD=MEANING.")
            meanings.setdefault(match[1], {})[match[2]] = match[3]
        return cls.create(headings, meanings)

    def merge(self, newer: "FeedMapping") -> "FeedMapping":
        values = {
            field: self.values.get(field, {}) | newer.values.get(field, {})
            for field in self.values | newer.values
        }
        return FeedMapping(columns=self.columns | newer.columns, values=values)


def _resolve_field(name: str, fields: tuple[str, ...]) -> str:
    field = _FIELD_ALIASES.get(normalize_heading(name), normalize_heading(name))
    if field not in fields:
        raise OccasionError(f"A feed has no field {name!r}. The fields are: {', '.join(fields)}.")
    return field


def _validate_meaning(field: str, meaning: str) -> None:
    try:
        if field in ("published", "status"):
            parsers.parse_flag(meaning, parsers.VISIBILITIES)
        elif field == "hidden":
            parsers.parse_flag(meaning, parsers.BOOLEANS)
        elif field in ("stock", "in_stock"):
            parsers.parse_stock(meaning)
        elif field in ("price", "sale_price"):
            parsers.parse_price(meaning, has_decimal_point=True)
        elif field in ("sale_from", "sale_until"):
            parsers.parse_date(meaning)
    except parsers.UnknownValueError as error:
        raise OccasionError(f"A value of {field} must mean {error}, not {meaning!r}.") from None
