"""The MUSES baseline (Liu et al., CVPR 2021): multi-scale temporal aggregation, then proposals pooled into bins."""

from typing import Annotated

import numpy as np
import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from ontal_bench.methods.training_set import Indices
from ontal_bench.models.two_stage.common import Array, take_rows
from ontal_bench.models.two_stage.refiners.config import RefinerConfig, RefinerSettings
from ontal_bench.models.two_stage.refiners.method import RefinerMethod
from ontal_bench.models.two_stage.refiners.refiner import Graph, Heads, Outputs, Refiner, extend, range_max

BINS = 8  # across the extended proposal
INNER_BINS = slice(2, 6)
# The paper folds time into rows of W steps and applies a 3 x 3 kernel. The released code reads these taps instead,
# which are the same except at the rows' ends. The first branch is a plain kernel of 3.
ROW_STEPS = (3, 6, 9)
BRANCH_TAPS = [[-1, 0, 1]] + [
    [row * steps + column for row in (-1, 0, 1) for column in (-1, 0, 1)] for steps in ROW_STEPS
]
REACH_STEPS = max(ROW_STEPS) + 1


class MusesSettings(RefinerSettings):
    trunk_widths: Annotated[tuple[PositiveInt, ...], Field(min_length=1)]
    head_width: PositiveInt


class MusesConfig(RefinerConfig):
    model: MusesSettings


class TemporalAggregation(nn.Module):
    """The sum of four convolutions, and a ReLU. Their 30 taps fall on 21 steps, so they run as one kernel."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.branches = nn.ModuleList(nn.Conv1d(inputs, outputs, len(taps)) for taps in BRANCH_TAPS)

    def forward(self, features: Tensor) -> Tensor:
        """(inputs, steps) to (outputs, steps)."""
        weights = torch.cat([branch.get_parameter("weight") for branch in self.branches], dim=2)
        bias = torch.stack([branch.get_parameter("bias") for branch in self.branches]).sum(0)
        taps = torch.from_numpy(np.concatenate(BRANCH_TAPS))
        placement = F.one_hot(taps + REACH_STEPS).to(weights)  # (30 taps, 21 steps)
        return F.relu(F.conv1d(features, weights @ placement, bias, padding=REACH_STEPS))


def bin_steps(intervals: Array, num_steps: int) -> tuple[Indices, Indices]:
    """The first and the stop step of each bin, (intervals, BINS). A bin takes every step that it touches."""
    starts, ends = extend(intervals, num_steps).T
    edges = np.linspace(starts, ends, BINS + 1, axis=1)
    return np.floor(edges[:, :-1]).astype(np.int64), np.ceil(edges[:, 1:]).astype(np.int64)


class AggregationRefiner(Refiner):
    def __init__(self, feature_width: int, num_classes: int, settings: MusesSettings) -> None:
        super().__init__()
        widths = (feature_width, *settings.trunk_widths)
        self.trunk = nn.Sequential(*map(TemporalAggregation, widths[:-1], widths[1:]))
        self.inner = nn.Linear(BINS // 2 * widths[-1], settings.head_width)
        self.extended = nn.Linear(BINS * widths[-1], settings.head_width)
        self.heads = Heads(settings.head_width, settings.head_width, num_classes, settings.class_dropout)

    def pool(self, features: Tensor, intervals: Array) -> Tensor:
        """Each bin's maximum of the trunk's output, (proposals, BINS, width)."""
        aggregated = self.trunk(features.T).T.contiguous()
        return range_max(aggregated, *bin_steps(intervals, len(features)))

    def forward(self, pooled: Tensor, graph: Graph) -> Outputs:
        bins = take_rows(pooled, graph.roots)
        inner = F.relu(self.inner(bins[:, INNER_BINS].flatten(1)))
        extended = F.relu(self.extended(bins.flatten(1)))
        return self.heads(inner, extended)


class MusesBaseline(RefinerMethod):
    Config = MusesConfig
    config: MusesConfig

    def build_refiner(self, feature_width: int) -> Refiner:
        return AggregationRefiner(feature_width, self.task.num_classes, self.config.model)
