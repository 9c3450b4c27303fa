"""Sizes as shops write them: letters, words, lists, ranges and decimal commas."""

import re

from occasion.runtime.support.directories import normalize_unicode

ONE_SIZE = "onesize"
_LETTER_SIZES = ["xxxs", "xxs", "xs", "s", "m", *("x" * count + "l" for count in range(7))]
_WORDS = {"extra": "x", "small": "s", "medium": "m", "med": "m", "large": "l"}
_ONE_SIZE_NAMES = re.compile(
    r"onesize(fits(all|most))?|os|osfa|free(size)?|tu|(taille|talla|taglia|tamanho)?(unique|[uú]nic[ao])"
    r"|einheitsgrösse"
)
# In `4,5,6` the commas separate, and in `38,5` or `4,5` they do not.
_DECIMAL_COMMA = re.compile(r"(?<=\d\d),(?=5(?!\d))|(?<=(?<![\d,])\d),(?=5(?!\d|,\d))")
_SEPARATOR = re.compile(r"[|,;()]|(?<!\d [12])/|/(?![23]\b)")  # but not that of `38 2/3`
_SIZE_SYSTEM = re.compile(r"^(eur?|uk|us|fr|it|de|size) ?|(?<=\d) ?(eur?|uk|us|fr|it|de)$")
_WAIST_SIZE = re.compile(r"w? ?(\d\d) ?(?:w|in|\")?(?:(?: ?[x/] ?| |(?=l))l? ?(\d\d) ?l?)?")
# The lowest US and the highest UK dress size that a letter may stand for.
_DRESS_NUMBERS = {
    **{"xxxs": (0, 4), "xxs": (0, 6), "xs": (0, 8), "s": (2, 10)},
    **{"m": (6, 14), "l": (10, 18), "xl": (14, 22), "xxl": (16, 22)},
}
_MAX_RANGE_LENGTH = 20
_MAX_SMALL_NUMBER = 22  # of UK and US dresses and shoes. Waist and European sizes are larger.


def replace_decimal_commas(cell: str) -> str:
    return _DECIMAL_COMMA.sub(".", cell) if ",5" in cell else cell


def normalize_size(size: str) -> str:
    """One spelling for `2XL` and `XX-Large`, and for `38,5` and `38.50`. 00 is not 0."""
    text = " ".join(replace_decimal_commas(normalize_unicode(size)).casefold().split())
    if re.fullmatch(r"\d+\.\d+", text):
        return f"{float(text):g}"
    if (waist := _WAIST_SIZE.fullmatch(text)) and re.search(r'[wlx"]|in', text):
        return "/".join(filter(None, waist.groups()))
    compact = re.sub(r"[ -]", "", text)
    if _ONE_SIZE_NAMES.fullmatch(compact):
        return ONE_SIZE
    letters = re.sub("|".join(_WORDS), lambda word: _WORDS[word[0]], compact)
    letters = re.sub(r"^([2-6])x(?=[sl]?$)", lambda count: "x" * int(count[1]), letters)
    letters += "l" if re.fullmatch(r"xx+", letters) else ""
    return letters if letters in _LETTER_SIZES else text


def expand_sizes(cell: str) -> set[str]:
    """Each normalised size that `cell` stands for: `S-L` holds M, and `EU 38` holds 38."""
    sizes = set(map(normalize_size, (cell, *cell.split("|"))))
    for part in filter(str.strip, _SEPARATOR.split(replace_decimal_commas(cell))):
        if waist := _WAIST_SIZE.fullmatch(part.strip().casefold()):
            sizes.add(waist[1])
        size = normalize_size(part)
        bare_size = normalize_size(_SIZE_SYSTEM.sub("", size))
        sizes |= {size, bare_size, *_expand_range(bare_size)}
    return sizes


def may_convert(size: str, other: str) -> bool:
    """Whether some chart makes two garment sizes of different systems equal, or none applies."""
    for letter, number in ((size, other), (other, size)):
        if letter in _LETTER_SIZES and get_size_system(number) == "small numbers":
            low, high = _DRESS_NUMBERS.get(letter, (_MAX_SMALL_NUMBER, _MAX_SMALL_NUMBER))
            return low <= int(re.findall(r"\d+", number)[0]) <= high
    return True


def get_size_system(size: str) -> str:
    """The system of a normalised size, or "" if it has none that is known."""
    if size in _LETTER_SIZES:
        return "letters"
    if number := re.fullmatch(r"(\d+)(\.\d+| [12]/[23]|/\d\d)?", _SIZE_SYSTEM.sub("", size)):
        return "small numbers" if int(number[1]) <= _MAX_SMALL_NUMBER else "large numbers"
    return ""


def _expand_range(text: str) -> list[str]:
    """The ends of a range, and the sizes between them."""
    splits = [(text[: m.start()], text[m.end() :]) for m in re.finditer(r"[-–]| to ", text[:40])]
    for first, last in ((normalize_size(a), normalize_size(b)) for a, b in splits):
        if first in _LETTER_SIZES and last in _LETTER_SIZES:
            between = _LETTER_SIZES[_LETTER_SIZES.index(first) : _LETTER_SIZES.index(last)]
            return [first, *between, last]
        if re.fullmatch(r"\d+(\.5)? \d+(\.5)?", f"{first} {last}"):
            low, high = float(first), float(last)
            numbers = (
                range(int(low) + 1, int(high + 0.5)) if high - low <= _MAX_RANGE_LENGTH else ()
            )
            return [first, *map(str, numbers), last]
    return []
