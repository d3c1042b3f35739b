"""Which detections say again what an earlier one said."""

import numpy as np

from ontal_bench.metrics.intervals import Indices, Intervals, Mask, sort_key

REPEAT_IOU = 0.7  # above 0.5, so that a repeat is less than twice as long as its original, and more than half
BLOCK_CELLS = 2**15  # comparisons at a time: few enough to stay in cache
OCTAVES = 2200  # more than a float has


def repeats_earlier(intervals: Intervals, rank: Indices) -> Mask:
    """Which intervals have an IoU above `REPEAT_IOU` with one of their group that has a lower `rank`.

    Intervals are shelved by the octave of their length, so that a long one never looks through the short ones in it.
    On its own shelf, an interval in a crowd soon meets one that it repeats. Those left are too unlike each other to
    be crowded, so they can afford to search the next shelf on either side.
    """
    _, octave = np.frexp(intervals.length_s)
    shelved = intervals._replace(group=intervals.group * OCTAVES + octave + OCTAVES // 2)
    order = shelved.rows_by_start()
    shelves = _Shelves(shelved.take(order), rank[order])
    for shelf_offset in (0, -1, 1):
        open_rows = np.flatnonzero(~shelves.repeated)
        for first in range(0, len(open_rows), BLOCK_CELLS):
            shelves.search(open_rows[first : first + BLOCK_CELLS], shelf_offset)

    repeated = np.zeros(len(rank), bool)
    repeated[order] = shelves.repeated
    return repeated


class _Shelves:
    """Intervals in order of shelf and start, with the repeats found so far."""

    def __init__(self, intervals: Intervals, rank: Indices) -> None:
        self.intervals = intervals
        self.rank = rank
        self.keys = sort_key(intervals.group, intervals.start_s)
        self.repeated = np.zeros(len(rank), bool)

    def search(self, rows: Indices, shelf_offset: int) -> None:
        """Compare `rows` with ever more distant neighbours on one shelf, until each is a repeat or has none left."""
        own = self.intervals.take(rows)
        shelf = own.group + shelf_offset
        # Two intervals with such an IoU start within this distance of each other.
        reach_s = own.length_s * (1 / REPEAT_IOU - 1) * (1 + 1e-9)
        low = self.keys.searchsorted(sort_key(shelf, own.start_s - reach_s))
        high = self.keys.searchsorted(sort_key(shelf, own.start_s + reach_s), side="right")
        centre = rows if shelf_offset == 0 else (low + high) // 2

        searched = 0  # the neighbours from centre - searched to centre + searched, without the last
        is_open = high - low > (1 if shelf_offset == 0 else 0)
        while is_open.any():
            rows, centre, low, high = rows[is_open], centre[is_open], low[is_open], high[is_open]
            step = max(1, min(searched, BLOCK_CELLS // len(rows)))
            distances = np.arange(searched, searched + step)
            neighbours = centre[:, None] + np.concatenate([-1 - distances, distances])  # (rows, 2 * step)
            in_reach = (neighbours >= low[:, None]) & (neighbours < high[:, None])
            is_earlier = self.rank.take(neighbours, mode="clip") < self.rank[rows, None]
            to_compare = in_reach & is_earlier

            later = rows[to_compare.nonzero()[0]]
            iou = self.intervals.take(later).iou(self.intervals.take(neighbours[to_compare]))
            self.repeated[later[iou > REPEAT_IOU]] = True

            searched += step
            has_more = (centre - searched > low) | (centre + searched < high)
            is_open = has_more & ~self.repeated[rows]
