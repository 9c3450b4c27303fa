"""Finds the products whose labels the owner should check."""

from collections.abc import Collection

import numpy as np

from occasion.runtime.catalog.store import Contents
from occasion.runtime.model.garment_words import NARROWER_KINDS
from occasion.runtime.model.statements import Statement
from occasion.runtime.outfit.attributes import AttributeDecoder


def find_doubts(
    decoder: AttributeDecoder, contents: Contents, corrected_ids: Collection[str]
) -> tuple[list[str], list[str], dict[str, str]]:
    """Return an `UpdateReport`'s `guessed`, `unnamed` and `disputed`."""
    listing, arrays = contents.listing, contents.arrays
    guessed: list[int] = []
    unnamed: list[str] = []
    disputed: dict[str, str] = {}
    if not listing.ids:
        return [], unnamed, disputed
    trait = "kind" if "kind" in decoder.labels else "category"
    names = decoder.labels[trait]
    seen = decoder.get_trait(arrays["photo_traits"], trait)
    confidences = seen.max(axis=1)
    is_confident = confidences >= decoder.thresholds.category_mismatch_from
    seen_kinds = np.where(is_confident, seen.argmax(axis=1), -1).tolist()
    kinds = decoder.select_labels(arrays["traits"], arrays["categories"], "kind")
    is_other_category = (arrays["seen_as"] != arrays["categories"]).tolist()
    for row, item_id in enumerate(listing.ids):
        if item_id in corrected_ids:
            continue
        statement, kind = Statement.parse(listing.allowed[row]), kinds[row]
        if is_other_category[row]:
            disputed[item_id] = decoder.labels["category"][arrays["seen_as"][row]]
        elif kind and seen_kinds[row] >= 0 and not _are_related(kind, names[seen_kinds[row]]):
            disputed[item_id] = names[seen_kinds[row]]
        elif not (statement.categories or statement.suggested):
            guessed.append(row)
        elif trait == "kind" and not (kind or statement.kinds):
            unnamed.append(item_id)
    guessed.sort(key=confidences.__getitem__)
    return [listing.ids[row] for row in guessed], unnamed, disputed


def _are_related(kind: str, other: str) -> bool:
    return (
        kind == other
        or other in NARROWER_KINDS.get(kind, ())
        or kind in NARROWER_KINDS.get(other, ())
    )
