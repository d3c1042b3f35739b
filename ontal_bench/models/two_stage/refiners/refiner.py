"""What a refiner is, and the heads and the pooling that all three build on."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ontal_bench.methods.training_set import Indices
from ontal_bench.models.two_stage.common import Array, take_rows

EXTENSION_SHARE = 0.5  # of a proposal's length, added on each side


class Graph(NamedTuple):
    """Which proposals to answer for, and which others they draw on. Both hold indices of proposals."""

    roots: Indices  # (roots,)
    children: Indices  # (proposals, children of each)


class Outputs(NamedTuple):
    logits: Tensor  # (roots, 1 + classes), with background first
    completeness: Tensor  # (roots, classes)
    offsets: Tensor  # (roots, classes, [centre, log length]), standardised


class Refiner(nn.Module, ABC):
    @abstractmethod
    def pool(self, features: Tensor, intervals: Array) -> Tensor:
        """One section's features, (steps, width), as a fixed size for each of its proposals, (proposals, ...)."""

    @abstractmethod
    def forward(self, pooled: Tensor, graph: Graph) -> Outputs:
        """The roots' outputs. `pooled` may join the proposals of several sections."""


class Heads(nn.Module):
    """The class comes from the proposal alone. Completeness and offsets come from it with its extensions."""

    def __init__(self, inner_width: int, extended_width: int, num_classes: int, class_dropout: float) -> None:
        super().__init__()
        self.dropout = nn.Dropout(class_dropout)
        self.classes = nn.Linear(inner_width, 1 + num_classes)
        self.completeness = nn.Linear(extended_width, num_classes)
        self.offsets = nn.Linear(extended_width, 2 * num_classes)
        for head in (self.classes, self.completeness, self.offsets):
            nn.init.normal_(head.weight, std=0.001)
            nn.init.zeros_(head.bias)

    def forward(self, inner: Tensor, extended: Tensor) -> Outputs:
        return Outputs(
            logits=self.classes(self.dropout(inner)).float(),
            completeness=self.completeness(extended).float(),
            offsets=self.offsets(extended).float().unflatten(1, (-1, 2)),
        )


def extend(intervals: Array, num_steps: int) -> Array:
    margins = EXTENSION_SHARE * np.diff(intervals)
    return (intervals + margins * [-1, 1]).clip(0, num_steps)


def range_max(features: Tensor, firsts: Indices, stops: Indices) -> Tensor:
    """The maximum of `features[first:stop]` for each range, (*firsts.shape, width). No range may be empty.

    A range of 2^k to 2^(k+1) steps is covered by two runs of 2^k. The maxima of all such runs come from those of
    2^(k-1), so a range costs two look-ups however long it is.
    """
    shape = firsts.shape
    firsts, stops = firsts.ravel(), stops.ravel()
    levels = np.log2(stops - firsts).astype(np.int64)
    runs = features  # row t is the maximum of the `run_steps` from t on
    maxima = []
    for level in range(levels.max() + 1):
        run_steps = 2**level
        if level > 0:
            runs = torch.maximum(runs[: -run_steps // 2], runs[run_steps // 2 :])
        own = levels == level
        maxima.append(torch.maximum(take_rows(runs, firsts[own]), take_rows(runs, stops[own] - run_steps)))
    places = levels.argsort(kind="stable").argsort()  # of each range among the maxima, which are in order of level
    return take_rows(torch.cat(maxima), places.reshape(shape))
