"""Which points of a pyramid are positive, and the distances that they learn."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ontal_bench.methods.training_set import Indices
from ontal_bench.models.offline.grid import Grid

# A level suits an instance whose farther boundary is this many strides away. The outer levels have one limit each.
MIN_REACH_STRIDES = 2
MAX_REACH_STRIDES = 4
TIE_STEPS = 1e-3  # lengths that differ by less count as equal


class Positives(NamedTuple):
    picks: Indices  # (5, count), the fields of `Picks`
    distances: NDArray[np.float64]  # (count, 2): to the start and the end, in strides
    share: NDArray[np.float64]  # (count,), of its point: below 1 where instances of several classes tie for it


class _Claims(NamedTuple):
    """Pairs of an instance and a point that suits it. Several instances may claim one point."""

    picks: Indices  # (5, count)
    distances: NDArray[np.float64]  # (count, 2)
    instance_steps: NDArray[np.float64]  # (count,)


def find_positives(instances: NDArray[np.float64], grid: Grid, center_radius: float) -> Positives:
    """A point is positive near the centre of an instance that suits its level. The shortest instance wins.

    instances: (clips, any, [start, end, label]) within their clips, padded with NaN
    """
    return _shortest_wins(_find_claims(instances, grid, center_radius))


def _find_claims(instances: NDArray[np.float64], grid: Grid, center_radius: float) -> _Claims:
    """Only the few points around each centre are tried, so the cost does not grow with a clip's length."""
    clips, places = (instances[..., 0] >= 0).nonzero()
    starts, ends, labels = instances[clips, places].T

    # These broadcast to (instances, levels, nearby points).
    start = starts[:, None, None]
    end = ends[:, None, None]
    center = (start + end) / 2
    level = np.arange(len(grid.strides))[:, None]
    stride = grid.strides[:, None]
    first_point = np.ceil((center - 0.5) / stride - center_radius).astype(np.int64)
    point = first_point + np.arange(int(2 * center_radius) + 1)
    position = grid.position(level, point)

    distances = np.stack([position - start, end - position], axis=-1) / stride[..., None]
    reach = distances.max(-1)
    is_inside = distances.min(-1) > 0
    is_central = abs(position - center) < center_radius * stride
    is_long_enough = (reach >= MIN_REACH_STRIDES) | (level == 0)
    is_short_enough = (reach <= MAX_REACH_STRIDES) | (level == level[-1])
    is_claimed = is_inside & is_central & is_long_enough & is_short_enough

    owners, levels, _ = is_claimed.nonzero()
    picks = grid.picks(clips[owners], levels, point[is_claimed], labels[owners].astype(np.int64))
    return _Claims(picks, distances[is_claimed], (ends - starts)[owners])


def _shortest_wins(claims: _Claims) -> Positives:
    """Instances that tie for a point each give it their class, and the first of them gives it its distances."""
    by_length = claims.instance_steps.argsort(kind="stable")
    picks = claims.picks[:, by_length]
    distances = claims.distances[by_length]
    instance_steps = claims.instance_steps[by_length]

    rows = picks[0]
    _, first_claim_of_point, point_of_claim = np.unique(rows, return_index=True, return_inverse=True)
    shortest_rival = first_claim_of_point[point_of_claim]  # for each claim; it may be the claim itself
    winners = np.flatnonzero(instance_steps <= instance_steps[shortest_rival] + TIE_STEPS)

    row_level_and_label = picks[:3, winners]
    _, once_per_class = np.unique(row_level_and_label, axis=1, return_index=True)
    winners = winners[once_per_class]

    points = point_of_claim[winners]
    classes_of_point = np.bincount(points)
    return Positives(picks[:, winners], distances[shortest_rival[winners]], 1 / classes_of_point[points])
