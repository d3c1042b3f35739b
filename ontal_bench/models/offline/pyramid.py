"""The network that both methods share. Each brings its own block and its own boundary head."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ontal_bench.methods.interface import Task
from ontal_bench.methods.parts.layers import at_least_float32
from ontal_bench.methods.training_set import Indices
from ontal_bench.models.offline.config import PyramidSettings
from ontal_bench.models.offline.grid import Grid, Picks
from ontal_bench.models.offline.layers import Convolution, ConvolutionStack
from ontal_bench.models.offline.pieces import LongTokens

PRIOR_PROBABILITY = 0.01  # every score starts here
INITIAL_POSITIVES = 100.0
STEM_REACH_STEPS = 2  # two kernels of 3
HEAD_REACH_ROWS = 3  # three kernels of 3
ROWS_UNIT = 128  # a head runs on a multiple of this, since oneDNN builds its kernels anew for each shape
MAX_SHARE_TO_CUT_OUT = 0.9  # to cut out more of the rows than this costs more than it saves


class Points(NamedTuple):
    """All levels of a batch, in the rows of `Grid`."""

    tokens: Tensor  # (clips, rows, width)
    inside: Tensor  # (clips, rows, 1): 0 on gaps and padding

    def only(self, rows: Tensor) -> "Points":
        """Some rows of the batch, (count,), as one clip."""
        tokens = self.tokens.flatten(0, 1).index_select(0, rows)
        inside = self.inside.flatten(0, 1).index_select(0, rows)
        return Points(tokens[None], inside[None])


class Rows(NamedTuple):
    """Whole levels of one video, with the gaps around them."""

    span: range  # in the rows of `Grid`
    read: Callable[[Tensor], Points]  # some of those rows, (count,)


class Block(nn.Module, ABC):
    @abstractmethod
    def forward(self, tokens: Tensor, inside: Tensor) -> Tensor:
        """From (clips, steps, width) to the same, or to half as many steps."""

    @abstractmethod
    def in_pieces(self, video: LongTokens) -> None:
        """Do the same to a long video's tokens, in place."""


class Head(nn.Module):
    """Three convolutions, shared by the levels."""

    def __init__(self, width: int, outputs: int, scores_classes: bool) -> None:
        super().__init__()
        self.stack = ConvolutionStack(width, width)
        self.output = Convolution(width, outputs, bias=True)
        if scores_classes:
            prior_logit = -math.log(1 / PRIOR_PROBABILITY - 1)
            nn.init.constant_(self.output.get_parameter("bias"), prior_logit)

    def forward(self, tokens: Tensor, inside: Tensor, wanted_rows: Tensor | None = None) -> Tensor:
        """From `Points` to (clips * rows, outputs), with 0 on gaps and padding.

        Given `wanted_rows`, of any shape, only the outputs in those rows are valid.
        """
        if not tokens.is_cpu:  # a CUDA graph needs shapes that do not depend on the data
            return self._on_all_rows(tokens, inside)

        all_rows = inside.numel()
        if wanted_rows is None:
            wanted_rows = inside.flatten().nonzero()
        near_rows = _rows_to_compute(wanted_rows.numpy(), all_rows)
        if len(near_rows) > MAX_SHARE_TO_CUT_OUT * all_rows:
            return self._on_all_rows(tokens, inside)
        outputs = self._on_all_rows(*Points(tokens, inside).only(near_rows))
        return outputs.new_zeros(all_rows, outputs.shape[1]).index_add_(0, near_rows, outputs)

    def _on_all_rows(self, tokens: Tensor, inside: Tensor) -> Tensor:
        outputs = self.output(self.stack(tokens, inside)) * inside
        return at_least_float32(outputs).flatten(0, 1)


def _rows_to_compute(wanted_rows: Indices, all_rows: int) -> Tensor:
    """The rows, in order, that a head's outputs at `wanted_rows` depend on, and a few others for a round number."""
    is_wanted = np.zeros(all_rows, bool)
    is_wanted[wanted_rows] = True
    is_computed = is_wanted.copy()
    for shift in range(1, HEAD_REACH_ROWS + 1):
        is_computed[shift:] |= is_wanted[:-shift]
        is_computed[:-shift] |= is_wanted[shift:]
    missing_rows = ROWS_UNIT - is_computed.sum() % ROWS_UNIT
    is_computed[np.flatnonzero(~is_computed)[:missing_rows]] = True
    return torch.from_numpy(np.flatnonzero(is_computed))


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
        outputs = self.head(tokens, inside, picks.row).index_select(0, picks.row)
        return F.relu(scales * outputs).unflatten(1, (2, -1))

    def rows_read(self, picked_rows: Indices, span: range) -> Indices:
        """The rows of `span`, in order, that the boundaries at `picked_rows` depend on. `Points.only` cuts them out."""
        neighbours = np.unique(picked_rows)[:, None] + np.arange(-self.reach_rows, self.reach_rows + 1)
        return np.unique(neighbours.clip(span.start, span.stop - 1))

    @abstractmethod
    def forward(self, tokens: Tensor, inside: Tensor, picks: Picks) -> Tensor:
        """Distances from each pick to its start and its end, (count, 2), in strides of its level."""


class Pyramid(nn.Module):
    """`forward` gives the points. Callers then apply `classes` to all of them, and `boundaries` to those they pick."""

    mean_positives: Tensor  # in a batch: the running count that the losses are divided by

    def __init__(
        self, settings: PyramidSettings, task: Task, new_block: Callable[[bool], Block], boundaries: BoundaryHead
    ) -> None:
        """`new_block(halves)` makes a block, which halves the rate or keeps it."""
        super().__init__()
        self.width = settings.width
        self.stem = ConvolutionStack(task.feature_width, settings.width)
        self.full_rate_blocks = nn.ModuleList(new_block(False) for _ in range(settings.full_rate_blocks))
        self.halving_blocks = nn.ModuleList(new_block(True) for _ in range(settings.levels - 1))
        self.level_norms = nn.ModuleList(nn.LayerNorm(settings.width) for _ in range(settings.levels))
        self.classes = Head(settings.width, task.num_classes, scores_classes=True)
        self.boundaries = boundaries
        self.register_buffer("mean_positives", torch.tensor(INITIAL_POSITIVES))

    def forward(self, features: Tensor, inside: Tensor) -> Points:
        """features: (clips, `Grid.padded_steps`, width). They and `inside`, (clips, steps, 1), are 0 on the padding."""
        tokens = self.stem(features, inside)
        for block in self.full_rate_blocks:
            tokens = block(tokens, inside)

        levels = [tokens]
        masks = [inside]
        for block in self.halving_blocks:
            levels.append(block(levels[-1], masks[-1]))
            masks.append(masks[-1][:, ::2])

        normed_levels = [norm(level) for norm, level in zip(self.level_norms, levels, strict=True)]
        row_is_inside = _with_gaps(masks)
        return Points(_with_gaps(normed_levels) * row_is_inside, row_is_inside)

    def at_once(self, features: Tensor, grid: Grid) -> Rows:
        """All points of one video, (steps, width)."""
        padding = (0, 0, 0, grid.padded_steps - len(features))
        inside = F.pad(torch.ones_like(features[:, :1]), padding)
        points = self(F.pad(features, padding)[None], inside[None])
        return Rows(range(grid.rows), points.only)

    def level_by_level(self, features: Tensor, grid: Grid) -> Iterator[Rows]:
        """The same points, for a long video. Each level is overwritten by the next, so read it before going on."""
        video = LongTokens(features, grid.padded_steps, self.stem, STEM_REACH_STEPS, self.width)
        blocks_of_levels = [list(self.full_rate_blocks), *([block] for block in self.halving_blocks)]
        for level, blocks in enumerate(blocks_of_levels):
            for block in blocks:
                cast(Block, block).in_pieces(video)
            first_row = int(grid.first_rows[level])
            span = range(first_row - 1, first_row + int(grid.points[level]) + 1)
            yield Rows(span, partial(_read_level, video, self.level_norms[level], first_row))


def _read_level(video: LongTokens, norm: nn.Module, first_row: int, rows: Tensor) -> Points:
    steps = rows - first_row
    nearest_steps = steps.clamp(0, video.tokens.shape[1] - 1)
    is_point = (steps == nearest_steps)[:, None]  # the others are gaps
    tokens, inside = Points(video.tokens, video.inside).only(nearest_steps)
    inside = inside * is_point
    return Points(norm(tokens) * inside, inside)


def _with_gaps(levels: list[Tensor]) -> Tensor:
    """Join the levels along time, as `Grid` lays them out."""
    gap = torch.zeros_like(levels[0][:, :1])
    parts = [gap]
    for level in levels:
        parts += [level, gap]
    return torch.cat(parts, dim=1)
