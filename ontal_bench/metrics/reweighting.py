"""Scores when each video counts any number of times, as in the draws of a bootstrap."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from ontal_bench.files.segments import Detections, Floats, Names
from ontal_bench.metrics.bootstrap import RESAMPLING_CELLS, weighted_maps
from ontal_bench.metrics.f1 import hungarian_hits
from ontal_bench.metrics.matching import Matcher
from ontal_bench.metrics.precision import class_rankings
from ontal_bench.metrics.scores import DELAY_TIOU
from ontal_bench.storage import digest


class VideoDraws:
    """Draws of videos with replacement. Scores that are computed on the same draws are paired.

    Each method returns one score for each draw, or NaN where the draw has nothing to score.
    """

    def __init__(self, videos: Sequence[str], draws: int, seed: int = 0) -> None:
        self._column_of = {video: column for column, video in enumerate(videos)}
        chances = np.full(len(videos), 1 / len(videos))
        counts = np.random.default_rng(seed).multinomial(len(videos), chances, draws)
        self._weights = np.column_stack([counts, np.ones(draws)])  # the last column is for all other videos

    @property
    def hash(self) -> str:
        """Of the draws themselves, since another version of NumPy may draw others from the same seed."""
        return digest([list(self._column_of), self._weights.astype(int).tolist()])

    def average_map(self, matcher: Matcher, tious: Sequence[float], deadline_s: float | None, budgeted: bool) -> Floats:
        rankings = list(class_rankings(matcher, tious, deadline_s))
        weights = self._weights_of(matcher.videos)
        batch = max(1, RESAMPLING_CELLS // len(matcher.truth))
        starts = range(0, len(weights), batch)
        return np.concatenate([weighted_maps(rankings, weights[start : start + batch], budgeted) for start in starts])

    def counted_scores(self, matcher: Matcher, everything: Detections) -> dict[str, Floats]:
        """F1 and the other ratios of counts, under their keys in a result. `everything` is as for `score`."""
        videos = sorted(set(matcher.truth.video))
        hits_by_video = [hungarian_hits(matcher.truth.in_videos([one]), everything.in_videos([one])) for one in videos]
        hits = self._weights_of(videos) @ np.array(hits_by_video)
        detections = self._count(everything.video)
        instances = self._count(matcher.truth.video)
        instances[instances == 0] = np.nan
        return {
            "f1": 200 * hits / (instances + detections),
            "precision": 100 * hits / detections.clip(min=1),
            "recall": 100 * hits / instances,
            "detections_per_instance": detections / instances,
        }

    def delay_s(self, matcher: Matcher, percentile: float | None) -> Floats:
        """A percentile of the hits' delays, or without one, their mean."""
        hits = matcher.match(DELAY_TIOU)
        delays_s = matcher.delays_s(hits)
        columns = self._columns(matcher.truth.video[hits.instance].tolist())
        values = np.full(len(self._weights), np.nan)
        for draw, weights in enumerate(self._weights):
            drawn_s = delays_s.repeat(weights[columns].astype(int))
            if drawn_s.size:
                values[draw] = drawn_s.mean() if percentile is None else np.percentile(drawn_s, percentile)
        return values

    def _count(self, video_of_each: Names) -> Floats:
        counts = Counter(video_of_each)
        return self._weights_of(list(counts)) @ np.array(list(counts.values()), float)

    def _weights_of(self, videos: Sequence[str]) -> Floats:
        """(draws, videos)."""
        return self._weights[:, self._columns(videos)]

    def _columns(self, videos: Sequence[str]) -> list[int]:
        return [self._column_of.get(video, len(self._column_of)) for video in videos]
