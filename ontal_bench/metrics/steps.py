"""Metrics of step scores: per-frame AP, calibrated AP, and point-level AP for action starts.

Each takes the scored videos, the names of the score columns and the true instances. It returns a value in percent for
every class that occurs in those videos; the mean over the classes is the mAP.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from ontal_bench.datasets.dataset import Clock
from ontal_bench.errors import UserError, some
from ontal_bench.files.segments import Floats, Segments
from ontal_bench.metrics.intervals import Indices, Mask, order_by, positions, sort_key
from ontal_bench.metrics.matching import PLACE_SHIFT, UNCLAIMED, winning_claims
from ontal_bench.metrics.pairs import Pairs
from ontal_bench.metrics.ties import Ties
from ontal_bench.record import Record

START_OFFSETS_S = (1, 2, 3, 4, 5, 6, 7, 8, 9, 10)
OFFSET_SLACK_S = 1e-9  # times on a grid of steps often meet an offset exactly, give or take rounding
RECALL_TENTHS = np.arange(11)
PROBABILITY_SLACK = 0.01  # for rounding


class StepMeans(Record):
    """Means over the classes, in percent. They are None for a method without step scores."""

    frame_map: float | None = None
    calibrated_map: float | None = None
    start_map: dict[str, float] | None = None  # by offset in seconds
    average_start_map: float | None = None


@dataclass(frozen=True)
class StepScores:
    """What a model says about each step of one video."""

    video: str
    clock: Clock
    scores: NDArray[np.floating]  # (steps, classes), without a column for background
    background: NDArray[np.floating] | None = None  # (steps,), for starts. The default is what the classes leave of 1.

    @property
    def has_background(self) -> bool:
        """Whether it is given, or the scores are probabilities, from which it follows."""
        if self.background is not None:
            return True
        return bool(self.scores.min() >= -PROBABILITY_SLACK and self.scores.max() <= 1 + PROBABILITY_SLACK)


def step_means(
    videos: Sequence[StepScores], classes: Sequence[str], truth: Segments, ambiguous: Segments | None = None
) -> StepMeans:
    """All three metrics. One is None if it has no class to average over, and the starts need a background."""
    frames = frame_ap(videos, classes, truth, ambiguous)
    calibrated = calibrated_ap(videos, classes, truth, ambiguous)
    starts = start_ap(videos, classes, truth) if all(one.has_background for one in videos) else {}
    start_map = {}
    if starts:
        for index, offset_s in enumerate(START_OFFSETS_S):
            start_map[str(offset_s)] = fmean(per_offset[index] for per_offset in starts.values())
    return StepMeans(
        frame_map=fmean(frames.values()) if frames else None,
        calibrated_map=fmean(calibrated.values()) if calibrated else None,
        start_map=start_map or None,
        average_start_map=fmean(start_map.values()) if start_map else None,
    )


def frame_ap(
    videos: Sequence[StepScores], classes: Sequence[str], truth: Segments, ambiguous: Segments | None = None
) -> dict[str, float]:
    """AP over the pooled steps of all videos, as LSTR and scikit-learn define it.

    A step has the labels that cover its middle, and one that is `ambiguous` is left out. Tied steps enter together,
    and precision is not interpolated.
    """
    precisions = {}
    for name, scores, positives in _rankings(videos, classes, truth, ambiguous):
        steps_down_to = (-scores).searchsorted(-scores[positives], side="right")
        positives_down_to = positives.searchsorted(steps_down_to)
        precisions[name] = 100 * float(_sum(positives_down_to / steps_down_to)) / len(positives)
    return precisions


def calibrated_ap(
    videos: Sequence[StepScores], classes: Sequence[str], truth: Segments, ambiguous: Segments | None = None
) -> dict[str, float]:
    """TVSeries' AP over the steps of `frame_ap`: negatives weigh as much in all as positives, so chance gets about 50.

    Its evaluators leave tied steps in an arbitrary order. This is the mean over those orders.
    """
    precisions = {}
    for seed, (name, scores, positives) in enumerate(_rankings(videos, classes, truth, ambiguous)):
        negatives = len(scores) - len(positives)
        measure = partial(_calibrated_precision, len(positives) / max(negatives, 1))
        precisions[name] = float(Ties(scores, positives, seed).mean(measure, len(classes)))
    return precisions


def start_ap(
    videos: Sequence[StepScores],
    classes: Sequence[str],
    truth: Segments,
    offsets_s: Sequence[float] = START_OFFSETS_S,
) -> dict[str, list[float]]:
    """WOAD's 11-point AP of action starts, for each of `offsets_s`.

    A class starts at the step where it becomes the best, with its score there. By falling score, a start is a hit if
    the nearest true start of its class and video is within the offset and still free. True starts after their video's
    last step do not count. Unlike in WOAD's code, other steps are not ranked, and each video begins in background.
    """
    videos = _checked(videos, classes, truth)
    truth = truth.in_videos(one.video for one in videos)
    truth_video = positions(truth.video, [one.video for one in videos])
    truth_label = positions(truth.label, classes)
    last_step_s = np.array([one.clock.seconds(len(one.scores) - 1) for one in videos])
    is_reached = truth.start_s <= last_step_s[truth_video] + OFFSET_SLACK_S

    per_video = [_predicted_starts(one) for one in videos]
    video = np.repeat(np.arange(len(videos)), [len(labels) for labels, _, _ in per_video])
    label, time_s, score = map(np.concatenate, zip(*per_video, strict=True))

    precisions = {}
    for index in np.unique(truth_label[is_reached]).tolist():
        is_true = is_reached & (truth_label == index)
        true_starts = np.sort(sort_key(truth_video[is_true], truth.start_s[is_true]))
        rows = np.flatnonzero(label == index)
        rows = rows[np.argsort(-score[rows], kind="stable")]
        nearest, distance_s = _nearest(true_starts, video[rows], time_s[rows])

        per_offset = []
        for offset_s in offsets_s:
            contenders = np.flatnonzero(distance_s <= offset_s + OFFSET_SLACK_S)
            pairs = Pairs(np.arange(len(contenders)), nearest[contenders], np.ones(len(contenders)))
            measure = partial(_eleven_point_precision, pairs, len(true_starts))
            per_offset.append(float(Ties(score[rows], contenders, index).mean(measure, len(classes))))
        precisions[classes[index]] = per_offset
    return precisions


def _checked(videos: Sequence[StepScores], classes: Sequence[str], truth: Segments) -> list[StepScores]:
    """The videos in order of name, so that their given order changes nothing."""
    names = {one.video for one in videos}
    if not videos or len(names) < len(videos):
        raise UserError("Step scores need at least one video, and each video once.")
    unscored = sorted(set(truth.in_videos(names).label) - set(classes))
    if unscored:
        raise UserError(f"The step scores have no column for the classes {some(unscored)}. Give one for each class.")
    for one in videos:
        if one.scores.shape[1:] != (len(classes),):
            raise UserError(
                f"The step scores of {one.video!r} have shape {one.scores.shape}, not (steps, {len(classes)}). "
                "Give one column for each class, and none for background."
            )
        background = np.zeros(len(one.scores)) if one.background is None else one.background
        if background.shape != (len(one.scores),):
            raise UserError(f"The background scores of {one.video!r} must have shape ({len(one.scores)},).")
        if not (np.isfinite(one.scores).all() and np.isfinite(background).all()):
            raise UserError(f"The step scores of {one.video!r} must be finite, but hold NaN or infinity.")
    return sorted(videos, key=lambda one: one.video)


def _rankings(
    videos: Sequence[StepScores], classes: Sequence[str], truth: Segments, ambiguous: Segments | None
) -> Iterator[tuple[str, Floats, Indices]]:
    """For each class with a positive step: its name, all steps' scores in falling order, and the positives' rows."""
    videos = _checked(videos, classes, truth)
    names = [one.video for one in videos]
    video = np.repeat(np.arange(len(videos)), [len(one.scores) for one in videos])
    middles_s = np.concatenate([one.clock.seconds(np.arange(0.5, len(one.scores), dtype=np.float64)) for one in videos])
    steps = sort_key(video, middles_s)

    def covered_by(segments: Segments) -> Mask:
        segments = segments.in_videos(names)
        segment_video = positions(segments.video, names)
        first = steps.searchsorted(sort_key(segment_video, segments.start_s))
        stop = steps.searchsorted(sort_key(segment_video, segments.end_s))
        changes = np.bincount(first, minlength=len(steps) + 1) - np.bincount(stop, minlength=len(steps) + 1)
        return changes.cumsum()[:-1] > 0

    is_kept = np.ones(len(steps), bool) if ambiguous is None else ~covered_by(ambiguous)
    for index, name in enumerate(classes):
        is_positive = covered_by(truth.take(truth.label == name))[is_kept]
        if is_positive.any():
            scores = np.concatenate([one.scores[:, index] for one in videos], dtype=float)[is_kept]
            order = order_by(np.zeros(len(scores), int), -scores, is_positive)
            yield name, scores[order], np.flatnonzero(is_positive[order])


def _calibrated_precision(negative_weight: float, places: Indices) -> Floats:
    """From the positives' places (orders, positives) to calibrated AP (orders,)."""
    true_positives = np.arange(1, places.shape[1] + 1)
    false_positives = np.sort(places) + 1 - true_positives
    return 100 * _sum(true_positives / (true_positives + negative_weight * false_positives)) / places.shape[1]


def _predicted_starts(one: StepScores) -> tuple[Indices, Floats, Floats]:
    """Their classes, times and scores."""
    background = 1 - one.scores.sum(axis=1) if one.background is None else one.background
    best = np.where(one.scores.max(axis=1) > background, one.scores.argmax(axis=1), -1)
    steps = np.flatnonzero((best >= 0) & (np.diff(best, prepend=-1) != 0))
    return best[steps], one.clock.seconds(steps.astype(float)), one.scores[steps, best[steps]].astype(float)


def _nearest(true_starts: np.ndarray, video: Indices, time_s: Floats) -> tuple[Indices, Floats]:
    """The row of each time's nearest true start, of two the earlier, and its distance: infinite in another video."""
    later = true_starts.searchsorted(sort_key(video, time_s))
    neighbours = np.stack([later - 1, later]).clip(0, len(true_starts) - 1)  # (2, times)
    in_same_video = true_starts.real[neighbours] == video
    distances_s = np.where(in_same_video, np.abs(true_starts.imag[neighbours] - time_s), np.inf)
    return np.choose(distances_s.argmin(axis=0), neighbours), distances_s.min(axis=0)


def _eleven_point_precision(pairs: Pairs, true_starts: int, places: Indices) -> Floats:
    """From the contenders' places (orders, contenders) to the mean best precision at recall 0, 0.1 ... 1, (orders,)."""
    claims = np.sort(winning_claims(pairs, places, true_starts))
    precision = np.where(claims != UNCLAIMED, np.arange(1, true_starts + 1) / ((claims >> PLACE_SHIFT) + 1), 0)
    envelope = np.maximum.accumulate(precision[:, ::-1], axis=1)[:, ::-1]
    # In whole numbers, so that a recall of exactly 0.3 reaches 0.3.
    hits_needed = ((RECALL_TENTHS * true_starts + 9) // 10).clip(min=1)
    return 100 * _sum(envelope[:, hits_needed - 1]) / len(RECALL_TENTHS)


def _sum(values: Floats) -> Floats:
    """Over the last axis, in the same order on every processor."""
    return values.cumsum(axis=-1)[..., -1]
