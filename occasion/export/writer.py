"""Writes a model directory atomically, after verifying each graph."""

import io
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from occasion.export.fp16 import run_in_fp16
from occasion.export.graphs import convert_precision
from occasion.export.quantize import CPU, TENSORRT, quantize
from occasion.export.quantize_rows import quantize_rows
from occasion.runtime.backends.interface import find_worst_error, get_tolerance, load_probes
from occasion.runtime.backends.ort import OrtRunner
from occasion.runtime.errors import OccasionError
from occasion.runtime.model.directory import (
    BASE_MANIFEST,
    MANIFEST,
    READOUTS,
    Model,
    compute_digest,
    get_graph_filename,
)
from occasion.runtime.model.manifest import Manifest
from occasion.runtime.support.arrays import Arrays
from occasion.runtime.support.files import replace_directory_atomically, write_atomically

Cases = Sequence[tuple[Arrays, Arrays]]  # inputs and PyTorch's outputs
_COMPANIONS = {"encoder": ("words.npz", READOUTS, BASE_MANIFEST), "parser": ("worn.npz",)}


class ModelWriter:
    """Adds files to a model directory and records their digests in the manifest."""

    def __init__(self, directory: Path, manifest: Manifest) -> None:
        self.directory = directory
        self.manifest = manifest.replace(files={}, engines=())

    def update(self, **fields: Any) -> None:
        self.manifest = self.manifest.replace(**fields)

    def add(self, name: str, content: bytes) -> None:
        write_atomically(self.directory / name, content)
        self.update(files=self.manifest.files | {name: compute_digest(content)})

    def add_arrays(self, name: str, arrays: Arrays) -> None:
        np.savez_compressed(buffer := io.BytesIO(), **arrays)  # type: ignore[arg-type]
        self.add(name, buffer.getvalue())

    def get_cpu_filename(self, graph: str) -> str:
        """A head without INT8 ranges keeps FP32 weights, and its file is named accordingly."""
        precision = self.manifest.cpu_precision
        has_ranges = self.manifest.files.get("head.ranges.json") != compute_digest(b"{}")
        is_float = precision == "int8" and graph == "head" and not has_ranges
        return get_graph_filename(graph, "fp32" if is_float else precision)

    def copy_graphs(self, source: Model, graphs: Sequence[str], companions: bool = True) -> None:
        """Copy `graphs` and their related files, deriving the CPU graph if `source` lacks it."""
        precision = self.manifest.cpu_precision
        for graph in graphs:
            filenames = [f"{graph}.{kind}" for kind in ("fp16.onnx", "ranges.json", "probe.npz")]
            if companions:
                filenames += filter(source.has, _COMPANIONS.get(graph, ()))
            for name in filenames:
                self.add(name, source.read(name))
            name = self.get_cpu_filename(graph)
            content = source.read(name) if source.has(name) else None
            self.add(name, content or derive_graph(source, graph, precision))

    def model(self) -> Model:
        write_atomically(self.directory / MANIFEST, self.manifest.serialize())
        return Model(self.directory)


@contextmanager
def create_model(output_directory: Path, manifest: Manifest) -> Iterator[ModelWriter]:
    """Yield a writer. Replace a model in `output_directory`; raise if it holds other files."""
    replaceable_files = []
    with suppress(OccasionError):
        replaceable_files = [MANIFEST, *Model(output_directory.absolute()).manifest.files]
    with replace_directory_atomically(output_directory, replaceable_files) as temporary_directory:
        writer = ModelWriter(temporary_directory, manifest)
        yield writer
        writer.model()


def derive_graph(
    model: Model, graph: str, precision: str, for_tensorrt: bool = False, real: Cases = ()
) -> bytes:
    """Return `graph` in `precision`, verified against PyTorch on the probes and `real` cases."""
    stored = onnx.load_from_string(model.read(get_graph_filename(graph, "fp16")))
    cases = load_probes(model, graph)
    if precision == "int8" and graph == "encoder" and model.is_large:
        if for_tensorrt:
            raise OccasionError("`large` has no INT8 engine. Use --precision fp16.")
        derived = quantize_rows(stored)
    elif precision == "int8":
        ranges = json.loads(model.read(f"{graph}.ranges.json"))
        derived = quantize(stored, ranges, TENSORRT if for_tensorrt else CPU)
    else:
        derived = convert_precision(stored, precision)
    onnx.checker.check_model(derived, full_check=True)

    def check_outputs(outputs: Arrays, expected: Arrays) -> None:
        error, output = find_worst_error(outputs, expected, model.manifest.spreads)
        if error > (tolerance := get_tolerance(model, graph, precision)):
            remedy = " Export with --precision fp32 instead." if precision == "int8" else ""
            raise OccasionError(
                f"{get_graph_filename(graph, precision, for_tensorrt)} disagrees with PyTorch: "
                f"{output!r} is off by {error:.2f} of its spread, and {tolerance} is allowed. "
                f"No model was written.{remedy}"
            )

    if precision == "fp16":
        for inputs, expected in [*cases, *real[:2]]:
            check_outputs(run_in_fp16(derived, inputs), expected)
    # TensorRT graphs run unoptimised, because ONNX Runtime's fusions are not under test.
    content: bytes = derived.SerializeToString()
    runner = OrtRunner(content, threads=0, optimise=not for_tensorrt, fp16=precision == "fp16")
    for inputs, expected in [*cases, *real]:
        check_outputs(runner(inputs), expected)
    return content
