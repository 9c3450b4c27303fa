"""The English words for garments, and the categories and kinds that they stand for."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from occasion.runtime.support.directories import normalize_unicode

_KINDS_BY_CATEGORY = {
    "outerwear": "blazer|jacket|leather jacket|puffer jacket|coat|trench coat|cardigan|waistcoat",
    "top": "t-shirt|polo shirt|shirt|blouse|top|vest top|sweater|sweatshirt|hoodie|bodysuit|kurta"
    "|bra|bikini top",
    "all-body": "dress|gown|jumpsuit|suit|sari|lehenga|sherwani|swimsuit|pyjamas",
    "bottom": "jeans|trousers|joggers|leggings|shorts|skirt|dhoti|briefs|swim bottoms",
    "shoes": "trainers|running shoes|loafers|formal shoes|boots|heels|heeled sandals|sandals|flats"
    "|flip-flops|mojaris",
    "bag": "handbag|clutch|backpack|holdall",
    "jewellery": "earrings|necklace|ring|bracelet|watch",
    "accessory": "belt|scarf|tie|cap|hat|beanie|gloves|sunglasses|hair accessory|socks|tights",
}
CATEGORY_BY_KIND = {k: name for name, kinds in _KINDS_BY_CATEGORY.items() for k in kinds.split("|")}
# Other categories in which a shop may put a kind.
_OTHER_CATEGORIES = {
    **dict.fromkeys(("cardigan", "waistcoat"), ("top",)),
    **dict.fromkeys(("sweater", "sweatshirt", "hoodie"), ("outerwear",)),
    **dict.fromkeys(("kurta", "bodysuit"), ("all-body",)),
    **dict.fromkeys(("watch",), ("accessory",)),
    "pyjamas": ("top", "bottom"),
}
# The kinds that a shop category with the name of a kind also holds.
NARROWER_KINDS = {
    "jacket": ("leather jacket", "puffer jacket", "blazer", "waistcoat"),
    "coat": ("trench coat", "puffer jacket"),
    "top": tuple(_KINDS_BY_CATEGORY["top"].split("|")),
    "t-shirt": ("polo shirt", "vest top"),
    "shirt": ("polo shirt", "t-shirt", "blouse"),
    "sweater": ("cardigan", "sweatshirt", "hoodie"),
    "sweatshirt": ("hoodie",),
    "dress": ("gown",),
    "trousers": ("jeans", "joggers", "leggings", "dhoti"),
    "shorts": ("swim bottoms",),
    "trainers": ("running shoes",),
    "formal shoes": ("loafers",),
    "flats": ("loafers", "mojaris"),
    "heels": ("heeled sandals",),
    "sandals": ("heeled sandals", "flip-flops"),
    "handbag": ("clutch", "holdall"),
    "hat": ("cap", "beanie"),
}
# Each kind also means itself. Of several kinds, the first applies unless the photo shows another.
# Plurals are added; a singular that is also an adjective, such as "short", is left out.
_PHRASES_BY_KINDS = {
    "blazer": "suit jacket, sport coat, sports coat, dinner jacket, tuxedo jacket, tailored jacket",
    "jacket|leather jacket|puffer jacket|blazer": "jacket",
    "jacket": "anorak, windbreaker, shacket, shirt jacket, denim jacket, jean jacket, track jacket",
    "jacket|leather jacket": "bomber, bomber jacket",
    "jacket|shirt": "overshirt",
    "leather jacket": "biker jacket, moto jacket",
    "puffer jacket": "puffer, down jacket, padded jacket, puffer coat",
    "coat|trench coat": "coat, raincoat",
    "coat": "overcoat, peacoat, parka",
    "trench coat": "trench, trenchcoat",
    "cardigan": "shrug",
    "waistcoat": "gilet, bodywarmer, nehru jacket, puffer vest, suit vest",
    "waistcoat|vest top": "vest",
    "t-shirt": "tee, tshirt, tee shirt, longsleeve, henley",
    "polo shirt": "polo, poloshirt",
    # The other kinds are those that the rules of dress treat differently.
    "top|sweatshirt|hoodie|bra|bikini top": "top",
    "top|blouse|kurta": "tunic",
    "vest top": "tank, cami, camisole, singlet, undershirt",
    "sweater": "jumper, pullover, sweater vest",
    "sweater|top": "turtleneck, polo neck, roll neck, rollneck",
    "sweater|cardigan": "knitwear, knits",
    "shirt": "dress shirt, button down, button up",
    "sweatshirt": "sweat shirt",
    "hoodie": "hoody, hooded sweatshirt, hooded top",
    "bodysuit": "leotard, body suit",
    "kurta": "kurti, kameez, salwar suit",
    "bra": "bralette",
    "bikini top": "swim top, tankini",
    "bikini top|swim bottoms|swimsuit": "bikini",
    "dress": "sundress, shirtdress, minidress, frock, kaftan, lbd",
    "gown": "ballgown, evening dress",
    "jumpsuit": "playsuit, romper, dungarees, overall, boilersuit, boiler suit, jump suit",
    "suit": "tuxedo, pantsuit",
    "suit|blazer|trousers|waistcoat|skirt": "suits, tailoring",
    "sari": "saree",
    "swimsuit": "bathing suit, swim suit, swimming costume",
    "pyjamas": "pyjama, pajama, nightdress, nightgown, nightshirt, nightie, night suit, bathrobe, "
    "dressing gown",
    "jeans": "jean, jegging",
    "trousers": "trouser, chino, slacks, culottes, palazzo, dress pant, dress trousers, suit pant, "
    "cargo pant",
    "trousers|jeans|joggers|leggings": "pant",
    "joggers": "jogger, sweatpant, sweat pant, trackpant, track pant, jogging bottom, "
    "jogging pant, tracksuit bottom",
    "leggings": "legging, yoga pant, churidar, treggings, running tights, sports tights",
    "shorts": "bermudas, hot pants",
    "skirt": "skort, miniskirt",
    "briefs": "boxers, boxer shorts, knickers, panties, underpants",
    "swim bottoms": "swim bottom, swim shorts, swimming shorts, swim trunks, swimming trunks, "
    "board shorts, boardshorts, bikini bottom",
    "trainers": "trainer, plimsoll, hi tops, high tops",
    "trainers|running shoes": "sneaker, tennis shoe",
    "running shoes": "running shoe, sports shoe, sport shoe, gym shoe, training shoe",
    "loafers": "loafer, moccasin",
    "formal shoes": "formal shoe, dress shoe, oxford shoe, oxfords, brogue, derby shoe, derbies",
    "boots": "boot, bootie, wellingtons, wellies",
    "heels": "high heel, stiletto, court shoe",
    "heels|flats": "pump",
    "heels|heeled sandals": "wedges",
    "heeled sandals": "heeled sandal, heel sandal, wedge sandal",
    "sandals": "sandal",
    "flats": "ballerina, ballet flat, ballet pump",
    "flip-flops": "flip flop, flipflop, sliders, slides",
    "mojaris": "mojari, jutti, juti",
    "handbag": "tote, satchel, shoulder bag, crossbody, cross body bag",
    "handbag|clutch": "purse",
    "backpack": "rucksack",
    "holdall": "duffel, duffle, weekender, gym bag",
    "earrings": "earring",
    "necklace": "choker, pendant",
    "bracelet": "bangle",
    "watch": "wristwatch",
    "scarf": "scarves, shawl, foulard, kerchief, snood, dupatta",
    "tie": "necktie, bowtie, bow tie",
    "hat|beanie|cap": "hat",
    "hat": "fedora, beret",
    "beanie": "woolly hat, bobble hat",
    "gloves": "glove, mitten",
    "sunglasses": "sunglass",
    "hair accessory": "hair accessories, hairband, headband, hairclip, hair clip, hair tie, "
    "scrunchie",
    "socks": "sock",
    "tights": "stockings, pantyhose",
    "tights|leggings": "tights",
}
_PHRASES_BY_CATEGORIES = {
    "outerwear": "outerwear, cape, poncho",
    "top": "tops",
    "top|outerwear": "topwear",
    "all-body": "one piece",
    "top|bottom|outerwear|all-body": "tracksuit, track suit",
    "bottom": "bottoms, bottomwear, legwear",
    "shoes": "shoe, footwear, clog, espadrille, mule, slipper",
    "bag": "bag, wallet, briefcase",
    "jewellery": "jewellery, jewelry, anklet, brooch, cufflinks",
    "accessory": "eyewear, glasses",
    "accessory|bag|jewellery": "accessories",
}
# A word before one of these describes a part or another product: "cap sleeve", "shoe polish".
_PART_NOUNS = (
    "sleeve sleeved neck collar cut leg hem waist front back toe strap pocket button buckle trim "
    "detail dye dyed length style inspired effect fabric handle stitch rise "
    "polish cleaner care hanger holder rack box case"
)
_PART_WORDS = frozenset(noun + ending for noun in _PART_NOUNS.split() for ending in ("", "s"))
# After another garment, these describe it: "dress button up".
_DETAIL_PHRASES = ("button down", "button up", "turtleneck", "polo neck", "roll neck", "puffer")
_ATTACHMENT_STARTS = frozenset(["with", "without", "by", "mit", "avec", "en", "con"])
_CLAUSE_STARTS = frozenset(["in", "for", "and", "of", "to"])
_MAX_PHRASE_LENGTH = 3
_WORD = re.compile(r"[^\W\d_]+")
_TITLE_SEPARATOR = re.compile(r"\s[-–—]\s|[|,:(]")


class Garment(NamedTuple):
    """What a text says that an item is. Without `kinds`, it may be any kind in `categories`."""

    categories: tuple[str, ...] = ()
    kinds: tuple[str, ...] = ()

    @classmethod
    def from_kinds(cls, kinds: Iterable[str]) -> "Garment":
        kinds = tuple(kinds)
        return cls(tuple(dict.fromkeys(CATEGORY_BY_KIND[kind] for kind in kinds)), kinds)


def _index_phrases() -> dict[str, Garment]:
    entries = [(kind.replace("-", " "), Garment.from_kinds([kind])) for kind in CATEGORY_BY_KIND]
    for kinds, phrases in _PHRASES_BY_KINDS.items():
        entries += [(text, Garment.from_kinds(kinds.split("|"))) for text in phrases.split(", ")]
    for names, phrases in _PHRASES_BY_CATEGORIES.items():
        entries += [(text, Garment(tuple(names.split("|")))) for text in phrases.split(", ")]
    plurals = {
        text + ("es" if text.endswith(("ss", "ch")) else "s"): garment
        for text, garment in entries
        if text.endswith("ss") or not text.endswith("s")
    }
    return plurals | dict(entries)


GARMENT_BY_PHRASE = _index_phrases()
_FIRST_WORDS = frozenset(phrase.split()[0] for phrase in GARMENT_BY_PHRASE)


def fits_categories(kind: str, categories: Collection[str]) -> bool:
    """A kind that only a custom model has fits any category."""
    if kind not in CATEGORY_BY_KIND:
        return True
    own = (CATEGORY_BY_KIND[kind], *_OTHER_CATEGORIES.get(kind, ()))
    return any(name in categories for name in own)


def get_model_kinds(kinds: Sequence[str], model_kinds: Collection[str]) -> list[str]:
    """Those of `kinds` that the model has. If it has none, their broader kinds that it has."""
    if known := [kind for kind in kinds if kind in model_kinds]:
        return known
    broader = (kind for kind, narrower in NARROWER_KINDS.items() if set(kinds) & set(narrower))
    return [kind for kind in broader if kind in model_kinds]


@lru_cache(maxsize=4096)
def narrow_garment(first: Garment, second: Garment, is_exact: bool = False) -> Garment:
    """`first`, made more specific by `second` where they agree.

    Unless `is_exact`, a kind of `first` also agrees with its `NARROWER_KINDS`.
    """
    if not (first.categories and second.categories):
        return first if first.categories else second
    shared = tuple(name for name in first.categories if name in second.categories)
    if not first.kinds:
        kinds = tuple(kind for kind in second.kinds if fits_categories(kind, first.categories))
        return Garment(shared or first.categories, kinds)
    if not second.kinds:
        return first._replace(categories=shared or first.categories)
    if kinds := tuple(kind for kind in second.kinds if kind in first.kinds):
        return Garment(shared or first.categories, kinds)
    is_narrower = any(second.kinds[0] in NARROWER_KINDS.get(kind, ()) for kind in first.kinds)
    return second if is_narrower and not is_exact else first


def unite_garments(garments: Iterable[Garment]) -> Garment:
    """Any of `garments`. If one allows a whole category, the kinds are left to the photo."""
    named = [garment for garment in garments if garment.categories]
    if len(named) < 2:
        return named[0] if named else Garment()
    categories = dict.fromkeys(name for garment in named for name in garment.categories)
    kinds = dict.fromkeys(kind for garment in named for kind in garment.kinds)
    return Garment(tuple(categories), tuple(kinds) if all(g.kinds for g in named) else ())


@lru_cache(maxsize=16)  # A title is read for its kind and again for its colour.
def split_main_words(text: str) -> tuple[str, ...]:
    """The lower-case words that describe the product itself: those before "with"."""
    words = tuple(_WORD.findall(normalize_unicode(text).casefold().replace("&", " and ")))
    if _ATTACHMENT_STARTS.isdisjoint(words):
        return words
    return words[: next(i for i, word in enumerate(words) if word in _ATTACHMENT_STARTS)]


def find_phrases(
    words: Sequence[str], phrases: Mapping[str, object], first_words: Collection[str]
) -> Iterator[tuple[int, int, str, bool]]:
    """Yield each longest phrase's start, end and text, and whether it describes only a part."""
    end = 0
    for start, word in enumerate(words):
        if start < end or word not in first_words:
            continue
        for stop in range(min(len(words), start + _MAX_PHRASE_LENGTH), start, -1):
            if (phrase := " ".join(words[start:stop])) in phrases:
                end = stop
                is_part = end < len(words) and words[end] in _PART_WORDS
                is_part = is_part and " ".join(words[end : end + 2]) not in _DETAIL_PHRASES
                yield start, end, phrase, is_part
                break


def find_garment(text: str) -> Garment:
    """The last noun of the main clause: a "shirt dress with belt" is a dress.

    The noun before it may narrow it, as in "jogger pants".
    """
    words = split_main_words(text)
    found, previous_end = Garment(), 0
    for start, end, phrase, is_part in find_phrases(words, GARMENT_BY_PHRASE, _FIRST_WORDS):
        if is_part or (found.categories and phrase in _DETAIL_PHRASES):
            continue
        if found.categories and not _CLAUSE_STARTS.isdisjoint(words[previous_end:start]):
            break
        garment = GARMENT_BY_PHRASE[phrase]
        found = narrow_garment(garment, found) if start == previous_end else garment
        previous_end = end
    return found


def find_titled_garment(title: str) -> Garment:
    """Either part of "Acme Jeans - Oxford shirt" may be the product, so the photo chooses."""
    return unite_garments(map(find_garment, _TITLE_SEPARATOR.split(title)))


def find_listed_garments(text: str) -> Garment:
    """What a shop category holds: "Shoes & Bags" names two categories."""
    return unite_garments(map(find_garment, re.split(r"&|\+|\band\b", text.casefold())))


def infer_category(description: str) -> str | None:
    return next(iter(find_garment(description).categories), None)
