"""The model card's metrics: `python benchmarks/quality.py DATA`, where DATA holds the data sets."""

import io
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from unittest import mock

import click
import numpy as np
from common import HEADLINE, data_argument, print_table, split_option
from headline import measure_agreement, measure_headline
from PIL import Image, ImageOps

from occasion import Item, OccasionError, Scorer
from occasion.augment.backdrops import collect_backdrops
from occasion.augment.photos import (
    SMALLEST_FRAMED,
    compose_home_photo,
    crop_worn_garment,
    darken_image,
    rotate_randomly,
)
from occasion.augment.views import trim_photo
from occasion.data.people import read_people
from occasion.data.photo_sets import read_photo_set
from occasion.evaluation import metrics
from occasion.evaluation.evaluate import Evaluation, evaluate_model, predict_tasks
from occasion.evaluation.intervals import compute_intervals
from occasion.export.writer import derive_graph
from occasion.runtime.backends.interface import Backend
from occasion.runtime.backends.ort import OrtRunner
from occasion.runtime.images.photos import load_photo
from occasion.runtime.model.directory import Model
from occasion.runtime.outfit.wearable import WearingRules
from occasion.runtime.result import BackendInfo
from occasion.runtime.scorer import create_scorer, get_pipeline
from occasion.train.torch_backend import create_torch_backend

Transform = Callable[[Image.Image, np.random.Generator], Image.Image]
TRANSFORMS: dict[str, Transform] = {
    "turned": rotate_randomly,
    "mirrored": lambda image, rng: ImageOps.mirror(image),
    "darkened to 60%": lambda image, rng: darken_image(image, 0.6),
    "black bars": lambda image, rng: ImageOps.expand(image, (image.width // 4, 0), "black"),
}
MIN_GROUP_SIZE = 50


def transform_photo(photo: Path, transform: Transform) -> bytes:
    rng = np.random.default_rng(zlib.crc32(photo.name.encode()))
    transform(load_photo(photo), rng).save(buffer := io.BytesIO(), "JPEG", quality=92)
    return buffer.getvalue()


def measure_groups(evaluation: Evaluation) -> Iterator[tuple]:
    outfits = evaluation.answers.judgements
    probabilities = evaluation.answers.judged.compatibility
    for column in ("department", "drawn"):
        for group in sorted({outfit.attributes.get(column, "") for outfit in outfits} - {""}):
            rows = [row for row, o in enumerate(outfits) if o.attributes.get(column) == group]
            members = [outfits[row] for row in rows]
            counts = sum(o.is_good for o in members), sum(o.is_bad for o in members)
            if min(counts) >= MIN_GROUP_SIZE:
                yield group, *counts, metrics.compute_rating_auc(members, probabilities[rows])


def measure_transforms(
    scorer: Scorer, evaluation: Evaluation, transforms: dict[str, Transform]
) -> Iterator[tuple]:
    dataset = evaluation.dataset
    outfits = evaluation.answers.judgements
    verdict = get_pipeline(scorer).manifest.calibration.get_verdict
    before = np.array(list(map(verdict, evaluation.answers.judged.compatibility)))
    good = np.array([outfit.is_good for outfit in outfits])
    for name, transform in transforms.items():
        transformed = predict_tasks(
            scorer,
            dataset,
            evaluation.split,
            lambda i, c=transform: transform_photo(dataset.get_photo_path(i), c),
        )
        probabilities = transformed.answers.judged.compatibility
        after = np.array(list(map(verdict, probabilities)))
        yield (
            name,
            np.mean(after != before),
            np.mean(after[good] == "works"),
            metrics.compute_rating_auc(outfits, probabilities),
        )


def measure_worn_crops(scorer: Scorer, data: Path, split: str) -> Iterator[tuple]:
    """Score each person's outfit from one crop per garment, background included."""
    rng = np.random.default_rng(0)
    people = read_people(data / "people", split, scorer.categories)
    photos = [
        [crop_worn_garment(p, index, rng) for index in p.list_garments(SMALLEST_FRAMED)]
        for p in people
    ]
    for name, ratings in (("rated 4 or 5", (4, 5)), ("rated 3 or less", (1, 2, 3))):
        verdicts = []
        for person, outfit in zip(people, photos, strict=True):
            if person.photo.outfit.rating in ratings and len(outfit) > 1:
                try:
                    verdicts.append(scorer.score(outfit).verdict)
                except OccasionError:
                    verdicts.append(None)
        yield (
            name,
            len(verdicts),
            *(verdicts.count(v) / len(verdicts) for v in ("works", "clashes")),
        )


def measure_single_photos(scorer: Scorer, data: Path, split: str) -> Iterator[tuple]:
    for name in ("shops", "home-photos", "not-clothes"):
        results = evaluate_model(scorer, data / name, split)[0]
        yield name, results.get("category_accuracy", ""), results["left_out"]
    photos = read_photo_set(data / "home-photos", split)
    items = (
        get_pipeline(scorer)
        .photos.encode([Item(transform_photo(p.path, rotate_randomly)) for p in photos])
        .items
    )
    names = [item.category for item in items]
    yield (
        "home-photos, turned",
        metrics.compute_mean_recall([p.category for p in photos], names),
        names.count(None) / len(names),
    )


def create_graph_backend(model: Model, precision: str) -> Backend:
    def load(graph: str) -> OrtRunner:
        return OrtRunner(
            derive_graph(model, graph, precision, for_tensorrt=True), 0, optimise=False
        )

    return Backend(model, BackendInfo("TensorRT's graph in onnxruntime", "cpu", precision), load)


def measure_parity(scorer: Scorer, data: Path, split: str) -> Iterator[tuple]:
    pipeline = get_pipeline(scorer)
    others = [create_graph_backend(pipeline.model, precision) for precision in ("fp16", "int8")]
    reference = None
    for backend in (create_torch_backend(pipeline.model), pipeline.backend, *others):
        results, evaluation = evaluate_model(create_scorer(backend), data / "judged", split)
        scores = evaluation.answers.judged
        reference = reference or scores
        differences = [
            np.abs(getattr(scores, n) - getattr(reference, n)).mean()
            for n in ("compatibility", "suitability")
        ]
        yield backend.info, results["good_against_bad_auc"], results["occasion_auc"], *differences


@click.command()
@data_argument
@split_option
@click.option("--model", help="A model directory, or `large`.")
@click.option("--against", metavar="MODEL", help="Also compare verdicts with this model's.")
@click.option("--brief", is_flag=True, help="Print only the first table.")
@click.option("--parity/--no-parity", default=True)
def main(
    data: Path, split: str, model: str | None, against: str | None, brief: bool, parity: bool
) -> None:
    scorer = Scorer(model, "cpu")
    print_table(f"Headline, {split}", ["figure", "value"], measure_headline(scorer, data, split))
    if against:
        agreement = measure_agreement(scorer, Scorer(against, "cpu"), data, split)
        print_table(f"judged, {split}", ["against", "same verdict"], [(against, agreement)])
    if brief:
        return
    results, judged = evaluate_model(scorer, data / "judged", split)
    print_table(f"judged, {split}", ["figure", "value"], results.items())
    print_table(
        "Good against bad, within groups", ["group", "good", "bad", "AUC"], measure_groups(judged)
    )
    results, mango = evaluate_model(scorer, data / "mango", split)
    ranges = {
        name: "{:.3f} to {:.3f}".format(*bounds)
        for name, bounds in compute_intervals(mango, results).items()
    }
    shown = (
        *HEADLINE,
        "fill_in_the_blank_with_occasion",
        "real_works",
        "made_up_works",
        "category_accuracy",
        "left_out",
    )
    print_table(
        f"mango, {split}",
        ["figure", "value", "95% interval"],
        [(n, results[n], ranges.get(n, "")) for n in shown],
    )
    with mock.patch.object(WearingRules, "find_excesses", return_value={}):
        results = evaluate_model(scorer, data / "mango", split)[0]
    rows = [(name, results[name]) for name in (*HEADLINE[:2], "real_works")]
    print_table("The same, without the limits on what can be worn", ["figure", "value"], rows)

    home_photos = [load_photo(photo.path) for photo in read_photo_set(data / "home-photos", split)]
    backdrops = collect_backdrops(home_photos, 0, seed=0)
    transforms = TRANSFORMS | {
        "moved to home backdrops": lambda image, rng: compose_home_photo(
            trim_photo(image), backdrops, rng
        )
    }
    headings = ["every photo of judged", "verdicts that change", "good outfits that work", "AUC"]
    print_table(
        "Other photos of the same outfits", headings, measure_transforms(scorer, judged, transforms)
    )
    print_table(
        "On models, in a scene",
        ["people", "outfits", "works", "clashes"],
        measure_worn_crops(scorer, data, split),
    )
    print_table(
        f"Single photos, {split}",
        ["set", "category accuracy", "left out"],
        measure_single_photos(scorer, data, split),
    )
    if parity and get_pipeline(scorer).manifest.training:  # `large` has no PyTorch reference.
        headings = [
            "backend",
            "good against bad",
            "occasion AUC",
            "compatibility moves",
            "suits move",
        ]
        print_table("Against PyTorch, on judged", headings, measure_parity(scorer, data, split))


if __name__ == "__main__":
    main()
