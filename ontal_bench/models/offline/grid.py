"""Where the points of a pyramid lie: in time, and in the rows of the network's outputs."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from ontal_bench.methods.training_set import Indices


class Picks(NamedTuple):
    """Points, each with a class, whose boundaries are wanted. All are (count,)."""

    row: Tensor  # counted through all clips of the batch
    level: Tensor
    label: Tensor
    rows_to_gap_before: Tensor
    rows_to_gap_after: Tensor


class Grid:
    """Point i of level l lies on the middle of step i * 2^l.

    A clip's outputs hold level after level, with a gap of one zero row around each. The heads then run once
    on all levels, and their kernels of 3 cannot reach from one into the next. For 4 steps and 3 levels:

        row    0    1  2  3  4   5    6  7   8    9  10
        level  gap  0  0  0  0   gap  1  1   gap  2  gap
    """

    def __init__(self, steps: int, levels: int) -> None:
        self.strides = 2 ** np.arange(levels)  # (levels,), in steps
        top_stride = int(self.strides[-1])
        self.padded_steps = math.ceil(steps / top_stride) * top_stride
        self.points = self.padded_steps // self.strides  # (levels,)
        self.first_rows = (self.points + 1).cumsum() - self.points  # (levels,)
        self.rows = int(self.points.sum()) + levels + 1  # of one clip

    def position(self, level: Indices, point: Indices) -> NDArray[np.float64]:
        """In steps."""
        return point * self.strides[level] + 0.5

    def locate(self, rows: Indices) -> tuple[Indices, Indices]:
        """The level and the point of each of these rows of one clip, none of which is a gap."""
        level = self.first_rows.searchsorted(rows, side="right") - 1
        return level, rows - self.first_rows[level]

    def picks(self, clip: Indices | int, level: Indices, point: Indices, label: Indices) -> Indices:
        """The fields of `Picks`, (5, count)."""
        row = clip * self.rows + self.first_rows[level] + point
        rows_to_gap_before = point + 1
        rows_to_gap_after = self.points[level] - point
        return np.stack([row, level, label, rows_to_gap_before, rows_to_gap_after])
