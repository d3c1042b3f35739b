"""Instances as labels on steps. An instance covers the steps from round(start) up to round(end)."""

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from ontal_bench.methods.training_set import Indices, TrainingSet


def step_ranges(instances: NDArray[np.float64], gap_steps: int = 0) -> list[tuple[int, int, int]]:
    """(first, stop, label) by start. One that starts within `gap_steps` of another's end is made to wait.

    The gap lets a class-agnostic model tell back-to-back actions apart. It takes at most half an instance.
    """
    ranges = sorted((max(0, round(start)), round(end), int(label)) for start, end, label in instances.tolist())
    stops = np.sort([stop for _, stop, _ in ranges])
    spaced = []
    for first, stop, label in ranges:
        if ended := stops.searchsorted(first, side="right"):
            first = max(first, min(int(stops[ended - 1]) + gap_steps, (first + stop) // 2))
        spaced.append((first, stop, label))
    return [(first, stop, label) for first, stop, label in spaced if first < stop]


class StepLabels:
    """Multi-hot labels of every training step, with background last. Steps outside a video are background."""

    def __init__(self, data: TrainingSet, num_classes: int, gap_steps: int = 0) -> None:
        self._data, self.table = data, np.zeros((data.num_steps + 1, num_classes + 1), bool)
        for index, video in enumerate(data.videos):
            for first, stop, label in step_ranges(video.instances, gap_steps):
                self.table[data.rows(index, np.arange(first, min(stop, video.num_steps))), label] = True
        self.table[:, -1] = ~self.table.any(1)

    def __call__(self, videos: Indices, steps: Indices) -> Tensor:
        """(batch, length, classes + 1) for `videos` (batch,) and `steps` (batch, length)."""
        return self._data.tensor(self.table[self._data.rows(videos[:, None], steps)].astype(np.float32))
