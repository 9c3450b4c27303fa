"""From a `train-worn` run to a copy of its model that can score worn outfits."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from occasion.augment.backdrops import draw_backdrop
from occasion.augment.scenes import SceneGenerator
from occasion.augment.sketches import sketch_people
from occasion.calibration.worn import calibrate_worn
from occasion.data.people import MaskedPerson, read_people
from occasion.export.graph_export import add_graph
from occasion.export.writer import create_model
from occasion.runtime.model.directory import Model
from occasion.runtime.model.legacy import FORMAT_1_HEAD
from occasion.runtime.model.manifest import Precision
from occasion.runtime.scorer import Scorer
from occasion.runtime.support.arrays import Arrays
from occasion.runtime.support.progress import print_message
from occasion.train.checkpoint import load_tensors, read_plan
from occasion.train.legacy import ADAPTER_FILE
from occasion.train.parser.training import load_parser


def export_worn_run(directory: Path, output_directory: Path, precision: Precision) -> None:
    plan = read_plan(directory)
    parser, worn = load_parser(directory)
    base = Model(plan.start)
    train, valid = (read_people(plan.data, split, worn.categories) for split in ("train", "valid"))
    provenance = {"masks": plan.data.name, "people": len(train), "steps": plan.settings.steps}
    if plan.weights:
        provenance = {"weights": plan.weights.name, "calibrated_on": plan.data.name}
    worn = worn.replace(provenance=provenance)
    changes = {"graphs": ("encoder", "head", "parser"), "worn": worn, "cpu_precision": precision}
    with create_model(output_directory, base.manifest.replace(**changes)) as writer:
        writer.copy_graphs(base, ("encoder", "head"))
        rng = np.random.default_rng(0)

        def render_scenes(people: Sequence[MaskedPerson], count: int) -> Arrays:
            generator = SceneGenerator(people, [], [draw_backdrop(rng)], worn.preprocessing)
            return {"pixels": np.stack([generator.draw(rng).pixels for _ in range(count)])}

        sketches = sketch_people(worn.preprocessing.size)
        add_graph(
            writer,
            "parser",
            parser,
            calibration=[render_scenes(train, 8) for _ in range(16)],
            real=[render_scenes(valid, count) for count in (1, 3, 16)],
            probes=[{"pixels": sketches[:1]}, {"pixels": sketches[1:3]}],
        )
        if (directory / ADAPTER_FILE).exists():
            adapter = load_tensors(directory / ADAPTER_FILE)[0]["adapter"]
            writer.add_arrays("worn.npz", {"adapter": adapter.float().numpy()})
        elif base.manifest.training.get("head") == FORMAT_1_HEAD:
            print_message("No adapter is trained for a head of format 1. Prefer `--from default`.")
        with Scorer(writer.model().directory, "cpu") as scorer:
            writer.update(worn=calibrate_worn(scorer, train, valid))
