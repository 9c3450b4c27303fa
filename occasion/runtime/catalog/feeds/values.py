"""Allow-lists and parsers for the cells that decide what is on sale, and at which price."""

import datetime
import html
import re
from functools import lru_cache
from typing import NamedTuple

from occasion.runtime.catalog.numbers import parse_number
from occasion.runtime.support.directories import normalize_unicode

_MAX_DESCRIPTION_LENGTH = 500


class UnknownValueError(ValueError):
    """A cell is on no allow-list. The message says which values are expected."""


class Price(NamedTuple):
    amount: float
    text: str  # as shoppers see it


@lru_cache(maxsize=4096)
def normalize_word(text: str) -> str:
    """One spelling for `In stock`, `in_stock` and `InStock`, and for `1` and `1.0`."""
    if (number := parse_number(text)) is not None and text.strip("+-.,0123456789") == "":
        return f"{number:.15g}"
    return re.sub(r"(?<=\w)[\s_-]+", "", normalize_unicode(text).casefold().strip())


def _build_allow_list(yes: str, no: str) -> dict[str, bool]:
    return {
        normalize_word(word): meaning
        for words, meaning in ((yes, True), (no, False))
        for word in words.split(", ")
    }


BOOLEANS = _build_allow_list(
    "1, yes, y, true, ja, wahr, waar, oui, vrai, sí, si, sì, sim, verdadero, verdadeiro, vero",
    "0, no, n, false, nein, falsch, nee, onwaar, non, faux, não, falso",
)
AVAILABILITIES = BOOLEANS | _build_allow_list(
    "in stock, available, low stock, limited availability",
    "out of stock, not in stock, sold, sold out, unavailable, not available, discontinued, "
    "preorder, backorder, on backorder, available for order, build to order, pending, mark as sold",
)
VISIBILITIES = AVAILABILITIES | _build_allow_list(
    "active, published, publish, visible, enabled, live, online, public, for sale, on sale",
    "-1, draft, archived, hidden, private, unlisted, unpublished, inactive, disabled, deleted, "
    "offline, staging, whitelist only, pending review, proposed, rejected, scheduled, trash",
)
_NO_PRICE = frozenset(["-", "–", "—", "n/a", "none"])


def parse_flag(text: str, allow_list: dict[str, bool]) -> bool:
    if (flag := allow_list.get(normalize_word(text))) is None:
        raise UnknownValueError("yes or no")
    return flag


@lru_cache(maxsize=4096)
def parse_stock(text: str) -> float | bool:
    """A quantity, or whether the product is in stock if the cell holds a word."""
    if re.fullmatch(r"(?i)[>+-]? ?\d[\d\s.,']*(\+|pcs\.?|e\+\d\d?)?", text):
        digits = text.casefold().rstrip("+pcs. ").lstrip("> ")
        if (quantity := parse_number(digits, money=True)) is not None:
            return quantity
    if (flag := AVAILABILITIES.get(normalize_word(text))) is None:
        raise UnknownValueError("a quantity, yes or no")
    return flag


@lru_cache(maxsize=65536)
def parse_price(text: str, has_decimal_point: bool) -> Price | None:
    """None for 0 and for a placeholder. With `has_decimal_point`, 19.990 is not 19990."""
    if text.casefold() in _NO_PRICE:
        return None
    has_long_decimals = re.fullmatch(r"\d+\.\d{3,}" if has_decimal_point else r"\d+\.\d{4,}", text)
    amount = float(text) if has_long_decimals else parse_number(text, money=True)
    if amount is None or amount < 0:
        raise UnknownValueError("a price such as 19.99, or none")
    if has_long_decimals or "e+" in text.casefold():
        text = f"{amount:.4f}".removesuffix("00")
    return Price(amount, text) if amount else None


@lru_cache(maxsize=4096)
def parse_date(text: str) -> dict[str, datetime.date]:
    """The date under each order of day and month in which `text` is valid."""
    text = re.split(r"(?<=\d)(?:T|,? (?=\d\d?:))", text)[0]
    shared = ["%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d.%m.%y", "%d-%b-%y", "%d-%b-%Y"]
    shared += ["%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y"]
    dates = {}
    for order, start in (("day first", "%d/%m/"), ("month first", "%m/%d/")):
        own = [start + "%Y", start + "%y", start.replace("/", "-") + "%Y"]
        for pattern in shared + own:
            try:
                dates[order] = datetime.datetime.strptime(text, pattern).date()
                break
            except ValueError:
                continue
    if not dates:
        raise UnknownValueError("a date such as 2030-12-31")
    return dates


def clean_text(text: str) -> str:
    """Drop control characters, and decode entities that end in `;`, unlike `Salt&notch`."""
    if not text.isprintable():
        text = re.sub(r"\x1b\[[\d;]*m|[\0-\x08\x0e-\x1f\x7f]", "", text)
    return (
        re.sub(r"&#?\w+;", lambda entity: html.unescape(entity[0]), text) if "&" in text else text
    )


_INVISIBLE_MARKUP = re.compile(
    r"<(style|script)\b.*?(?:</\1\s*>|$)|<!--.*?(?:-->|$)"
    r"|</?(?:a|b|i|u|em|font|span|strong|sub|sup)\b[^<>]*>",
    re.IGNORECASE | re.DOTALL,
)
_BLOCK_MARKUP = re.compile(r"<[a-zA-Z/!?][^<>]*>|\\n")  # WooCommerce writes a line break as \n.


def strip_markup(text: str) -> str:
    """The start of the text that a browser would show. Some feeds escape their tags."""
    for _ in range(2):
        if "<" in text or "\\" in text:
            text = _BLOCK_MARKUP.sub(" ", _INVISIBLE_MARKUP.sub("", text))
        text = clean_text(text)
    return " ".join(text.split())[:_MAX_DESCRIPTION_LENGTH]


def remove_url_secrets(text: str) -> str:
    """`text` without the credentials and the query of any URL in it."""
    if "//" not in text:
        return text
    return re.sub(r"(//[^\s?]{0,2000})\?\S*", r"\1", re.sub(r"//\S{0,2000}@", "//", text))


def quote_cell(text: str, max_length: int | None = 60) -> str:
    """A cell as messages show it."""
    return repr(remove_url_secrets(text)[:max_length])
