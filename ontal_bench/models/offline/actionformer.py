"""ActionFormer (Zhang, Wu and Li, ECCV 2022): a pyramid of local attention, and distances regressed directly."""

from functools import partial
from typing import Self

import torch
from pydantic import PositiveInt, model_validator
from torch import Tensor, nn
from torch.nn import functional as F

from ontal_bench.methods.interface import Task
from ontal_bench.methods.parts.linear import Linear
from ontal_bench.models.offline.config import PyramidConfig, PyramidSettings
from ontal_bench.models.offline.grid import Picks
from ontal_bench.models.offline.layers import Convolution, GainedSum, feedforward, halve
from ontal_bench.models.offline.method import PyramidMethod
from ontal_bench.models.offline.pieces import LongTokens
from ontal_bench.models.offline.pyramid import Block, BoundaryHead, Pyramid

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
    """Each query attends to the keys up to `reach` steps away. The tokens and the result are (clips, steps, width).

    The queries are cut into tiles, each of which reads only the keys around it. That keeps the cost linear in time.
    """
    clips, steps, width = queries.shape
    tile_steps = min(QUERIES_PER_TILE, steps)
    firsts = torch.arange(0, steps, tile_steps, device=queries.device)[:, None]  # (tiles, 1)
    key_steps = firsts + torch.arange(-reach, tile_steps + reach, device=queries.device)  # (tiles, keys)
    clipped_steps = key_steps.clamp(0, steps - 1)
    first_rows = steps * torch.arange(clips, device=queries.device)[:, None, None]
    key_rows = (first_rows + clipped_steps).flatten(0, 1)  # (clips * tiles, keys), counted through all clips

    query_tiles = _tiles(queries, key_rows[:, reach : reach + tile_steps], heads)
    key_tiles = _tiles(keys, key_rows, heads)
    value_tiles = _tiles(values, key_rows, heads)

    in_reach = inside.new_ones(tile_steps, tile_steps + 2 * reach).triu().tril(2 * reach)  # (queries, keys)
    key_is_inside = inside[:, clipped_steps, 0] * (key_steps == clipped_steps)  # (clips, tiles, keys)
    bias = HIDDEN_KEY_BIAS * (1 - in_reach * key_is_inside.flatten(0, 1)[:, None, None])

    mixed = F.scaled_dot_product_attention(query_tiles, key_tiles, value_tiles, bias.to(queries.dtype))
    return mixed.transpose(1, 2).reshape(clips, -1, width)[:, :steps]


def _tiles(tokens: Tensor, rows: Tensor, heads: int) -> Tensor:
    """Of (clips, steps, width), the `rows`, (tiles, count), as (tiles, heads, count, width / heads)."""
    chosen = tokens.flatten(0, 1).index_select(0, rows.flatten())
    return chosen.view(*rows.shape, heads, -1).transpose(1, 2)


def _square_linear(width: int) -> Linear:
    linear = Linear(width, width)
    nn.init.zeros_(linear.bias)
    return linear


def _attention_input(width: int, stride: int) -> nn.Module:
    """What makes queries, keys or values of the tokens: a depthwise convolution, LayerNorm and a Linear."""
    linear = _square_linear(width)
    convolution = Convolution(width, width, stride=stride, groups=width)
    return nn.Sequential(convolution, nn.LayerNorm(width), linear)


class TransformerBlock(Block):
    """Pre-norm. To halve the rate, the depthwise convolutions take a stride and the skip is max-pooled."""

    def __init__(self, settings: ActionFormerSettings, halves: bool) -> None:
        super().__init__()
        width = settings.width
        stride = 2 if halves else 1
        self.halves = halves
        self.heads = settings.heads
        self.reach = settings.window_steps // 2
        self.attention_norm = nn.LayerNorm(width)
        self.feedforward_norm = nn.LayerNorm(width)
        self.query = _attention_input(width, stride)
        self.key = _attention_input(width, stride)
        self.value = _attention_input(width, stride)
        self.output = _square_linear(width)
        self.feedforward = feedforward(width, settings.feedforward_width)
        self.add_attention = GainedSum(width, settings.initial_gain, settings.drop_path)
        self.add_feedforward = GainedSum(width, settings.initial_gain, settings.drop_path)

    def forward(self, tokens: Tensor, inside: Tensor) -> Tensor:
        normed = self.attention_norm(tokens) * inside
        if self.halves:
            tokens = halve(tokens)
            inside = inside[:, ::2]
        queries = self.query(normed)
        keys = self.key(normed)
        values = self.value(normed)
        attended = local_attention(queries, keys, values, inside, self.heads, self.reach)
        tokens = self.add_attention(tokens, self.output(attended))

        transformed = self.feedforward(self.feedforward_norm(tokens))
        return self.add_feedforward(tokens, transformed) * inside

    def in_pieces(self, video: LongTokens) -> None:
        reach_steps = self.reach + 1  # the window, and the convolutions before it
        video.apply(self, reach_steps, stride=2 if self.halves else 1)


class DistanceHead(BoundaryHead):
    """One distance to the start and one to the end, for all classes of a point."""

    per_class = False

    def __init__(self, settings: ActionFormerSettings) -> None:
        super().__init__(settings, outputs_per_side=1)

    def forward(self, tokens: Tensor, inside: Tensor, picks: Picks) -> Tensor:
        return self.sides(tokens, inside, picks).squeeze(-1)


class ActionFormer(PyramidMethod):
    Config = ActionFormerConfig

    def __init__(self, config: ActionFormerConfig, task: Task) -> None:
        super().__init__(config, task)
        boundaries = DistanceHead(config.model)
        self.network = Pyramid(config.model, task, partial(TransformerBlock, config.model), boundaries)
