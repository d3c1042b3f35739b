"""Multi-head attention. Tokens are (batch, count, width); positions go to queries and keys, never values."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ontal_bench.methods.parts.cuda_graphs import worth_graphing
from ontal_bench.methods.parts.linear import Linear, is_plain_linear, linear, linear_per_head
from ontal_bench.methods.parts.packing import is_rounded
from ontal_bench.methods.parts.short_attention import short_attention, suits_short_attention


@dataclass(frozen=True)
class LayerShape:
    """The sizes of one transformer layer."""

    width: int
    heads: int
    feedforward_width: int
    dropout: float
    activation: type[nn.Module] = nn.GELU
    top_fraction: float = 1  # below 1, each query attends only to that share of the keys, the likeliest ones


class Context(NamedTuple):
    """What a cross-attention reads."""

    keys: Tensor  # (batch, keys, width), with any positions added
    values: Tensor  # (batch, keys, width)
    projected: bool = False  # W_k and W_v have been applied already
    bias: Tensor | None = None  # added to the logits, (batch, heads, queries, keys) once broadcast


def causal_bias(count: int, before: int = 0, after: int = 0) -> Tensor:
    """A bias that hides later tokens from earlier ones, (count, before + count + after).

    The first `before` and the last `after` keys are visible to all queries.
    """
    hide_later = torch.full((count, count), -torch.inf).triu(1)
    return F.pad(hide_later, (before, after))


def _input_linear(width: int, outputs: int) -> Linear:
    """A projection of queries, keys or values, initialised like its share of torch's packed Xavier matrix."""
    layer = Linear(width, outputs)
    bound = (6 / (width + 3 * width)) ** 0.5
    nn.init.uniform_(layer.weight, -bound, bound)
    nn.init.zeros_(layer.bias)
    return layer


def _attend_as_one_head(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    """For scaled queries, (batch or 1, queries, width), and (batch, keys, width) twice: (batch, queries, width)."""
    if suits_short_attention(queries[:, None], keys[:, None], bias=None):
        queries = queries.expand(len(keys), -1, -1)
        return short_attention(queries[:, None], keys[:, None], values[:, None], bias=None, scale=1).squeeze(1)
    if len(keys) == 1 and keys.is_cpu:  # a live step, whose two products can go through oneDNN
        return linear(linear(queries, keys[0]).softmax(-1), values[0].T)
    return (queries @ keys.mT).softmax(-1) @ values


class Attention(nn.Module):
    """What self-attention and cross-attention share."""

    def __init__(self, shape: LayerShape) -> None:
        super().__init__()
        self.heads = shape.heads
        self.dropout = shape.dropout
        self.top_fraction = shape.top_fraction
        self.value = _input_linear(shape.width, shape.width)
        self.output = Linear(shape.width, shape.width)
        nn.init.zeros_(self.output.bias)

    @property
    def active_dropout(self) -> float:
        return self.dropout if self.training else 0

    def split_heads(self, tokens: Tensor) -> Tensor:
        """(batch, count, width) -> (batch, heads, count, width / heads)."""
        return tokens.unflatten(-1, (self.heads, -1)).transpose(1, 2)

    def attend(self, queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor | None = None) -> Tensor:
        """Attention over tokens that are projected already, and then the output projection.

        queries: (batch or 1, queries, width)
        keys, values: (batch, keys, width)
        Returns (batch, queries, width).
        """
        queries = self.split_heads(queries.expand(len(keys), -1, -1))
        keys = self.split_heads(keys)
        values = self.split_heads(values)
        if self.top_fraction != 1:
            mixed = self._sparse_weights(queries, keys, bias) @ values
        elif not self.active_dropout and suits_short_attention(queries, keys, bias):
            mixed = short_attention(queries, keys, values, bias, scale=queries.shape[-1] ** -0.5)
        else:
            mixed = F.scaled_dot_product_attention(queries, keys, values, bias, self.active_dropout)
        return self.output(mixed.transpose(1, 2).flatten(2))

    def _sparse_weights(self, queries: Tensor, keys: Tensor, bias: Tensor | None) -> Tensor:
        """(batch, heads, queries, keys), with zero for all but the likeliest `top_fraction` of the keys."""
        logits = (queries * queries.shape[-1] ** -0.5) @ keys.mT
        if bias is not None:
            logits = logits + bias
        num_keys = keys.shape[2]
        num_kept = max(1, int(num_keys * self.top_fraction))
        weakest = logits.detach().topk(num_keys - num_kept, largest=False, sorted=False).indices
        weights = logits.scatter(-1, weakest, -torch.inf).softmax(-1)
        return F.dropout(weights, self.active_dropout)


class SelfAttention(Attention):
    """Tokens attend to one another."""

    def __init__(self, shape: LayerShape) -> None:
        super().__init__(shape)
        self.query_key = _input_linear(shape.width, 2 * shape.width)

    def forward(self, tokens: Tensor, positions: Tensor | None = None, bias: Tensor | None = None) -> Tensor:
        """(batch, count, width) -> the same. `positions` is (count, width), and `bias` is added to the logits."""
        if tokens.shape[1] == 1 and not self.active_dropout and is_plain_linear(self.query_key):
            return self.output(self.value(tokens))  # a lone token gives itself a weight of 1
        placed = tokens if positions is None else tokens + positions
        queries, keys = self.query_key(placed).chunk(2, dim=-1)
        return self.attend(queries, keys, self.value(tokens), bias)


class CrossAttention(Attention):
    """Tokens attend to a `Context`."""

    def __init__(self, shape: LayerShape) -> None:
        super().__init__(shape)
        self.query = _input_linear(shape.width, shape.width)
        self.key = _input_linear(shape.width, shape.width)

    def forward(self, tokens: Tensor, context: Context) -> Tensor:
        """(batch, queries, width) -> the same. `tokens` may have a batch of 1, which all contexts then share."""
        queries = self.query(tokens)
        if context.projected:
            return self.attend(queries, context.keys, context.values, context.bias)
        if self._should_fold(queries, context):
            return self._attend_folded(queries, context)
        return self.attend(queries, self.key(context.keys), self.value(context.values), context.bias)

    def _should_fold(self, queries: Tensor, context: Context) -> bool:
        """Whether `_attend_folded` gives the same result for less."""
        if context.bias is not None or self.top_fraction != 1:
            return False
        if worth_graphing(context.keys) and not self.training:
            return False  # a live step on a GPU pays for the number of kernels, not for their arithmetic
        _, num_queries, width = queries.shape
        num_keys = context.keys.shape[1]
        folded_cost = num_queries * (width + (self.heads - 1) * num_keys)
        usual_cost = num_keys * width
        if folded_cost >= usual_cost or not (is_plain_linear(self.key) and is_plain_linear(self.value)):
            return False
        return not is_rounded(self.key.weight)  # in int8 the projections are cheap, and the folded attention is not

    def _attend_folded(self, queries: Tensor, context: Context) -> Tensor:
        """Project a few queries instead of many keys.

        q . (W_k k) = (W_k^T q) . k, and the key's bias cancels in the softmax. W_v follows the weighted sum.
        """
        by_head = (self.heads, -1)
        key_weight = self.key.weight.unflatten(0, by_head)  # (heads, head width, width)
        value_weight = self.value.weight.unflatten(0, by_head)
        value_bias = self.value.bias.unflatten(0, by_head)

        queries = queries.unflatten(-1, by_head) * key_weight.shape[1] ** -0.5
        folded = linear_per_head(queries, key_weight.mT).flatten(1, 2)  # (batch, queries * heads, width)
        if self.active_dropout:
            weights = (folded @ context.keys.mT).softmax(-1)  # (batch, queries * heads, keys)
            weights = F.dropout(weights, self.dropout)
            value_bias = weights.sum(-1).unflatten(1, (-1, self.heads, 1)) * value_bias  # sums are no longer 1
            mixed = weights @ context.values
        else:
            mixed = _attend_as_one_head(folded, context.keys, context.values)

        mixed = mixed.unflatten(1, (-1, self.heads))  # (batch, queries, heads, width)
        values = linear_per_head(mixed, value_weight) + value_bias.to(mixed.dtype)
        return self.output(values.flatten(2))
