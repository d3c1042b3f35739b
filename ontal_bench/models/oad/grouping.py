"""From scores on steps to instances: runs of steps that are on, and the threshold rule that switches them."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import PositiveInt

from ontal_bench.methods.interface import Instance
from ontal_bench.methods.settings import Fraction, Settings, Share
from ontal_bench.models.oad.frame_model import CLASSES


class GroupingDecoding(Settings):
    threshold: Fraction = 0.3  # this and `smoothing` belong to the threshold rule
    smoothing: Share = 0  # weight of the past in an exponential moving average of the scores
    min_steps: PositiveInt = 1  # shorter runs are dropped


class Run(NamedTuple):
    """Consecutive steps on which one switch was on."""

    switch: int
    first_step: int
    stop_step: int  # the first step off
    mean: Any  # of the values pushed during the run


class Runs:
    """Follows numbered on/off switches, and reports each run at its first step off."""

    def __init__(self, min_steps: int = 1) -> None:
        self._min_steps = min_steps
        self._step = 0
        # Both have a key for each switch that is on.
        self._first_steps: dict[int, int] = {}
        self._totals: dict[int, Any] = {}

    def push(self, switches_on: list[int], values: Any = 0) -> list[Run]:
        """Take one step, and return the runs that it ends. `values` is a number or an array to be averaged."""
        ended = []
        for switch in sorted(self._first_steps.keys() - switches_on):
            first_step = self._first_steps.pop(switch)
            total = self._totals.pop(switch)
            length = self._step - first_step
            if length >= self._min_steps:
                ended.append(Run(switch, first_step, self._step, total / length))

        for switch in switches_on:
            self._first_steps.setdefault(switch, self._step)
            self._totals[switch] = self._totals.get(switch, 0) + values
        self._step += 1
        return ended

    def finish(self) -> list[Run]:
        """End the runs that are still open."""
        return self.push([])


class ThresholdGrouping:
    """A class is on while its smoothed probability reaches the threshold. The score is the run's mean of it."""

    def __init__(self, settings: GroupingDecoding) -> None:
        self.settings = settings
        self.runs = Runs(settings.min_steps)  # one switch for each class
        self.smoothed: NDArray[np.float64] | None = None

        # Smoothing makes both boundaries late by its half-life, which is known and can be taken off.
        self.lag_steps = 0
        if settings.smoothing:
            half_life_steps = math.log(0.5, settings.smoothing)
            self.lag_steps = math.ceil(half_life_steps) - 1

    def __call__(self, scores: NDArray[np.float64]) -> list[list[Instance]]:
        """The instances that each of the next steps ends, from a scorer's output, (steps, classes + 2)."""
        emitted = []
        for probabilities in scores[:, CLASSES]:
            smoothed = self._smooth(probabilities)
            classes_on = (smoothed >= self.settings.threshold).nonzero()[0].tolist()
            ended = self.runs.push(classes_on, smoothed)
            emitted.append([self._instance(run, self.lag_steps) for run in ended])
        return emitted

    def finish(self) -> list[Instance]:
        """The video's end is not smoothed, so it is not late."""
        return [self._instance(run, end_lag_steps=0) for run in self.runs.finish()]

    def _smooth(self, probabilities: NDArray[np.float64]) -> NDArray[np.float64]:
        if self.smoothed is None:
            self.smoothed = probabilities
        else:
            past_weight = self.settings.smoothing
            self.smoothed = past_weight * self.smoothed + (1 - past_weight) * probabilities
        return self.smoothed

    def _instance(self, run: Run, end_lag_steps: int) -> Instance:
        label = run.switch
        start_step = max(0, run.first_step - self.lag_steps)
        end_step = max(1, run.stop_step - end_lag_steps)
        return Instance(label, start_step, end_step, score=float(run.mean[label]))
