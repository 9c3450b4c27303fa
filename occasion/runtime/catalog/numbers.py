"""Numbers and prices as people write them."""

import re
from functools import lru_cache

_MACHINE_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d\d?)?", re.IGNORECASE)
# One number, with at most a currency or a unit on each side.
_AMOUNT = re.compile(
    r"(?:from )?(?P<prefix>[^\d+-]{0,6}?) ?(?P<sign>[+-]?)(?P<digits>\d(?:[\d .,'’]*\d)?)"
    r"(?:[.,/]-)? ?(?P<suffix>[^\d+-]{0,6})",
    re.IGNORECASE,
)
_UNGROUPED = re.compile(r"\d+(,\d+)?")
_GROUPED = re.compile(r"\d{1,3}([ .,'’])(\d{2,3}\1)*\d{3}((?!\1)[.,]\d\d?)?")
# "1,250" and "1.250" each have two readings.
AMBIGUOUS_NUMBER = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_THREE_DECIMAL_CURRENCIES = frozenset(["bhd", "jod", "kwd", "omr", "tnd"])
_MAX_LENGTH = 40


@lru_cache(maxsize=256)
def _is_currency(unit: str) -> bool:
    from price_parser import Price

    if re.fullmatch(r"[a-z]{3}|euros?", unit):  # The library lacks some codes of ISO 4217.
        return unit not in ("off", "pct")
    spellings = (unit, unit.upper(), unit.title())
    return unit != "k" and any(Price.fromstring(f"1 {each}").currency for each in spellings)


@lru_cache(maxsize=65536)
def parse_number(text: str, money: bool = False) -> float | None:
    """The one number in `text`, or None. With `money`, 1.250 is 1250 and units are currencies."""
    text = " ".join(text.split())
    if len(text) > _MAX_LENGTH:
        return None
    if _MACHINE_NUMBER.fullmatch(text) and not AMBIGUOUS_NUMBER.fullmatch(text):
        return float(text)
    if not (amount := _AMOUNT.fullmatch(text)) or amount["prefix"] in (".", ","):
        return None
    units = {amount[side].casefold().strip(". ") for side in ("prefix", "suffix")} - {""}
    if money and not all(map(_is_currency, units)):
        return None
    number = _parse_digits(amount["digits"], money, units)
    return -number if number and amount["sign"] == "-" else number


def _parse_digits(digits: str, money: bool, units: set[str]) -> float | None:
    if AMBIGUOUS_NUMBER.fullmatch(digits):
        if "." in digits and units & _THREE_DECIMAL_CURRENCIES:
            return float(digits)
        if not (money or units):
            return None
    elif _MACHINE_NUMBER.fullmatch(digits) or _UNGROUPED.fullmatch(digits):
        return float(digits.replace(",", "."))
    if not _GROUPED.fullmatch(digits):
        return None
    from price_parser import Price

    return Price.fromstring(digits.replace("’", "'")).amount_float
