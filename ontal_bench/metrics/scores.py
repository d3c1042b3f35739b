"""All the scores of one set of detections. docs/scoring.md defines them."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

import numpy as np

from ontal_bench.files.segments import Detections
from ontal_bench.metrics.f1 import hungarian_hits
from ontal_bench.metrics.matching import Matcher
from ontal_bench.metrics.precision import average_precisions

DELAY_TIOU = 0.5


def score(
    matcher: Matcher, everything: Detections, tious: Sequence[float], deadlines_s: Sequence[float]
) -> dict[str, Any]:
    """mAP, F1, precision and recall are in percent. Online scores are None without emission times.

    `everything` includes the detections whose label has no instance: F1 ignores labels, so it counts them.
    """
    per_class = _per_class(matcher, tious)
    per_tiou = list(map(fmean, per_class))
    hits, instances, detections = (
        hungarian_hits(matcher.truth, everything),
        len(matcher.truth),
        len(everything),
    )
    scores: dict[str, Any] = {
        "average_map": fmean(per_tiou),
        "map": per_tiou,
        "tiou": list(tious),
        **dict.fromkeys(("map_within", "mean_delay_s", "median_delay_s", "p95_delay_s")),
        "f1": 200 * hits / (instances + detections),
        "precision": 100 * hits / max(detections, 1),
        "recall": 100 * hits / instances,
        "detections_per_instance": detections / instances,
        "ap_per_class": dict(zip(matcher.classes, map(list, zip(*per_class, strict=True)), strict=True)),
    }
    if matcher.detections.emitted_s is not None:
        scores["map_within"] = {f"{seconds:g}": map_within(matcher, tious, seconds) for seconds in deadlines_s}
        [(instance, _)] = matcher.match([DELAY_TIOU])
        if (right := np.flatnonzero(instance >= 0)).size:
            delays_s = matcher.delays_s(right, instance[right])
            scores["mean_delay_s"] = fmean(delays_s)
            scores["median_delay_s"], scores["p95_delay_s"] = np.percentile(delays_s, [50, 95]).tolist()
    return scores


def map_within(matcher: Matcher, tious: Sequence[float], deadline_s: float) -> float:
    return fmean(map(fmean, _per_class(matcher, tious, deadline_s)))


def _per_class(matcher: Matcher, tious: Sequence[float], deadline_s: float | None = None) -> list[list[float]]:
    each_video_once = np.ones((1, len(matcher.videos)))
    return average_precisions(matcher, matcher.match(tious, deadline_s), each_video_once)[0].tolist()
