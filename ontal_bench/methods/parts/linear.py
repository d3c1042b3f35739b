"""Linear layers that use the fastest float32 matrix product that torch ships for the CPU.

torch sends float32 products to MKL, which leaves AVX-512 unused on AMD processors. oneDNN, also part of torch,
is twice as fast there. The arithmetic is float32 either way. Under the harness, large layers may use the packed
weights of `packing.py` instead, which is also how they come to compute in int8.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ontal_bench import torch_private
from ontal_bench.methods.parts.packing import packed_product

MIN_MULTIPLICATIONS = 2**22  # below this, oneDNN's set-up costs more than it saves
_AVAILABLE = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"


class Linear(nn.Linear):
    """A drop-in `nn.Linear`: (..., in_features) -> (..., out_features)."""

    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.weight, self.bias)


_LINEAR_FORWARD = Linear.forward


def is_plain_linear(module: nn.Module) -> bool:
    """Whether a shortcut may use this module's weights without calling it.

    It may not once the module has been replaced, patched or given a hook.
    """
    return (
        type(module) is Linear
        and getattr(module.forward, "__func__", None) is _LINEAR_FORWARD
        and module.bias is not None
        and not torch_private.call_is_intercepted(module)
    )


def linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """A drop-in `F.linear`: (..., inputs) times (outputs, inputs) gives (..., outputs)."""
    product = packed_product(inputs, weight)
    if product is not None:
        return product(inputs, bias)
    if not _suits_onednn(inputs, weight.shape[0]):
        return F.linear(inputs, weight, bias)
    if torch.is_grad_enabled():
        return _OneDnnLinear.apply(inputs, weight, bias)
    return _product(inputs, weight, bias)


def linear_per_head(inputs: Tensor, weights: Tensor) -> Tensor:
    """(..., heads, inputs) times (heads, outputs, inputs) gives (..., heads, outputs)."""
    heads, outputs, width = weights.shape
    if _suits_onednn(inputs[..., 0, :], outputs):
        products = [linear(head, weight) for head, weight in zip(inputs.unbind(-2), weights, strict=True)]
        return torch.stack(products, dim=-2)
    rows = inputs.reshape(-1, heads, width).transpose(0, 1)  # (heads, rows, inputs)
    return torch.bmm(rows, weights.mT).transpose(0, 1).view(*inputs.shape[:-1], outputs)


def _suits_onednn(inputs: Tensor, outputs: int) -> bool:
    return (
        inputs.is_cpu
        and inputs.numel() * outputs >= MIN_MULTIPLICATIONS
        and inputs.dtype is torch.float32
        and inputs.ndim > 1
        and _AVAILABLE
        and not torch.compiler.is_compiling()  # a compiler chooses its own kernels
        and bool(torch.backends.mkldnn.enabled)
        and not torch.is_autocast_enabled("cpu")
    )


def _product(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    if not weight.T.is_contiguous():  # given a matrix with gaps, oneDNN falls back to a loop a thousand times slower
        weight = weight.contiguous()
    return torch_private.onednn_linear(inputs, weight, bias)


def _weight_gradient(gradient: Tensor, inputs: Tensor) -> Tensor:
    """(rows, outputs) and (rows, inputs) give (outputs, inputs). oneDNN copies one, which should be the narrower."""
    if gradient.shape[1] <= inputs.shape[1]:
        return _product(gradient.T, inputs.T)
    return _product(inputs.T, gradient.T).T


class _OneDnnLinear(torch.autograd.Function):
    """`_product` with a gradient, whose own products go through oneDNN too."""

    @staticmethod
    def forward(context: Any, inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        context.save_for_backward(inputs, weight)
        return _product(inputs, weight, bias)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        inputs, weight = context.saved_tensors
        for_inputs, for_weight, for_bias = context.needs_input_grad
        gradient_rows = gradient.flatten(0, -2)  # (rows, outputs)
        return (
            _product(gradient, weight.T) if for_inputs else None,
            _weight_gradient(gradient_rows, inputs.flatten(0, -2)) if for_weight else None,
            gradient_rows.sum(0) if for_bias else None,
        )
