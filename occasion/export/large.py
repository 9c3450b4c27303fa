"""Builds `large`: the teacher's tower and read-outs, joined to the head of a base model."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from occasion.augment.sketches import sketch_garments, sketch_people
from occasion.export.graph_export import add_graph
from occasion.export.writer import create_model
from occasion.runtime.errors import OccasionError
from occasion.runtime.model.directory import BASE_MANIFEST, MANIFEST, READOUTS, Model
from occasion.runtime.model.manifest import Manifest, Precision
from occasion.runtime.support.progress import print_message
from occasion.train.models.graph import Graph
from occasion.train.models.teacher import (
    TEACHER_PREPROCESSING,
    TOWER_NAME,
    Readouts,
    Teacher,
    blend_features,
    load_tower,
)
from occasion.train.network import Network, load_model_network

# The teacher has no read-out for these. The base encoder adds 2% to its multiplications.
_BASE_OUTPUTS = ("turn", "framing")
_READOUT_SETTINGS = ("garment_from", "calibration")


class LargeGraph(Graph):
    """Has the base encoder graph's outputs except `box`, because the teacher needs no crop."""

    inputs = ("pixels",)
    opset = 20  # the first with Gelu, whose decomposition overflows in FP16
    resampling: Tensor

    def __init__(self, teacher: Teacher, base: Network) -> None:
        super().__init__()
        self.teacher, self.encoder, self.head = teacher, base.encoder, base.head
        base_outputs = [name for name in _BASE_OUTPUTS if name in base.encoder.outputs]
        self.outputs = ("embedding", "semantic", *teacher.outputs, *base_outputs)
        size = TEACHER_PREPROCESSING.size
        identity = torch.eye(size)[None, None]
        matrix = functional.interpolate(identity, (base.settings.size, size), mode="area")
        self.register_buffer("resampling", matrix[0, 0])

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        outputs = self.teacher(pixels)
        planes = pixels.to(self.resampling.dtype).permute(0, 3, 1, 2)
        base = self.encoder((self.resampling @ planes @ self.resampling.T).permute(0, 2, 3, 1))
        features = blend_features(outputs["features"], base["features"])
        outputs["embedding"] = self.head.embed_features(features)
        outputs["semantic"] = self.head.embed_semantic(outputs["features"])
        outputs = base | outputs
        return tuple(outputs[name] for name in self.outputs)


def export_large(
    base: Model, output_directory: Path, precision: Precision, tower_directory: Path | None = None
) -> None:
    """Write `large` for `base`. Without `tower_directory`, the tower comes from Hugging Face."""
    if not base.has(READOUTS):
        raise OccasionError(
            f"The model {base.directory} has no {READOUTS}. `large` needs the bundled model, "
            "or one that was fine-tuned from it."
        )
    base.read(READOUTS)  # Verifies its hash.
    readouts = Readouts.load(base.directory / READOUTS)
    with create_model(output_directory, _create_manifest(base, readouts, precision)) as writer:
        writer.copy_graphs(base, [name for name in base.manifest.graphs if name != "encoder"])
        if base.has("words.npz"):
            writer.add("words.npz", base.read("words.npz"))
        writer.add(BASE_MANIFEST, (base.directory / MANIFEST).read_bytes())

        origin = tower_directory or f"{TOWER_NAME} from Hugging Face (1.5 GB, downloaded once)"
        print_message(f"Loading {origin}")
        teacher = Teacher(_load_exportable_tower(tower_directory), readouts, base.manifest)
        network = load_model_network(base)
        if teacher.width != network.encoder.width:
            raise OccasionError(
                f"The head of {base.directory} reads {network.encoder.width} values, "
                f"and the teacher gives {teacher.width}."
            )
        size = TEACHER_PREPROCESSING.size
        drawn = sketch_garments(size, size)
        # An installation has no photos, so varied drawings give each output's spread.
        varied = np.concatenate([drawn, sketch_people(size), np.zeros_like(drawn[:1])])
        add_graph(
            writer,
            "encoder",
            LargeGraph(teacher, network).eval(),
            calibration=[{"pixels": varied}],
            real=[],
            probes=[{"pixels": drawn[:2]}],  # Each photo costs 0.1 s at every opening on a CPU.
            quantised=False,  # It needs no ranges: see `quantize_rows`.
        )
        # Photos vary more than the drawings, and another CPU rounds INT8 differently.
        spreads, photo_spreads = writer.manifest.spreads, base.manifest.spreads
        writer.update(spreads={k: max(v, photo_spreads.get(k, 0)) for k, v in spreads.items()})


def _load_exportable_tower(directory: Path | None) -> nn.Module:
    try:
        tower = load_tower(directory or TOWER_NAME)
    except OccasionError as error:
        raise OccasionError(f"{error}\n--tower takes a local copy of {TOWER_NAME}.") from error
    tower.config._attn_implementation = "eager"  # type: ignore[union-attr]
    return tower


def _create_manifest(base: Model, readouts: Readouts, precision: Precision) -> Manifest:
    fields = base.manifest.to_dict()
    # The teacher's garment logit needs neither term.
    fields["calibration"]["thresholds"] |= {"garment_kind_weight": 0, "garment_backdrop_bias": 0}
    fields |= {key: readouts.metadata[key] for key in _READOUT_SETTINGS if key in readouts.metadata}
    fields |= {
        "preprocessing": TEACHER_PREPROCESSING,
        "cpu_precision": precision,
        "training": {},  # They describe the base encoder, so `large` cannot be fine-tuned.
        "provenance": base.manifest.provenance | {"encoder_weights": TOWER_NAME},
    }
    return Manifest.from_dict(fields)
