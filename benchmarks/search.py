"""Whether a search's first result is relevant: `python benchmarks/search.py DATA`."""

import random
import re
import statistics
import tempfile
import time
import timeit
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

import click
from common import data_argument, print_table, split_option
from large_catalog import ITEM_COUNT, write_enlarged_catalog

from occasion import Catalog, OccasionError, Scorer
from occasion.data.products import Product, read_products
from occasion.runtime.support.table import write_table

Labels = Mapping[str, str]
SNEAKERS = "trainers|running shoes|casual shoes"
NAVY, RED, BROWN = "navy|dark blue", "red|maroon", "brown|tan"
CEREMONY = "dress|gown|sari|lehenga|sherwani|blazer|waistcoat|kurta"
OFFICE = "shirt|blouse|blazer|trousers|skirt|formal shoes|dress"
# Each query's criteria, on the shop's own labels. `price` is a range, `text` and `colour` are
# patterns to find, `not_colour` must not be found, and any other pattern matches the whole label.
# None means that the result must be empty.
QUERIES: dict[str, Labels | None] = {
    # Occasions and weather.
    "something to wear to a summer wedding": {"kind": CEREMONY},
    "what should I wear to a job interview": {"kind": OFFICE},
    "shoes for the gym": {"kind": "running shoes|trainers"},
    "smart shoes for the office for men": {"kind": "formal shoes", "department": "men"},
    "a dress for a cocktail party": {"kind": "dress|gown"},
    "something warm for winter": {"kind": "coat|jacket|sweater|cardigan|hoodie|scarf|beanie|boots"},
    "beach footwear": {"kind": "flip-flops|sandals"},
    "business casual top for her": {"kind": "shirt|blouse|top|sweater", "department": "women"},
    # Sizes and prices.
    "black dress size M": {"kind": "dress|gown", "colour": "black", "size": "M"},
    "navy blazer between 50 and 100": {"kind": "blazer", "colour": NAVY, "price": "50 100"},
    "jeans under $40": {"kind": "jeans", "price": "0 40"},
    "white trainers in size 42": {"kind": SNEAKERS, "colour": "white", "size": "42"},
    "XL grey sweatshirt": {"kind": "sweatshirt|hoodie", "colour": "grey", "size": "XL"},
    "handbag 30-60 euros": {"kind": "handbag", "price": "30 60"},
    "a skirt for no more than £50": {"kind": "skirt", "price": "0 50"},
    "cheap sunglasses": {"kind": "sunglasses", "price": "0 60"},
    # Who it is for.
    "shoes for my husband": {"category": "shoes", "department": "men"},
    "a watch for my dad": {"kind": "watch", "department": "men"},
    "gift for my wife, earrings": {"kind": "earrings", "department": "women"},
    "ladies jacket": {"kind": "jacket|blazer|coat", "department": "women"},
    "mens shorts": {"kind": "shorts", "department": "men"},
    "I'm looking for a jumper for my boyfriend": {"kind": "sweater", "department": "men"},
    # Compounds.
    "dress shirt": {"kind": "shirt"},
    "dress shoes": {"kind": "formal shoes"},
    "dress pants": {"kind": "trousers"},
    "shirt dress": {"kind": "dress", "text": "shirt|collar"},
    "denim jacket": {"kind": "jacket", "text": "denim"},
    "jean shorts": {"kind": "shorts", "text": "denim"},
    "suit jacket": {"kind": "blazer"},
    "tank top": {"kind": "vest top"},
    "top to go with jeans": {"category": "top"},
    # Spelling.
    "blak jeans": {"kind": "jeans", "colour": "black"},
    "trowsers": {"kind": "trousers"},
    "wite tshirt": {"kind": "t-shirt", "colour": "white"},
    "snekers": {"kind": SNEAKERS},
    "cardigen": {"kind": "cardigan"},
    "neckless": {"kind": "necklace"},
    "lether belt brown": {"kind": "belt", "colour": BROWN},
    # Other words for a kind.
    "sweatpants": {"kind": "joggers"},
    "purse": {"kind": "handbag"},
    "stilettos": {"kind": "heels"},
    "saree": {"kind": "sari"},
    "rucksack": {"kind": "backpack"},
    "yoga pants": {"kind": "leggings|joggers"},
    "woolly hat": {"kind": "beanie|hat"},
    # Colours, patterns, materials and cuts.
    "red top": {"category": "top", "colour": RED},
    "floral dress": {"kind": "dress|gown", "pattern": "print"},
    "stripy t-shirt": {"kind": "t-shirt|top", "pattern": "stripes"},
    "plaid shirt": {"kind": "shirt|blouse", "text": "check|flannel"},
    "gold jewelry": {"category": "jewellery", "colour": "gold"},
    "ankle boots": {"kind": "boots", "text": "ankle|chelsea"},
    "puffer jacket": {"kind": "jacket|coat", "text": "puffer|padded|down|quilted"},
    "turtleneck": {"category": "top", "text": "polo-neck|turtle|roll"},
    "olive green trousers": {"kind": "trousers|joggers", "colour": "khaki|olive|green"},
    # Negation and alternatives.
    "dress but not black": {"kind": "dress|gown", "not_colour": "black"},
    "women's shoes without heels": {"kind": f"flats|sandals|flip-flops|mojaris|boots|{SNEAKERS}"},
    "pink or purple sweater": {"kind": "sweater|sweatshirt|cardigan", "colour": "pink|purple"},
    # Nothing relevant. The last is asked of a catalogue without shoes.
    "washing machine": None,
    "bikini": None,
    "shoes": None,
}
FEED_COLUMNS = {
    "photos, prices and sizes": ("price", "size"),
    "with titles, colours and departments": ("price", "size", "title", "colour", "department"),
}


def build_labels(product: Product) -> Labels:
    """The data has no prices or sizes, so they are drawn from a seed."""
    rng = random.Random(product.id)
    sizes = ["38", "40", "42", "44"] if product.category == "shoes" else ["S", "M", "L", "XL"]
    is_sized = product.category not in ("bag", "jewellery", "accessory")
    labels = dict.fromkeys(("colour", "pattern"), "") | product.attributes
    return {
        **labels,
        "item_id": product.id,
        "image": str(product.image.resolve()),
        "category": product.category,
        "title": product.description,
        "text": f"{product.description} {labels['pattern']}",
        "not_colour": labels["colour"],
        "price": str(rng.randrange(10, 150)),
        "size": "|".join(rng.sample(sizes, 2)) if is_sized else "",
    }


def build_catalog(scorer: Scorer, products: Sequence[Labels], columns: Sequence[str]) -> Catalog:
    headings = ["item_id", "image", *columns]
    with tempfile.TemporaryDirectory() as directory:
        rows = ([labels[name] for name in headings] for labels in products)
        write_table(Path(directory) / "items.csv", headings, rows)
        return Catalog.build(scorer, directory)


def meets_criterion(column: str, expected: str, label: str) -> bool:
    if column == "price":
        low, high = map(float, expected.split())
        return low <= float(label) <= high
    if column == "size":
        return expected in label.split("|")
    if column in ("text", "colour", "not_colour"):
        return bool(re.search(expected, label)) != (column == "not_colour")
    return bool(re.fullmatch(expected, label)) or label == "unisex"


def judge_relevance(labels: Labels, criteria: Labels) -> bool | None:
    """None if the product meets each criterion that it has a label for, but lacks a label."""
    known = [column for column in criteria if labels[column]]
    if not all(meets_criterion(column, criteria[column], labels[column]) for column in known):
        return False
    return True if len(known) == len(criteria) else None


def find_failure(catalog: Catalog, products: Mapping[str, Labels], query: str) -> str | None:
    """What is wrong with the first result that can be judged, or None."""
    criteria = QUERIES[query]
    try:
        matches = catalog.search(query)
    except OccasionError as error:
        return str(error)
    if not matches:
        has_relevant = criteria and any(judge_relevance(p, criteria) for p in products.values())
        return "no result" if has_relevant or not matches.notes else None
    for labels in (products[match.id] for match in matches):
        if (is_relevant := judge_relevance(labels, criteria) if criteria else False) is not None:
            return None if is_relevant else f"{labels['kind']}: {labels['title']}"
    return "no result can be judged"


def measure_latencies(scorer: Scorer, catalog: Catalog) -> list[int]:
    """The first, median and worst query's CPU milliseconds, in an enlarged copy of `catalog`."""
    with tempfile.TemporaryDirectory() as directory:
        catalog.save(source := Path(directory) / "source")
        write_enlarged_catalog(scorer, source, target := Path(directory) / "target")
        enlarged = Catalog.load(scorer, target)
        first, *times = (
            timeit.timeit(partial(enlarged.search, query), timer=time.process_time, number=1)
            for query in [*QUERIES, *QUERIES]
        )
    warm_times = times[-len(QUERIES) :]
    return [round(1000 * each) for each in (first, statistics.median(warm_times), max(warm_times))]


@click.command()
@data_argument
@split_option
@click.option("--model", help="A model directory. Default: the bundled model.")
def main(data: Path, split: str, model: str | None) -> None:
    scorer = Scorer(model, device="cpu")
    in_split = [p for p in read_products(data / "shops") if p.attributes["split"] == split]
    products = {product.id: build_labels(product) for product in in_split}
    for name, columns in FEED_COLUMNS.items():
        catalog = build_catalog(scorer, list(products.values()), columns)
        clothes = [labels for labels in products.values() if labels["category"] != "shoes"]
        catalogs = {"shoes": build_catalog(scorer, clothes, columns)}
        failures = {q: find_failure(catalogs.get(q, catalog), products, q) for q in QUERIES}
        rows = [(query, failure) for query, failure in failures.items() if failure]
        title = f"Search, {split}, {name}: {len(QUERIES) - len(rows)} of {len(QUERIES)} relevant"
        print_table(title, ["failed query", "first result"], rows)
    headings = ["first ms", "median ms", "worst ms"]
    print_table(f"Among {ITEM_COUNT:,} products", headings, [measure_latencies(scorer, catalog)])


if __name__ == "__main__":
    main()
