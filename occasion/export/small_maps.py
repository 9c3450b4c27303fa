"""Rewrites 3 x 3 convolutions on small feature maps so that a batch reads the weights once.

ONNX Runtime convolves one image at a time. On a 3 x 3 map, loading the weights then takes as long
as the arithmetic. The patches of the whole batch are gathered into one tensor (im2col), and the
convolution becomes an equivalent 1 x 1 convolution.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from onnx import GraphProto, ModelProto, NodeProto, helper, numpy_helper, shape_inference

from occasion.export.graphs import NodeChain, replace_nodes

_MAX_MAP_CELLS = 9
_TO_NHWC, _TO_NCHW = [0, 2, 3, 1], [0, 3, 1, 2]


def join_small_maps(model: ModelProto) -> None:
    """Rewrite the quantised `model` in place."""
    graph = model.graph
    shapes = {
        value.name: [axis.dim_value for axis in value.type.tensor_type.shape.dim]
        for value in shape_inference.infer_shapes(model).graph.value_info
    }
    replacements: dict[str, list[NodeProto]] = {}
    for conv in graph.node:
        if conv.op_type == "Conv" and _has_small_output(conv, shapes):
            input_shape, output_shape = shapes[conv.input[0]], shapes[conv.output[0]]
            last = _find_quantize_node(graph, conv)
            replacements[conv.name] = [*_gather_patches(graph, conv, input_shape), conv]
            replacements[last.name] = [last, *_restore_batch_axis(graph, last, output_shape)]
    replace_nodes(graph, [new for old in graph.node for new in replacements.get(old.name, [old])])


def _get_attributes(conv: NodeProto) -> dict[str, list[int]]:
    return {field.name: list(field.ints) or [field.i] for field in conv.attribute}


def _has_small_output(conv: NodeProto, shapes: Mapping[str, Sequence[int]]) -> bool:
    attributes = _get_attributes(conv)
    required = {"kernel_shape": [3, 3], "pads": [1] * 4, "dilations": [1, 1], "group": [1]}
    is_supported = all(attributes.get(name) == value for name, value in required.items())
    input_shape, output_shape = (shapes.get(n, [0, 0]) for n in (conv.input[0], conv.output[0]))
    is_static = all([*input_shape[1:], *output_shape[1:]])
    return is_supported and is_static and np.prod(output_shape[2:]).item() <= _MAX_MAP_CELLS


def _find_quantize_node(graph: GraphProto, node: NodeProto) -> NodeProto:
    """Return the first QuantizeLinear node downstream of `node`."""
    while node.op_type != "QuantizeLinear":
        node = next(other for other in graph.node if node.output[0] in other.input)
    return node


def _gather_patches(graph: GraphProto, conv: NodeProto, shape: Sequence[int]) -> list[NodeProto]:
    _, channels, height, width = shape
    stride_y, stride_x = _get_attributes(conv)["strides"]
    cells = np.arange((height + 2) * (width + 2)).reshape(height + 2, width + 2)
    patches = sliding_window_view(cells, (3, 3))[::stride_y, ::stride_x].ravel()
    quantized, scale, zero_point = next(n for n in graph.node if n.output[0] == conv.input[0]).input
    chain = NodeChain(graph, quantized, f"{conv.name}/patches")
    chain.add("Transpose", perm=_TO_NHWC)
    chain.add("Pad", [0, 1, 1, 0, 0, 1, 1, 0], zero_point)
    chain.add("Reshape", [0, -1, channels])
    chain.add("Gather", patches.tolist(), axis=1)
    chain.add("Reshape", [1, -1, 1, 9 * channels])
    chain.add("Transpose", perm=_TO_NCHW)
    conv.input[0] = chain.add("DequantizeLinear", scale, zero_point)

    weight = next(tensor for tensor in graph.initializer if tensor.name == f"{conv.input[1]}/int")
    flat = numpy_helper.to_array(weight).transpose(_TO_NHWC).reshape(-1, 9 * channels, 1, 1)
    weight.CopyFrom(numpy_helper.from_array(flat, weight.name))
    del conv.attribute[:]
    conv.attribute.append(helper.make_attribute("kernel_shape", [1, 1]))
    return chain.nodes


def _restore_batch_axis(
    graph: GraphProto, node: NodeProto, shape: Sequence[int]
) -> list[NodeProto]:
    _, channels, height, width = shape
    result = node.output[0]
    node.output[0] = f"{result}/tall"
    chain = NodeChain(graph, node.output[0], f"{result}/photos")
    chain.add("Transpose", perm=_TO_NHWC)
    chain.add("Reshape", [-1, height, width, channels])
    chain.add("Transpose", perm=_TO_NCHW)
    chain.nodes[-1].output[0] = result
    return chain.nodes
