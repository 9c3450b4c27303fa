"""Evaluates a graph in true FP16. ONNX Runtime on a CPU computes in FP32 and hides overflow."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from onnx import ModelProto
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun

from occasion.runtime.errors import OccasionError
from occasion.runtime.support.arrays import Arrays


def _extract_windows(
    x: NDArray[Any], kernel: Any, options: dict[str, Any], fill: float
) -> NDArray[Any]:
    top, left, bottom, right = options.get("pads") or (0, 0, 0, 0)
    stride_y, stride_x = options.get("strides") or (1, 1)
    padded = np.pad(x, ((0, 0), (0, 0), (top, bottom), (left, right)), constant_values=fill)
    return sliding_window_view(padded, tuple(kernel), axis=(2, 3))[:, :, ::stride_y, ::stride_x]


# The reference evaluator's versions of these operators take minutes on a whole encoder.
class Conv(OpRun):
    def _run(self, x: Any, weight: Any, bias: Any = None, **options: Any) -> tuple[Any]:
        # Like a tensor core: FP16 inputs and outputs, FP32 accumulation.
        windows = _extract_windows(x.astype(np.float32), weight.shape[2:], options, 0)
        groups = options.get("group") or 1
        pairs = zip(np.split(windows, groups, axis=1), np.split(weight, groups), strict=True)
        sums = [np.tensordot(w, k.astype(np.float32), ((1, 4, 5), (1, 2, 3))) for w, k in pairs]
        total = np.concatenate(sums, axis=3) + (0 if bias is None else bias)
        return (total.transpose(0, 3, 1, 2).astype(x.dtype),)


class MaxPool(OpRun):
    def _run(self, x: Any, **options: Any) -> tuple[Any]:
        return (_extract_windows(x, options["kernel_shape"], options, -np.inf).max(axis=(4, 5)),)


class MatMul(OpRun):
    def _run(self, left: Any, right: Any) -> tuple[Any]:
        return ((left.astype(np.float32) @ right.astype(np.float32)).astype(left.dtype),)


class Gemm(OpRun):
    def _run(self, left: Any, right: Any, bias: Any = 0, **options: Any) -> tuple[Any]:
        left = left.T if options["transA"] else left
        right = right.T if options["transB"] else right
        product = left.astype(np.float32) @ right.astype(np.float32)
        return ((options["alpha"] * product + options["beta"] * bias).astype(left.dtype),)


def run_in_fp16(model: ModelProto, inputs: Arrays) -> Arrays:
    """Return the graph's outputs. Raise `OccasionError` if any tensor is not finite."""
    with np.errstate(all="ignore"):
        evaluator = ReferenceEvaluator(model, new_ops=[Conv, Gemm, MatMul, MaxPool])
        values: Any = evaluator.run(None, inputs, intermediate=True)
    for node in model.graph.node:
        for name in filter(None, node.output):
            value = values.get(name)
            if value is not None and value.dtype.kind == "f" and not np.isfinite(value).all():
                raise OccasionError(
                    f"The model overflows in FP16 at {name} ({node.op_type}). "
                    "Train it again with a lower learning_rate or more weight_decay."
                )
    return {output.name: values[output.name] for output in model.graph.output}
