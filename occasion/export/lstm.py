"""Exports a Bi-LSTM as ONNX's own operator.

Torch 2.9 and 2.11 unroll `nn.LSTM` while tracing, which freezes the outfit's length.
"""

import torch
from torch import Tensor, nn

_GATE_ORDER = (0, 3, 1, 2)  # PyTorch stores input, forget, cell, output; ONNX expects i, o, f, c


class _OnnxLstm(nn.Module):
    """Replaces one batch-first, bidirectional layer, and keeps its weights' names."""

    def __init__(self, lstm: nn.LSTM) -> None:
        super().__init__()
        self.hidden = lstm.hidden_size
        for name, weight in lstm.named_parameters():
            self.register_parameter(name, weight)

    def _stack_directions(self, name: str) -> Tensor:
        directions = []
        for weight in (self.get_parameter(name), self.get_parameter(f"{name}_reverse")):
            gates = [weight[i * self.hidden : (i + 1) * self.hidden] for i in _GATE_ORDER]
            directions.append(torch.cat(gates)[None])
        return torch.cat(directions)

    def forward(self, items: Tensor) -> tuple[Tensor, None]:
        batch, length, _ = items.shape
        biases = [self._stack_directions("bias_ih_l0"), self._stack_directions("bias_hh_l0")]
        states = torch.onnx.ops.symbolic(
            "::LSTM",
            (
                items.transpose(0, 1),
                self._stack_directions("weight_ih_l0"),
                self._stack_directions("weight_hh_l0"),
                torch.cat(biases, dim=1),
            ),
            {"direction": "bidirectional", "hidden_size": self.hidden},
            dtype=items.dtype,
            shape=(length, 2, batch, self.hidden),
        )
        return torch.cat([states[:, 0], states[:, 1]], dim=-1).transpose(0, 1), None  # [B, L, 2H]


def use_onnx_lstms(module: nn.Module) -> None:
    for parent in list(module.modules()):
        for name, child in parent.named_children():
            if isinstance(child, nn.LSTM):
                setattr(parent, name, _OnnxLstm(child))
