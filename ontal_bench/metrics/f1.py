"""Class-agnostic Hungarian F1 (Kang et al., CAG-QIL, ICCV 2021)."""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components, min_weight_full_bipartite_matching

from ontal_bench.files.segments import Segments
from ontal_bench.metrics.intervals import Intervals, order_by, positions
from ontal_bench.metrics.pairs import Pairs, overlap_counts, overlapping_pairs

F1_IOU = 0.5
INSTANCES_PER_SOLVE = 256
# Past this many overlaps, a detection that spans many instances is not paired with those that it barely overlaps.
EXACT_PAIRS = 500_000
MANY_INSTANCES = 32
SLIGHT_IOU = 0.05


def hungarian_hits(instances: Segments, detections: Segments) -> int:
    """Pair instances and detections one to one for the largest total IoU; count the pairs from 0.5 up."""
    videos = sorted({*instances.video, *detections.video})
    pairs = _possible_pairs(_in_time_order(detections, videos), _in_time_order(instances, videos))
    is_close = pairs.iou >= F1_IOU
    if not is_close.any():
        return 0

    # The solver's time grows faster than its input, so it gets a few clusters of linked instances at a time.
    nodes = len(instances) + len(detections)
    links = csr_array((pairs.iou, (pairs.instance, len(instances) + pairs.detection)), shape=(nodes, nodes))
    clusters, cluster = connected_components(links, directed=False)
    cluster_of_pair = cluster[pairs.instance]
    may_have_hits = np.zeros(clusters, bool)
    may_have_hits[cluster_of_pair[is_close]] = True
    sizes = np.bincount(cluster[: len(instances)], minlength=clusters) * may_have_hits
    batch_of_cluster = (sizes.cumsum() - sizes) // INSTANCES_PER_SOLVE

    rows = np.flatnonzero(may_have_hits[cluster_of_pair])
    rows = rows[batch_of_cluster[cluster_of_pair[rows]].argsort()]
    cuts = np.flatnonzero(np.diff(batch_of_cluster[cluster_of_pair[rows]])) + 1
    return sum(_solve(pairs.take(batch)) for batch in np.split(rows, cuts))


def _in_time_order(segments: Segments, videos: list[str]) -> Intervals:
    """A canonical order, since the solver chooses among equally good pairings by row."""
    intervals = Intervals(positions(segments.video, videos), segments.start_s, segments.end_s)
    return intervals.take(order_by(*intervals))


def _possible_pairs(detections: Intervals, instances: Intervals) -> Pairs:
    counts = overlap_counts(detections, instances)
    is_wide = counts > MANY_INSTANCES
    if counts.sum() <= EXACT_PAIRS or not is_wide.any():
        return overlapping_pairs(detections, instances)
    parts = []
    for chosen, min_iou in ((~is_wide, 0), (is_wide, SLIGHT_IOU)):
        pairs = overlapping_pairs(detections.take(chosen), instances, min_iou)
        parts.append(pairs._replace(detection=np.flatnonzero(chosen)[pairs.detection]))
    return Pairs.joined(parts)


def _solve(pairs: Pairs) -> int:
    """The number of hits in the best pairing."""
    _, rows = np.unique(pairs.instance, return_inverse=True)
    _, columns = np.unique(pairs.detection, return_inverse=True)
    height = rows.max() + 1
    width = columns.max() + 1

    # Each instance has a spare column with IoU 0, so that it may stay unpaired.
    spare = np.arange(height)
    all_rows = np.concatenate([rows, spare]).astype(np.int32)
    all_columns = np.concatenate([columns, width + spare]).astype(np.int32)
    ious = np.concatenate([pairs.iou, np.zeros(height)])
    # Costs must not be 0. They are whole, as the solver can circle for ever on floats that differ only by rounding.
    costs = csr_array((np.rint(2**30 * (2 - ious)), (all_rows, all_columns)), shape=(height, width + height))

    _, column_of_row = min_weight_full_bipartite_matching(costs)
    is_paired = column_of_row[rows] == columns
    return int((is_paired & (pairs.iou >= F1_IOU)).sum())
