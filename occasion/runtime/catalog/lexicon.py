"""What a shopper's words mean for one model, and the correction of misspelt ones."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from occasion.runtime.catalog.look_rules import WEAR_KINDS
from occasion.runtime.catalog.text_index import Key, TextIndex, build_key, split_tokens, stem_word
from occasion.runtime.model.colours import COLOUR_OF
from occasion.runtime.model.garment_words import GARMENT_BY_PHRASE, get_model_kinds
from occasion.runtime.model.labels import OCCASION_BY_SYNONYM
from occasion.runtime.model.manifest import Labels
from occasion.runtime.outfit.dress_rules import UNDRESSED_KINDS

# For each role, the words (separated by commas) that stand for each value.
_WORDS = {
    "filler": {
        "": "a, an, the, some, any, of, on, at, to, is, are, be, it, its, that, this, but, so, i, "
        "im, me, we, you, do, can, could, would, should, have, has, got, get, buy, show, find, "
        "want, need, like, look, looking, please, what, which, something, anything, thing, stuff, "
        "item, piece, pair, wear, wearing, outfit, clothes, clothing, gift, present, idea, nice, "
        "good, great, best, new, very, really, too, attend, event, weather, day, colour, color, "
        "coloured, colored, price, priced, size, style, made, dress code, suitable, perfect",
    },
    "connector": {
        "or": "or, and, nor",
        "in": "in",
        "for": "for, my, our",
        "with": "with",
        "not": "not, no, without, except, excluding, anything but",
        "match": "go with, goes with, wear with, pair with, to match, that matches, wear under, "
        "wear over",
    },
    "department": {
        "men": "men, mens, man, male, menswear, gent, gentleman, gentlemen",
        "women": "women, womens, woman, female, womenswear, lady",
        "kids": "kid, child, children, childrens, toddler, boys, girls",
    },
    # These name a department only after "for" or "my": boyfriend jeans are womenswear.
    "person": {
        "men": "him, husband, boyfriend, dad, father, brother, son, grandad, grandpa, uncle, guy",
        "women": "her, wife, girlfriend, mum, mom, mother, sister, daughter, grandma, aunt",
        "kids": "baby",
    },
    "weather": {
        "hot": "summer, summery, hot, warm weather, heatwave",
        "mild": "spring, autumn, fall",
        "cold": "winter, cold, snow, warm, chilly, cosy, cozy",
        "rain": "rain, rainy, wet",
    },
    "price": {
        "low": "cheap, cheapest, affordable, inexpensive, budget, bargain",
        "high": "expensive, luxury, pricey",
    },
    "occasion": {
        "work": "smart, professional, workwear",
        "cocktail party": "dressy, fancy, elegant",
        "sport": "sporty, sportswear, activewear, athletic, jogging",
    },
    "pattern": {
        "print": "floral, flowery, flower, printed, patterned",
        "stripes": "striped, stripy, stripey, pinstripe",
        "check": "checked, checkered, chequered, plaid, tartan, gingham",
        "dots": "polka dot, dotted, spotted, spotty",
        "glitter": "sequin, sequined, sequinned, sparkly, glittery",
        "plain": "solid, unpatterned",
        "graphic": "logo, slogan",
    },
    "colour": {"pink": "hot pink", "light blue": "baby blue", "navy": "navy blue"},
}
# Words for whole categories. Other garment words without a kind, such as "clog", are narrower.
_CATEGORY_WORDS = (
    "outerwear",
    "tops",
    "bottoms",
    "shoes",
    "footwear",
    "bags",
    "accessories",
    "jewelry",
)
_WEAR_SYNONYMS = {"lingerie": "underwear", "sleepwear": "nightwear", "beachwear": "swimwear"}
_MIN_CORRECTED_LENGTH = 4
_LONG_WORD_LENGTH = 7  # From here on, a word may have more than one wrong letter.
_MIN_LONG_SIMILARITY = 0.9  # Jaro-Winkler


class Meaning(NamedTuple):
    role: str  # a key of `_WORDS`, "kind" or "category"
    values: tuple[str, ...]  # For a kind, empty if the model has no label for it.
    is_label: bool = False  # The phrase is the model's own name for `values`.
    categories: tuple[str, ...] = ()  # of a kind or a category


def _list_meanings(labels: Labels, dress_codes: Iterable[str]) -> Iterator[tuple[str, Meaning]]:
    """A later meaning of a phrase replaces an earlier one."""
    for word, occasion in OCCASION_BY_SYNONYM.items():
        if occasion in labels.occasions:
            yield word, Meaning("occasion", (occasion,))
    for word, colour in COLOUR_OF.items():
        yield word, Meaning("colour", (colour,))
    for phrase, garment in GARMENT_BY_PHRASE.items():
        kinds = tuple(get_model_kinds(garment.kinds, labels.kind_categories))
        if UNDRESSED_KINDS.keys() & garment.kinds:
            kinds = tuple(kind for kind in kinds if kind in garment.kinds)  # A top is no bikini.
        if not phrase.startswith(("denim ", "jean ")):  # Denim is a pattern, which is then checked.
            yield phrase, Meaning("kind", kinds, categories=garment.categories)
    for word, wear in ({wear: wear for wear in WEAR_KINDS} | _WEAR_SYNONYMS).items():
        yield word, Meaning("kind", WEAR_KINDS[wear])
    for kind, category in labels.kind_categories.items():
        yield kind, Meaning("kind", (kind,), True, (category,))
    for name in (*labels.occasions, *dress_codes):
        yield name, Meaning("occasion", (name,))
    for trait in ("pattern", "colour"):
        for label in labels.traits.get(trait, ()):
            yield label, Meaning(trait, (label,), is_label=True)
    for role, table in _WORDS.items():
        for value, words in table.items():
            if role != "occasion" or value in labels.occasions:
                yield from ((word, Meaning(role, (value,))) for word in words.split(", "))
    categories_by_word: dict[str, tuple[str, ...]] = {name: (name,) for name in labels.categories}
    categories_by_word |= {word: GARMENT_BY_PHRASE[word].categories for word in _CATEGORY_WORDS}
    for word, categories in categories_by_word.items():
        yield word, Meaning("category", categories, categories=categories)


class Lexicon:
    """`texts` are a catalogue's public text. Their words are known too, but have no meaning."""

    def __init__(
        self, labels: Labels, dress_codes: Iterable[str], texts: Sequence[TextIndex]
    ) -> None:
        meanings = list(_list_meanings(labels, dress_codes))
        self._meanings: dict[Key, Meaning | None] = dict.fromkeys(map(build_key, labels.vocabulary))
        self._meanings |= {build_key(phrase): meaning for phrase, meaning in meanings}
        self._max_length = max(map(len, self._meanings))
        self._texts = texts
        self._stems = {stem for key in self._meanings for stem in key}
        # Candidates for a correction, each with its priority among equally near ones.
        self._priorities = {word: 0 for text in texts for word in text.words if word.isalpha()}
        self._priorities |= dict.fromkeys(split_tokens(" ".join(labels.vocabulary)), 1)
        for phrase, meaning in meanings:
            if meaning.role not in ("filler", "connector"):
                self._priorities |= dict.fromkeys(split_tokens(phrase), 2)
        self._candidates: dict[str, list[str]] = {}
        for word in self._priorities:
            self._candidates.setdefault(word[0], []).append(word)

    def match_phrase(self, words: Sequence[str]) -> tuple[int, Meaning | None]:
        """The length and meaning of the longest known phrase that starts `words`."""
        stems = tuple(map(stem_word, words[: self._max_length]))
        for length in range(len(stems), 0, -1):
            if meaning := self._meanings.get(stems[:length]):
                return length, meaning
            # A phrase with only a vector must not hide a word's meaning: "denim jacket".
            if stems[:length] in self._meanings and not self._meanings.get((stems[length - 1],)):
                return length, None
        return 1, None

    def correct_word(self, word: str, is_last: bool) -> str:
        """The nearest known word with the same first letter, or `word` if it is known or far."""
        stem = stem_word(word)
        is_known = stem in self._stems or any(text.has_stem(stem) for text in self._texts)
        if is_known or len(word) < _MIN_CORRECTED_LENGTH or not word.isalpha():
            return word
        from rapidfuzz import process
        from rapidfuzz.distance import OSA, Indel, JaroWinkler

        # The last word names the product, and most short words are one substitution from another
        # ("book", "boot"), so such a word may only lack or swap letters.
        keeps_letters = is_last and len(word) == _MIN_CORRECTED_LENGTH
        nearby = process.extract(
            word, self._candidates.get(word[0], []), scorer=OSA.distance, score_cutoff=3, limit=None
        )
        ranked = [
            (distance, -self._priorities[known], Indel.distance(word, known), known)
            for known, distance, _ in nearby
            if (distance == 1 and not (keeps_letters and set(word) - set(known)))
            or (
                min(len(word), len(known)) >= _LONG_WORD_LENGTH
                and round(JaroWinkler.similarity(word, known), 3) >= _MIN_LONG_SIMILARITY
            )
        ]
        return min(ranked)[-1] if ranked else word
