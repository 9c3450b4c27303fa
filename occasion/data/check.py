"""`occasion data check`: label counts and validation problems of a data set."""

import hashlib
import signal
from collections import Counter
from collections.abc import Collection, Iterator
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from multiprocessing import get_context
from pathlib import Path

from occasion.data.dataset import SPLITS, Dataset, Outfit, Problem, collect_item_ids, read_dataset
from occasion.data.products import Product, get_product_table_path
from occasion.data.tasks import read_stored_tasks
from occasion.runtime.errors import PhotoError
from occasion.runtime.images.photos import load_pixels
from occasion.runtime.support.processor import resolve_thread_count
from occasion.runtime.support.progress import track_progress

_NO_LABEL = "(none)"
# Threads contend for the GIL on small photos, and a process takes 0.3 s to start.
_MIN_PHOTOS_FOR_PROCESSES = 5000


@dataclass(frozen=True)
class Report:
    """The counts are keyed by split, then by label."""

    occasions: dict[str, Counter[str]]
    categories: dict[str, Counter[str]]
    problems: list[Problem]


def check_dataset(directory: Path) -> Report:
    dataset = read_dataset(directory)
    problems = [
        *dataset.problems,
        *find_shared_items(dataset),
        *_find_duplicate_outfits(dataset),
        *_check_photos(dataset),
    ]
    problems += read_stored_tasks(dataset)[1]
    if not dataset.outfits:
        problems.append(Problem(dataset.outfit_table_path, None, "no usable outfit"))
    occasions, categories = {}, {}
    for split in (*SPLITS, None):
        if outfits := dataset.split(split):
            products = (dataset.products[item] for item in collect_item_ids(outfits))
            occasions[split or _NO_LABEL] = Counter(o.occasion or _NO_LABEL for o in outfits)
            categories[split or _NO_LABEL] = Counter(p.category or _NO_LABEL for p in products)
    problems.sort(key=lambda problem: (problem.file, problem.line or 0))
    return Report(occasions, categories, problems)


def find_shared_items(dataset: Dataset) -> Iterator[Problem]:
    """Report items that are in two splits, which inflates the held-out metrics."""
    first_seen: dict[str, Outfit] = {}
    for outfit in dataset.outfits:
        for item in outfit.items if outfit.split else ():
            if (other := first_seen.setdefault(item, outfit)).split != outfit.split:
                text = (
                    f"the item {item!r} is in {outfit.split} here and in {other.split} in row "
                    f"{other.line}; `occasion data split` makes disjoint splits"
                )
                yield Problem(dataset.outfit_table_path, outfit.line, text, fatal=False)


def _find_duplicate_outfits(dataset: Dataset) -> Iterator[Problem]:
    path = dataset.outfit_table_path
    by_id: dict[str, Outfit] = {}
    by_items: dict[frozenset[str], Outfit] = {}
    for outfit in dataset.outfits:
        if (other := by_id.setdefault(outfit.id, outfit)) is not outfit:
            text = f"the id {outfit.id!r} is also in row {other.line}"
            yield Problem(path, outfit.line, text, fatal=False)
        if (other := by_items.setdefault(frozenset(outfit.items), outfit)) is not outfit:
            yield Problem(path, outfit.line, f"the same items as row {other.line}", False)


def _hash_photo(path: str | None) -> bytes | str:
    """Return the SHA-256 of the decoded pixels, or an error message."""
    try:
        return hashlib.sha256(load_pixels(path)[0].tobytes()).digest() if path else "no image"
    except PhotoError as error:
        return str(error)


def _hash_photos(products: Collection[Product]) -> Iterator[bytes | str]:
    paths = [str(product.image) if product.image else None for product in products]
    worker_count = resolve_thread_count()
    executor: Executor
    if len(paths) < _MIN_PHOTOS_FOR_PROCESSES:
        executor = ThreadPoolExecutor(worker_count)
    else:  # The workers ignore Ctrl-C, so that only the parent reports it.
        ignore_interrupt = partial(signal.signal, signal.SIGINT, signal.SIG_IGN)
        executor = ProcessPoolExecutor(worker_count, get_context("spawn"), ignore_interrupt)
    try:
        results = executor.map(_hash_photo, paths, chunksize=256)
        yield from track_progress(results, "Reading photos", len(paths))
    finally:
        executor.shutdown(cancel_futures=True)


def _check_photos(dataset: Dataset) -> Iterator[Problem]:
    path = get_product_table_path(dataset.directory)
    used_ids = set(collect_item_ids(dataset.outfits))
    first_seen: dict[bytes, Product] = {}
    products = dataset.products.values()
    for product, result in zip(products, _hash_photos(products), strict=True):
        if isinstance(result, str):
            yield Problem(path, product.line, result, fatal=product.id in used_ids)
        elif (other := first_seen.setdefault(result, product)) is not product:
            text = f"{product.id!r} has the same picture as {other.id!r}"
            yield Problem(path, product.line, text, fatal=False)
