"""Advice to people, and looks for every product: `python benchmarks/advice.py DATA`."""

import csv
import datetime
import random
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import cycle, product
from pathlib import Path

import click
import numpy as np
from common import FOLDER, data_argument, print_table, split_option

from occasion import Advice, Catalog, NoLookError, OccasionError, Scorer
from occasion.data.products import Product, read_products
from occasion.runtime.images.sheet import Strip, Tile, crop_item, save_picture
from occasion.runtime.outfit.answer import REFUSALS
from occasion.runtime.outfit.encoded import Encoded
from occasion.runtime.result import ResultItem
from occasion.runtime.support.table import write_table

DAY = datetime.date(2027, 1, 4)
OCCASIONS = ("work", "casual", "dating", "party", "wedding guest", "sport")
OPPOSITE = {"men": "women", "women": "men"}
Person = tuple[str, Encoded]  # the labelled department, and the garments


def build_catalog(scorer: Scorer, products: Sequence[Product], *columns: str) -> Catalog:
    """The data set has no prices, so they are drawn from a log-normal distribution."""
    rng = random.Random(0)
    rows = (
        [p.id, str(p.image.resolve()), f"{rng.lognormvariate(3.4, 0.6):.2f}"]
        + [{"category": p.category, **p.attributes}.get(column) for column in columns]
        for p in products
    )
    with tempfile.TemporaryDirectory() as directory:
        write_table(Path(directory) / "items.csv", ["item_id", "image", "price", *columns], rows)
        return Catalog.build(scorer, directory)


def read_people(catalog: Catalog, data: Path, split: str) -> Iterator[Person]:
    with (data / "people" / "photos.csv").open(encoding="utf-8") as file:
        for row in csv.DictReader(file):
            if row["split"] == split:
                with suppress(OccasionError):  # Nobody was found.
                    yield row["department"], catalog.worn_in(data / "people" / row["photo"])


def list_offered(advice: Advice) -> list[ResultItem]:
    added = [item for look in advice.looks for item in look.items]
    return [*(swap.add for swap in advice.swaps), *advice.additions, *added]


def measure_advice(
    catalog: Catalog, people: Sequence[Person], departments: dict[str, str]
) -> Iterator[tuple]:
    """Each person asks about one occasion, in turn."""
    cases = [
        (department, catalog.get_advice(garments, occasion, day=DAY))
        for (department, garments), occasion in zip(people, cycle(OCCASIONS))
    ]
    for name, other in OPPOSITE.items():
        offers = [list_offered(advice) for department, advice in cases if department == name]
        is_wrong = [any(departments[item.id] == other for item in each) for each in offers]
        yield f"in {name}swear: offered {other}swear", len(offers), np.mean(is_wrong)
        yield f"in {name}swear: get suggestions", len(offers), np.mean(list(map(bool, offers)))
        is_unknown = [bool(advice.notes) for department, advice in cases if department == name]
        yield f"in {name}swear: department unknown", len(offers), np.mean(is_unknown)
    swaps = [swap for _, advice in cases for swap in advice.swaps]
    is_unrelated = [not swap.why.startswith(f"The {swap.remove.name} ") for swap in swaps]
    yield "swaps whose reason is about another piece", len(swaps), np.mean(is_unrelated)
    refused = [advice for _, advice in cases if advice.result.answer.startswith(REFUSALS)]
    for step, count in Counter(advice.step for advice in refused).most_common():
        yield f"refused outfits: {step}", len(refused), count / len(refused)
    is_empty = [a.step == "unavailable" and not a.notes for a in refused]
    yield "refused outfits: no product and no question", len(refused), np.mean(is_empty)


def measure_recommendations(catalog: Catalog) -> Iterator[tuple]:
    budget = 4 * np.median([float(catalog[item].attributes["price"]) for item in catalog])
    for name, limit in (("no budget", None), ("four times the median price", budget)):
        recommendations = list(catalog.recommend(budget=limit))
        looks = [look for each in recommendations for look in each.looks]
        counts = Counter(item.id for look in looks for item in look.items)
        coverage = np.mean([bool(each.looks) for each in recommendations])
        yield name, len(looks), coverage, max(counts.values()) / len(looks)


def draw_looks(catalog: Catalog, directory: Path) -> None:
    """72 looks. For each department and occasion: three weathers, and three given products."""
    for department, occasion in product(OPPOSITE, OCCASIONS):
        strips = []
        for weather in ("hot", "mild", "cold"):
            try:
                (look,) = catalog.complete(
                    [], occasion, 1, weather=weather, department=department, day=DAY
                )
                strips.append(Strip(weather, list(map(Tile.from_item, look.items))))
            except NoLookError as error:
                strips.append(Strip(str(error), []))
        found = [e.looks for e in catalog.recommend(occasion, department=department) if e.looks]
        for looks in random.Random(0).sample(found, 3):
            strips.append(Strip("around the first", list(map(Tile.from_item, looks[-1].items))))
        save_picture(strips, directory / f"looks {department} {occasion}.jpg")


def draw_swaps(catalog: Catalog, people: Sequence[Person], directory: Path) -> None:
    """The first 15 steps that are swaps, for each department."""
    for name in OPPOSITE:
        strips: list[Strip] = []
        outfits = [garments for department, garments in people if department == name]
        for garments, occasion in zip(2 * outfits, cycle(OCCASIONS[::-1] + OCCASIONS[:1])):
            advice = catalog.get_advice(garments, occasion, department=name)
            if advice.step.startswith("swap") and len(strips) < 15:
                swaps = advice.swaps[: 1 + (advice.step == "swap-two")]
                tiles = [Tile(garments.items[0].source, occasion)]
                for swap in swaps:
                    removed = crop_item(swap.remove.source, swap.remove)
                    tiles += [Tile(removed, swap.remove.name, mark=-1), Tile.from_item(swap.add, 1)]
                strips.append(Strip(swaps[0].why, tiles))
        for start in range(0, len(strips), 5):
            save_picture(strips[start : start + 5], directory / f"swaps {name} {start}.jpg")


@click.command()
@data_argument
@split_option
@click.option("--model", type=FOLDER)
@click.option("--pictures", type=FOLDER, help="Draw 72 looks and 30 swaps in this directory.")
def main(data: Path, split: str, model: Path | None, pictures: Path | None) -> None:
    scorer = Scorer(model, device="cpu")
    products = [p for p in read_products(data / "shops") if p.attributes["split"] == split]
    departments = {p.id: p.attributes["department"] for p in products}
    labelled = build_catalog(scorer, products, "category", "department")
    people = list(read_people(labelled, data, split))
    for name, catalog in (("the feed's departments", labelled), ("photos alone", None)):
        rows = measure_advice(catalog or build_catalog(scorer, products), people, departments)
        print_table(f"Advice, {split}, with {name}", ["cases", "count", "fraction"], rows)
    headings = ["budget", "looks", "products with a look", "most frequent product"]
    print_table(f"Looks for every product, {split}", headings, measure_recommendations(labelled))
    if pictures:
        draw_looks(labelled, pictures)
        draw_swaps(labelled, people, pictures)


if __name__ == "__main__":
    main()
