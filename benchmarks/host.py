"""Times the work outside the networks, which limits throughput on a GPU.

With `--against DIRECTORY`, runs of another checkout's `host_worker.py` are interleaved.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import click
import inputs
import numpy as np
from common import FOLDER, data_argument, print_table

ROOT = Path(__file__).resolve().parent.parent
ROUNDS = 5


@click.command()
@data_argument
@click.option("--against", type=FOLDER)
def main(data: Path, against: Path | None) -> None:
    checkouts = {"this": ROOT} | ({"other": against.resolve()} if against else {})
    results: dict[str, list[dict[str, float]]] = {name: [] for name in checkouts}
    with tempfile.TemporaryDirectory() as temporary_directory:
        people = inputs.load_people(data)[:12]
        frames = Path(temporary_directory, "frames.npy")
        np.save(frames, [next(inputs.generate_frames(person, (1280, 720), 1)) for person in people])
        for _ in range(ROUNDS):
            for name, directory in checkouts.items():
                script = directory / "benchmarks" / "host_worker.py"
                worker = [sys.executable, script, data / "mango" / "images", frames]
                output = subprocess.check_output(
                    worker, env=os.environ | {"PYTHONPATH": str(directory)}
                )
                results[name].append(json.loads(output))
    rows = [
        (
            metric,
            *(float(np.median([result[metric] for result in results[name]])) for name in checkouts),
        )
        for metric in results["this"][0]
    ]
    print_table("Outside the networks", ["", *checkouts], rows)


if __name__ == "__main__":
    main()
