"""Average precision, and its spread over resampled videos."""

from collections.abc import Iterator, Sequence

import numpy as np

from ontal_bench.files.segments import Floats
from ontal_bench.metrics.matching import Matcher, Verdicts

RESAMPLING_CELLS = 4_000_000  # resamples * detections that are held at once


def average_precisions(matcher: Matcher, verdicts: Sequence[Verdicts], video_weights: Floats) -> Floats:
    """The area under the precision envelope, in percent: (weightings, matchings, classes).

    video_weights: (weightings, videos), how often each video counts. A class left without instances is NaN.
    Detections of equal score enter the curve together, as one point: no threshold could separate them.
    """
    areas = np.empty((len(video_weights), len(verdicts), len(matcher.classes)))
    bounds, true_bounds = (
        labels.searchsorted(np.arange(len(matcher.classes) + 1)) for labels in (matcher.label, matcher.truth_label)
    )
    for label in range(len(matcher.classes)):
        rows = slice(bounds[label], bounds[label + 1])
        instances = video_weights[:, matcher.truth_video[true_bounds[label] : true_bounds[label + 1]]].sum(1)
        weights, falling = video_weights[:, matcher.video[rows]], -matcher.detections.score[rows]
        for index, (instance, counted) in enumerate(verdicts):
            hits = np.flatnonzero(instance[rows] >= 0)
            last_tied = falling.searchsorted(falling[hits], side="right") - 1
            found = weights[:, hits].cumsum(1)[:, hits.searchsorted(last_tied, side="right") - 1]
            precision = found / (weights * counted[rows]).cumsum(1)[:, last_tied].clip(1)
            envelope = np.maximum.accumulate(precision[:, ::-1], axis=1)[:, ::-1]
            # cumsum adds in a fixed order, which sum does not promise on every processor.
            area = (envelope * weights[:, hits]).cumsum(1)[:, -1] if hits.size else 0
            areas[:, index, label] = 100 * area / np.where(instances > 0, instances, np.nan)
    return areas


def resampled_maps(
    matcher: Matcher, verdicts: Sequence[Verdicts], videos: Sequence[str], resamples: int, seed: int
) -> Floats:
    """Average mAP of each bootstrap draw from `videos`. Equal videos and seed give equal draws.

    Detections in other videos are false in every draw. A draw without instances is NaN.
    """
    column = {video: index for index, video in enumerate(videos)}
    columns = [column.get(video, -1) for video in matcher.videos]
    batch = max(1, RESAMPLING_CELLS // max(len(matcher.detections), len(matcher.truth), len(videos)))
    maps = []
    for counts in _draws(len(videos), resamples, batch, seed):
        areas = average_precisions(matcher, verdicts, np.column_stack([counts, np.ones(len(counts))])[:, columns])
        maps.append(np.ma.masked_invalid(areas).mean(axis=(1, 2)).filled(np.nan))
    return np.concatenate(maps)


def _draws(videos: int, resamples: int, batch: int, seed: int) -> Iterator[Floats]:
    rng = np.random.default_rng(seed)
    for first in range(0, resamples, batch):
        yield rng.multinomial(videos, np.full(videos, 1 / videos), min(batch, resamples - first)).astype(float)
