"""Item-disjoint splits: no item is in two of them."""

import heapq
import random
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import mode

from occasion.data.dataset import Outfit

_MIN_REGIONS = 8  # minimum number of seed outfits per held-out split, for diversity
_MIN_HUB_USES = 20
ATTEMPTS = 40
_TARGET_ERROR, _MAX_ERROR = 0.02, 0.05  # between a split's requested and actual fraction


@dataclass(frozen=True)
class Split:
    outfits: list[Outfit]
    removed_items: list[tuple[str, str]]  # outfit, item: the item went to another split
    dropped_outfits: list[str]  # fewer than two items were left
    miss: str | None = None  # a warning if the fractions were not met


def split_outfits(
    outfits: Sequence[Outfit],
    fractions: Mapping[str, float],
    seed: int = 0,
    attempts: int = ATTEMPTS,
) -> Split:
    """Assign `fractions` of the unassigned outfits to held-out splits, and the rest to train.

    A region also absorbs adjacent outfits, so it exceeds its quota. Each further attempt rescales
    the quotas by the previous attempt's error.
    """
    expected = {"train": 1 - sum(fractions.values()), **fractions}
    initial = Counter(outfit.split for outfit in outfits)
    growth = dict(fractions)
    candidates = []
    # Items in more than `hub_uses` outfits stay in train, or they would connect all outfits.
    smallest_split = initial[None] * min(fractions.values(), default=1)
    hub_uses = max(_MIN_HUB_USES, smallest_split / _MIN_REGIONS)
    for attempt in range(attempts):
        split = _grow_regions(outfits, growth, hub_uses, seed + attempt)
        counts = Counter(outfit.split for outfit in split.outfits) - initial
        actual = {name: counts[name] / max(1, counts.total()) for name in expected}
        error = max(abs(actual[name] - fraction) for name, fraction in expected.items())
        candidates.append((error, split, actual))
        if error <= _TARGET_ERROR or not fractions:
            return split
        for name, fraction in fractions.items():
            if actual[name]:
                # The square root damps the correction, because growth is noisy and nonlinear.
                growth[name] *= (fraction / actual[name]) ** 0.5
            if actual[name] < fraction / 2:  # With few items, most of them count as hubs.
                hub_uses *= 1.5
    error, split, actual = min(candidates, key=lambda outcome: outcome[0])
    if error <= _MAX_ERROR:
        return split
    summary = ", ".join(f"{name} {actual[name]:.0%} for {expected[name]:.0%}" for name in expected)
    miss = (
        f"The splits miss their shares ({summary}). No item may be in two splits, and these "
        "outfits are too few, or share too many items, to be cut more finely."
    )
    return replace(split, miss=miss)


def _grow_regions(
    outfits: Sequence[Outfit], growth: Mapping[str, float], hub_uses: float, seed: int
) -> Split:
    """Partition the graph of outfits that share items. Small components stay whole.

    In a large component, a region greedily adds the outfit that overlaps it most. An item on the
    boundary is removed from the outfits of other splits.
    """
    rng = random.Random(seed)
    assigned = {index: outfit.split for index, outfit in enumerate(outfits) if outfit.split}
    owners = {item: split for index, split in assigned.items() for item in outfits[index].items}
    unassigned = [index for index in range(len(outfits)) if index not in assigned]
    usages = defaultdict(list)
    for index in unassigned:
        for item in outfits[index].items:
            usages[item].append(index)
    owners = {item: "train" for item in usages if len(usages[item]) > hub_uses} | owners
    seeds = rng.sample(unassigned, len(unassigned))

    def grow_region(first: int, split: str, capacity: int) -> int:
        frontier = [(0.0, first)]
        overlap = Counter[int]()
        count = 0
        while frontier and count < capacity:
            index = heapq.heappop(frontier)[1]
            items = outfits[index].items
            if index in assigned or sum(owners.get(item, split) == split for item in items) < 2:
                continue
            assigned[index] = split
            count += 1
            for item in items:
                if item not in owners:
                    owners[item] = split
                    for other in usages[item]:
                        overlap[other] += 1
                        priority = -overlap[other] / len(outfits[other].items)
                        heapq.heappush(frontier, (priority, other))
        return count

    for split, growth_fraction in growth.items():
        quota = capacity = round(growth_fraction * len(unassigned))
        region_size = max(_MIN_HUB_USES, quota // _MIN_REGIONS)
        for first in seeds:
            if capacity > 0:
                capacity -= grow_region(first, split, min(capacity, region_size))
    return _apply_assignments(outfits, assigned, owners)


def _apply_assignments(
    outfits: Sequence[Outfit], assigned: Mapping[int, str], owners: Mapping[str, str]
) -> Split:
    result = Split([], [], [])
    for index, outfit in enumerate(outfits):
        if outfit.split:
            result.outfits.append(outfit)
            continue
        splits = {item: owners.get(item, "train") for item in outfit.items}
        split = assigned.get(index) or mode(splits.values())
        kept = tuple(item for item in outfit.items if splits[item] == split)
        if not outfit.is_valid_with(kept):
            result.dropped_outfits.append(outfit.id)
            continue
        result.removed_items.extend((outfit.id, item) for item in outfit.items if item not in kept)
        result.outfits.append(replace(outfit, items=kept, split=split))
    return result


def ensure_valid(outfits: Sequence[Outfit], seed: int = 0, attempts: int = ATTEMPTS) -> Split:
    """Assign outfits without a split to train, and hold out a `valid` split if there is none."""
    if any(outfit.split == "valid" for outfit in outfits):
        return split_outfits(outfits, {}, seed)
    unassigned = [replace(o, split=None) if o.split == "train" else o for o in outfits]
    return split_outfits(unassigned, {"valid": 0.15}, seed, attempts)
