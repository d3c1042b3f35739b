"""Which detections are right: ActivityNet's greedy matching, with and without a deadline."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ontal_bench.files.segments import Detections, Floats, Segments
from ontal_bench.metrics.intervals import (
    Indices,
    Intervals,
    Mask,
    order_by,
    overlapping_pairs,
    positions,
    repeats_earlier,
)

REPEAT_IOU = 0.7
DEADLINE_SLACK_S = 1e-9  # times on a grid of steps often meet a deadline exactly, give or take rounding


class Verdicts(NamedTuple):
    """One matching, in the order of `Matcher.detections`."""

    instance: Indices  # the row of the instance that each detection matches, or -1
    counted: Mask  # False for detections that are neither right nor wrong


class Matcher:
    """Holds both sides in a canonical order, so that no score depends on the order of rows in a file."""

    def __init__(self, truth: Segments, detections: Detections, ignored: Segments | None = None) -> None:
        """Every detection's label is one of `truth`. Unmatched ones that touch `ignored` do not count."""
        self.classes = sorted(set(truth.label))
        self.videos = sorted({*truth.video, *detections.video, *(() if ignored is None else ignored.video)})

        label, video = positions(truth.label, self.classes), positions(truth.video, self.videos)
        order = np.lexsort((truth.end_s, truth.start_s, video, label))
        self.truth, self.truth_label, self.truth_video = truth.take(order), label[order], video[order]

        label, video = positions(detections.label, self.classes), positions(detections.video, self.videos)
        emitted = () if detections.emitted_s is None else (detections.emitted_s,)
        order = order_by(label, -detections.score, *emitted, detections.start_s, detections.end_s)
        self.detections, self.label, self.video = detections.take(order), label[order], video[order]

        self._intervals = self._grouped(self.detections, self.video * len(self.classes) + self.label)
        true_intervals = self._grouped(self.truth, self.truth_video * len(self.classes) + self.truth_label)
        pairs = overlapping_pairs(self._intervals, true_intervals)
        # Best overlap first. Of equal ones the later instance, as ActivityNet's reversed sort has it.
        self._pairs = pairs.take(order_by(pairs.first, -pairs.iou, -pairs.second))

        self._excused = np.zeros(len(detections), bool)
        if ignored is not None:
            ignored_intervals = self._grouped(ignored, positions(ignored.video, self.videos))
            self._excused[overlapping_pairs(self._grouped(self.detections, self.video), ignored_intervals).first] = True

    @staticmethod
    def _grouped(segments: Segments, group: Indices) -> Intervals:
        return Intervals(group, segments.start_s, segments.end_s)

    @cached_property
    def repeats(self) -> Mask:
        """Detections that repeat an earlier emission. Of simultaneous ones, the higher score is first."""
        assert self.detections.emitted_s is not None
        rank = np.arange(len(self.detections))
        rank[order_by(self.label, self.detections.emitted_s, rank)] = rank.copy()
        return repeats_earlier(self._intervals, rank, REPEAT_IOU)

    def delays_s(self, detections: Indices, instances: Indices) -> Floats:
        assert self.detections.emitted_s is not None
        return self.detections.emitted_s[detections] - self.truth.end_s[instances]

    def match(self, tious: Sequence[float], deadline_s: float | None = None) -> list[Verdicts]:
        """In order of score, each detection takes the free instance that it overlaps most."""
        pairs, dropped = self._pairs, np.zeros(len(self.detections), bool)
        if deadline_s is not None:
            dropped = self.repeats
            in_time = self.delays_s(pairs.first, pairs.second) <= deadline_s + DEADLINE_SLACK_S
            pairs = pairs.take(in_time & ~dropped[pairs.first])
        verdicts = []
        for tiou in tious:
            close, owners, last = pairs.take(pairs.iou >= tiou), {}, -1
            for detection, candidate in zip(close.first.tolist(), close.second.tolist(), strict=True):
                if candidate not in owners and detection != last:
                    owners[candidate] = last = detection
            instance = np.full(len(dropped), -1)
            instance[list(owners.values())] = list(owners)
            verdicts.append(Verdicts(instance, (instance >= 0) | ~(dropped | self._excused)))
        return verdicts
