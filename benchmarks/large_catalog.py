"""Speed and memory of indexing, of searches among 100,000 items, and of `recommend` (Linux)."""

import multiprocessing
import random
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import click
import numpy as np
from advice import build_catalog
from common import data_argument, print_table, read_process_status

from occasion import Catalog, Scorer
from occasion.cli import main as run_command
from occasion.data.products import read_products
from occasion.runtime.catalog.reading import score_items_alone
from occasion.runtime.catalog.store import read_contents, write_contents
from occasion.runtime.catalog.suggestions import NoLookError
from occasion.runtime.scorer import get_pipeline

ITEM_COUNT = 100_000
RECOMMEND_COUNT = 10_000


def write_enlarged_catalog(
    scorer: Scorer, source: Path, target: Path, count: int = ITEM_COUNT
) -> None:
    """Each new item is a real one blended with another of its category, so no two are equal."""
    real, rng = read_contents(source), np.random.default_rng(0)
    rows = rng.integers(len(real.listing.ids), size=count)
    arrays = {name: values[rows] for name, values in real.arrays.items()}
    weight, partners = rng.uniform(0.1, 0.5, (count, 1)).astype(np.float32), np.empty(count, int)
    for category in np.unique(arrays["categories"]):
        members = np.flatnonzero(arrays["categories"] == category)
        partners[members] = rng.permutation(members)
    for name, width in (
        ("embeddings", get_pipeline(scorer).model.manifest.hint_width),
        ("semantic", None),
    ):
        length = np.linalg.norm(arrays[name][:, :width], axis=1, keepdims=True)
        arrays[name] = (1 - weight) * arrays[name] + weight * arrays[name][partners]
        arrays[name][:, :width] *= length / np.linalg.norm(
            arrays[name][:, :width], axis=1, keepdims=True
        )
    arrays |= score_items_alone(get_pipeline(scorer).outfit_scorer, arrays)
    arrays["fingerprints"] = rng.integers(2**62, size=count)
    contents = replace(real.select_rows(rows.tolist()), arrays=arrays)
    ids = [f"sku-{number}" for number in range(count)]
    write_contents(contents.replace_listing(ids=ids, groups=ids), target)


def sample_outfit(catalog: Catalog, rng: random.Random, *categories: str) -> list[str]:
    draws = (f"sku-{rng.randrange(ITEM_COUNT)}" for _ in range(ITEM_COUNT))
    return [
        next(item for item in draws if catalog[item].category == category)
        for category in categories
    ]


def measure_latencies(path: Path) -> list[tuple]:
    catalog, rng = Catalog.load(Scorer(device="cpu"), path), random.Random(0)
    calls = {
        "complete, from nothing": lambda outfit: catalog.complete([], "work"),
        "complete, from a skirt or trousers": lambda outfit: catalog.complete(outfit[:1], "dating"),
        "complete, from shoes, with a filter": lambda outfit: catalog.complete(
            outfit[2:3], where="price<50"
        ),
        "swap, five items": lambda outfit: catalog.swap(outfit, "work"),
        "advice, five items": lambda outfit: catalog.get_advice(outfit, "work"),
        "search by words": lambda outfit: catalog.search("black leather boots"),
        "search by photo": lambda outfit: catalog.search(catalog[outfit[0]].source),
    }
    rows = []
    for name, call in calls.items():
        seconds = []
        for _ in range(31):
            outfit = sample_outfit(catalog, rng, "bottom", "top", "shoes", "bag", "outerwear")
            start = time.perf_counter()
            with suppress(NoLookError):  # A random piece may suit nothing.
                call(outfit)
            seconds.append(time.perf_counter() - start)
        times = np.median(seconds[1:]), max(seconds[1:]), seconds[0]
        rows.append(
            (name, *(round(1000 * each) for each in times), read_process_status("VmHWM") // 1024)
        )
    return rows


def measure_recommend(path: Path) -> list[tuple]:
    arguments = ["recommend", "--catalog", path, "--device", "cpu", "--out", f"{path}.jsonl"]
    start, cpu_start = time.perf_counter(), time.process_time()
    run_command(list(map(str, arguments)), standalone_mode=False)
    seconds = time.perf_counter() - start, time.process_time() - cpu_start
    return [(*map(round, seconds), read_process_status("VmHWM") // 1024)]


def run_in_new_process(measure: Callable[[Path], list[tuple]], path: Path) -> list[tuple]:
    """Its peak memory is then that of the measurement alone."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        return executor.submit(measure, path).result()


@click.command()
@data_argument
def main(data: Path) -> None:
    from occasion.bench.baselines import build_eager_baseline

    scorer, reference = Scorer(device="cpu"), build_eager_baseline("cpu")
    photos = sorted(map(str, (data / "mango" / "images").iterdir()))
    reference(photos[:32])
    with tempfile.TemporaryDirectory() as temporary:
        start = time.perf_counter()
        (catalog := Catalog.build(scorer, data / "mango")).save(Path(temporary) / "mango")
        our_rate, start = len(catalog) / (time.perf_counter() - start), time.perf_counter()
        for first in range(0, 160, 5):
            reference(photos[first : first + 5])
        reference_rate = 160 / (time.perf_counter() - start)
        print_table(
            "Indexing",
            ["photos a second", "R", "ratio"],
            [(round(our_rate), round(reference_rate), f"{our_rate / reference_rate:.1f}")],
        )
        real, large = Path(temporary) / "real", Path(temporary) / "large"
        products = [p for p in read_products(data / "shops") if p.attributes["split"] == "test"]
        build_catalog(scorer, products, "category", "department").save(real)
        write_enlarged_catalog(scorer, real, large)
        headings = ["call", "median ms", "worst ms", "first ms", "peak MB"]
        print_table(f"{ITEM_COUNT:,} items", headings, run_in_new_process(measure_latencies, large))
        write_enlarged_catalog(scorer, real, large, RECOMMEND_COUNT)
        print_table(
            f"recommend, {RECOMMEND_COUNT:,} items",
            ["seconds", "CPU seconds", "peak MB"],
            run_in_new_process(measure_recommend, large),
        )


if __name__ == "__main__":
    main()
