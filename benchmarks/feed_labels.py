"""How many products keep the kind and the colour that their feed gives."""

import tempfile
from collections import Counter
from pathlib import Path

import click
from common import data_argument, print_table, split_option

from occasion import Catalog, Scorer
from occasion.runtime.model.colours import find_colour
from occasion.runtime.model.garment_words import CATEGORY_BY_KIND, NARROWER_KINDS
from occasion.runtime.scorer import get_pipeline
from occasion.runtime.support.table import read_table, write_table

# Each feed's headings, and the template of each cell.
FEEDS = {
    "kind and colour columns": {"kind": "{kind}", "colour": "{colour}", "title": "{description}"},
    "category and colour columns": {"category": "{kind}", "colour": "{colour}"},
    "title alone": {"title": "{colour} {kind}"},
    "the shop's description as the title": {"title": "{description}"},
    "photo alone": {},
}


@click.command()
@data_argument
@split_option
@click.option("--model", type=click.Path(path_type=Path))
def main(data: Path, split: str, model: Path | None) -> None:
    scorer = Scorer(model, device="cpu")
    kinds = get_pipeline(scorer).manifest.traits["kind"]
    products = [
        {"colour": "", "description": ""} | row.cells
        for row in read_table(data / "shops" / "items.csv")
        if row.cells["split"] == split and row.cells["kind"] in CATEGORY_BY_KIND.keys() & kinds
    ]
    table, catalog = [], None
    with tempfile.TemporaryDirectory() as directory:
        feed = Path(directory, "feed.csv")
        for name, templates in FEEDS.items():
            templates = {"id": "{item_id}", "image": "{image}"} | templates
            rows = ([cell.format(**cells) for cell in templates.values()] for cells in products)
            write_table(feed, list(templates), rows)
            if catalog is None:
                catalog = Catalog.build(scorer, feed, data / "shops")
            else:
                catalog.update(feed, allow_removal=True)
            pairs = [(p, catalog[p["item_id"]]) for p in products if p["item_id"] in catalog]
            changes = Counter((p["kind"], i.kind) for p, i in pairs if p["kind"] != i.kind)
            narrowed = sum(n for (a, b), n in changes.items() if b in NARROWER_KINDS.get(a, ()))
            recoloured = sum(find_colour(p["colour"]) not in (None, i.colour) for p, i in pairs)
            other = changes.total() - narrowed
            table.append(
                (name, len(pairs), len(pairs) - changes.total(), narrowed, other, recoloured)
            )
            click.echo(f"{name}: {changes.most_common(8)}", err=True)
    headings = ["feed", "indexed", "same kind", "narrower kind", "other kind", "other colour"]
    print_table(f"{len(products)} products", headings, table)


if __name__ == "__main__":
    main()
