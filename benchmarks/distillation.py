"""Compares short distillations on `other-shops`, with the same start, photos and steps.

python benchmarks/distillation.py DATA --steps 400 --batch 256
"""

import copy
import gc
import random
from itertools import chain, starmap
from pathlib import Path

import click
import numpy as np
import torch
from common import FOLDER, data_argument, print_table

from occasion.data.photo_sets import read_mask_labels, read_photo_set
from occasion.data.products import read_products
from occasion.runtime.model.labels import CATEGORIES
from occasion.runtime.model.manifest import Labels
from occasion.runtime.outfit.encoding import encode_prepared, prepare_photo
from occasion.train.checkpoint import Plan, read_safetensors
from occasion.train.encoder.distillation import DistillationObjective
from occasion.train.encoder.pool import PhotoPool
from occasion.train.encoder.targets import Labeller, add_teacher_labels, find_readouts
from occasion.train.hardware import get_device
from occasion.train.loop import Schedule, fit_objective
from occasion.train.models.encoder import Encoder
from occasion.train.settings import get_preset

SOURCES = ("shops", "more-photos", "home-photos", "mango")
# Whether the teacher gives labels, whether views are varied, and whether it labels each view.
VARIANTS = {
    "teacher labels each view": (True, True, True),
    "teacher labels each photo, plain views": (True, False, False),
    "sources' labels, plain views": (False, False, False),
    "teacher labels each photo": (True, True, False),
}


def load_pool(data: Path, photo_count: int) -> PhotoPool:
    def sample_photos(name, count=photo_count):
        photos = read_photo_set(data / name, "train")
        return random.Random(0).sample(photos, min(count, len(photos)))

    pool = PhotoPool()
    for source, name in enumerate(SOURCES):
        pool.add_products(sample_photos(name, photo_count // (1 if source < 2 else 3)), source)
    people = sample_photos("people", photo_count // 3)
    pool.add_people(people, read_mask_labels(data / "people"), len(SOURCES))
    pool.add_negatives(sample_photos("not-clothes"))
    return pool


@torch.no_grad()
def measure_accuracy(encoder, labels, preprocessing, products) -> list[float]:
    """Return the accuracy of category and of kind. Any of a photo's `kinds` is right."""

    def run_encoder(inputs):
        outputs = encoder(torch.from_numpy(inputs["pixels"]).to(get_device()))
        return {name: value.cpu().numpy() for name, value in outputs.items()}

    photos = [prepare_photo(product.image, preprocessing) for product in products]
    outputs = encode_prepared(run_encoder, photos, preprocessing)
    hits = []
    for row, product in enumerate(products):
        kinds = product.attributes["kinds"].split("|")
        category = labels.categories[outputs["category"][row].argmax()]
        kind = labels.traits["kind"][outputs["kind"][row].argmax()]
        hits.append((category in map(labels.kind_categories.get, kinds), kind in kinds))
    return np.mean(hits, axis=0).tolist()


@click.command(help=__doc__)
@data_argument
@click.option("--steps", default=400)
@click.option("--batch", default=256)
@click.option("--photos", default=6000, help="Photos from each of the two main sources.")
@click.option("--variant", "variants", type=click.Choice(list(VARIANTS)), multiple=True)
@click.option("--learning-rate", default=2.5e-3)
@click.option("--seeds", default=1)
@click.option("--teacher", type=FOLDER, help="A local copy of the teacher's tower.")
@click.option("--readouts", help="The teacher's read-outs, instead of the bundled ones.")
@click.option("--start", type=Path, help="Encoder weights to start from, instead of ImageNet's.")
def main(data, steps, batch, photos, variants, learning_rate, seeds, teacher, readouts, start):
    changes = {"distil_steps": steps, "distil_batch": batch}
    plan = Plan(settings=get_preset("default").apply_changes(changes), data=data, readouts=readouts)
    settings = plan.settings.apply_changes({"teacher": str(teacher or plan.settings.teacher)})
    labels = add_teacher_labels(Labels(occasions=(), categories=CATEGORIES), plan)
    pool = load_pool(data, photos)
    labeller = Labeller(find_readouts(plan), labels, settings)
    originals = labeller.label_examples(pool.examples)
    torch.manual_seed(0)
    initial = Encoder(settings, labels, pretrained=not start)
    if start:
        initial.load_state_dict(read_safetensors(start)[0], strict=False)
    products = list(read_products(data / "other-shops"))
    halves = products[0::2], products[1::2]

    def measure_halves(encoder):
        scores = [measure_accuracy(encoder, labels, settings.preprocessing, h) for h in halves]
        return *scores[0], *scores[1]

    def train_variant(name, seed):
        gc.collect()  # Stops the previous variant's workers, which new ones would inherit.
        has_labels, is_varied, labels_views = VARIANTS[name]
        own = settings.apply_changes({"labelled_views": batch * labels_views, "seed": seed})
        targets = originals if has_labels else {"style": originals["style"]}
        encoder = copy.deepcopy(initial)
        objective = DistillationObjective(
            encoder, pool, PhotoPool(), labels, own, targets, labeller
        )
        objective.generator.is_varied = is_varied
        fit_objective(objective, Schedule(steps, learning_rate, 0.05, seed, 2), None, name)
        return name, seed, *measure_halves(encoder)

    title = f"{steps} steps of {batch}, {len(pool.examples)} examples, {get_device().type}"
    headings = ("variant", "seed", "category", "kind", "category, other half", "kind, other half")
    runs = [(name, seed) for seed in range(seeds) for name in variants or VARIANTS]
    first_row = ("the start", "", *measure_halves(initial.to(get_device()).eval()))
    print_table(title, headings, chain([first_row], starmap(train_variant, runs)))


if __name__ == "__main__":
    main()
