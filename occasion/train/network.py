"""The encoder and the head together: created, loaded from a run or a model, and split in graphs."""

from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import numpy_helper
from torch import Tensor, nn

from occasion.runtime.errors import OccasionError
from occasion.runtime.model.directory import Model, get_graph_filename
from occasion.runtime.model.legacy import FORMAT_1_HEAD
from occasion.runtime.model.manifest import Labels
from occasion.train.baselines.heads import BiLstmHead, SimilarityConditionHead, TypeAwareHead
from occasion.train.checkpoint import assign_weights, load_final_weights, read_plan
from occasion.train.legacy import Format1Head, parse_stored_settings, restore_describer
from occasion.train.models.encoder import Encoder
from occasion.train.models.graph import Graph, fold_batch_norms
from occasion.train.models.head import Head, HeadShape
from occasion.train.models.stylist import StylistHead
from occasion.train.settings import Settings

HEADS: dict[str, Callable[[Settings, HeadShape], Head]] = {
    "stylist": StylistHead,
    FORMAT_1_HEAD: Format1Head,
    "bilstm": BiLstmHead,
    "csn": TypeAwareHead,
    "sce": SimilarityConditionHead,
}


def create_head(settings: Settings, labels: Labels, feature_width: int, text_width: int) -> Head:
    shape = HeadShape(feature_width, len(labels.categories), len(labels.occasions), text_width)
    return HEADS[settings.head](settings, shape)


class Network(nn.Module):
    def __init__(self, settings: Settings, labels: Labels, encoder: Encoder, head: Head) -> None:
        super().__init__()
        self.settings = settings
        self.labels = labels
        self.encoder = encoder
        self.head = head

    @classmethod
    def create_untrained(
        cls, settings: Settings, labels: Labels, weight_names: Iterable[str] = ()
    ) -> "Network":
        """`weight_names` are those that it will load, which may be of an older format."""
        encoder = Encoder(settings, labels)
        restore_describer(encoder, labels, weight_names)
        head = create_head(settings, labels, encoder.width, len(labels.vocabulary))
        return cls(settings, labels, encoder, head).eval()

    def build_graphs(self) -> dict[str, Graph]:
        return {"encoder": EncoderGraph(self.encoder, self.head), "head": HeadGraph(self.head)}


class EncoderGraph(Graph):
    """All per-photo computation, including the head's item embedding."""

    inputs = ("pixels",)

    def __init__(self, encoder: Encoder, head: Head) -> None:
        super().__init__()
        self.encoder = encoder
        self.head = head
        self.outputs = ("embedding", "semantic", *encoder.outputs)

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        outputs = self.encoder(pixels)
        outputs["embedding"] = self.head.embed_features(outputs["features"])
        outputs["semantic"] = self.head.embed_semantic(outputs["features"])
        return tuple(outputs[name] for name in self.outputs)


class HeadGraph(Graph):
    inputs = ("embeddings", "categories")

    def __init__(self, head: Head) -> None:
        super().__init__()
        self.head = head
        self.outputs = head.outputs

    def forward(self, embeddings: Tensor, categories: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.head(embeddings, categories))


def read_graph_weights(model: Model, graph: str) -> dict[str, Tensor]:
    """A model stores its weights once, in the FP16 graphs, under their PyTorch names."""
    content = model.read(get_graph_filename(graph, "fp16"))
    initializers = onnx.load_from_string(content).graph.initializer
    return {tensor.name: torch.tensor(numpy_helper.to_array(tensor)) for tensor in initializers}


def load_model_network(model: Model) -> Network:
    manifest = model.manifest
    if not manifest.training:
        raise OccasionError(f"{model.directory} has no training settings, which PyTorch needs.")
    labels = Labels(**{name: getattr(manifest, name) for name in Labels.__struct_fields__})
    weights = read_graph_weights(model, "encoder") | read_graph_weights(model, "head")
    network = Network.create_untrained(parse_stored_settings(manifest.training), labels, weights)
    fold_batch_norms(network)
    words = torch.zeros_like(network.head.text_to_semantic.weight)
    if manifest.vocabulary:
        words = torch.tensor(np.stack(list(model.word_vectors.values())).T)
    weights["head.text_to_semantic.weight"] = words
    # A backbone's own classifier may have weights, which no graph uses.
    assign_weights(network, weights, model.directory, optional=("encoder.backbone.network.head.",))
    return network


def load_run_network(directory: Path) -> tuple[Network, dict[str, float]]:
    """Return the network of a finished run, and its metrics on `valid`."""
    plan = read_plan(directory)
    if plan.settings.head in ("csn", "sce"):
        raise OccasionError(f"{directory} is a metric-learning baseline, which is not exported.")
    weights, metadata = load_final_weights(directory)
    labels = Labels.from_dict(metadata["labels"])
    network = Network.create_untrained(plan.settings, labels, weights)
    if plan.start:  # It was fine-tuned from a model, whose batch norms are folded.
        fold_batch_norms(network)
    network.load_state_dict(weights)
    return network, metadata["figures"]
