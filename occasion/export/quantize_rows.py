"""Writes a transformer's CPU graph in INT8, with one activation scale for each token.

ONNX Runtime's `quantize_dynamic` takes one scale from the whole batch. That is less accurate, and
makes a photo's outputs depend on the other photos in its batch.
"""

import re

import numpy as np
from numpy.typing import NDArray
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, numpy_helper

from occasion.export.graphs import NodeChain, convert_precision, drop_unused, replace_nodes
from occasion.export.quantize import CPU

# Each block's `fc2` stays in float: a few of its inputs are thousands of times the others.
_QUANTIZED_WEIGHT = re.compile(r"teacher\.blocks\..*(_proj|fc1)\.weight")
_MAX_ACTIVATION = 127
_ZERO_POINT = np.array(128, np.uint8)  # ONNX Runtime is fastest with unsigned activations.
_MIN_SCALE = np.array(1e-8, np.float32)


def quantize_rows(source: ModelProto) -> ModelProto:
    model = convert_precision(source, "fp32")
    graph = model.graph
    weights = {tensor.name: tensor for tensor in graph.initializer}
    # A linear layer is exported as MatMul(input, Transpose(weight)).
    transposed = {
        node.output[0]: weights[node.input[0]]
        for node in graph.node
        if node.op_type == "Transpose" and _QUANTIZED_WEIGHT.fullmatch(node.input[0])
    }
    quantized_inputs: dict[str, tuple[str, str]] = {}  # The q, k and v layers share one.
    nodes: list[NodeProto] = []
    for node in graph.node:
        if node.op_type != "MatMul" or node.input[1] not in transposed:
            nodes.append(node)
            continue
        if node.input[0] not in quantized_inputs:
            quantized_inputs[node.input[0]] = _quantize_input(graph, nodes, node.input[0])
        weight = numpy_helper.to_array(transposed[node.input[1]]).T
        nodes += _multiply(graph, *quantized_inputs[node.input[0]], weight, node.output[0])
    replace_nodes(graph, nodes)
    drop_unused(graph)
    return model


def _quantize_input(graph: GraphProto, nodes: list[NodeProto], name: str) -> tuple[str, str]:
    """Append to `nodes`, and return the names of the uint8 values and of each row's scale."""
    scaling = NodeChain(graph, name, f"{name}/scale")
    scaling.add("Abs")
    scaling.add("ReduceMax", [-1])
    scaling.add("Div", np.array(_MAX_ACTIVATION, np.float32))
    scales = scaling.add("Max", _MIN_SCALE)
    rounding = NodeChain(graph, name, f"{name}/int8")
    rounding.add("Div", scales)
    values = rounding.add("QuantizeLinear", np.array(1, np.float32), _ZERO_POINT)
    nodes += scaling.nodes + rounding.nodes
    return values, scales


def _multiply(
    graph: GraphProto, values: str, row_scales: str, weight: NDArray[np.float32], output: str
) -> list[NodeProto]:
    column_scales = np.maximum(np.abs(weight).max(axis=0) / CPU.max_weight, _MIN_SCALE)
    product = NodeChain(graph, values, output)
    product.add("MatMulInteger", np.round(weight / column_scales).astype(np.int8), _ZERO_POINT)
    product.add("Cast", to=TensorProto.FLOAT)
    product.add("Mul", column_scales)
    product.add("Mul", row_scales)
    product.nodes[-1].output[0] = output
    return product.nodes
