"""Attention over short sequences, for training on one CPU thread.

torch's kernel is made for long sequences: it saves memory by computing the attention weights again in the backward
pass. Short ones can keep them. NumPy does the products, since it reads each head where it lies among the tokens,
whereas `torch.matmul` would copy it out first. NumPy does them on one thread, so with more, torch's kernel stays.
"""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

MAX_MULTIPLICATIONS = 2**18  # in one head's product. For a larger one, NumPy's OpenBLAS starts threads of its own.
MAX_WEIGHTS = 2**22  # of all heads together, which the backward pass keeps
# A softmax subtracts each row's largest logit to stay within float32. Sums between these show that it need not.
MIN_SUM = 2.0**-30
MAX_SUM = 2.0**30
LOG2_E = math.log2(math.e)  # exp(x) = 2 ** (x * LOG2_E), and torch's powers of 2 are four times as fast


def suits_short_attention(queries: Tensor, keys: Tensor, bias: Tensor | None) -> bool:
    """Whether `short_attention` can take these, and is the faster way."""
    batch, heads, num_keys, head_width = keys.shape
    weights_per_head = queries.shape[2] * num_keys
    return (
        queries.requires_grad
        and torch.is_grad_enabled()
        and queries.is_cpu
        and queries.dtype is torch.float32
        and not torch.compiler.is_compiling()
        and not torch.is_autocast_enabled("cpu")
        and torch.get_num_threads() == 1
        and weights_per_head * head_width <= MAX_MULTIPLICATIONS
        and 0 < batch * heads * weights_per_head <= MAX_WEIGHTS
        and (bias is None or (bias.is_floating_point() and not bias.requires_grad))
    )


def short_attention(queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor | None, scale: float) -> Tensor:
    """softmax(scale * queries @ keys.mT + bias) @ values, where a query that sees no key gets zeros.

    queries, and the result: (batch, heads, queries, head width)
    keys, values: (batch, heads, keys, head width)
    """
    return _ShortAttention.apply(queries, keys, values, bias, scale)


class _ShortAttention(torch.autograd.Function):
    """The weights are `powers / sums`. Dividing the few outputs instead saves a pass over the many weights."""

    @staticmethod
    def forward(
        context: Any, queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor | None, scale: float
    ) -> Tensor:
        powers = _exponents(queries, keys, bias, scale).exp2_()  # (batch, heads, queries, keys)
        sums = powers.sum(-1, keepdim=True)
        smallest, largest = sums.aminmax()
        if not MIN_SUM < smallest.item() <= largest.item() < MAX_SUM:
            exponents = _exponents(queries, keys, bias, scale)
            peaks = exponents.amax(-1, keepdim=True).nan_to_num(neginf=0)
            powers = exponents.sub_(peaks).exp2_()
            sums = powers.sum(-1, keepdim=True).clamp(min=1)  # only a query that sees no key has less

        mixed = _product_like(queries, powers, values).div_(sums)
        context.save_for_backward(queries, keys, values, powers, sums, mixed)
        context.scale = scale
        return mixed

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        queries, keys, values, powers, sums, mixed = context.saved_tensors
        _, needs_keys, needs_values, _, _ = context.needs_input_grad
        gradient = gradient / sums
        for_values = _product_like(values, powers.mT, gradient) if needs_values else None

        # A logit's gradient is its weight times (its weight's gradient - the weighted mean of those in its row).
        gradient *= context.scale
        row_means = (gradient * mixed).sum(-1, keepdim=True)
        for_logits = _product(gradient, values.mT).sub_(row_means).mul_(powers)
        for_queries = _product_like(queries, for_logits, keys)
        for_keys = _product_like(keys, for_logits.mT, queries) if needs_keys else None
        return for_queries, for_keys, for_values, None, None


def _exponents(queries: Tensor, keys: Tensor, bias: Tensor | None, scale: float) -> Tensor:
    """The logits to base 2, (batch, heads, queries, keys)."""
    exponents = _product(queries * (scale * LOG2_E), keys.mT)
    return exponents if bias is None else exponents.add_(bias, alpha=LOG2_E)


def _product(left: Tensor, right: Tensor) -> Tensor:
    batch, heads, rows, _ = left.shape
    return _multiply(left, right, left.new_empty(batch, heads, rows, right.shape[-1]))


def _product_like(tokens: Tensor, left: Tensor, right: Tensor) -> Tensor:
    """A product of the shape of `tokens`. Each token's heads lie side by side, so that joining them copies nothing."""
    batch, heads, count, head_width = tokens.shape
    return _multiply(left, right, left.new_empty(batch, count, heads, head_width).transpose(1, 2))


def _multiply(left: Tensor, right: Tensor, result: Tensor) -> Tensor:
    with np.errstate(all="ignore"):  # the training loop reports a loss that is no number
        np.matmul(left.numpy(force=True), right.numpy(force=True), out=result.numpy())
    return result
