"""From a PyTorch graph to ONNX, with its weights under their PyTorch names."""

import copy
import logging
import warnings
from typing import Any

import onnx
import torch
from onnxscript import optimizer

from occasion.export.lstm import use_onnx_lstms
from occasion.runtime.support.arrays import Arrays
from occasion.train.models.graph import Graph, fold_batch_norms

IR_VERSION = 9


def trace_graph(graph: Graph, example: Arrays, dynamic: tuple[str, ...]) -> onnx.ModelProto:
    """`dynamic` names the leading axes, shared by all inputs, whose size may vary."""
    graph = copy.deepcopy(graph)
    fold_batch_norms(graph)
    use_onnx_lstms(graph)
    axes = dict(enumerate(dynamic))
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        program: Any = torch.onnx.export(
            graph,
            tuple(torch.tensor(example[name]) for name in graph.inputs),
            input_names=graph.inputs,
            output_names=graph.outputs,
            dynamic_shapes=[axes] * len(graph.inputs),
            opset_version=graph.opset,
            optimize=False,  # The optimiser would merge and rename weights.
            verbose=False,
        )
    weights = set(program.model.graph.initializers)

    def should_fold_node(node: Any) -> bool | None:
        reads_weight = any(value is not None and value.name in weights for value in node.inputs)
        return False if reads_weight and node.op_type != "CastLike" else None

    optimizer.inline(program.model)
    optimizer.fold_constants(program.model, onnx_shape_inference=True, should_fold=should_fold_node)
    optimizer.remove_unused_nodes(program.model)
    model: onnx.ModelProto = program.model_proto
    model.ir_version = IR_VERSION
    body: Any = model.graph
    for part in (model, body, *body.node, *body.input, *body.output, *body.initializer):
        del part.metadata_props[:]  # stack traces, with the paths of the machine that exported
    return model
