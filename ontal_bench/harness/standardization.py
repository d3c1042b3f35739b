"""The mean and scale of each feature value, measured so that odd columns and outliers do no harm."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from ontal_bench.methods.training_set import TrainingVideo

FEATURE_LIMIT = 10.0  # in standard deviations; a glitch at any time is clipped to this
CHUNK_STEPS = 4096
SAMPLE_VALUES = 2**22
MIN_SAMPLE_STEPS = 1024
USUAL_QUANTILE = 0.01  # a column's usual range lies between this quantile and its opposite
FENCE_RANGES = 3  # a value that lies this many usual ranges outside it is an outlier
ROUNDING = float(np.finfo(np.float32).eps) / 2
IGNORING_SCALE = float(np.finfo(np.float32).max)  # dividing by it leaves nothing

Columns = NDArray[np.float64]


def mean_and_scale(videos: Sequence[TrainingVideo], width: int) -> tuple[Columns, Columns]:
    """Each (width,). Outliers count as if they lay on the fence.

    A column that is constant in training is ignored from then on: a method can have learned nothing about it.
    """
    center, low, high = _fences(_sample(videos, width))
    total = np.zeros(width)
    total_of_squares = np.zeros(width)
    for features in _chunks(videos):
        centered = features.clip(low, high) - center  # centring keeps the squares from cancelling
        total += centered.sum(0)
        total_of_squares += np.einsum("tf,tf->f", centered, centered)

    num_steps = sum(video.num_steps for video in videos)
    shift = total / num_steps
    deviation = np.sqrt((total_of_squares / num_steps - shift**2).clip(0))
    is_constant = deviation <= np.maximum(ROUNDING * abs(center), np.finfo(np.float32).tiny)
    return center + shift, np.where(is_constant, IGNORING_SCALE, deviation)


def _sample(videos: Sequence[TrainingVideo], width: int) -> NDArray[np.float32]:
    """Evenly spaced steps of all videos, (steps, width)."""
    wanted_steps = max(MIN_SAMPLE_STEPS, SAMPLE_VALUES // width)
    stride = max(1, sum(video.num_steps for video in videos) // wanted_steps)
    return np.concatenate([video.read(np.arange(0, video.num_steps, stride)) for video in videos])


def _fences(sample: NDArray[np.float32]) -> tuple[Columns, Columns, Columns]:
    """Each column's median, and the bounds beyond which a value is an outlier."""
    ordered = np.sort(sample.T).astype(float)  # (width, steps)
    num_steps = ordered.shape[1]
    margin = min(max(1, int(USUAL_QUANTILE * num_steps)), (num_steps - 1) // 2)
    center = ordered[:, num_steps // 2]
    low = ordered[:, margin]
    high = ordered[:, -1 - margin]
    reach = FENCE_RANGES * (high - low)
    # A rare event, such as one word of many, has no usual range. The size that it usually has stands in for one.
    for column in np.flatnonzero(reach == 0):
        sizes = np.sort(abs(ordered[column] - center[column]))
        sizes = sizes[sizes > 0]
        reach[column] = FENCE_RANGES * sizes[(len(sizes) - 1) // 2] if len(sizes) else np.inf
    return center, low - reach, high + reach


def _chunks(videos: Sequence[TrainingVideo]) -> Iterator[NDArray[np.float32]]:
    for video in videos:
        for first in range(0, video.num_steps, CHUNK_STEPS):
            yield video.read(np.arange(first, min(first + CHUNK_STEPS, video.num_steps)))
