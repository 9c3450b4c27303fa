"""Names of categories and occasions, and the parsing of user input into them."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Literal
from unicodedata import normalize

from occasion.runtime.errors import OccasionError
from occasion.runtime.support.directories import normalize_unicode

# From head to toe and then the extras: the order in which the Bi-LSTM reads an outfit.
CATEGORIES = ("outerwear", "top", "all-body", "bottom", "shoes", "bag", "jewellery", "accessory")
WEATHERS: tuple[Literal["hot", "mild", "cold"], ...] = ("hot", "mild", "cold")
FLAWS = ("formality", "weather", "colour", "pattern", "department", "style")
DEPARTMENTS = ("men", "women")
WHOLE_PERSON = "whole person"
FRAMINGS = ("one garment", WHOLE_PERSON)

_OCCASION_SYNONYMS = {
    "casual": "everyday, daily, town, shopping, errands",
    "cocktail party": "cocktail, cocktails, gala, formal, evening, reception",
    "dating": "date, date night, first date, dinner, romantic",
    "party": "night out, club, clubbing, birthday, going out",
    "school": "college, university, uni, campus, class",
    "sport": "sports, gym, workout, running, run, training, exercise, fitness, yoga, hiking",
    "wedding guest": "wedding, weddings, ceremony",
    "weekend": "holiday, vacation, beach, leisure, picnic",
    "work": "office, business, interview, job interview, meeting",
}
OCCASION_BY_SYNONYM = {
    word: name for name, words in _OCCASION_SYNONYMS.items() for word in words.split(", ")
}


def _normalize_text(name: str) -> str:
    return re.sub(r"[\s_-]+", " ", normalize("NFKC", name)).strip(" .").casefold()


_CATEGORY_SPELLINGS = {_normalize_text(name): name for name in CATEGORIES}


@lru_cache(maxsize=1024)  # A feed repeats a few words on every row.
def normalize_label(name: str) -> str:
    """One spelling for `Cocktail_Party` and `cocktail party`."""
    return _CATEGORY_SPELLINGS.get(_normalize_text(name), _normalize_text(name))


def get_label_index(name: str, known: Sequence[str], kind: str) -> int:
    normalized = [normalize_label(label) for label in known]
    if isinstance(name, str) and (label := normalize_label(name)) in normalized:
        return normalized.index(label)
    if not known:
        raise OccasionError(f"This model was trained without {kind} labels; leave out {name!r}.")
    raise OccasionError(f"Unknown {kind} {name!r}. Choose from: {', '.join(known)}.")


def get_occasion_index(name: str, known: Sequence[str], dress_codes: Iterable[str] = ()) -> int:
    """A model's own label takes precedence over a synonym. An error also lists `dress_codes`."""
    if isinstance(name, str) and normalize_label(name) not in map(normalize_label, known):
        word = re.sub(r"^(a|an|the) ", "", normalize_label(name))
        occasion = OCCASION_BY_SYNONYM.get(word, word)
        name = occasion if occasion in known else name
    try:
        return get_label_index(name, known, "occasion")
    except OccasionError as error:
        if names := ", ".join(dress_codes):
            raise OccasionError(f"{error} Or give a dress code: {names}.") from None
        raise


def sort_categories(categories: Iterable[str]) -> tuple[str, ...]:
    present = set(categories)
    return (*(c for c in CATEGORIES if c in present), *sorted(present - set(CATEGORIES)))


def split_words(text: str) -> list[str]:
    return re.findall(r"[^\W\d_]+(?:-[^\W\d_]+)*", normalize_unicode(text).casefold())
