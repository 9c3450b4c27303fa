"""The colours that items are named by, and the words that shops use for them."""

from occasion.runtime.model.garment_words import find_phrases, split_main_words

_SYNONYMS = {
    "black": "black",
    "white": "white",
    "cream": "cream, ecru, ivory, off white, offwhite",
    "grey": "grey, gray, charcoal, anthracite",
    "beige": "beige, camel, sand, taupe, nude",
    "brown": "brown, tan, chocolate, cognac",
    "navy": "navy, navy blue, dark blue, midnight blue",
    "blue": "blue, indigo",
    "light blue": "light blue, sky blue, pale blue, baby blue",
    "turquoise": "turquoise, turquoise blue, teal, aqua",
    "green": "green",
    "khaki": "khaki, khaki green, olive, olive green",
    "yellow": "yellow, mustard",
    "orange": "orange, rust, coral",
    "red": "red",
    "burgundy": "burgundy, maroon, dark red, wine, wine red, bordeaux",
    "pink": "pink, peach, magenta, fuchsia",
    "purple": "purple, lilac, lavender, violet, mauve",
    "gold": "gold, golden, bronze, copper",
    "silver": "silver, steel",
}
COLOUR_OF = {word: colour for colour, words in _SYNONYMS.items() for word in words.split(", ")}
_FIRST_WORDS = frozenset(phrase.split()[0] for phrase in COLOUR_OF)


def find_colours(text: str) -> tuple[str, ...]:
    """The colours in `text`. A part's counts only alone, and "gold buttons" never does."""
    whole, parts = [], []
    for _, _, phrase, is_part in find_phrases(split_main_words(text), COLOUR_OF, _FIRST_WORDS):
        if not is_part:
            whole.append(COLOUR_OF[phrase])
        elif COLOUR_OF[phrase] not in ("gold", "silver"):
            parts.append(COLOUR_OF[phrase])
    return tuple(dict.fromkeys(whole or parts))


def find_colour(text: str) -> str | None:
    return next(iter(find_colours(text)), None)
