"""PyTorch behind the runtime's backend interface."""

from occasion.runtime.backends.interface import Backend
from occasion.runtime.model.directory import Model
from occasion.runtime.result import BackendInfo
from occasion.runtime.support.arrays import Arrays
from occasion.train.checkpoint import assign_weights
from occasion.train.models.graph import Graph, fold_batch_norms
from occasion.train.models.parser import Parser
from occasion.train.network import load_model_network, read_graph_weights


class TorchRunner:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph.eval()

    def __call__(self, inputs: Arrays) -> Arrays:
        return self._graph.run(inputs)

    def close(self) -> None:
        """PyTorch frees its own memory."""


def create_torch_backend(model: Model, device: str = "cpu") -> Backend:
    graphs = load_model_network(model).build_graphs()
    if model.manifest.worn:
        graphs["parser"] = Parser(len(model.manifest.worn.categories), model.manifest.worn.shape)
        fold_batch_norms(graphs["parser"])
        assign_weights(graphs["parser"], read_graph_weights(model, "parser"), model.directory)
    # cuDNN's FP32 is TF32 by default, whose mantissa is that of FP16.
    info = BackendInfo("pytorch", device, "fp32")
    return Backend(model, info, lambda name: TorchRunner(graphs[name].to(device)))
