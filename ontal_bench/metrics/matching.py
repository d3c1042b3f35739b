"""Which detections are right: ActivityNet's greedy matching, with and without a deadline."""

from functools import cached_property

import numpy as np

from ontal_bench.files.segments import Detections, Floats, Segments
from ontal_bench.metrics.intervals import Indices, Intervals, Mask, order_by, positions, ranks
from ontal_bench.metrics.pairs import Pairs, overlap_counts, overlapping_pairs
from ontal_bench.metrics.repeats import repeats_earlier

# A claim on an instance is one integer: the detection's place in the ranking, then the row of the pair.
PLACE_SHIFT = 32
PAIR_BITS = 2**PLACE_SHIFT - 1
UNCLAIMED = np.iinfo(np.int64).max


def winning_claims(pairs: Pairs, places: Indices, instances: int) -> Indices:
    """Greedy matching under many rankings at once: in turn, each detection takes its best instance that is free.

    pairs: sorted by detection, each detection's best instance first.
    places: (rankings, detections), where each detection stands, from 0.
    Returns (rankings, instances): the claim that takes each instance, or `UNCLAIMED`.

    All detections claim their best instance at once. Each instance keeps the claim from the highest place, and a
    detection that loses one claims its next. This ends where taking turns would, in a few rounds.
    """
    has_next = np.append(pairs.detection[1:] == pairs.detection[:-1], False)  # per pair
    best_pairs = np.flatnonzero(np.diff(pairs.detection, prepend=-1))
    ranking_offsets = np.arange(len(places))[:, None] * instances
    claims = ((places.take(pairs.detection[best_pairs], axis=1) << PLACE_SHIFT) | best_pairs).ravel()
    cells = (ranking_offsets + pairs.instance[best_pairs]).ravel()

    kept = np.full(len(places) * instances, UNCLAIMED)
    if not has_next.any():
        np.minimum.at(kept, cells, claims)
        return kept.reshape(len(places), instances)

    while claims.size:
        before = kept[cells]
        np.minimum.at(kept, cells, claims)
        lost = np.where(kept[cells] == claims, before, claims)  # a claim that wins puts out the one before it
        lost_pairs = lost & PAIR_BITS
        goes_on = np.flatnonzero(has_next.take(lost_pairs, mode="clip"))  # UNCLAIMED is clipped to the last, False
        lost_pairs = lost_pairs[goes_on]
        claims = lost[goes_on] + 1
        cells = cells[goes_on] - pairs.instance[lost_pairs] + pairs.instance[lost_pairs + 1]
    return kept.reshape(len(places), instances)


class Matcher:
    """Holds both sides in a canonical order, so that no score depends on the order of rows in a file.

    `detections` are sorted by class and falling score, and `truth` by class. `label`, `video`, `truth_label` and
    `truth_video` number their rows' names by `classes` and `videos`.
    """

    def __init__(self, truth: Segments, detections: Detections, ignored: Segments | None = None) -> None:
        """Every detection's label is one of `truth`. Unmatched ones that touch `ignored` do not count."""
        ignored_videos = () if ignored is None else ignored.video
        self.classes = sorted(set(truth.label))
        self.videos = sorted({*truth.video, *detections.video, *ignored_videos})

        label = positions(truth.label, self.classes)
        video = positions(truth.video, self.videos)
        order = np.lexsort((truth.end_s, truth.start_s, video, label))
        self.truth = truth.take(order)
        self.truth_label = label[order]
        self.truth_video = video[order]

        label = positions(detections.label, self.classes)
        video = positions(detections.video, self.videos)
        tie_breakers = [video, detections.start_s, detections.end_s]
        if detections.emitted_s is not None:
            tie_breakers.append(detections.emitted_s)
        order = order_by(label, -detections.score, *tie_breakers)
        self.detections = detections.take(order)
        self.label = label[order]
        self.video = video[order]

        self.excused: Mask = np.zeros(len(detections), bool)
        if ignored is not None:
            by_video = Intervals(self.video, self.detections.start_s, self.detections.end_s)
            stretches = Intervals(positions(ignored.video, self.videos), ignored.start_s, ignored.end_s)
            self.excused = overlap_counts(by_video, stretches) > 0

        self._intervals = self._by_video_and_class(self.detections, self.video, self.label)
        self._true_intervals = self._by_video_and_class(self.truth, self.truth_video, self.truth_label)
        self._pairs: Pairs | None = None
        self._pairs_min_iou = 1.0

    def _by_video_and_class(self, segments: Segments, video: Indices, label: Indices) -> Intervals:
        return Intervals(video * len(self.classes) + label, segments.start_s, segments.end_s)

    def pairs(self, min_iou: float) -> Pairs:
        """The pairs of one class and video from this IoU up, by detection, with its best instance first."""
        if self._pairs is None or min_iou < self._pairs_min_iou:
            found = overlapping_pairs(self._intervals, self._true_intervals, min_iou)
            # Of equal overlaps the later instance is better, as ActivityNet's reversed sort has it.
            self._pairs = found.take(order_by(found.detection, -found.iou, -found.instance))
            self._pairs_min_iou = min_iou
        return self._pairs.take(self._pairs.iou >= min_iou)

    @cached_property
    def repeats(self) -> Mask:
        """Detections that repeat an earlier emission. Of simultaneous ones, the higher score is first."""
        assert self.detections.emitted_s is not None
        by_emission = order_by(self.label, self.detections.emitted_s, np.arange(len(self.detections)))
        return repeats_earlier(self._intervals, ranks(by_emission))

    def delays_s(self, pairs: Pairs) -> Floats:
        """How long after its instance's end each detection was emitted."""
        assert self.detections.emitted_s is not None
        return self.detections.emitted_s[pairs.detection] - self.truth.end_s[pairs.instance]

    def match(self, tiou: float) -> Pairs:
        """The true positives without a deadline. Of detections with equal scores, the earlier emission goes first."""
        places = np.arange(len(self.detections))
        if self.detections.emitted_s is not None:
            places = ranks(order_by(self.label, -self.detections.score, self.detections.emitted_s))
        pairs = self.pairs(tiou)
        [claims] = winning_claims(pairs, places[None], len(self.truth))
        return pairs.take(claims[claims != UNCLAIMED] & PAIR_BITS)
