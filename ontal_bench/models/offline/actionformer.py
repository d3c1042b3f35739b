"""ActionFormer (Zhang, Wu and Li, ECCV 2022): a pyramid of local attention, and distances regressed directly."""

from functools import partial
from typing import Self

from pydantic import PositiveInt, model_validator
from torch import Tensor, nn
from torch.nn import functional as F

from ontal_bench.methods.interface import Task
from ontal_bench.methods.parts.linear import Linear
from ontal_bench.models.offline.config import PyramidConfig, PyramidSettings
from ontal_bench.models.offline.grid import Picks
from ontal_bench.models.offline.layers import Convolution, GainedSum, feedforward, halve
from ontal_bench.models.offline.method import PyramidMethod
from ontal_bench.models.offline.pyramid import BoundaryHead, Pyramid

QUERIES_PER_TILE = 32
HIDDEN_KEY_BIAS = -1e4  # finite, since a query on the padding may see no key at all


class ActionFormerSettings(PyramidSettings):
    heads: PositiveInt
    window_steps: PositiveInt  # centred on the query

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if self.width % self.heads or not self.window_steps % 2:
            raise ValueError("width must be a multiple of heads, and window_steps must be odd")
        return self


class ActionFormerConfig(PyramidConfig):
    model: ActionFormerSettings


def local_attention(queries: Tensor, keys: Tensor, values: Tensor, inside: Tensor, heads: int, reach: int) -> Tensor:
    """Each query attends to the keys up to `reach` steps away. Tiles of queries keep the cost linear in time."""
    clips, steps, width = queries.shape
    tile = min(QUERIES_PER_TILE, steps)

    def tiles(tokens: Tensor, margin: int, parts: int) -> Tensor:  # (clips * tiles, parts, tile + 2 margin, any)
        windows = F.pad(tokens, (0, 0, margin, margin + -steps % tile)).unfold(1, tile + 2 * margin, tile)
        return windows.mT.flatten(0, 1).unflatten(-1, (parts, -1)).transpose(1, 2)

    in_window = inside.new_ones(tile, tile + 2 * reach).triu().tril(2 * reach)
    bias = HIDDEN_KEY_BIAS * (1 - in_window * tiles(inside, reach, 1).mT)
    mixed = F.scaled_dot_product_attention(
        tiles(queries, 0, heads), tiles(keys, reach, heads), tiles(values, reach, heads), bias.to(queries.dtype)
    )
    return mixed.transpose(1, 2).reshape(clips, -1, width)[:, :steps]


class TransformerBlock(nn.Module):
    """Pre-norm. To halve the rate, the depthwise convolutions take a stride and the skip is max-pooled."""

    def __init__(self, settings: ActionFormerSettings, halves: bool) -> None:
        super().__init__()
        width, self.halves = settings.width, halves
        self.heads, self.reach = settings.heads, settings.window_steps // 2
        self.attention_norm, self.feedforward_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.query, self.key, self.value = (
            nn.Sequential(Convolution(width, width, stride=1 + halves, groups=width), nn.LayerNorm(width), linear)
            for linear in (_square_linear(width) for _ in range(3))
        )
        self.output, self.feedforward = _square_linear(width), feedforward(width, settings.feedforward_width)
        self.add_attention, self.add_feedforward = (
            GainedSum(width, settings.initial_gain, settings.drop_path) for _ in range(2)
        )

    def forward(self, tokens: Tensor, inside: Tensor) -> Tensor:
        normed = self.attention_norm(tokens) * inside
        if self.halves:
            tokens, inside = halve(tokens), inside[:, ::2]
        mixed = local_attention(
            self.query(normed), self.key(normed), self.value(normed), inside, self.heads, self.reach
        )
        tokens = self.add_attention(tokens, self.output(mixed))
        return self.add_feedforward(tokens, self.feedforward(self.feedforward_norm(tokens))) * inside


def _square_linear(width: int) -> Linear:
    linear = Linear(width, width)
    nn.init.zeros_(linear.bias)
    return linear


class DistanceHead(BoundaryHead):
    per_class = False

    def forward(self, tokens: Tensor, inside: Tensor, picks: Picks) -> Tensor:
        return self.sides(tokens, inside, picks).squeeze(-1)


class ActionFormer(PyramidMethod):
    Config = ActionFormerConfig

    def __init__(self, config: ActionFormerConfig, task: Task) -> None:
        super().__init__(config, task)
        settings = config.model
        self.network = Pyramid(settings, task, partial(TransformerBlock, settings), DistanceHead(settings, 1))
