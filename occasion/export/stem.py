"""Gives a ResNet's first convolution a shape that ONNX Runtime's fast INT8 kernel accepts.

That kernel needs a multiple of four input channels. So each 2 x 2 block of pixels becomes one pixel
of 12 channels, and the 7 x 7 convolution of stride 2 a 4 x 4 one of stride 1, with equal outputs.
"""

import numpy as np
from onnx import GraphProto, NodeProto, numpy_helper

from occasion.export.graphs import NodeChain, replace_nodes

_RESNET_ATTRIBUTES = {"strides": [2, 2], "pads": [3, 3, 3, 3], "kernel_shape": [7, 7]}
_FOLDED_ATTRIBUTES = {"strides": [1, 1], "pads": [2, 2, 1, 1], "kernel_shape": [4, 4]}


def _find_stem(graph: GraphProto) -> NodeProto:
    return next(node for node in graph.node if node.op_type == "Conv")


def _get_input_size(graph: GraphProto) -> int:
    return graph.input[0].type.tensor_type.shape.dim[1].dim_value


def get_pixel_range(graph: GraphProto) -> dict[str, tuple[float, float]]:
    """Return the normalised range of 0 to 255, over which quantisation restores the pixels.

    The result is empty unless the graph has a ResNet stem and normalises all channels equally.
    """
    if not any(node.op_type == "Conv" for node in graph.node):
        return {}
    initializers = {tensor.name: tensor for tensor in graph.initializer}
    mean, gain = (
        numpy_helper.to_array(initializers[next(n for n in graph.node if n.op_type == op).input[1]])
        for op in ("Sub", "Mul")
    )
    layout = {
        f.name: list(f.ints) for f in _find_stem(graph).attribute if f.name in _RESNET_ATTRIBUTES
    }
    if layout != _RESNET_ATTRIBUTES or mean.ndim or gain.ndim or _get_input_size(graph) % 2:
        return {}
    return {_find_stem(graph).input[0]: (float(-mean * gain), float((255 - mean) * gain))}


def fold_stem(graph: GraphProto) -> None:
    """Rewrite `graph` in place. Its input must be quantised over `get_pixel_range`."""
    stem = _find_stem(graph)
    for field in stem.attribute:
        if field.name in _FOLDED_ATTRIBUTES:
            field.ints[:] = _FOLDED_ATTRIBUTES[field.name]
    weight = next(tensor for tensor in graph.initializer if tensor.name == f"{stem.input[1]}/int")
    padded = np.pad(numpy_helper.to_array(weight), ((0, 0), (0, 0), (1, 0), (1, 0)))
    blocks = padded.reshape(-1, 3, 4, 2, 4, 2).transpose(0, 5, 1, 3, 2, 4)
    weight.CopyFrom(numpy_helper.from_array(blocks.reshape(-1, 12, 4, 4), weight.name))

    # Many small transposes are slow, so all row pairs of the batch are transposed together.
    input_size = _get_input_size(graph)
    chain = NodeChain(graph, "pixels", "stem")
    chain.add("Reshape", [-1, 2 * 3 * input_size])
    chain.add("Transpose", perm=[1, 0])
    chain.add("Reshape", [2, 3 * input_size, -1])
    chain.add("Transpose", perm=[1, 0, 2])
    chain.add("Reshape", [2 * 3 * input_size, -1])
    chain.add("Transpose", perm=[1, 0])
    chain.add("Reshape", [-1, input_size // 2, input_size // 2, 12])
    dequantize_node = next(node for node in graph.node if node.output[0] == stem.input[0])
    dequantize_node.input[0] = chain.add("Transpose", perm=[0, 3, 1, 2])
    replace_nodes(graph, [*chain.nodes, *graph.node])
