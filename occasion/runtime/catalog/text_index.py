"""Tokenizes and stems text, and finds phrases in a catalogue's column."""

import re
import unicodedata
from array import array
from collections.abc import Iterable
from functools import lru_cache

import numpy as np

from occasion.runtime.support.arrays import Bools

Key = tuple[str, ...]  # the stems of a phrase
_SEPARATOR_ID = -1  # ends each row, so that no phrase spans two
# Accents, possessives and contractions, and the gap in "t-shirt".
_DROPPED = re.compile(r"[\u0300-\u036f]|['’](s|m|d|re|ve|ll)\b|(?<=\bt)[- ](?=shirt)")


def normalize_text(text: str) -> str:
    return _DROPPED.sub("", unicodedata.normalize("NFKD", text).casefold())


def split_tokens(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", normalize_text(text))


@lru_cache(maxsize=2**16)
def stem_word(word: str) -> str:
    import snowballstemmer  # type: ignore[import-untyped]

    if word in ("shorts", "tights", "flats", "glasses"):  # not "short sleeves"
        return word
    if word.endswith(("ed", "ing", "ings")):  # "Coated" is not "coat", nor "leggings" "leg".
        return word.removesuffix("s")
    # A stemmer has state, so threads cannot share one.
    return str(snowballstemmer.stemmer("english").stemWord(word))


def build_key(phrase: str) -> Key:
    return tuple(map(stem_word, split_tokens(phrase)))


class TextIndex:
    """One cell per row, stored as a single array of stem ids."""

    def __init__(self, cells: Iterable[str]) -> None:
        self._stem_ids: dict[str, int] = {}
        self.words: dict[str, int] = {}  # each token as written, with the id of its stem
        token_ids = array("i")
        for cell in cells:
            for word in split_tokens(cell):
                if word not in self.words:
                    stem = stem_word(word)
                    self.words[word] = self._stem_ids.setdefault(stem, len(self._stem_ids))
                token_ids.append(self.words[word])
            token_ids.append(_SEPARATOR_ID)
        self._token_ids = np.array(token_ids, np.int32)
        self._row_ends = np.flatnonzero(self._token_ids == _SEPARATOR_ID)

    def has_stem(self, stem: str) -> bool:
        return stem in self._stem_ids

    def find_rows(self, key: Key) -> Bools:
        found = np.zeros(len(self._row_ends), bool)
        if all(map(self.has_stem, key)):
            offsets = np.flatnonzero(self._token_ids == self._stem_ids[key[0]])
            for stem in key[1:]:
                offsets = offsets[self._token_ids[offsets + 1] == self._stem_ids[stem]] + 1
            found[self._row_ends.searchsorted(offsets)] = True
        return found
