"""The network that both methods share. Each brings its own block and its own boundary head."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ontal_bench.methods.interface import Task
from ontal_bench.methods.parts.layers import at_least_float32
from ontal_bench.models.offline.config import PyramidSettings
from ontal_bench.models.offline.grid import Picks
from ontal_bench.models.offline.layers import Convolution, ConvolutionStack

PRIOR_PROBABILITY = 0.01
INITIAL_POSITIVES = 100.0
HEAD_REACH_ROWS = 3  # three kernels of 3


class Head(nn.Module):
    """Three convolutions, shared by the levels. Outputs are (clips * rows, count), and 0 on gaps and padding."""

    def __init__(self, width: int, outputs: int, scores_classes: bool) -> None:
        super().__init__()
        self.stack, self.output = ConvolutionStack(width, width), Convolution(width, outputs, bias=True)
        if scores_classes:
            nn.init.constant_(self.output.get_parameter("bias"), -math.log(1 / PRIOR_PROBABILITY - 1))

    def forward(self, tokens: Tensor, inside: Tensor) -> Tensor:
        return at_least_float32(self.output(self.stack(tokens, inside)) * inside).flatten(0, 1)


class BoundaryHead(nn.Module, ABC):
    per_class: bool  # whether each class of a point has boundaries of its own
    reach_rows: int = HEAD_REACH_ROWS  # a pick's boundaries depend on no row farther away

    def __init__(self, settings: PyramidSettings, outputs_per_side: int) -> None:
        super().__init__()
        self.head = Head(settings.width, 2 * outputs_per_side, scores_classes=False)
        self.level_scales = nn.Parameter(torch.ones(settings.levels))

    def sides(self, tokens: Tensor, inside: Tensor, picks: Picks) -> Tensor:
        """The regression head's outputs for the start and the end, (count, 2, outputs_per_side)."""
        scales = self.level_scales.index_select(0, picks.level)[:, None]
        return F.relu(scales * self.head(tokens, inside).index_select(0, picks.row)).unflatten(1, (2, -1))

    @abstractmethod
    def forward(self, tokens: Tensor, inside: Tensor, picks: Picks) -> Tensor:
        """Distances from each pick to its start and its end, (count, 2), in strides of its level."""


class Points(NamedTuple):
    """All levels of a batch, in the rows of `Grid`."""

    tokens: Tensor  # (clips, rows, width)
    inside: Tensor  # (clips, rows, 1)

    def only(self, rows: Tensor) -> "Points":
        """Some rows of the batch, as one clip."""
        return Points(*(part.flatten(0, 1).index_select(0, rows)[None] for part in self))


class Pyramid(nn.Module):
    mean_positives: Tensor  # in a batch: the running count that the losses are divided by

    def __init__(
        self, settings: PyramidSettings, task: Task, new_block: Callable[[bool], nn.Module], boundaries: BoundaryHead
    ) -> None:
        """`new_block(halves)` makes a module that takes tokens and their `inside`."""
        super().__init__()
        self.stem = ConvolutionStack(task.feature_width, settings.width)
        self.full_rate_blocks = nn.ModuleList(new_block(False) for _ in range(settings.full_rate_blocks))
        self.halving_blocks = nn.ModuleList(new_block(True) for _ in range(settings.levels - 1))
        self.level_norms = nn.ModuleList(nn.LayerNorm(settings.width) for _ in range(settings.levels))
        self.classes = Head(settings.width, task.num_classes, scores_classes=True)
        self.boundaries = boundaries
        self.register_buffer("mean_positives", torch.tensor(INITIAL_POSITIVES))

    def forward(self, features: Tensor, inside: Tensor) -> Points:
        """features: (clips, `Grid.padded_steps`, width), with zeros on the padding."""
        tokens = self.stem(features, inside)
        for block in self.full_rate_blocks:
            tokens = block(tokens, inside)
        levels, masks = [tokens], [inside]
        for block in self.halving_blocks:
            levels.append(block(levels[-1], masks[-1]))
            masks.append(masks[-1][:, ::2])
        inside = _with_gaps(masks)
        return Points(_with_gaps([norm(x) for norm, x in zip(self.level_norms, levels, strict=True)]) * inside, inside)


def _with_gaps(levels: list[Tensor]) -> Tensor:
    gap = torch.zeros_like(levels[0][:, :1])
    return torch.cat([gap, *(part for level in levels for part in (level, gap))], dim=1)
