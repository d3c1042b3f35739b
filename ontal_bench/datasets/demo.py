"""The `demo` dataset: synthetic features with planted actions. It shows that a method runs and learns."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ontal_bench.files.annotations import Annotations, VideoFacts
from ontal_bench.files.segments import Segments

SEED = 2024
CLASSES = ("synthetic-a", "synthetic-b", "synthetic-c", "synthetic-d")
VIDEOS = {"train": 40, "test": 12}
FEATURE_WIDTH = 32
RATE_HZ = 4


def generate() -> tuple[Annotations, dict[str, NDArray[np.float32]]]:
    """While an action lasts, its class's direction is added to unit noise. One action in ten is overlapped."""
    rng = np.random.RandomState(SEED)  # unlike default_rng, its stream is frozen across NumPy versions
    directions = 0.6 * rng.standard_normal((len(CLASSES), FEATURE_WIDTH))
    videos, rows, arrays = {}, [], {}
    for subset, count in VIDEOS.items():
        for number in range(count):
            name, num_steps = f"synthetic-{subset}-{number:02d}", rng.randint(300, 600)
            features = rng.standard_normal((num_steps, FEATURE_WIDTH))
            start, label = rng.randint(30), 0
            while start < num_steps - 8:
                label = (label + rng.randint(1, len(CLASSES))) % len(CLASSES)
                end = min(num_steps, start + round(np.exp(rng.uniform(np.log(6), np.log(60)))))
                features[start:end] += directions[label]
                rows.append((name, CLASSES[label], start / RATE_HZ, end / RATE_HZ))
                start = end - 3 if rng.rand() < 0.1 else end + rng.randint(4, 40)
            videos[name], arrays[name] = VideoFacts(subset, num_steps / RATE_HZ), features.astype(np.float32)
    return Annotations(Path("demo"), videos, Segments.from_rows(rows), Segments.from_rows([]), CLASSES), arrays
