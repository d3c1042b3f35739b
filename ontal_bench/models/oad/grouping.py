"""From scores on steps to instances."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import PositiveInt

from ontal_bench.methods.interface import Instance
from ontal_bench.methods.settings import Fraction, Settings, Share


class GroupingDecoding(Settings):
    threshold: Fraction = 0.3  # this and `smoothing` belong to the threshold rule
    smoothing: Share = 0  # weight of the past in an exponential moving average of the scores
    min_steps: PositiveInt = 1  # shorter runs are dropped


class Runs:
    """Follows on/off switches. Each finished run is reported with the mean of the values seen during it."""

    def __init__(self, min_steps: int = 1) -> None:
        self._min_steps, self.step = min_steps, 0
        self.open: dict[int, tuple[int, Any]] = {}  # switch -> first step, sum of values

    def push(self, active: list[int], values: Any) -> list[tuple[int, int, int, Any]]:
        """Returns (switch, first, stop, mean values) of the runs that this step ends."""
        ended = []
        for switch in sorted(self.open.keys() - active):
            first, total = self.open.pop(switch)
            if self.step - first >= self._min_steps:
                ended.append((switch, first, self.step, total / (self.step - first)))
        for switch in active:
            first, total = self.open.get(switch, (self.step, 0))
            self.open[switch] = first, total + values
        self.step += 1
        return ended

    def finish(self) -> list[tuple[int, int, int, Any]]:
        return self.push([], 0)


class ThresholdGrouping:
    """A class is on while its smoothed probability reaches the threshold. The score is the run's mean of it."""

    def __init__(self, settings: GroupingDecoding) -> None:
        self.settings, self.runs = settings, Runs(settings.min_steps)
        self.smoothed: NDArray[np.float64] | None = None
        # Smoothing makes both boundaries late by its half-life, which is known and can be taken off.
        self.lag_steps = math.ceil(math.log(0.5, settings.smoothing)) - 1 if settings.smoothing else 0

    def __call__(self, scores: NDArray[np.float64]) -> list[list[Instance]]:
        steps, keep = [], self.settings.smoothing
        for classes in scores[:, :-2]:
            self.smoothed = classes if self.smoothed is None else keep * self.smoothed + (1 - keep) * classes
            ended = self.runs.push((self.smoothed >= self.settings.threshold).nonzero()[0].tolist(), self.smoothed)
            steps.append(self._instances(ended, self.lag_steps))
        return steps

    def finish(self) -> list[Instance]:
        return self._instances(self.runs.finish(), end_lag_steps=0)

    def _instances(self, ended: list[tuple[int, int, int, Any]], end_lag_steps: int) -> list[Instance]:
        return [
            Instance(label, max(0, first - self.lag_steps), max(1, stop - end_lag_steps), float(mean[label]))
            for label, first, stop, mean in ended
        ]
