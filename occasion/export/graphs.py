"""ONNX graph transformations that need no torch: pruning and float type conversion."""

from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import ModelProto, TensorProto, helper, numpy_helper

_FLOATS = {"fp32": TensorProto.FLOAT, "fp16": TensorProto.FLOAT16}
_BOUNDARY = "boundary/"


def convert_precision(source: ModelProto, precision: str) -> ModelProto:
    """Return a copy of `source` that computes in `precision`. Float inputs and outputs stay FP32.

    ONNX Runtime's converter goes one way only, and gives the head more casts, in an order that
    `onnx.checker` refuses.
    """
    model = ModelProto()
    model.CopyFrom(source)
    graph = model.graph
    target_type = _FLOATS[precision]
    _remove_boundary(graph)
    tensors = list(graph.initializer)
    for node in graph.node:
        for field in node.attribute:
            if field.type == onnx.AttributeProto.TENSOR:
                tensors.append(field.t)
            elif (node.op_type, field.name) == ("Cast", "to") and field.i in _FLOATS.values():
                field.i = target_type
    dtype = helper.tensor_dtype_to_np_dtype(target_type)
    for tensor in tensors:
        if tensor.data_type in _FLOATS.values():
            with np.errstate(over="ignore"):  # `run_in_fp16` reports the tensor that overflows.
                values = numpy_helper.to_array(tensor).astype(dtype)
            tensor.CopyFrom(numpy_helper.from_array(values, tensor.name))
    del graph.value_info[:]
    if precision == "fp16":
        _keep_layer_norms_in_fp32(graph)
        _add_boundary(graph)
    return model


def _rename_tensors(graph: onnx.GraphProto, names: dict[str, str]) -> None:
    for node in graph.node:
        node.input[:] = [names.get(name, name) for name in node.input]
        node.output[:] = [names.get(name, name) for name in node.output]


def replace_nodes(graph: onnx.GraphProto, nodes: list[onnx.NodeProto]) -> None:
    copied = onnx.GraphProto(node=nodes)
    del graph.node[:]
    graph.node.extend(copied.node)


def _add_boundary(graph: onnx.GraphProto) -> None:
    inputs, outputs = (
        [value.name for value in values if value.type.tensor_type.elem_type == TensorProto.FLOAT]
        for values in (graph.input, graph.output)
    )
    _rename_tensors(graph, {name: _BOUNDARY + name for name in inputs + outputs})
    before = [_make_cast(name, _BOUNDARY + name, "fp16") for name in inputs]
    after = [_make_cast(_BOUNDARY + name, name, "fp32") for name in outputs]
    replace_nodes(graph, [*before, *graph.node, *after])


def _keep_layer_norms_in_fp32(graph: onnx.GraphProto) -> None:
    """A transformer's activations reach 700, whose square overflows in FP16."""
    nodes = []
    for node in graph.node:
        if node.op_type != "LayerNormalization":
            nodes.append(node)
            continue
        output = node.output[0]
        inputs = [f"{_BOUNDARY}{output}/{index}" for index in range(len(node.input))]
        casts = zip(node.input, inputs, strict=True)
        nodes += [_make_cast(source, target, "fp32") for source, target in casts]
        node.input[:], node.output[0] = inputs, f"{_BOUNDARY}{output}/fp32"
        nodes += [node, _make_cast(node.output[0], output, "fp16")]
    replace_nodes(graph, nodes)


def _make_cast(source: str, target: str, precision: str) -> onnx.NodeProto:
    """The node is named after the tensor that it adds, which `_remove_boundary` removes."""
    name = target if target.startswith(_BOUNDARY) else source
    return helper.make_node("Cast", [source], [target], name, to=_FLOATS[precision])


def _remove_boundary(graph: onnx.GraphProto) -> None:
    names = {
        node.name: node.input[0] if node.name == node.output[0] else node.output[0]
        for node in graph.node
        if node.name.startswith(_BOUNDARY)
    }
    replace_nodes(graph, [node for node in graph.node if node.name not in names])
    _rename_tensors(graph, {name: kept.removeprefix(_BOUNDARY) for name, kept in names.items()})


def drop_unused(graph: onnx.GraphProto) -> None:
    """Remove the nodes and initializers on which no output depends."""
    used = {value.name for value in graph.output}
    for index in reversed(range(len(graph.node))):
        if used.isdisjoint(graph.node[index].output):
            del graph.node[index]
        else:
            used.update(graph.node[index].input)
    for index in reversed(range(len(graph.initializer))):
        if graph.initializer[index].name not in used:
            del graph.initializer[index]


class NodeChain:
    """Builds a sequence of nodes in which each consumes the previous node's output."""

    def __init__(self, graph: onnx.GraphProto, source: str, name: str) -> None:
        self._graph = graph
        self._last_output = source
        self._name = name
        self.nodes: list[onnx.NodeProto] = []

    def add(
        self, operator: str, *extra_inputs: str | list[int] | NDArray[Any], **attributes: Any
    ) -> str:
        """Append a node and return its output name. `extra_inputs` are names or constants."""
        output = f"{self._name}/{len(self.nodes)}"
        inputs = [self._last_output]
        for value in extra_inputs:
            inputs.append(value if isinstance(value, str) else f"{output}/{len(inputs)}")
            if not isinstance(value, str):
                array = np.array(value, np.int64) if isinstance(value, list) else value
                constant = numpy_helper.from_array(array, inputs[-1])
                self._graph.initializer.append(constant)
        self.nodes.append(helper.make_node(operator, inputs, [output], output, **attributes))
        self._last_output = output
        return output
