"""Finding the intervals that overlap, in time that grows with their number and not with its square."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ontal_bench.files.segments import Floats, Names

Indices = NDArray[np.int64]
Mask = NDArray[np.bool_]
BLOCK_ROWS = 2**15  # few enough for the work on them to stay in cache


class Intervals(NamedTuple):
    """Intervals meet only within a group, such as one class in one video."""

    group: Indices
    start_s: Floats
    end_s: Floats

    def take(self, rows: Indices | Mask) -> "Intervals":
        return Intervals(self.group[rows], self.start_s[rows], self.end_s[rows])


class Pairs(NamedTuple):
    first: Indices
    second: Indices
    iou: Floats

    def take(self, rows: Indices | Mask) -> "Pairs":
        return Pairs(self.first[rows], self.second[rows], self.iou[rows])


def positions(names: Names, order: Sequence[str]) -> Indices:
    return np.fromiter(map({name: index for index, name in enumerate(order)}.__getitem__, names), int, len(names))


def iou(a: Intervals, b: Intervals) -> Floats:
    """Row by row, in ActivityNet's order of operations, so that a value on a threshold falls the same way."""
    intersection = (np.minimum(a.end_s, b.end_s) - np.maximum(a.start_s, b.start_s)).clip(0)
    return intersection / ((a.end_s - a.start_s) + (b.end_s - b.start_s) - intersection)


def sort_key(group: Indices, time_s: Floats) -> NDArray[np.complex128]:
    """NumPy orders complex numbers by real part and then imaginary part: two exact keys in one array."""
    return group + 1j * time_s


def order_by(group: Indices, value: Floats, *tie_breakers: NDArray[Any]) -> Indices:
    """Like np.lexsort with the main key first, but several times faster: only ties need the slow stable sort."""
    order = value.argsort()
    for shift in range(0, int(group.max(initial=0)).bit_length(), 16):  # NumPy sorts 16-bit keys in linear time
        order = order[(group[order] >> shift).astype(np.uint16).argsort(kind="stable")]
    if tie_breakers:
        same = (np.diff(group[order]) == 0) & (np.diff(value[order]) == 0)
        tied = np.flatnonzero(np.append(same, False) | np.append(False, same))[: len(order)]
        rows = np.sort(order[tied])
        order[tied] = rows[np.lexsort([key[rows] for key in (*tie_breakers[::-1], value, group)])]
    return order


def overlapping_pairs(a: Intervals, b: Intervals) -> Pairs:
    """Every pair with a positive IoU, in no fixed order. Reversed and empty intervals overlap nothing."""
    a_order, b_order = (order_by(side.group, side.start_s) for side in (a, b))
    a_order, b_order = a_order[(a.end_s > a.start_s)[a_order]], b_order[(b.end_s > b.start_s)[b_order]]
    a, b = a.take(a_order), b.take(b_order)
    a_rows, b_rows = _starts_inside(a, b, include_equal=True)
    more_b_rows, more_a_rows = _starts_inside(b, a, include_equal=False)
    first, second = np.concatenate([a_rows, more_a_rows]), np.concatenate([b_rows, more_b_rows])
    return Pairs(a_order[first], b_order[second], iou(a.take(first), b.take(second)))


def _starts_inside(outer: Intervals, inner: Intervals, include_equal: bool) -> tuple[Indices, Indices]:
    """Both are sorted by group and start."""
    keys = sort_key(inner.group, inner.start_s)
    low = keys.searchsorted(sort_key(outer.group, outer.start_s), side="left" if include_equal else "right")
    counts = keys.searchsorted(sort_key(outer.group, outer.end_s)) - low
    rows = np.arange(counts.sum()) + np.repeat(low - (counts.cumsum() - counts), counts)
    return np.repeat(np.arange(len(counts)), counts), rows


def repeats_earlier(intervals: Intervals, rank: Indices, max_iou: float) -> Mask:
    """Which intervals have an IoU above `max_iou` with one of their group that has a lower `rank`."""
    keys = sort_key(intervals.group, intervals.start_s)
    order = order_by(intervals.group, intervals.start_s)
    ordered, keys, rank = intervals.take(order), keys[order], rank[order]
    # Two intervals with such an IoU start within this distance of each other.
    reach_s = (ordered.end_s - ordered.start_s) * (1 / max_iou - 1) * (1 + 1e-9)
    low = keys.searchsorted(sort_key(ordered.group, ordered.start_s - reach_s))
    high = keys.searchsorted(sort_key(ordered.group, ordered.start_s + reach_s), side="right")

    # Look at ever more distant neighbours, for the intervals not yet settled. In a crowd most settle at
    # once, which avoids comparing all with all.
    repeated = np.zeros(len(order), bool)
    crowded = np.flatnonzero((reach_s > 0) & (high - low > 1))
    for first in range(0, len(crowded), BLOCK_ROWS):
        open_rows, nearest = crowded[first : first + BLOCK_ROWS], 1
        while open_rows.size:
            distances = np.arange(nearest, nearest + min(nearest, max(1, BLOCK_ROWS // open_rows.size)))
            others = open_rows[:, None] + np.concatenate([-distances, distances])
            inside = (others >= low[open_rows, None]) & (others < high[open_rows, None])
            inside &= rank.take(others, mode="clip") < rank[open_rows, None]
            rows, others = open_rows[inside.nonzero()[0]], others[inside]
            with np.errstate(
                divide="ignore", invalid="ignore"
            ):  # a reversed neighbour has no intersection, so never counts
                repeated[rows[iou(ordered.take(rows), ordered.take(others)) > max_iou]] = True
            nearest = int(distances[-1]) + 1
            has_more = (open_rows - nearest >= low[open_rows]) | (open_rows + nearest < high[open_rows])
            open_rows = open_rows[has_more & ~repeated[open_rows]]
    repeated[order] = repeated.copy()
    return repeated
