"""Baseline deployments of the paper's model. Its weights are random, which does not affect timing.

R is eager FP32 PyTorch with torchvision's preprocessing. S is the same ResNet-50 as INT8 in ONNX
Runtime, with OpenCV decoding. With a GPU, eager and tuned PyTorch are timed on it too.
"""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from PIL import Image
from torch import Tensor, nn
from torchvision import transforms

from occasion.export.trace import trace_graph
from occasion.runtime.errors import OccasionError
from occasion.runtime.images.opencv import load_opencv
from occasion.runtime.model.labels import CATEGORIES
from occasion.runtime.model.manifest import Labels
from occasion.runtime.support.onnx_runtime import load_onnxruntime
from occasion.runtime.support.progress import print_message
from occasion.train.models.graph import Graph
from occasion.train.network import Network
from occasion.train.settings import PRESETS

ScoreFunction = Callable[[Sequence[str]], object]
_SIZE = 224
_MEAN, _STD = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)
_TRANSFORM = transforms.Compose(
    [transforms.Resize((_SIZE, _SIZE)), transforms.ToTensor(), transforms.Normalize(_MEAN, _STD)]
)


class PaperModel(Graph):
    """From normalised photos [L, 3, 224, 224] to the scores of the outfit that they make."""

    inputs = ("images",)
    outputs = ("compatibility", "occasions")

    def __init__(self) -> None:
        super().__init__()
        torch.manual_seed(0)
        labels = Labels(categories=CATEGORIES, occasions=tuple("12345678"), vocabulary=())
        network = Network.create_untrained(PRESETS["paper"], labels)
        self.resnet = network.encoder.backbone.network
        self.head = network.head
        # Newly initialised batch norms are zero or identical, so a graph optimiser could remove
        # them.
        for module in self.resnet.modules():
            if isinstance(module, nn.BatchNorm2d):
                nn.init.uniform_(module.weight, 0.5, 1)
                nn.init.normal_(module.bias, 0, 0.1)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        embeddings = self.head.embed_features(self.resnet(images))[None]
        compatibility, occasions, _ = self.head(embeddings, embeddings[..., 0])
        return compatibility, occasions.softmax(dim=1)


def _decode_photos(paths: Sequence[str]) -> Tensor:
    return torch.stack([_TRANSFORM(Image.open(path).convert("RGB")) for path in paths])


def build_eager_baseline(device: str) -> ScoreFunction:
    model = PaperModel().eval().to(device)

    @torch.inference_mode()
    def score(paths: Sequence[str]) -> object:
        return [output.cpu() for output in model(_decode_photos(paths).to(device))]

    return score


def _build_tuned_baseline(example: Sequence[str]) -> ScoreFunction:
    """Build the model with FP16, channels-last and one CUDA graph."""
    torch.backends.cudnn.benchmark = True
    model = PaperModel().eval().cuda().half()
    model.resnet.to(memory_format=torch.channels_last)
    images = _decode_photos(example).cuda().half().contiguous(memory_format=torch.channels_last)
    graph = torch.cuda.CUDAGraph()
    warmup_stream = torch.cuda.Stream()
    warmup_stream.wait_stream(torch.cuda.current_stream())
    with torch.no_grad():
        with torch.cuda.stream(warmup_stream):
            for _ in range(3):
                model(images)
        torch.cuda.current_stream().wait_stream(warmup_stream)
        with torch.cuda.graph(graph):
            outputs = model(images)

    def score(paths: Sequence[str]) -> object:
        images.copy_(_decode_photos(paths))
        graph.replay()
        return model, [output.cpu() for output in outputs]  # The graph needs `model` alive.

    return score


def _build_int8_baseline(example: Sequence[str], temporary_directory: Path) -> ScoreFunction:
    onnxruntime = load_onnxruntime()
    from onnxruntime import quantization

    cv2 = load_opencv("The stock deployment")

    def decode(paths: Sequence[str]) -> dict[str, Any]:
        images = [cv2.imread(path) for path in paths]
        blob = cv2.dnn.blobFromImages(
            images, 1 / 255, (_SIZE, _SIZE), (_MEAN * 255).tolist(), swapRB=True
        )
        blob /= _STD[:, None, None]
        return {"images": blob}

    batches = iter([decode(example)])

    class Reader(quantization.CalibrationDataReader):
        def get_next(self) -> dict[str, Any] | None:
            return next(batches, None)

    fp32, folded, int8 = (
        temporary_directory / f"{name}.onnx" for name in ("plain", "folded", "int8")
    )
    onnx.save(trace_graph(PaperModel().eval(), decode(example), ()), fp32)
    logging.disable(logging.WARNING)
    try:
        quantization.quant_pre_process(fp32, folded, skip_symbolic_shape=True)
        quantization.quantize_static(
            folded,
            int8,
            Reader(),
            op_types_to_quantize=["Conv", "Relu", "Add", "MaxPool"],
            per_channel=True,
            reduce_range=True,
            activation_type=quantization.QuantType.QUInt8,
        )
    finally:
        logging.disable(logging.NOTSET)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(int8, options, ["CPUExecutionProvider"])
    return lambda paths: session.run(None, decode(paths))


def build_gpu_baselines(example: Sequence[str]) -> dict[str, ScoreFunction]:
    if not torch.cuda.is_available():
        print_message("Leaving out the GPU references: this build of PyTorch cannot use the GPU.")
        return {}
    return {
        "ResNet-50 in eager PyTorch, GPU": build_eager_baseline("cuda"),
        "ResNet-50 in tuned PyTorch, GPU": _build_tuned_baseline(example),
    }


def build_baselines(
    example: Sequence[str], temporary_directory: Path, on_gpu: bool
) -> dict[str, ScoreFunction]:
    baselines = {"R: ResNet-50 in eager PyTorch": build_eager_baseline("cpu")}
    try:
        baselines["S: ResNet-50 as stock INT8"] = _build_int8_baseline(example, temporary_directory)
    except OccasionError as error:
        print_message(f"Leaving out S. {error}")
    return baselines | (build_gpu_baselines(example) if on_gpu else {})
