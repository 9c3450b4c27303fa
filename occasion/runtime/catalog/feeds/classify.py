"""What a record's words say of the product: category, department, age group and kind of wear."""

import re
from collections.abc import Sequence
from functools import lru_cache

from occasion.runtime.catalog.feeds.records import ProductRecord
from occasion.runtime.model.garment_words import (
    GARMENT_BY_PHRASE,
    Garment,
    find_garment,
    find_listed_garments,
    unite_garments,
)

_ROOT_CATEGORY = re.compile(r"(apparel|clothing) (&|and) accessories")
_AUDIENCE_WORDS = {
    "women": "women womens womenswear female ladies damen femme femmes mujer donna feminino dames",
    "men": "men mens menswear male gents herren homme hommes hombre uomo masculino heren",
    "unisex": "unisex",
    "kids": "kids kidswear children childrens childrenswear boys girls toddler toddlers infant "
    "infants newborn babies baby kinder enfant enfants bébé bebé bebê niños niñas infantil bambini",
}
_AUDIENCE_BY_WORD = {w: name for name, words in _AUDIENCE_WORDS.items() for w in words.split()}
# These name an audience only where they stand alone: "Iron Man Blazer" is not menswear.
_AUDIENCE_BY_LABEL = {"man": "men", "woman": "women", "lady": "women"} | dict.fromkeys(
    ("kid", "child", "boy", "girl"), "kids"
)
_DEPARTMENT_CODES = {"m": "men", "f": "women", "w": "women", "u": "unisex"}
_ADULT_IDIOM = re.compile(
    r"baby[ -]?(tee|t-shirt|doll|blue|pink|alpaca|cashmere|rib|shower)s?\b"
    r"|(it|cool|beach|mean|spice) (girls|boys|kids)|(girls|boys)'? (night|trip|club|weekend|just)"
)
_WORD = re.compile(r"[^\W\d_]+")
_LABEL_FILLERS = frozenset(["s", "for", "and", "gender", "age", "clothing", "clothes", "wear"])
_AGE_SIZE = re.compile(
    r"(\d\d? ?[-–/] ?)?(\d\d? ?(y|t|yrs?|years?|años|anos|ans|jahre|mo|mths|months?|meses|mois)"
    r"|(0|3|6|9|12|18|24|36) ?(?P<months>m))|nb|newborn"
)
_WEAR_PATTERNS = {
    "swimwear": re.compile(
        r"\b(swim(wear|suits?|ming)?|bikinis?(?! briefs)|tankinis?|bathing suits?|bademode"
        r"|maillots? de bain)\b"
    ),
    "nightwear": re.compile(
        r"\b((sleep|night) ?wear|p[ay]jamas?|night(gown|dress|shirt|ie)s?|dressing gowns?"
        r"|bathrobes?|nachtwäsche)\b"
    ),
    "underwear": re.compile(
        r"\b(underwear|lingerie|bras?|bralettes?|briefs|boxers|panties|knickers|shapewear"
        r"|unterwäsche)\b"
    ),
}
_WORN_OUTSIDE = re.compile(r"socks|hosiery|tights|loungewear")
_NOT_HEAD_NOUN = re.compile(r"\bwith\b.*|\w+[- ](style|inspired|friendly)\b")
_CLOTHES = frozenset(["top", "bottom", "all-body", "outerwear"])


def _split_paths(category: str) -> list[list[str]]:
    """The segments of each path in a cell such as `Men > Coats, Sale`, the deepest first."""
    paths = [re.split(r"[>/]", path)[::-1] for path in re.split(r"[,;|]", category.casefold())]
    return [[s.strip() for s in path if not _ROOT_CATEGORY.fullmatch(s.strip())] for path in paths]


def find_shelved_garment(category: str) -> Garment:
    """In each path of a shop's `category`, the deepest segment that names a garment decides."""
    paths = (map(find_listed_garments, path) for path in _split_paths(category))
    return unite_garments(next((g for g in path if g.categories), Garment()) for path in paths)


def _split_audience_words(text: str) -> list[str]:
    return _WORD.findall(_ADULT_IDIOM.sub("idiom", text.casefold().replace("’", "'")))


@lru_cache(maxsize=4096)
def _find_category_audiences(text: str) -> frozenset[str]:
    found = set()
    for segment in (segment for path in _split_paths(text) for segment in path):
        found |= {_AUDIENCE_BY_WORD.get(word) for word in _split_audience_words(segment)}
        found.add(_AUDIENCE_BY_LABEL.get(segment))
    return frozenset(filter(None, found))


@lru_cache(maxsize=4096)
def _find_tag_audiences(tag: str) -> frozenset[str]:
    """A tag counts if it is only a label, as `Boys' shirts` is and `gifts for kids` is not."""
    words = [w for w in _split_audience_words(tag) if w not in _LABEL_FILLERS]
    words = [word for word in words if word not in GARMENT_BY_PHRASE]
    if len(words) == 1 and words[0] in _AUDIENCE_BY_LABEL and tag.casefold().strip() == words[0]:
        return frozenset([_AUDIENCE_BY_LABEL[words[0]]])
    is_label = all(word in _AUDIENCE_BY_WORD for word in words)
    return frozenset(_AUDIENCE_BY_WORD[word] for word in words if is_label)


def _find_title_audiences(title: str) -> set[str]:
    """Words such as `men` and `girls` also occur in names, so their position matters."""
    words = _split_audience_words(title)
    if _AUDIENCE_BY_WORD.keys().isdisjoint(words):
        return set()
    found = set()
    for index, word in enumerate(words):
        is_marked = words[index + 1 : index + 2] == ["s"] or words[index - 1] == "for"
        is_at_edge = index in (0, len(words) - 1)
        if is_marked or is_at_edge or word not in ("men", "women", "boys", "girls", "baby"):
            found.add(_AUDIENCE_BY_WORD.get(word, ""))
    return found - {""}


@lru_cache(maxsize=4096)
def _has_child_sizes(sizes: tuple[str, ...], is_shoe: bool) -> bool:
    """In a shoe's size, the M of 9M is a width and not months."""
    matches = [_AGE_SIZE.fullmatch(size.casefold().strip()) for size in sizes if size]
    return bool(matches) and all(m and not (is_shoe and m["months"]) for m in matches)


def classify_audience(record: ProductRecord, categories: Sequence[str]) -> tuple[str, str]:
    """The department and the age group: from their columns, else categories, tags or title."""
    tags = record.tags.split(",") if record.tags else ()
    stated = _find_category_audiences(record.department)
    shelved = _find_category_audiences(f"{record.category},{record.taxonomy}")
    tagged = frozenset().union(*map(_find_tag_audiences, tags))
    titled = _find_title_audiences(record.title)

    department = _DEPARTMENT_CODES.get(record.department.casefold(), "")
    for audiences in (stated, shelved, tagged, titled):
        if not department and (adults := audiences - {"kids"}):
            department = min(adults) if len(adults) == 1 else "unisex"
    department = department or record.department

    if age_group := record.age_group.casefold():
        if re.search(r"adult|all.ages", age_group):
            return department, "adult"
        is_child = "kids" in _find_category_audiences(age_group) or "months" in age_group
        return department, "kids" if is_child else age_group
    labels = shelved | tagged | titled
    is_child = (
        "kids" in stated | shelved
        or ("kids" in labels and labels.isdisjoint(["men", "women"]))
        or _has_child_sizes(tuple(v.size for v in record.variants), "shoes" in categories)
    )
    return department, "kids" if is_child else ""


def _match_wear(text: str) -> str:
    return next((wear for wear, pattern in _WEAR_PATTERNS.items() if pattern.search(text)), "")


@lru_cache(maxsize=4096)
def _find_category_wear(text: str) -> str:
    for path in _split_paths(text):
        for segment in path:
            if wear := _match_wear(segment):
                # Of a product in "Bras & Tanks", only the title can tell.
                others = [part for part in re.split(r"&|\band\b", segment) if not _match_wear(part)]
                is_mixed = any(_CLOTHES & set(find_garment(part).categories) for part in others)
                return "" if is_mixed else wear
            if _WORN_OUTSIDE.search(segment):
                break
    return ""


def classify_wear(record: ProductRecord, titled: Sequence[str]) -> str:
    """`swimwear`, `underwear`, `nightwear` or empty. Socks, slippers and beach bags are none."""
    if titled and _CLOTHES.isdisjoint(titled):
        return ""
    if wear := _find_category_wear(f"{record.category},{record.taxonomy}"):
        return wear
    title = record.title.casefold()
    return _match_wear(title) and _match_wear(_NOT_HEAD_NOUN.sub("", title))
