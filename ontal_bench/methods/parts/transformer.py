"""Post-norm transformer stacks, each ending in a LayerNorm."""

from collections.abc import Iterable, Iterator
from copy import deepcopy
from itertools import repeat
from typing import Any

from torch import Tensor, nn

from ontal_bench.methods.parts.attention import Context, CrossAttention, LayerShape, SelfAttention
from ontal_bench.methods.parts.linear import Linear


class AddAndNorm(nn.Module):
    def __init__(self, shape: LayerShape) -> None:
        super().__init__()
        self.dropout = nn.Dropout(shape.dropout)
        self.norm = nn.LayerNorm(shape.width)

    def forward(self, tokens: Tensor, change: Tensor) -> Tensor:
        return self.norm(tokens + self.dropout(change))


class EncoderLayer(nn.Module):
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

    def mix(self, tokens: Tensor, positions: Tensor | None, attended: Tensor | None, bias: Tensor | None) -> Tensor:
        """Self-attention, unless its result is given as `attended`."""
        return self.after_self(tokens, self.self_attention(tokens, positions, bias) if attended is None else attended)

    def transform(self, tokens: Tensor) -> Tensor:
        return self.after_feedforward(tokens, self.feedforward(tokens))


class DecoderLayer(EncoderLayer):
    def __init__(self, shape: LayerShape) -> None:
        super().__init__(shape)
        self.cross_attention = CrossAttention(shape)
        self.after_cross = AddAndNorm(shape)

    def read(self, tokens: Tensor, positions: Tensor | None, context: Context) -> Tensor:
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
        return next(iter(self)).self_attention


class Encoder(Stack):
    def __init__(self, shape: LayerShape, depth: int) -> None:
        super().__init__(EncoderLayer(shape), depth, shape.width)

    def forward(
        self,
        tokens: Tensor,
        positions: Tensor | None = None,
        attended: Tensor | None = None,
        bias: Tensor | None = None,
    ) -> Tensor:
        """`attended` is the result of `first_attention`, from a caller with a cheaper way to get it."""
        for layer in self:
            tokens, attended = layer.transform(layer.mix(tokens, positions, attended, bias)), None
        return self.norm(tokens)


class Decoder(Stack):
    def __init__(self, shape: LayerShape, depth: int) -> None:
        super().__init__(DecoderLayer(shape), depth, shape.width)

    def forward(
        self,
        tokens: Tensor,
        contexts: Iterable[Context],
        positions: Tensor | None = None,
        attended: Tensor | None = None,
        bias: Tensor | None = None,
    ) -> Tensor:
        """Each layer reads the next of `contexts`. `attended` and `bias` concern self-attention.

        Learned queries have a batch of 1, so the work before they first read is done once for all.
        """
        for layer, context in zip(self, contexts, strict=False):
            if self.training and layer.self_attention.dropout:  # each sample needs its own dropout
                tokens = tokens.expand(len(context.keys), -1, -1)
            tokens, attended = layer.mix(tokens, positions, attended, bias), None
            tokens = layer.transform(layer.read(tokens, positions, context))
        return self.norm(tokens)

    def read(
        self, tokens: Tensor, memory: Tensor, self_bias: Tensor | None = None, memory_bias: Tensor | None = None
    ) -> Tensor:
        """The usual case: all layers read `memory`, and any positions are part of the tokens."""
        return self(tokens, repeat(Context(memory, memory, bias=memory_bias)), bias=self_bias)


def xavier_initialize(module: nn.Module) -> None:
    """Give every matrix in the stacks of `module` its own Xavier draw."""
    for stack in module.modules():
        for layer in stack.modules() if isinstance(stack, Stack) else ():
            if isinstance(layer, nn.Linear):
                nn.init.xavier_uniform_(layer.weight)
