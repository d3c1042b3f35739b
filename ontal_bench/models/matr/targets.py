"""What MATR should predict at each step of a training video (Sections 3.2 and 3.5).

Instances are rows of [start_step, end_step, label].
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from ontal_bench.methods.training_set import Indices
from ontal_bench.models.matr.config import MatrConfig
from ontal_bench.overlap import signed_iou

FLAG_IOU = 0.01


class Targets(NamedTuple):
    """The true instances near each step of a batch. They are in no relation to the queries until they are matched."""

    labels: Tensor  # (batch, N), padded with background
    intervals: Tensor  # (batch, N, [start, end]), in steps from the newest step; zero for padding
    flags: Tensor  # (batch,): 1 if the segment should be stored, and otherwise 0


def true_flags(instances: NDArray[np.float64], num_steps: int, segment_steps: int) -> NDArray[np.bool_]:
    """For each step t, whether one of `instances`, (count, 3), overlaps [t - Ls, t]. Returns (num_steps,)."""
    flags = np.zeros(num_steps, bool)
    for start, end, _ in instances:
        first = max(0, int(start))
        stop = min(num_steps, int(end) + segment_steps + 1)
        steps = np.arange(first, stop, dtype=np.float64)
        flags[first:stop] |= signed_iou(steps - segment_steps, steps, start, end) > FLAG_IOU
    return flags


def nearby_instances(
    instances: NDArray[np.float64], steps: Indices, config: MatrConfig, background: int
) -> tuple[Indices, NDArray[np.float64]]:
    """For each step t, the instances that end within (t - Td + 1, t + Ta). Of more than N, those that end nearest t.

    instances: (batch, any, 3), those of each step's video, padded with NaN
    steps: (batch,)
    Returns the `labels` and the `intervals` of `Targets`.
    """
    num_queries = config.model.queries
    padding = np.full((len(steps), num_queries, 3), np.nan)  # so that there are always N to choose
    instances = np.concatenate([instances, padding], axis=1)
    intervals = instances[..., :2] - steps[:, None, None]

    ends = intervals[..., 1]
    is_near = (ends > 1 - config.loss.detection_steps) & (ends < config.loss.anticipation_steps)
    distances = np.where(is_near, abs(ends), np.inf)
    nearest = distances.argsort(axis=1, kind="stable")[:, :num_queries]  # (batch, N)

    rows = np.arange(len(steps))[:, None]
    is_target = is_near[rows, nearest]
    labels = np.where(is_target, instances[rows, nearest, 2], background)
    intervals = np.where(is_target[..., None], intervals[rows, nearest], 0)
    return labels.astype(np.int64), intervals


def start_statistics(instances: NDArray[np.float64], config: MatrConfig) -> tuple[float, float]:
    """For Table 5: the mean and the deviation of how many segments back a target starts.

    instances: (videos, any, 3), padded with NaN
    """
    lengths = instances[..., 1] - instances[..., 0]
    lengths = lengths[~np.isnan(lengths)]
    steps_since_end = np.arange(1 - config.loss.anticipation_steps, config.loss.detection_steps)
    starts = (lengths[:, None] + steps_since_end) / config.model.segment_steps
    return float(starts.mean()), float(starts.std()) or 1.0
