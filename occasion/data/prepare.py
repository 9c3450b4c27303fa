"""`occasion data split`: the paper's data preparation, written to a new directory."""

from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

from occasion.data.categorise import infer_categories
from occasion.data.dataset import Dataset, load_dataset, write_dataset
from occasion.data.split import split_outfits
from occasion.data.tasks import make_tasks, write_tasks
from occasion.runtime.errors import OccasionError
from occasion.runtime.support.files import replace_directory_atomically
from occasion.runtime.support.progress import print_message
from occasion.runtime.support.table import write_table

LEFT_OUT = "left_out.csv"


@dataclass(frozen=True)
class Preparation:
    outfits: Counter[str | None]  # by split
    inferred: int
    uncategorised: int
    crossing: int
    dropped: int


def prepare_dataset(
    source: Path, output_directory: Path, valid: float, test: float, seed: int
) -> Preparation:
    if valid + test >= 1:
        raise OccasionError("--valid and --test leave nothing to train on. Lower them.")
    with replace_directory_atomically(output_directory) as staging_directory:
        dataset = load_dataset(source)
        products = infer_categories(dataset.products)
        unknown = {key for key, product in products.items() if product.category is None}
        # Negative sampling needs categories, so drop items without one unless most lack it.
        excluded = unknown if 2 * len(unknown) < len(products) else set()
        usable, dropped = [], []
        for outfit in dataset.outfits:
            items = tuple(item for item in outfit.items if item not in excluded)
            if outfit.is_valid_with(items):
                usable.append(replace(outfit, split=None, items=items))
            else:
                dropped.append(outfit.id)
        split = split_outfits(usable, {"test": test, "valid": valid}, seed)
        if split.miss:
            print_message(split.miss)
        dropped += split.dropped_outfits
        kept_products = {key: product for key, product in products.items() if key not in excluded}
        kept = Dataset(output_directory, kept_products, split.outfits)
        write_dataset(kept, staging_directory)
        tasks = {name: make_tasks(kept.split(name), products, seed) for name in ("valid", "test")}
        write_tasks(tasks, staging_directory)
        left_out = [("", item, "no category") for item in products if item in excluded]
        left_out += [(*pair, "the item is in another split") for pair in split.removed_items]
        left_out += [(name, "", "it lost its weakest piece, or all but one") for name in dropped]
        write_table(staging_directory / LEFT_OUT, ["outfit_id", "item_id", "reason"], left_out)
    return Preparation(
        outfits=Counter(outfit.split for outfit in split.outfits),
        inferred=sum(p.category is None for p in dataset.products.values()) - len(unknown),
        uncategorised=len(excluded),
        crossing=len(split.removed_items),
        dropped=len(dropped),
    )
