"""The rules of dress, which hold for every model. Names are the labels of the default model."""

from typing import NamedTuple

OPEN_SHOES = ("sandals", "heeled sandals", "flip-flops")
SUIT = "suit"  # Its category is all-body, but it counts as a blazer and trousers.
_ALL_BODY_COVERS, _SUIT_COVERS = ("top", "bottom"), ("outerwear", "bottom")


def get_covered_categories(category: str | None, kind: str | None) -> tuple[str | None, ...]:
    """The categories that an item stands for in a complete outfit."""
    if category != "all-body":
        return (category,)
    return _SUIT_COVERS if kind == SUIT else _ALL_BODY_COVERS


class WearingLimit(NamedTuple):
    """One person wears at most `max_count` items whose `trait` is among `labels`."""

    plural: str
    max_count: int
    trait: str
    labels: tuple[str, ...]


WEARING_LIMITS = (
    WearingLimit("dresses or one-pieces", 1, "category", ("all-body",)),
    WearingLimit("pairs of shoes", 1, "category", ("shoes",)),
    WearingLimit("bottoms", 2, "category", ("bottom",)),
    # Leggings go under any of these.
    WearingLimit(
        "bottoms", 1, "kind", ("trousers", "jeans", "joggers", "shorts", "skirt", "dhoti", SUIT)
    ),
    WearingLimit("coats or jackets", 2, "category", ("outerwear",)),
    WearingLimit("coats", 1, "kind", ("coat", "trench coat")),
    WearingLimit("blazers", 1, "kind", ("blazer", SUIT)),
    WearingLimit("tops", 3, "category", ("top",)),
    WearingLimit("jumpers", 2, "kind", ("sweater", "sweatshirt", "hoodie")),
    WearingLimit("shirts", 2, "kind", ("shirt", "blouse", "t-shirt", "polo shirt", "kurta")),
    WearingLimit("layers", 4, "category", ("top", "outerwear", "all-body")),
    WearingLimit("bags", 2, "category", ("bag",)),
    WearingLimit("hats", 1, "kind", ("hat", "cap", "beanie")),
    WearingLimit("ties", 1, "kind", ("tie",)),
    WearingLimit("pairs of sunglasses", 1, "kind", ("sunglasses",)),
)
# The categories of a complete outfit, each with its phrase in an answer.
REQUIRED_CATEGORIES = {"top": "a top", "bottom": "a bottom", "shoes": "shoes"}
# An item's formality is the mean of these, weighted by its probability for each occasion.
FORMALITY = {
    "sport": 0.0,
    "weekend": 1.0,
    "school": 1.5,
    "casual": 2.0,
    "dating": 3.0,
    "party": 3.3,
    "work": 3.6,
    "cocktail party": 4.5,
    "wedding guest": 4.8,
}
COAT_WEATHERS = ("cold", "rain")  # They call for outerwear and closed shoes.
# For each requested weather, the fit in a ranking of an outfit dressed for (hot, mild, cold).
WEATHER_FIT = {"hot": (1, 0.3, 0), "mild": (0.3, 1, 0.3), "cold": (0, 0.3, 1), "rain": (0, 1, 1)}
OPEN_SHOES_FACTOR = 0.1  # multiplies the fit for rain or cold
# Categories that are never blamed for an outfit's being too warm, or too light.
NEVER_TOO_WARM = ("bag", "jewellery")
NEVER_TOO_LIGHT = (*NEVER_TOO_WARM, "accessory")

# Kinds of underwear, swimwear and nightwear, each with the occasions that it may suit.
UNDRESSED_KINDS = {
    "bra": ("sport",),
    "briefs": (),
    **dict.fromkeys(("bikini top", "swim bottoms", "swimsuit"), ("sport", "weekend")),
    "pyjamas": ("weekend",),
}
