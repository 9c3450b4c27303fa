"""Recall@10 of a removed piece, by `score`: `python benchmarks/styling.py DATA`."""

from collections import defaultdict
from pathlib import Path

import click
import numpy as np
from common import data_argument, print_table, split_option

from occasion import Item, Scorer
from occasion.data.dataset import collect_item_ids, load_dataset
from occasion.data.tasks import get_negative_group
from occasion.runtime.outfit.head import compute_ranking_scores
from occasion.runtime.scorer import get_pipeline


@click.command()
@data_argument
@split_option
def main(data: Path, split: str) -> None:
    dataset = load_dataset(data / "mango")
    pipeline = get_pipeline(Scorer(device="cpu"))
    outfit_scorer = pipeline.outfit_scorer
    ids = collect_item_ids(dataset.split(split))
    rows_by_id = {item: row for row, item in enumerate(ids)}
    products = [dataset.products[item] for item in ids]
    encoded = pipeline.photos.encode([Item(p.image, p.category) for p in products])
    candidates_by_group = defaultdict(list)
    for row, product in enumerate(products):
        candidates_by_group[get_negative_group(product)].append(row)
    hits = []
    for outfit in dataset.split(split):
        rows = [rows_by_id[item] for item in outfit.items]
        for row in rows:
            candidates = [
                row,
                *(
                    p
                    for p in candidates_by_group[get_negative_group(products[row])]
                    if p not in rows
                ),
            ]
            rest = [other for other in rows if other != row]
            probabilities = outfit_scorer.compute_probabilities(
                encoded, [[*rest, piece] for piece in candidates]
            )
            occasions = (None, outfit_scorer.parse_question(outfit.occasion).occasion)
            scores = [
                compute_ranking_scores(probabilities, occasion, outfit_scorer.get_calibration())
                for occasion in occasions
            ]
            hits.append([min(1, 10 / len(candidates)), *((s >= s[0]).sum() <= 10 for s in scores)])
    chance, *fractions = np.mean(hits, axis=0)
    cells = [f"{fraction:.3f} ({fraction / chance:.2f}x)" for fraction in fractions]
    headings = ["cases", "chance", "plain", "with the occasion"]
    print_table(f"Recall@10, {split}", headings, [(len(hits), chance, *cells)])


if __name__ == "__main__":
    main()
