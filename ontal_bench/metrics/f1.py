"""Class-agnostic Hungarian F1 (Kang et al., CAG-QIL, ICCV 2021)."""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import min_weight_full_bipartite_matching

from ontal_bench.files.segments import Segments
from ontal_bench.metrics.intervals import Intervals, Pairs, order_by, overlapping_pairs, positions

F1_IOU = 0.5
INSTANCES_PER_SOLVE = 256


def hungarian_hits(instances: Segments, detections: Segments) -> int:
    """Pair instances and detections one to one for the largest total IoU; count the pairs from 0.5 up."""
    videos = sorted({*instances.video, *detections.video})
    truth, found = (Intervals(positions(s.video, videos), s.start_s, s.end_s) for s in (instances, detections))
    truth, found = (side.take(order_by(*side)) for side in (truth, found))  # by video, then time
    pairs = overlapping_pairs(truth, found)
    if not pairs.iou.size:
        return 0
    pairs = pairs.take((pairs.first * len(detections) + pairs.second).argsort())

    # The solver's time grows faster than its input, so cut wherever no detection links two stretches.
    linked_so_far = np.maximum.accumulate(pairs.second)[:-1]
    linked_later = np.minimum.accumulate(pairs.second[::-1])[::-1][1:]
    cuts = np.flatnonzero((linked_so_far < linked_later) & (np.diff(pairs.first) > 0)) + 1
    cuts = cuts[np.unique(pairs.first[cuts] // INSTANCES_PER_SOLVE, return_index=True)[1]]
    return sum(_solve(pairs.take(rows)) for rows in np.split(np.arange(len(pairs.iou)), cuts))


def _solve(pairs: Pairs) -> int:
    rows, columns = (side - side.min() for side in (pairs.first, pairs.second))
    height, width = rows.max() + 1, columns.max() + 1
    # Each instance has a spare column with IoU 0, so that it may stay unpaired. Costs must not be 0.
    spare = np.arange(height)
    cells = (
        np.concatenate([rows, spare]).astype(np.int32),
        np.concatenate([columns, width + spare]).astype(np.int32),
    )
    # Whole-number costs: the solver can circle for ever on floats that differ only by rounding.
    costs = np.rint(2**30 * (2 - np.concatenate([pairs.iou, np.zeros(height)])))
    _, paired = min_weight_full_bipartite_matching(csr_array((costs, cells), shape=(height, width + height)))
    return int(((paired[rows] == columns) & (pairs.iou >= F1_IOU)).sum())
