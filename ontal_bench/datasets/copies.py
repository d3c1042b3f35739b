"""Finds test videos whose features are a training video's, also after rounding to a coarser type."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ontal_bench.datasets.dataset import Split, Video
from ontal_bench.errors import UserError, some

TOLERANCE = 2**-7  # relative; twice the rounding error of bfloat16, the coarsest type that features come in
SMALL_VALUE = 1e-4  # below this, the tolerance is absolute, as float16's error is
MAX_ERROR_SHARE = 0.05  # of the features' variance over time
SKETCH_STEPS = 8
CHUNK_VALUES = 2**16


def refuse_copies(split: Split) -> None:
    pairs = find_copies(split.train, split.test)
    if pairs:
        named = [f"{copy.name!r} has the features of training video {original.name!r}" for original, copy in pairs]
        raise UserError(
            f"In dataset {split.dataset.folder or split.dataset.name}, {split.name} video {some(named, 3)}. A score "
            "on what was trained on means nothing. Remove one of the two, or extract its features again."
        )


def find_copies(train: list[Video], test: list[Video]) -> list[tuple[Video, Video]]:
    """Pairs of a training video and its copy. Short sketches find the candidates, which are then compared whole."""
    lengths = {video.num_steps for video in train} & {video.num_steps for video in test}
    train = [video for video in train if video.num_steps in lengths and _changes(video)]
    test = [video for video in test if video.num_steps in lengths and _changes(video)]
    if not train or not test:
        return []

    from scipy.spatial import KDTree

    tree = KDTree([_sketch(video) for video in train])
    pairs = []
    for video in test:
        candidates = [train[index] for index in sorted(tree.query_ball_point(_sketch(video), TOLERANCE, p=np.inf))]
        original = next((candidate for candidate in candidates if _is_copy(candidate, video)), None)
        if original is not None:
            pairs.append((original, video))
    return pairs


def _log_scale(values: NDArray[Any]) -> NDArray[Any]:
    """Turns relative differences into absolute ones."""
    return np.arcsinh(values.astype(np.float64) / SMALL_VALUE)


def _chunks(video: Video, width: int) -> list[slice]:
    size = max(2, CHUNK_VALUES // width)
    return [slice(first, first + size) for first in range(0, video.num_steps, size)]


def _changes(video: Video) -> bool:
    """Features that never change, such as a blank video's, can be equal without being copies, and teach nothing."""
    first = video.read(slice(1))
    return any((video.read(chunk) != first).any() for chunk in _chunks(video, first.size))


def _sketch(video: Video) -> NDArray[Any]:
    """The video's length, and weighted means of a few steps. Those of a copy are within the tolerance."""
    steps = np.linspace(0, video.num_steps - 1, SKETCH_STEPS).astype(np.int64)
    features = video.read(steps).astype(np.float64)  # (steps, width)
    weights = np.geomspace(1, 100, features.shape[1])
    # Positive and negative values are summed apart, since a sum that cancels has no bound on its relative error.
    parts = np.concatenate([features.clip(min=0), features.clip(max=0)])
    return np.append(_log_scale(parts @ weights / weights.sum()), video.num_steps)


def _is_copy(original: Video, video: Video) -> bool:
    first = original.read(slice(1)).astype(np.float64)
    squared_error = 0.0
    sums = np.zeros(first.size)
    sum_of_squares = 0.0
    for chunk in _chunks(video, first.size):
        expected = original.read(chunk).astype(np.float64)
        found = video.read(chunk)
        if np.abs(_log_scale(expected) - _log_scale(found)).max() > TOLERANCE:
            return False
        squared_error += np.square(expected - found).sum()
        sums += (expected - first).sum(axis=0)
        sum_of_squares += np.square(expected - first).sum()
    # Readings far from zero, such as of air pressure, are all within the tolerance of each other. The error must
    # also be small beside how much they vary.
    squared_deviation = sum_of_squares - np.square(sums).sum() / video.num_steps
    return squared_error <= MAX_ERROR_SHARE * squared_deviation
