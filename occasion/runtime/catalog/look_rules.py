"""The rules by which looks are composed. Names are the labels of the default model."""

from occasion.runtime.outfit.dress_rules import OPEN_SHOES, SUIT

# A slot is a category, except that these kinds have slots of their own.
SLOT_KINDS = {"suit": (SUIT,), "layer": ("blazer", "cardigan", "waistcoat")}
# The slots that a piece occupies, where they are not just its own.
OCCUPIED_SLOTS = {"all-body": ("top", "bottom"), "suit": ("bottom", "layer")}
SLOT_CATEGORIES = {"suit": "all-body", "layer": "outerwear"}
BODY_SLOTS = (("top", "bottom"), ("all-body",), ("suit", "top"))  # alternatives
OUTER_SLOTS = ("layer", "outerwear")
# A look gets at most one optional piece from each group, and one from `OUTER_SLOTS`.
ACCESSORY_SLOTS = (("bag",), ("jewellery", "accessory"))
MAX_OPTIONAL_ITEMS = 2

# Offered only on request. The keys are also the values of a product's `wear` attribute.
WEAR_KINDS = {
    "underwear": ("bra", "briefs"),
    "swimwear": ("bikini top", "swim bottoms", "swimsuit"),
    "nightwear": ("pyjamas",),
}
NEVER_OPTIONAL_KINDS = ("socks", "tights")
COLD_ONLY_KINDS = ("gloves", "beanie")
# Kinds that a look never includes, by occasion and by weather.
_NEVER_SMART = ("running shoes", "flip-flops", "joggers", "hoodie", "shorts", "cap", "beanie")
_NEVER_FORMAL = (*_NEVER_SMART, "t-shirt", "sweatshirt", "backpack", "holdall")
EXCLUDED_FOR_OCCASION = {
    "work": _NEVER_SMART,
    "wedding guest": _NEVER_FORMAL,
    "cocktail party": _NEVER_FORMAL,
    "sport": (
        *(*OPEN_SHOES, "heels", "formal shoes", "loafers", "mojaris"),
        *("jeans", "blouse", "blazer", "suit", "coat", "clutch"),
    ),
}
EXCLUDED_FOR_WEATHER = {
    "cold": (*OPEN_SHOES, "shorts", "waistcoat", "vest top"),
    "rain": (*OPEN_SHOES, "waistcoat", "sunglasses"),
    "hot": (
        "coat",
        "trench coat",
        "puffer jacket",
        "boots",
        "gloves",
        "beanie",
        "sweater",
        "hoodie",
    ),
}
# Unless the given outfit has one of these, looks prefer others and swaps never bring one in.
TRADITIONAL_KINDS = ("dhoti", "sari", "lehenga", "sherwani", "kurta")
# A swap replaces one of these kinds within its group, and any other garment within its slot.
# Other jewellery and accessories are not swapped, since their role is unknown.
SWAP_GROUPS = (
    ("hat", "cap", "beanie"),
    *((kind,) for kind in ("belt", "tie", "scarf", "gloves", "sunglasses", "hair accessory")),
    ("socks", "tights"),
    *((kind,) for kind in ("watch", "earrings", "necklace", "ring", "bracelet")),
)

_ATHLETIC = ("joggers", "running shoes")
_INFORMAL = (*_ATHLETIC, "shorts", "hoodie", "sweatshirt", "flip-flops", "cap", "beanie")
_FESTIVE = ("sari", "lehenga", "sherwani", "gown")
_COATS = ("coat", "trench coat", "puffer jacket")
_JACKETS = ("jacket", "leather jacket", "puffer jacket")
_WARM = (*_COATS, "gloves", "beanie")
_WESTERN_TOPS = (
    *("t-shirt", "polo shirt", "blouse", "top", "vest top", "bodysuit"),
    *("sweater", "sweatshirt", "hoodie"),
)
# Kinds that the head may accept together, but that a shop would not show in one look.
CONFLICTING_KINDS = (
    (("suit", "tie", "formal shoes", "waistcoat", *_FESTIVE), (*_INFORMAL, "vest top")),
    (("suit", *_FESTIVE), ("backpack", "holdall", "trainers", "hat")),
    (("blazer",), ("joggers", "running shoes", "hoodie", "sweatshirt", "flip-flops")),
    (("heels", "heeled sandals", "clutch", "loafers"), (*_ATHLETIC, "hoodie", "cap")),
    (("running shoes",), ("dress", "skirt", "jumpsuit", "shirt", "blouse", "kurta", "coat")),
    (("joggers",), ("shirt", "blouse", "trench coat", "flats")),
    (("tie",), (*_WESTERN_TOPS, *_FESTIVE, "kurta", "dress", "jumpsuit", "skirt", "jeans")),
    (("tie",), ("sandals", "trainers", "leggings")),
    (("belt",), (*_FESTIVE, "joggers", "leggings", "dhoti", "kurta")),
    (("dhoti", "mojaris"), (*_WESTERN_TOPS, "shirt", "suit", "joggers", "shorts", "dress")),
    (("dhoti", "sari", "lehenga", "sherwani"), (*_COATS, *_JACKETS, "blazer")),
    (("gown", "suit"), ("blazer", *_JACKETS)),
    (("blazer",), _JACKETS),
    (("waistcoat",), ("sherwani", "t-shirt", "polo shirt")),
    (("dhoti", "sari", "lehenga", "sherwani"), ("boots", "trainers", "running shoes", "cardigan")),
    (("kurta",), ("shorts", "joggers", "cap")),
    (("shorts", "flip-flops", "sandals"), _WARM),
    (("flip-flops",), ("sweater", "jacket", "leather jacket", "scarf")),
    (("swim bottoms", "briefs"), ("shirt", "blouse", "sweater", "blazer", "formal shoes", "boots")),
    (("bikini top",), ("trousers", "jeans", "joggers", "leggings", "boots")),
)
