"""The base class of exported graphs, and batch-norm folding."""

from itertools import pairwise

import torch
from torch import nn

from occasion.runtime.support.arrays import Arrays


class Graph(nn.Module):
    """Takes tensors in the order of `inputs` and returns them in the order of `outputs`."""

    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    opset = 19  # the first with FP16 scales in QuantizeLinear; TensorRT 10.3 reads it

    def run(self, arrays: Arrays) -> Arrays:
        weight = next(self.parameters())
        tensors = [torch.tensor(arrays[name], device=weight.device) for name in self.inputs]
        with torch.inference_mode():
            results = self(*(t.to(weight.dtype) if t.is_floating_point() else t for t in tensors))
        return {n: r.float().cpu().numpy() for n, r in zip(self.outputs, results, strict=True)}


def fold_batch_norms(module: nn.Module) -> None:
    """Merge each batch norm into its convolution, so that the weights match the ONNX graph's.

    torch.fx can do this too, but returns a traced module of another class.
    """
    for parent in list(module.eval().modules()):
        for (_, conv), (name, norm) in pairwise(list(parent.named_children())):
            if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                fused = nn.utils.fuse_conv_bn_eval(conv, norm)
                conv.weight, conv.bias = fused.weight, fused.bias
                setattr(parent, name, getattr(norm, "act", nn.Identity()))  # timm's fused ReLU
