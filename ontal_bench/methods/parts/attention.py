"""Multi-head attention. Tokens are (batch, count, width); positions go to queries and keys, never values."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ontal_bench.methods.parts.cuda_graphs import worth_graphing
from ontal_bench.methods.parts.linear import Linear, linear_per_head


@dataclass(frozen=True)
class LayerShape:
    width: int
    heads: int
    feedforward_width: int
    dropout: float
    activation: type[nn.Module] = nn.GELU
    top_fraction: float = 1  # below 1, each query attends only to that share of the keys, the likeliest ones


class Context(NamedTuple):
    """What a cross-attention reads."""

    keys: Tensor
    values: Tensor
    projected: bool = False  # W_k and W_v have been applied already
    bias: Tensor | None = None  # added to the logits, (batch, heads, queries, keys) once broadcast


def causal_bias(count: int, before: int = 0, after: int = 0) -> Tensor:
    """Hides later tokens from earlier ones. `before` and `after` more keys are visible to all."""
    return F.pad(torch.full((count, count), -torch.inf).triu(1), (before, after))


class Attention(nn.Module):
    def __init__(self, shape: LayerShape) -> None:
        super().__init__()
        self.heads, self.dropout, self.top_fraction = shape.heads, shape.dropout, shape.top_fraction
        self.value = self._input_linear(shape.width, shape.width)
        self.output = Linear(shape.width, shape.width)
        nn.init.zeros_(self.output.bias)

    @staticmethod
    def _input_linear(width: int, outputs: int) -> nn.Linear:
        """Initialised like its share of torch's packed (3 * width, width) Xavier matrix."""
        linear = Linear(width, outputs)
        bound = (6 / (4 * width)) ** 0.5
        nn.init.uniform_(linear.weight, -bound, bound)
        nn.init.zeros_(linear.bias)
        return linear

    def split_heads(self, tokens: Tensor) -> Tensor:
        return tokens.unflatten(-1, (self.heads, -1)).transpose(1, 2)

    def attend(self, queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor | None = None) -> Tensor:
        """Attention over projected tokens."""
        q, k, v = map(self.split_heads, (queries.expand(len(keys), -1, -1), keys, values))
        dropout = self.dropout if self.training else 0
        if self.top_fraction == 1:
            mixed = F.scaled_dot_product_attention(q, k, v, bias, dropout)
        else:
            logits = (q * q.shape[-1] ** -0.5) @ k.mT
            logits = logits if bias is None else logits + bias
            weakest = logits.detach().topk(
                k.shape[2] - max(1, int(k.shape[2] * self.top_fraction)), largest=False, sorted=False
            )
            mixed = F.dropout(logits.scatter(-1, weakest.indices, -torch.inf).softmax(-1), dropout) @ v
        return self.output(mixed.transpose(1, 2).flatten(2))


class SelfAttention(Attention):
    def __init__(self, shape: LayerShape) -> None:
        super().__init__(shape)
        self.query_key = self._input_linear(shape.width, 2 * shape.width)

    def forward(self, tokens: Tensor, positions: Tensor | None = None, bias: Tensor | None = None) -> Tensor:
        if tokens.shape[1] == 1 and not (self.training and self.dropout):  # its one weight is 1
            return self.output(self.value(tokens))
        queries, keys = self.query_key(tokens if positions is None else tokens + positions).chunk(2, dim=-1)
        return self.attend(queries, keys, self.value(tokens), bias)


class CrossAttention(Attention):
    def __init__(self, shape: LayerShape) -> None:
        super().__init__(shape)
        self.query = self._input_linear(shape.width, shape.width)
        self.key = self._input_linear(shape.width, shape.width)

    def forward(self, tokens: Tensor, context: Context) -> Tensor:
        """`tokens` may have a batch of 1, which all contexts then share."""
        queries, (keys, values, projected, bias) = self.query(tokens), context
        if not projected:
            (_, num_queries, width), num_keys = queries.shape, keys.shape[1]
            folding_is_cheaper = num_queries * (width + (self.heads - 1) * num_keys) < num_keys * width
            kernels_cost_most = worth_graphing(keys) and not self.training  # a live step on a GPU
            if folding_is_cheaper and not kernels_cost_most and bias is None and self.top_fraction == 1:
                return self._attend_folded(queries, context)
            keys, values = self.key(keys), self.value(values)
        return self.attend(queries, keys, values, bias)

    def _attend_folded(self, queries: Tensor, context: Context) -> Tensor:
        """Project a few queries instead of many keys.

        q . (W_k k) = (W_k^T q) . k, and the key's bias cancels in the softmax. W_v follows the weighted sum.
        """
        key_weight, value_weight, value_bias = (
            parameter.unflatten(0, (self.heads, -1))
            for parameter in (self.key.weight, self.value.weight, self.value.bias)
        )
        queries = queries.unflatten(-1, (self.heads, -1)) * key_weight.shape[1] ** -0.5
        folded = linear_per_head(queries, key_weight.mT).flatten(1, 2)
        weights = (folded @ context.keys.mT).softmax(-1)  # (batch, queries * heads, keys)
        if self.training and self.dropout:
            weights = F.dropout(weights, self.dropout)
            value_bias = weights.sum(-1).unflatten(1, (-1, self.heads, 1)) * value_bias  # sums are no longer 1
        mixed = (weights @ context.values).unflatten(1, (-1, self.heads))
        return self.output((linear_per_head(mixed, value_weight) + value_bias.to(mixed.dtype)).flatten(2))
