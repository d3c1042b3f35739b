"""Multi-head attention. Tokens are (batch, count, width); positions go to queries and keys, never values."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class Context(NamedTuple):
    """What a cross-attention reads. `projected` says that W_k and W_v have been applied already."""

    keys: Tensor
    values: Tensor
    projected: bool = False


class Attention(nn.Module):
    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.heads, self.dropout = heads, dropout
        self.value = self._input_linear(width, width)
        self.output = nn.Linear(width, width)
        nn.init.zeros_(self.output.bias)

    @staticmethod
    def _input_linear(width: int, outputs: int) -> nn.Linear:
        """Initialised like its share of torch's packed (3 * width, width) Xavier matrix."""
        linear = nn.Linear(width, outputs)
        bound = (6 / (4 * width)) ** 0.5
        nn.init.uniform_(linear.weight, -bound, bound)
        nn.init.zeros_(linear.bias)
        return linear

    def attend(self, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        """Attention over projected tokens."""
        queries = queries.expand(len(keys), -1, -1)
        q, k, v = (tokens.unflatten(-1, (self.heads, -1)).transpose(1, 2) for tokens in (queries, keys, values))
        mixed = F.scaled_dot_product_attention(q, k, v, dropout_p=self.dropout if self.training else 0)
        return self.output(mixed.transpose(1, 2).flatten(2))


class SelfAttention(Attention):
    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__(width, heads, dropout)
        self.query_key = self._input_linear(width, 2 * width)

    def forward(self, tokens: Tensor, positions: Tensor | None = None) -> Tensor:
        queries, keys = self.query_key(tokens if positions is None else tokens + positions).chunk(2, dim=-1)
        return self.attend(queries, keys, self.value(tokens))


class CrossAttention(Attention):
    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__(width, heads, dropout)
        self.query = self._input_linear(width, width)
        self.key = self._input_linear(width, width)

    def forward(self, tokens: Tensor, context: Context) -> Tensor:
        """`tokens` may have a batch of 1, which all contexts then share."""
        queries = self.query(tokens)
        if context.projected:
            return self.attend(queries, context.keys, context.values)
        (_, num_queries, width), num_keys = queries.shape, context.keys.shape[1]
        if num_queries * (width + (self.heads - 1) * num_keys) < num_keys * width:  # fewer operations
            return self._attend_folded(queries, context)
        return self.attend(queries, self.key(context.keys), self.value(context.values))

    def _attend_folded(self, queries: Tensor, context: Context) -> Tensor:
        """Project a few queries instead of many keys.

        q . (W_k k) = (W_k^T q) . k, and the key's bias cancels in the softmax. W_v follows the weighted sum.
        """
        key_weight, value_weight, value_bias = (
            parameter.unflatten(0, (self.heads, -1))
            for parameter in (self.key.weight, self.value.weight, self.value.bias)
        )
        queries = queries.unflatten(-1, (self.heads, -1)) * key_weight.shape[1] ** -0.5
        folded = torch.einsum("bqhd,hdw->bqhw", queries, key_weight).flatten(1, 2)
        weights = (folded @ context.keys.mT).softmax(-1)  # (batch, queries * heads, keys)
        if self.training and self.dropout:
            weights = F.dropout(weights, self.dropout)
            value_bias = weights.sum(-1).unflatten(1, (-1, self.heads, 1)) * value_bias  # sums are no longer 1
        mixed = (weights @ context.values).unflatten(1, (-1, self.heads))
        return self.output((torch.einsum("bqhw,hdw->bqhd", mixed, value_weight) + value_bias).flatten(2))
