"""Joins data sets. Items whose photos are the same file are merged."""

import os
from collections.abc import Sequence
from dataclasses import replace

from occasion.data.dataset import Dataset, collect_item_ids
from occasion.runtime.support.progress import print_message


def get_joined_id(part: Dataset, item: str) -> str:
    return os.path.realpath(part.get_photo_path(item))


def join_datasets(parts: Sequence[Dataset]) -> Dataset:
    """Join `parts`, dropping non-test outfits that contain an item of any test split."""
    if len(parts) == 1:
        return parts[0]
    joined = Dataset(parts[0].directory, {}, [], parts=tuple(parts))
    for part in parts:
        for product in (p for p in part.products.values() if p.image):
            new_id = get_joined_id(part, product.id)
            existing = joined.products.get(new_id, product)
            attributes = product.attributes | existing.attributes
            joined.products[new_id] = replace(existing, id=new_id, attributes=attributes)
        for outfit in part.outfits:
            items = tuple(dict.fromkeys(get_joined_id(part, item) for item in outfit.items))
            weakest = get_joined_id(part, outfit.weakest) if outfit.weakest else None
            joined.outfits.append(replace(outfit, items=items, weakest=weakest))
    test_ids = set(collect_item_ids(joined.split("test")))
    kept = [o for o in joined.outfits if o.split == "test" or test_ids.isdisjoint(o.items)]
    if len(kept) < len(joined.outfits):
        print_message(f"{len(joined.outfits) - len(kept)} outfits with test photos are left out.")
    return replace(joined, outfits=kept)
