"""Looks and search in a catalogue without attributes: `python benchmarks/looks.py DATA`."""

import random
import tempfile
from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path

import click
import numpy as np
from common import data_argument, print_table, split_option

from occasion import Catalog, Scorer
from occasion.data.products import Product, read_products
from occasion.runtime.catalog.suggestions import Look, NoLookError
from occasion.runtime.support.table import write_table

ANCHOR_COUNT = 100
GYM_OR_BEACH = {"running shoes", "flip-flops", "joggers", "shorts", "hoodie"}
OPEN_SHOES = {"sandals", "flip-flops"}
# Each query, with the expected label in each column.
QUERIES = {
    **{
        kind: {"kind": kind}
        for kind in ("hoodie", "blazer", "jeans", "skirt", "boots", "belt", "earrings", "cardigan")
    },
    **{
        word: {"kind": kinds}
        for word, kinds in {
            "jumper": "sweater|sweatshirt|cardigan",
            "sneakers": "trainers|running shoes|casual shoes",
            "pants": "trousers|jeans|joggers",
            "tee": "t-shirt",
            "purse": "handbag",
            "pumps": "heels|flats",
            "shades": "sunglasses",
            "rucksack": "backpack",
        }.items()
    },
    **{
        f"{colour} {kind}": {"colour": colour, "kind": kind}
        for colour, kind in [
            *product(["black"], ["dress", "trousers", "jacket", "heels"]),
            *product(["white"], ["t-shirt", "shirt"]),
            ("blue", "jeans"),
            ("grey", "sweater"),
            ("green", "t-shirt"),
        ]
    },
    "brown shoes": {"colour": "brown", "category": "shoes"},
    "striped top": {"pattern": "stripes", "category": "top"},
    "checked": {"pattern": "check"},
    "floral dress": {"pattern": "print", "kind": "dress"},
    "graphic t-shirt": {"pattern": "graphic", "kind": "t-shirt"},
    "plain sweater": {"pattern": "plain", "kind": "sweater"},
    "denim": {"pattern": "denim"},
    **{
        f"{words} {kind}": {"department": department, "kind": kind}
        for (words, department), kind in product(
            [("men", "men"), ("women's", "women")], ["jeans", "jacket", "trousers", "t-shirt"]
        )
    },
}


def build_catalog(scorer: Scorer, products: Sequence[Product], *columns: str) -> Catalog:
    with tempfile.TemporaryDirectory() as temporary_directory:
        rows = ([p.id, str(p.image.resolve()), *map(p.attributes.get, columns)] for p in products)
        write_table(Path(temporary_directory) / "items.csv", ["item_id", "image", *columns], rows)
        return Catalog.build(scorer, temporary_directory)


def complete_looks(
    catalog: Catalog, anchor_ids: Sequence[str], occasion: str, **options: str
) -> list[Look]:
    looks = []
    for anchor_id in anchor_ids:
        try:
            looks += catalog.complete([anchor_id], occasion, top=3, **options)
        except NoLookError:
            continue
    return looks


def measure_looks(
    unlabelled: Catalog, labelled: Catalog, products_by_id: dict[str, Product]
) -> Iterator[tuple]:
    def get_labels(look: Look, column: str) -> set[str]:
        return {products_by_id[item.id].attributes.get(column) for item in look.items}

    def sample_anchors(*kinds: str) -> list[str]:
        ids = [i for i in unlabelled if products_by_id[i].attributes["kind"] in kinds]
        return random.Random(0).sample(ids, ANCHOR_COUNT)

    formal_ids = sample_anchors(
        "trousers", "shirt", "blouse", "blazer", "skirt", "formal shoes", "heels"
    )
    for name, catalog in (("", unlabelled), (", with the feed's departments", labelled)):
        looks = complete_looks(catalog, formal_ids, "work")
        mixed = [{"men", "women"} <= get_labels(look, "department") for look in looks]
        yield f"for work: mix departments{name}", len(looks), np.mean(mixed)
    for occasion in ("work", "wedding guest"):
        looks = complete_looks(unlabelled, formal_ids, occasion)
        sporty = [bool(get_labels(look, "kind") & GYM_OR_BEACH) for look in looks]
        yield f"for {occasion}: hold gym or beach wear", len(looks), np.mean(sporty)
    looks = complete_looks(
        unlabelled,
        sample_anchors("trousers", "jeans", "sweater", "shirt"),
        "casual",
        weather="cold",
    )
    warm = [
        "outerwear" in {products_by_id[item.id].category for item in look.items}
        and not get_labels(look, "kind") & OPEN_SHOES
        for look in looks
    ]
    yield "for cold weather: outerwear and closed shoes", len(looks), np.mean(warm)


def measure_precision(catalog: Catalog, products_by_id: dict[str, Product], query: str) -> float:
    """Return precision@5, ignoring products that lack a label of the query."""
    hits = []
    for match in catalog.search(query, top=100):
        cells = {
            "category": products_by_id[match.id].category,
            **products_by_id[match.id].attributes,
        }
        if all(cells.get(column) for column in QUERIES[query]):
            hits.append(
                all(matches_label(cells[c], c, expected) for c, expected in QUERIES[query].items())
            )
    return float(np.mean(hits[:5] or [0]))


def matches_label(cell: str, column: str, expected: str) -> bool:
    return expected in cell.split() if column == "colour" else cell in expected.split("|")


@click.command()
@data_argument
@split_option
def main(data: Path, split: str) -> None:
    scorer = Scorer(device="cpu")
    products = [p for p in read_products(data / "shops") if p.attributes["split"] == split]
    products_by_id = {p.id: p for p in products}
    unlabelled = build_catalog(scorer, products)
    rows = measure_looks(unlabelled, build_catalog(scorer, products, "department"), products_by_id)
    print_table(f"Looks from shops, {split}", ["looks", "count", "share"], rows)
    precisions = {query: measure_precision(unlabelled, products_by_id, query) for query in QUERIES}
    rows = [(f"mean of {len(precisions)}", np.mean(list(precisions.values())))]
    rows += [(query, fraction) for query, fraction in precisions.items() if fraction < 0.8]
    print_table("Search, from the photos alone", ["query", "precision@5"], rows)


if __name__ == "__main__":
    main()
