"""Dress codes: an occasion together with the kinds of garment that it forbids."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from occasion.runtime.errors import OccasionError
from occasion.runtime.model.labels import get_label_index, get_occasion_index, normalize_label
from occasion.runtime.model.manifest import Labels
from occasion.runtime.outfit.attributes import AttributeDecoder
from occasion.runtime.outfit.dress_rules import UNDRESSED_KINDS
from occasion.runtime.outfit.encoded import Encoded
from occasion.runtime.support.arrays import Bools

if TYPE_CHECKING:
    from occasion.runtime.outfit.shop_rules import DressCodeRule


class _BuiltInRule(NamedTuple):
    occasion: tuple[str, ...]
    allow: tuple[str, ...] = ()
    forbid: tuple[str, ...] = ()


_VIOLATION_FROM = 0.5
_NEVER_SMART = (
    *("joggers", "leggings", "shorts", "hoodie", "sweatshirt", "running shoes", "flip-flops"),
    *("t-shirt", "cap", "beanie", *UNDRESSED_KINDS),
)
_BUILT_IN_RULES = {
    "smart casual": _BuiltInRule(occasion=("dating", "work", "casual"), forbid=_NEVER_SMART),
    "business casual": _BuiltInRule(
        occasion=("work", "casual"),
        forbid=(*_NEVER_SMART, "jeans", "vest top", "leather jacket", "trainers", "sandals"),
    ),
    "black tie": _BuiltInRule(
        occasion=("cocktail party", "wedding guest"),
        allow=(
            *("gown", "dress", "jumpsuit", "suit", "sari", "lehenga", "sherwani"),
            *("blazer", "waistcoat", "coat", "shirt", "blouse", "top", "trousers", "skirt"),
            *("formal shoes", "loafers", "heels", "heeled sandals", "flats", "mojaris"),
        ),
        forbid=("backpack", "holdall", "cap", "beanie", "sunglasses"),
    ),
}


@dataclass(frozen=True)
class DressCode:
    name: str
    occasions: tuple[int, ...]  # indices among the model's occasions
    forbidden_kinds: tuple[str, ...]

    def find_violations(self, encoded: Encoded, decoder: AttributeDecoder) -> Bools:
        """An item's reported kind decides. Without one, the forbidden kinds' total probability."""
        probabilities = encoded.traits @ decoder.build_selector("kind", *self.forbidden_kinds)
        return np.array(
            [
                item.kind in self.forbidden_kinds if item.kind else probability >= _VIOLATION_FROM
                for item, probability in zip(encoded.items, probabilities.tolist(), strict=True)
            ]
        )


def resolve_dress_codes(
    rules: Mapping[str, "DressCodeRule"], labels: Labels
) -> dict[str, DressCode]:
    """The built-in dress codes that the model can check, and then `rules`, by normalized name."""
    kinds = labels.traits.get("kind", ())
    codes = {
        name: _build_dress_code(name, *rule, labels)
        for name, rule in _BUILT_IN_RULES.items()
        if kinds and set(rule.occasion) <= set(labels.occasions) and name not in labels.occasions
    }
    if len(set(map(normalize_label, rules))) < len(rules) or not all(map(normalize_label, rules)):
        raise OccasionError(f"Dress codes need distinct, non-empty names, not {list(rules)}.")
    for name, rule in rules.items():
        try:
            allow, forbid = (
                [kinds[get_label_index(kind, kinds, "kind")] for kind in listed]
                for listed in (rule.allow, rule.forbid)
            )
            if both := sorted(set(allow) & set(forbid)):
                raise OccasionError(f"Both allow and forbid list {', '.join(both)}.")
            code = _build_dress_code(normalize_label(name), rule.occasion, allow, forbid, labels)
        except OccasionError as error:
            raise OccasionError(f"Dress code {name!r}: {error}") from error
        codes[code.name] = code
    return codes


def _build_dress_code(
    name: str, occasions: Sequence[str], allow: Sequence[str], forbid: Sequence[str], labels: Labels
) -> DressCode:
    categories = labels.kind_categories
    restricted = {categories[kind] for kind in allow if kind in categories}
    forbidden = tuple(
        kind
        for kind, category in categories.items()
        if kind in forbid or (category in restricted and kind not in allow)
    )
    indices = tuple(get_occasion_index(occasion, labels.occasions) for occasion in occasions)
    return DressCode(name, indices, forbidden)
