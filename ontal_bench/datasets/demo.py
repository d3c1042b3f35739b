"""The `demo` dataset: synthetic features with planted actions. It shows that a method runs and learns."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ontal_bench.files.annotations import Annotations
from ontal_bench.files.segments import Segments
from ontal_bench.files.videos import VideoFacts

SEED = 2024
CLASSES = ("synthetic-a", "synthetic-b", "synthetic-c", "synthetic-d")
VIDEOS = {"train": 40, "test": 12}
FEATURE_WIDTH = 32
RATE_HZ = 4
OVERLAPPED_SHARE = 0.1


def generate() -> tuple[Annotations, dict[str, NDArray[np.float32]]]:
    """While an action lasts, its class's direction is added to unit noise."""
    rng = np.random.RandomState(SEED)  # unlike default_rng, its stream is frozen across NumPy versions
    directions = 0.6 * rng.standard_normal((len(CLASSES), FEATURE_WIDTH))
    videos = {}
    arrays = {}
    rows = []
    for subset, count in VIDEOS.items():
        for number in range(count):
            name = f"synthetic-{subset}-{number:02d}"
            num_steps = rng.randint(300, 600)
            features = rng.standard_normal((num_steps, FEATURE_WIDTH))
            for label, start, end in _actions(rng, num_steps):
                features[start:end] += directions[label]
                rows.append((name, CLASSES[label], start / RATE_HZ, end / RATE_HZ))
            videos[name] = VideoFacts(subset, duration_s=num_steps / RATE_HZ)
            arrays[name] = features.astype(np.float32)
    return Annotations(Path("demo"), videos, Segments.from_rows(rows), Segments.from_rows([]), CLASSES), arrays


def _actions(rng: np.random.RandomState, num_steps: int) -> Iterator[tuple[int, int, int]]:
    """Class, start and end in steps. Actions last 6 to 60 steps, and none has the class of the one before."""
    start = rng.randint(30)
    label = 0
    while start < num_steps - 8:
        label = (label + rng.randint(1, len(CLASSES))) % len(CLASSES)
        length = round(np.exp(rng.uniform(np.log(6), np.log(60))))
        end = min(num_steps, start + length)
        yield label, start, end
        gap = -3 if rng.rand() < OVERLAPPED_SHARE else rng.randint(4, 40)
        start = end + gap
