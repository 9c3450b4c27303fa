"""The range of each activation, measured on training inputs, for static INT8."""

from collections.abc import Iterable, Sequence

import numpy as np
import onnx

from occasion.runtime.backends.ort import OrtRunner
from occasion.runtime.support.arrays import Arrays


def measure_ranges(
    graph: onnx.ModelProto, tensors: Sequence[str], batches: Iterable[Arrays]
) -> dict[str, list[float]]:
    """Average the batches' minima and maxima, so that one outlier does not widen the scale."""
    instrumented = onnx.ModelProto()
    instrumented.CopyFrom(graph)
    outputs = {value.name for value in graph.graph.output}
    instrumented.graph.output.extend(
        onnx.ValueInfoProto(name=n) for n in tensors if n not in outputs
    )
    runner = OrtRunner(instrumented.SerializeToString(), threads=0)
    extremes = []
    for batch in batches:
        values = runner(batch)
        extremes.append([(values[name].min(), values[name].max()) for name in tensors])
    return dict(zip(tensors, np.mean(extremes, axis=0).tolist(), strict=True))
