"""Exports one graph, and compares every precision of it with PyTorch."""

import json
from collections.abc import Sequence

import numpy as np

from occasion.calibration.ranges import measure_ranges
from occasion.export.graphs import convert_precision
from occasion.export.quantize import list_activations
from occasion.export.trace import trace_graph
from occasion.export.writer import ModelWriter, derive_graph
from occasion.runtime.model.directory import get_graph_filename
from occasion.runtime.support.arrays import Arrays
from occasion.runtime.support.progress import print_message
from occasion.train.models.graph import Graph


def add_graph(
    writer: ModelWriter,
    name: str,
    graph: Graph,
    calibration: Sequence[Arrays],
    real: Sequence[Arrays],
    probes: Sequence[Arrays],
    quantised: bool = True,
) -> None:
    """`calibration` gives the INT8 ranges, `real` is compared, and `probes` are stored."""
    print_message(f"Exporting the {name}")
    dynamic = ("batch", "length") if name == "head" else ("batch",)
    # Traced at sizes that no comparison uses, so that a frozen axis is caught.
    example = {
        key: np.resize(value, (4, 6)[: len(dynamic)] + value.shape[len(dynamic) :])
        for key, value in calibration[0].items()
    }
    fp16_graph = convert_precision(trace_graph(graph, example, dynamic), "fp16")
    writer.add(get_graph_filename(name, "fp16"), fp16_graph.SerializeToString())
    fp32_graph = convert_precision(fp16_graph, "fp32")
    ranges = (
        measure_ranges(fp32_graph, list_activations(fp32_graph.graph), calibration)
        if quantised
        else {}
    )
    writer.add(f"{name}.ranges.json", json.dumps(ranges, indent=1).encode())
    outputs = [graph.run(inputs) for inputs in calibration]
    # An output with a value for each item has a different width in each batch; use the last.
    same_width = [
        part for part in outputs if all(part[k].shape[1:] == outputs[-1][k].shape[1:] for k in part)
    ]
    spreads = {
        key: _compute_spread(values) for key, values in concatenate_batches(same_width).items()
    }
    writer.update(spreads=writer.manifest.spreads | spreads)
    probe_arrays = {
        f"{case}.{role}.{key}": value
        for case, inputs in enumerate(probes)
        for role, arrays in (("in", inputs), ("out", graph.run(inputs)))
        for key, value in arrays.items()
    }
    writer.add_arrays(f"{name}.probe.npz", probe_arrays)
    cases = [(inputs, graph.run(inputs)) for inputs in real]
    for precision in dict.fromkeys(("fp32", "fp16", writer.manifest.cpu_precision)):
        content = derive_graph(writer.model(), name, precision, real=cases)
        if precision == writer.manifest.cpu_precision:
            writer.add(writer.get_cpu_filename(name), content)


def _compute_spread(values: np.typing.NDArray[np.float32]) -> float:
    # The floor is for outputs that hardly vary, whose rounding would look like a large error.
    return float(max(np.sqrt(values.var(axis=0).mean()), 0.1 * np.abs(values).mean(), 0.02))


def concatenate_batches(parts: Sequence[Arrays]) -> Arrays:
    return {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}
