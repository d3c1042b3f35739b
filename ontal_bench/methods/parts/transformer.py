"""Post-norm transformer stacks, each ending in a LayerNorm.

Throughout, `tokens` is (batch, count, width), `positions` is (count, width), and `bias` is added to the logits of
self-attention, which are (batch, heads, count, count). `attended` is the result of a self-attention, from a caller
that has a cheaper way to get it.
"""

from collections.abc import Iterable, Iterator
from copy import deepcopy
from typing import Any

from torch import Tensor, nn

from ontal_bench.methods.parts.attention import Context, CrossAttention, LayerShape, SelfAttention
from ontal_bench.methods.parts.linear import Linear


class AddAndNorm(nn.Module):
    """The residual connection after each block of a layer."""

    def __init__(self, shape: LayerShape) -> None:
        super().__init__()
        self.dropout = nn.Dropout(shape.dropout)
        self.norm = nn.LayerNorm(shape.width)

    def forward(self, tokens: Tensor, change: Tensor) -> Tensor:
        return self.norm(tokens + self.dropout(change))


class EncoderLayer(nn.Module):
    """Self-attention, then a feed-forward network. Each block maps (batch, count, width) to the same."""

    def __init__(self, shape: LayerShape) -> None:
        super().__init__()
        self.self_attention = SelfAttention(shape)
        self.after_self = AddAndNorm(shape)
        self.feedforward = nn.Sequential(
            Linear(shape.width, shape.feedforward_width),
            shape.activation(),
            nn.Dropout(shape.dropout),
            Linear(shape.feedforward_width, shape.width),
        )
        self.after_feedforward = AddAndNorm(shape)

    def forward(
        self,
        tokens: Tensor,
        positions: Tensor | None = None,
        attended: Tensor | None = None,
        bias: Tensor | None = None,
    ) -> Tensor:
        """(batch, count, width) -> the same."""
        tokens = self.mix(tokens, positions, attended, bias)
        return self.transform(tokens)

    def mix(
        self,
        tokens: Tensor,
        positions: Tensor | None = None,
        attended: Tensor | None = None,
        bias: Tensor | None = None,
    ) -> Tensor:
        """The self-attention block."""
        if attended is None:
            attended = self.self_attention(tokens, positions, bias)
        return self.after_self(tokens, attended)

    def transform(self, tokens: Tensor) -> Tensor:
        """The feed-forward block."""
        return self.after_feedforward(tokens, self.feedforward(tokens))


class DecoderLayer(EncoderLayer):
    """Self-attention, cross-attention, then a feed-forward network."""

    def __init__(self, shape: LayerShape) -> None:
        super().__init__(shape)
        self.cross_attention = CrossAttention(shape)
        self.after_cross = AddAndNorm(shape)
        self.has_dropout = shape.dropout > 0

    def forward(  # type: ignore[override]
        self,
        tokens: Tensor,
        context: Context,
        positions: Tensor | None = None,
        attended: Tensor | None = None,
        bias: Tensor | None = None,
    ) -> Tensor:
        """(batch or 1, count, width) -> (batch, count, width).

        Learned queries have a batch of 1, so the work before they first read the context is done once for all.
        """
        if self.training and self.has_dropout:  # each sample needs its own dropout
            tokens = tokens.expand(len(context.keys), -1, -1)
        tokens = self.mix(tokens, positions, attended, bias)
        tokens = self.read(tokens, positions, context)
        return self.transform(tokens)

    def read(self, tokens: Tensor, positions: Tensor | None, context: Context) -> Tensor:
        """The cross-attention block."""
        queries = tokens if positions is None else tokens + positions
        return self.after_cross(tokens, self.cross_attention(queries, context))


class Stack(nn.Module):
    """Layers start from identical weights, as in torch's own stacks, until `xavier_initialize` is called."""

    def __init__(self, layer: EncoderLayer, depth: int, width: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(deepcopy(layer) for _ in range(depth))
        self.norm: nn.Module = nn.LayerNorm(width)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.layers)

    @property
    def first_attention(self) -> SelfAttention:
        """The self-attention whose result `attended` stands for."""
        return next(iter(self)).self_attention


class Encoder(Stack):
    """`depth` encoder layers."""

    def __init__(self, shape: LayerShape, depth: int) -> None:
        super().__init__(EncoderLayer(shape), depth, shape.width)

    def forward(
        self,
        tokens: Tensor,
        positions: Tensor | None = None,
        attended: Tensor | None = None,
        bias: Tensor | None = None,
    ) -> Tensor:
        """(batch, count, width) -> the same. Every layer adds `positions` to its queries and keys."""
        for layer in self.layers:
            tokens = layer(tokens, positions, attended, bias)
            attended = None  # it was the first layer's
        return self.norm(tokens)


class Decoder(Stack):
    """`depth` decoder layers."""

    def __init__(self, shape: LayerShape, depth: int) -> None:
        super().__init__(DecoderLayer(shape), depth, shape.width)

    def forward(
        self,
        tokens: Tensor,
        contexts: Context | Iterable[Context],
        positions: Tensor | None = None,
        attended: Tensor | None = None,
        bias: Tensor | None = None,
    ) -> Tensor:
        """(batch or 1, count, width) -> (batch, count, width). All layers read one context, or each has its own."""
        each_context = [contexts for _ in self.layers] if isinstance(contexts, Context) else contexts
        for layer, context in zip(self.layers, each_context, strict=False):
            tokens = layer(tokens, context, positions, attended, bias)
            attended = None  # it was the first layer's
        return self.norm(tokens)

    def read(
        self, tokens: Tensor, memory: Tensor, self_bias: Tensor | None = None, memory_bias: Tensor | None = None
    ) -> Tensor:
        """The usual call: all layers read `memory`, (batch, keys, width), and any positions are part of the tokens."""
        return self(tokens, Context(memory, memory, bias=memory_bias), bias=self_bias)


def xavier_initialize(module: nn.Module) -> None:
    """Give every matrix in the stacks of `module` its own Xavier draw."""
    stacks = [part for part in module.modules() if isinstance(part, Stack)]
    for stack in stacks:
        for part in stack.modules():
            if isinstance(part, nn.Linear):
                nn.init.xavier_uniform_(part.weight)
