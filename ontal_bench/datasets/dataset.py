"""What the rest of the package sees of a dataset."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from ontal_bench.datasets.catalog import Definition
from ontal_bench.files.annotations import Annotations
from ontal_bench.files.features import open_features

Time = TypeVar("Time", float, NDArray[np.float64])


@dataclass(frozen=True)
class Clock:
    """Converts between steps and seconds. Position p lies at offset + p / rate."""

    rate_hz: float
    clip_steps: float = 1  # length of the clip behind a feature; above 1 when clips overlap

    @property
    def offset_s(self) -> float:
        """Puts the middle of step t, position t + 0.5, on the middle of its clip."""
        return (self.clip_steps - 1) / 2 / self.rate_hz

    def seconds(self, position: Time) -> Time:
        return self.offset_s + position / self.rate_hz

    def position(self, seconds: Time) -> Time:
        return (seconds - self.offset_s) * self.rate_hz

    def complete_s(self, step: int) -> float:
        """When the last frame of a step's clip has arrived."""
        return (step + self.clip_steps) / self.rate_hz


@dataclass(frozen=True)
class BackboneRecord:
    """The image or video model that `extract` made a dataset's features with."""

    name: str
    weights_hash: str


@dataclass(frozen=True)
class Video:
    """One video's features, which stay on disk until they are read."""

    name: str
    files: tuple[Path, ...]  # .npy arrays whose columns are joined
    num_steps: int
    clock: Clock

    @property
    def end_s(self) -> float:
        """When its last step is complete."""
        return self.clock.complete_s(self.num_steps - 1)

    def read(self, steps: slice | NDArray[np.int64]) -> NDArray[np.float32]:
        """(steps, width). Maps the files anew each time, so that what has been read does not stay in memory."""
        parts: list[Any] = [open_features(file)[: self.num_steps][steps] for file in self.files]
        return np.concatenate(parts, axis=1, dtype=np.float32)


@dataclass(frozen=True)
class Split:
    """One fold of a dataset, checked and ready to train and test on."""

    dataset: Definition
    fold: int | None
    name: str  # "test" or "validation"
    train: list[Video]
    test: list[Video]
    annotations: Annotations  # of all these videos
    feature_width: int
    train_hash: str  # of the features, clocks and instances
    test_hash: str
    backbone: BackboneRecord | None
    clock_file: Path | None = None  # where a user has stated the clock

    @property
    def videos(self) -> list[Video]:
        return self.train + self.test
