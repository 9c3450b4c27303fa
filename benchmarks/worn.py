"""The model card's metrics for worn outfits: `python benchmarks/worn.py DATA`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import click
import numpy as np
from common import data_argument, print_table, split_option

from occasion import Scorer
from occasion.augment.backdrops import draw_backdrop, randomize_lighting
from occasion.augment.scenes import extract_background, paste_person
from occasion.data.people import MaskedPerson, read_people
from occasion.data.photo_sets import read_photo_set
from occasion.evaluation.worn import compute_worn_metrics
from occasion.runtime.scorer import get_pipeline

FRAME = (1280, 720)


def make_variations(people: Sequence[MaskedPerson]) -> dict[str, Sequence[MaskedPerson]]:
    rng = np.random.default_rng(0)

    def shrink_person(person: MaskedPerson, other: MaskedPerson) -> MaskedPerson:
        scene = extract_background(other, FRAME)
        regions = paste_person(scene, person, rng.uniform(0.4, 0.65), rng, keep_background=True)
        return replace(person, image=scene, regions=regions)

    def crop_upper_body(person: MaskedPerson) -> MaskedPerson:
        box = (0, 0, person.image.width, round(0.4 * person.box[1] + 0.6 * person.box[3]))
        return replace(person, image=person.image.crop(box), regions=person.regions.crop(box))

    def darken_person(person: MaskedPerson) -> MaskedPerson:
        return replace(
            person, image=randomize_lighting(person.image.point(lambda v: v * 0.3), 0.6, rng)
        )

    return {
        "as taken": people,
        "small in 1280x720": list(map(shrink_person, people, [*people[1:], people[0]])),
        "half length": list(map(crop_upper_body, people)),
        "poor light": list(map(darken_person, people)),
    }


def measure_empty_frames(
    scorer: Scorer, data: Path, split: str, people: Sequence[MaskedPerson]
) -> Iterator:
    rng = np.random.default_rng(1)
    for name, frames in {
        "street scenes beside the person": [extract_background(f, FRAME) for f in people],
        "drawn floors and walls": [draw_backdrop(rng).resize(FRAME) for _ in range(100)],
        "home-photos": [p.path for p in read_photo_set(data / "home-photos", split)],
        "not-clothes, some with people": [
            p.path for p in read_photo_set(data / "not-clothes", split)
        ],
    }.items():
        yield name, len(frames), np.mean([scorer.score_worn(frame) is None for frame in frames])


@click.command()
@data_argument
@split_option
@click.option("--model")
def main(data: Path, split: str, model: str | None) -> None:
    scorer = Scorer(model, "cpu")
    categories = get_pipeline(scorer).worn.settings.categories
    people = read_people(data / "people", split, categories)
    street = read_people(data / "street", split, categories)
    groups = make_variations(people) | {
        "menswear": [p for p in people if p.photo.outfit.attributes.get("department") == "men"],
        "street": street,
    }
    results = {name: compute_worn_metrics(scorer, each) for name, each in groups.items()}
    rows = [(name, *(each[name] for each in results.values())) for name in results["as taken"]]
    print_table(f"people and street, {split}", ["figure", *results], rows)
    rows = measure_empty_frames(scorer, data, split, street)
    print_table("Nobody in view", ["frames", "count", "reported empty"], rows)


if __name__ == "__main__":
    main()
