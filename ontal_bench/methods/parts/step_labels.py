"""Instances as labels on steps. An instance covers the steps from round(start) up to round(end)."""

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from ontal_bench.methods.training_set import Indices, TrainingSet


def step_ranges(instances: NDArray[np.float64], gap_steps: int = 0) -> list[tuple[int, int, int]]:
    """The steps of each instance as (first, stop, label), in order of start. `stop` is one past the last step.

    instances: (count, [start_step, end_step, label])
    An instance that starts within `gap_steps` of another's end is made to wait, for at most half its length. The gap
    lets a class-agnostic model tell back-to-back actions apart.
    """
    ranges = sorted((max(0, round(start)), round(end), int(label)) for start, end, label in instances.tolist())
    stops = np.sort([stop for _, stop, _ in ranges])
    spaced = []
    for first, stop, label in ranges:
        num_ended = stops.searchsorted(first, side="right")
        if num_ended:
            after_gap = int(stops[num_ended - 1]) + gap_steps
            middle = (first + stop) // 2
            first = max(first, min(after_gap, middle))
        if first < stop:
            spaced.append((first, stop, label))
    return spaced


class StepLabels:
    """Multi-hot labels of every training step, with background last. Steps outside a video are background."""

    def __init__(self, data: TrainingSet, num_classes: int, gap_steps: int = 0) -> None:
        """`num_classes` is without background. For `gap_steps`, see `step_ranges`."""
        self._data = data
        self.table = np.zeros((data.num_steps + 1, num_classes + 1), bool)  # a row for each of `data.rows`
        for index, video in enumerate(data.videos):
            for first, stop, label in step_ranges(video.instances, gap_steps):
                steps = np.arange(first, min(stop, video.num_steps))
                self.table[data.rows(index, steps), label] = True
        self.table[:, -1] = ~self.table.any(1)

    def __call__(self, videos: Indices, steps: Indices) -> Tensor:
        """(batch, length, classes + 1) for `videos` (batch,) and `steps` (batch, length)."""
        rows = self._data.rows(videos[:, None], steps)
        return self._data.tensor(self.table[rows].astype(np.float32))
