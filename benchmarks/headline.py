"""The first table of the model card. `quality.py` prints it."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from looks import build_catalog, measure_looks

from occasion import Item, Scorer
from occasion.data.photo_sets import read_photo_set
from occasion.data.products import read_products
from occasion.evaluation.evaluate import Evaluation, evaluate_model
from occasion.runtime.scorer import get_pipeline


def measure_other_shops(scorer: Scorer, data: Path, split: str) -> dict[str, float]:
    """Even rows are `valid` and odd rows are `test`. A label that is withheld counts as wrong."""
    products = list(read_products(data / "other-shops"))[split == "test" :: 2]
    pipeline = get_pipeline(scorer)
    items = pipeline.photos.encode([Item(product.image) for product in products]).items
    hits: dict[str, list[bool]] = {}
    for product, item in zip(products, items, strict=True):
        cells = product.attributes
        kinds = cells["kinds"].split("|")
        for name, expected in {
            "category": [pipeline.manifest.kind_categories.get(kind, "") for kind in kinds],
            "kind": kinds,
            "colour": cells.get("colours", "").split("|"),
            "department": cells.get("department", "").split("|"),
        }.items():
            if any(expected):
                hits.setdefault(name, []).append(getattr(item, name) in expected)
    hits["left_out"] = [item.category is None for item in items]
    return {name: float(np.mean(values)) for name, values in hits.items()}


def measure_home_photos(scorer: Scorer, data: Path, split: str) -> float:
    photos = read_photo_set(data / "home-photos", split)
    items = get_pipeline(scorer).photos.encode([Item(photo.path) for photo in photos]).items
    return float(np.mean([a.category == b.category for a, b in zip(items, photos, strict=True)]))


def measure_catalog(scorer: Scorer, data: Path, split: str) -> Iterator[tuple]:
    products = [p for p in read_products(data / "shops") if p.attributes["split"] == split]
    unlabelled = build_catalog(scorer, products)
    mixed = next(measure_looks(unlabelled, unlabelled, {p.id: p for p in products}))[2]
    yield "shops from photos alone: looks for work that mix departments", mixed
    catalog = build_catalog(scorer, products, "kind")
    known = get_pipeline(scorer).manifest.traits["kind"]
    stated = [p for p in products if p.attributes["kind"] in known]
    is_kept = [p.id in catalog and catalog[p.id].kind == p.attributes["kind"] for p in stated]
    yield "shops: products that keep the kind which their feed gives", np.mean(is_kept)


def measure_headline(scorer: Scorer, data: Path, split: str) -> Iterator[tuple]:
    other = measure_other_shops(scorer, data, split)
    for name in ("category", "kind", "colour", "department"):
        yield f"other-shops: {name}", other[name]
    results = {
        name: evaluate_model(scorer, data / name, split)[0]
        for name in ("home-photos", "not-clothes", "judged", "mango")
    }
    yield "home-photos: category", measure_home_photos(scorer, data, split)
    yield "home-photos: the mean over categories", results["home-photos"]["category_accuracy"]
    yield "not-clothes: left out", results["not-clothes"]["left_out"]
    yield "other-shops: garments lost", other["left_out"]
    for name in ("home-photos", "judged", "mango"):
        yield f"{name}: garments lost", results[name]["left_out"]
    yield "judged: good against bad, AUC", results["judged"]["good_against_bad_auc"]
    for name in ("compatibility_auc", "fill_in_the_blank", "occasion_auc"):
        yield f"mango by score: {name}", results["mango"][name]
    yield from measure_catalog(scorer, data, split)


def measure_agreement(first: Scorer, second: Scorer, data: Path, split: str) -> float:
    """Return the fraction of `judged` that gets the same verdict from both models."""

    def list_verdicts(scorer: Scorer) -> list[str | None]:
        evaluation: Evaluation = evaluate_model(scorer, data / "judged", split)[1]
        get_verdict = get_pipeline(scorer).manifest.calibration.get_verdict
        return list(map(get_verdict, evaluation.answers.judged.compatibility))

    return float(np.mean(np.array(list_verdicts(first)) == list_verdicts(second)))
