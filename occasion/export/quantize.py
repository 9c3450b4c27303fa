"""Writes INT8 graphs, as explicit quantise and dequantise nodes, from measured ranges.

Convolutions, and the `Gemm` layers of a large head, run in INT8. The LSTM, the pair scores and the
encoder's small output layers stay in float: they cost little, and rounding moves their scores most.

ONNX Runtime's `quantize_static` is as fast on a CPU without VNNI, but needs the photos each time.
Stored ranges let a kiosk derive TensorRT's graph without them.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from onnx import GraphProto, ModelProto, NodeProto, helper, numpy_helper

from occasion.export.graphs import convert_precision, drop_unused, replace_nodes
from occasion.export.small_maps import join_small_maps
from occasion.export.stem import fold_stem, get_pixel_range

Ranges = Mapping[str, Sequence[float]]  # tensor name: lowest and highest value
_MIN_SCALE = 1e-7  # still above zero in FP16


@dataclass(frozen=True)
class Scheme:
    symmetric: bool
    max_weight: int


# Without VNNI, x86 adds two 8-bit products in 16 bits. Weights of 7 bits cannot overflow that.
CPU = Scheme(symmetric=False, max_weight=63)
TENSORRT = Scheme(symmetric=True, max_weight=127)


def _find_quantizable_layers(graph: GraphProto) -> list[NodeProto]:
    weights = {tensor.name for tensor in graph.initializer}
    op_type = "Conv" if any(node.op_type == "Conv" for node in graph.node) else "Gemm"
    return [node for node in graph.node if node.op_type == op_type and node.input[1] in weights]


def _get_output_after_relu(graph: GraphProto, node: NodeProto) -> str:
    consumers = [other for other in graph.node if node.output[0] in other.input]
    return (consumers[0] if [n.op_type for n in consumers] == ["Relu"] else node).output[0]


def list_activations(graph: GraphProto) -> list[str]:
    """Return the tensors that are quantised on a CPU: the inputs and outputs of INT8 layers."""
    layers = _find_quantizable_layers(graph)
    names = [node.input[0] for node in layers]
    names += [_get_output_after_relu(graph, node) for node in layers if node.op_type == "Conv"]
    for node in graph.node:
        if node.op_type in ("Add", "MaxPool") and set(node.input) <= set(names):
            names.append(_get_output_after_relu(graph, node))
    outputs = {value.name for value in graph.output}
    return [name for name in dict.fromkeys(names) if name not in outputs]


def quantize(source: ModelProto, ranges: Ranges, scheme: Scheme) -> ModelProto:
    if not ranges:
        return convert_precision(source, "fp16" if scheme.symmetric else "fp32")
    model = convert_precision(source, "fp32")
    graph = model.graph
    layers = _find_quantizable_layers(graph)
    # TensorRT fuses a Conv with the following Add only if no Q/DQ pair separates them.
    names = [n.input[0] for n in layers] if scheme.symmetric else list_activations(graph)
    if scheme.symmetric:
        names += [n.input[1] for n in graph.node if n.op_type == "Add" and n.input[1] in ranges]
    pixel_ranges = {} if scheme.symmetric else get_pixel_range(graph)
    all_ranges = {**ranges, **pixel_ranges}
    for node in graph.node:
        if node.op_type == "MaxPool" and node.input[0] in names:  # fused only at equal scales
            all_ranges[node.output[0]] = all_ranges[node.input[0]]
    parameters = {name: _compute_scale_and_zero(all_ranges[name], scheme) for name in names}

    nodes: list[NodeProto] = []
    for node in layers:
        nodes += _quantize_weights(graph, node, parameters[node.input[0]][0], scheme)
    for node in graph.node:
        node.input[:] = [f"{name}/rounded" if name in parameters else name for name in node.input]
    for name in parameters.keys() & {value.name for value in graph.input}:
        nodes += _make_qdq_nodes(graph, name, *parameters[name])
    for node in graph.node:
        nodes.append(node)
        for name in parameters.keys() & set(node.output):
            nodes += _make_qdq_nodes(graph, name, *parameters[name])
    replace_nodes(graph, nodes)
    if scheme.symmetric:
        drop_unused(graph)
        # The remaining layers use FP16 on a GPU, because SM 75 rejects FP32 matrix products.
        return convert_precision(model, "fp16")
    if pixel_ranges:
        fold_stem(graph)
    join_small_maps(model)
    drop_unused(graph)
    return model


def _compute_scale_and_zero(
    value_range: Sequence[float], scheme: Scheme
) -> tuple[float, np.integer]:
    low, high = min(*value_range, 0), max(*value_range, 0)
    if scheme.symmetric:
        return max(-low, high, 1e-4) / 127, np.int8(0)
    scale = max(high - low, 1e-4) / 255
    return scale, np.uint8(round(-low / scale))


def _add_constant(graph: GraphProto, name: str, value: NDArray[np.generic] | np.generic) -> str:
    graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
    return name


def _make_qdq_nodes(
    graph: GraphProto, name: str, scale: float, zero_point: np.integer
) -> list[NodeProto]:
    scale_name = _add_constant(graph, f"{name}/scale", np.float32(scale))
    inputs = [scale_name, _add_constant(graph, f"{name}/zero", zero_point)]
    quantized, rounded = f"{name}/int8", f"{name}/rounded"
    return [
        helper.make_node("QuantizeLinear", [name, *inputs], [quantized], f"{name}/q"),
        helper.make_node("DequantizeLinear", [quantized, *inputs], [rounded], f"{name}/dq"),
    ]


def _quantize_weights(
    graph: GraphProto, node: NodeProto, input_scale: float, scheme: Scheme
) -> Iterator[NodeProto]:
    """Quantise per output channel, which is axis 0 in every exported layer."""
    initializers = {tensor.name: tensor for tensor in graph.initializer}
    weight = numpy_helper.to_array(initializers[node.input[1]])
    bias = numpy_helper.to_array(initializers[node.input[2]]) if len(node.input) > 2 else None
    rows = weight.reshape(len(weight), -1)
    scales = np.maximum(np.abs(rows).max(axis=1) / scheme.max_weight, _MIN_SCALE)
    if bias is not None:  # The bias of a channel with near-zero weights must fit in int32.
        scales = np.maximum(scales, np.abs(bias) / input_scale / 2**30)
    parts = {1: (_round_preserving_sums(weight, scales, scheme).astype(np.int8), scales)}
    if bias is not None and not scheme.symmetric:  # TensorRT requires a float bias.
        parts[2] = np.round(bias / (scales * input_scale)).astype(np.int32), scales * input_scale
    for input_index, (values, channel_scales) in parts.items():
        name = f"{node.output[0]}/{input_index}"
        inputs = [
            _add_constant(graph, f"{name}/int", values),
            _add_constant(graph, f"{name}/scale", channel_scales.astype(np.float32)),
            _add_constant(graph, f"{name}/zero", np.zeros(len(channel_scales), values.dtype)),
        ]
        node.input[input_index] = name
        yield helper.make_node("DequantizeLinear", inputs, [name], f"{name}/dq", axis=0)


def _round_preserving_sums(
    weight: NDArray[np.float32], scales: NDArray[np.float32], scheme: Scheme
) -> NDArray[np.float32]:
    """Round so that each kernel keeps its sum.

    Neighbouring pixels are alike, so the error of the sum is most of a kernel's error.
    """
    exact = weight.reshape(*weight.shape[:2], -1) / scales[:, None, None]
    floor = np.floor(exact)
    round_up_count = np.round((exact - floor).sum(axis=2, keepdims=True))
    rounded = floor + ((floor - exact).argsort(axis=2).argsort(axis=2) < round_up_count)
    return rounded.clip(-scheme.max_weight, scheme.max_weight).reshape(weight.shape)
