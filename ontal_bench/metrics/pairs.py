"""Finding the detections and instances that overlap, without comparing all with all."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ontal_bench.errors import UserError
from ontal_bench.files.segments import Floats
from ontal_bench.metrics.intervals import Indices, Intervals, Mask, order_by, sort_key

# Only a ground truth whose instances lie on top of each other by the hundred reaches these limits.
MAX_PAIRS = 5_000_000
MAX_PAIRS_PER_ROW = 100  # where this allows more


class Pairs(NamedTuple):
    """Rows of detections, the row of an instance that each overlaps, and their IoU."""

    detection: Indices
    instance: Indices
    iou: Floats

    @classmethod
    def joined(cls, parts: Iterable["Pairs"]) -> "Pairs":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def take(self, rows: Indices | Mask | slice) -> "Pairs":
        return Pairs(self.detection[rows], self.instance[rows], self.iou[rows])


class _Runs(NamedTuple):
    """For each of some intervals, a run of consecutive rows in a sorted list of times."""

    first: Indices
    length: Indices

    def expand(self) -> tuple[Indices, Indices]:
        """Every (interval, row) pair."""
        pairs_before = self.length.cumsum() - self.length
        intervals = np.repeat(np.arange(len(self.length)), self.length)
        rows = np.arange(len(intervals)) + np.repeat(self.first - pairs_before, self.length)
        return intervals, rows


def overlap_counts(detections: Intervals, instances: Intervals) -> Indices:
    """How many instances each detection overlaps."""
    instances = instances.take(instances.length_s > 0)
    starts = np.sort(sort_key(instances.group, instances.start_s))
    ends = np.sort(sort_key(instances.group, instances.end_s))
    started_before_end = starts.searchsorted(sort_key(detections.group, detections.end_s))
    ended_by_start = ends.searchsorted(sort_key(detections.group, detections.start_s), side="right")
    return np.where(detections.length_s > 0, started_before_end - ended_by_start, 0)


def overlapping_pairs(detections: Intervals, instances: Intervals, min_iou: float = 0) -> Pairs:
    """Every pair that overlaps with an IoU of at least `min_iou`, in no fixed order."""
    detection_rows = detections.rows_by_start()
    instance_rows = instances.rows_by_start()
    pairs = _pairs_of_sorted(detections.take(detection_rows), instances.take(instance_rows), min_iou)
    return Pairs(detection_rows[pairs.detection], instance_rows[pairs.instance], pairs.iou)


def _pairs_of_sorted(detections: Intervals, instances: Intervals, min_iou: float) -> Pairs:
    # Of two intervals that overlap, one starts inside the other.
    in_detections = _times_inside(detections, instances.group, instances.start_s, include_start=True)
    in_instances = _times_inside(instances, detections.group, detections.start_s, include_start=False)
    overlaps = int(in_detections.length.sum() + in_instances.length.sum())
    if overlaps * min_iou > 2 * len(detections.group):  # long detections: most overlaps are too slight to count
        return _pairs_by_probing(detections, instances, min_iou)
    _refuse_crowd(overlaps, detections, instances)

    outer_detections, inner_instances = in_detections.expand()
    outer_instances, inner_detections = in_instances.expand()
    detection = np.concatenate([outer_detections, inner_detections])
    instance = np.concatenate([inner_instances, outer_instances])
    pairs = Pairs(detection, instance, detections.take(detection).iou(instances.take(instance)))
    return pairs.take(pairs.iou >= min_iou)


def _pairs_by_probing(detections: Intervals, instances: Intervals, min_iou: float) -> Pairs:
    """An instance with such an IoU covers that share of the detection, so it holds one of a few points spread on it."""
    gaps = int(1.01 / min_iou) + 1
    previous_s = np.full(len(detections.group), -np.inf)  # an instance that holds the last point too is not new
    found = []
    examined = 0
    for probe in range(1, gaps):
        probe_s = detections.start_s + detections.length_s * (probe / gaps)
        order = order_by(detections.group, probe_s)
        runs = _times_inside(instances, detections.group[order], probe_s[order], include_start=True)
        examined += int(runs.length.sum())
        _refuse_crowd(examined, detections, instances)

        instance, sorted_rows = runs.expand()
        detection = order[sorted_rows]
        pairs = Pairs(detection, instance, detections.take(detection).iou(instances.take(instance)))
        is_new = previous_s[detection] < instances.start_s[instance]
        found.append(pairs.take(is_new & (pairs.iou >= min_iou)))
        previous_s = probe_s
    return Pairs.joined(found)


def _times_inside(intervals: Intervals, group: Indices, time_s: Floats, include_start: bool) -> _Runs:
    """Which times lie in each interval. They are sorted by group and time."""
    keys = sort_key(group, time_s)
    first = keys.searchsorted(sort_key(intervals.group, intervals.start_s), side="left" if include_start else "right")
    stop = keys.searchsorted(sort_key(intervals.group, intervals.end_s))
    return _Runs(first, stop - first)


def _refuse_crowd(overlaps: int, detections: Intervals, instances: Intervals) -> None:
    limit = max(MAX_PAIRS, MAX_PAIRS_PER_ROW * (len(detections.group) + len(instances.group)))
    if overlaps > limit:
        raise UserError(
            f"Detections and true instances overlap in over {limit:,} pairs, which is more than can be scored. "
            "Check the annotations for copies and for missing video names, or raise the lowest --tiou."
        )
