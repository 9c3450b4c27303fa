"""From a spreadsheet of 120 unseen outfits with new occasions to an INT8 model, timed."""

import csv
import json
import random
import subprocess
import tempfile
import time
from pathlib import Path

import click
from common import build_command, data_argument, print_table, split_option

from occasion.data.dataset import Dataset, Outfit, collect_item_ids, load_dataset
from occasion.runtime.model.directory import BUNDLED

METRICS = ("occasion_auc", "suitability_auc", "good_against_bad_auc")
GROUPS = {
    "Errands": ("casual", "school", "weekend"),
    "Boardroom": ("work",),
    "Evening": ("dating", "party", "cocktail party", "wedding guest"),
}


def save_as_spreadsheet(
    dataset: Dataset, outfits: list[Outfit], split: str, directory: Path
) -> None:
    renamed = {old: new for new, olds in GROUPS.items() for old in olds}
    products = [dataset.products[item] for item in collect_item_ids(outfits)]
    sheets = {
        "items.csv": [["Item ID", "Image", "Category", "Description", "Season"]]
        + [
            [p.id, p.image.resolve(), p.category, p.description, p.attributes["season"]]
            for p in products
        ],
        "outfits.csv": [["Occasion", "Items", "Split"]]
        + [[renamed[o.occasion], "|".join(o.items), split] for o in outfits],
    }
    directory.mkdir()
    for name, rows in sheets.items():
        with (directory / name).open("w", encoding="utf-8-sig", newline="") as file:
            csv.writer(file, delimiter=";").writerows([["Our range"], [], *rows])


def run_command(*arguments: object) -> str:
    return subprocess.check_output(build_command(*arguments), text=True)


@click.command()
@data_argument
@split_option
def main(data: Path, split: str) -> None:
    dataset = load_dataset(data / "mango")
    with tempfile.TemporaryDirectory() as temporary:
        own, test, run = (Path(temporary) / name for name in ("own", "test", "run"))
        save_as_spreadsheet(dataset, random.Random(0).sample(dataset.split("valid"), 120), "", own)
        save_as_spreadsheet(dataset, dataset.split(split), split, test)
        start = time.perf_counter()
        run_command("train", own, "--from", "default", "--out", run)
        run_command("export", run)
        seconds = time.perf_counter() - start
        rows = []
        for name, directory, model in (
            ("judged, before", data / "judged", BUNDLED),
            ("judged, after", data / "judged", run / "model"),
            ("mango with the new occasions", test, run / "model"),
        ):
            options = ("--split", split, "--model", model, "--device", "cpu", "--json")
            metrics = json.loads(run_command("evaluate", directory, *options))
            rows.append((name, *(metrics.get(metric, "") for metric in METRICS)))
    print_table(f"Fine-tuning in {seconds:.0f} s, {split}", ["outfits", *METRICS], rows)


if __name__ == "__main__":
    main()
