"""Linear layers that use the fastest float32 matrix product that torch ships for the CPU.

torch sends float32 products to MKL, which leaves AVX-512 unused on AMD processors. oneDNN, also part of torch,
is twice as fast there. The arithmetic is float32 either way.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

MIN_MULTIPLICATIONS = 2**22  # below this, oneDNN's set-up costs more than it saves
_AVAILABLE = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"


def _product(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    if not weight.T.is_contiguous():  # given a matrix with gaps, oneDNN falls back to a loop a thousand times slower
        weight = weight.contiguous()
    return torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")


class _OneDnnLinear(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        context.save_for_backward(inputs, weight)
        return _product(inputs, weight, bias)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (inputs, weight), (for_inputs, for_weight, for_bias) = context.saved_tensors, context.needs_input_grad
        rows = gradient.flatten(0, -2)
        return (
            _product(gradient, weight.T) if for_inputs else None,
            _product(rows.T, inputs.flatten(0, -2).T) if for_weight else None,
            rows.sum(0) if for_bias else None,
        )


def _suits_onednn(inputs: Tensor, outputs: int) -> bool:
    return (
        inputs.is_cpu
        and inputs.numel() * outputs >= MIN_MULTIPLICATIONS
        and inputs.dtype is torch.float32
        and inputs.ndim > 1
        and _AVAILABLE
        and bool(torch.backends.mkldnn.enabled)
        and not torch.is_autocast_enabled("cpu")
    )


def linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    if not _suits_onednn(inputs, weight.shape[0]):
        return F.linear(inputs, weight, bias)
    return _OneDnnLinear.apply(inputs, weight, bias) if torch.is_grad_enabled() else _product(inputs, weight, bias)


def linear_per_head(inputs: Tensor, weights: Tensor) -> Tensor:
    """(..., heads, inputs) times (heads, outputs, inputs)."""
    if not _suits_onednn(inputs[..., 0, :], weights.shape[1]):
        return torch.einsum("...hi,hoi->...ho", inputs, weights)
    return torch.stack(list(map(linear, inputs.unbind(-2), weights)), dim=-2)


class Linear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.weight, self.bias)
