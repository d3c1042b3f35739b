"""Pooling dense features into ticks, without looking ahead.

A tick is a run of consecutive steps. A method sees one feature for each tick, once the tick's last step has arrived.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Features = NDArray[np.float32]


@dataclass(frozen=True)
class Pooling:
    steps: int = 1  # in a tick
    with_deviation: bool = False  # a tick's standard deviations follow its means, which doubles the width

    def width(self, feature_width: int) -> int:
        return 2 * feature_width if self.with_deviation else feature_width

    def ticks_in(self, num_steps: int) -> int:
        """Counting a last, incomplete one."""
        return -(-num_steps // self.steps)

    def __call__(self, features: Features) -> Features:
        """(steps, width) -> (ticks, pooled width). A last, incomplete tick is filled with copies of its last step."""
        if self.steps == 1 and not self.with_deviation:
            return features
        missing_steps = -len(features) % self.steps
        if missing_steps:
            features = np.pad(features, [(0, missing_steps), (0, 0)], mode="edge")
        ticks: Any = features.reshape(-1, self.steps, features.shape[1])
        parts = [ticks.mean(1, dtype=np.float64)]
        if self.with_deviation:
            parts.append(ticks.std(1, dtype=np.float64))
        return np.concatenate(parts, axis=1, dtype=np.float32)


class TickBuffer:
    """Holds a stream's newest steps until they complete a tick."""

    def __init__(self, pooling: Pooling, feature_width: int) -> None:
        self.pooling = pooling
        self._waiting: Features = np.zeros((0, feature_width), np.float32)

    def push(self, features: Features) -> Features:
        """Take the next steps, (steps, width), and return the ticks that they complete."""
        if self.pooling.steps == 1:
            return self.pooling(features)
        steps = np.concatenate([self._waiting, features])
        complete_steps = len(steps) - len(steps) % self.pooling.steps
        self._waiting = steps[complete_steps:].copy()
        return self.pooling(steps[:complete_steps])

    def flush(self) -> Features:
        """The incomplete tick at a stream's end, if there is one."""
        return self.pooling(self._waiting)
