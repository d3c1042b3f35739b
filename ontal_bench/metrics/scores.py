"""All the scores of one set of detections. docs/scoring.md defines them."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

import numpy as np

from ontal_bench.files.segments import Detections, Floats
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
    precisions = average_precisions(matcher, tious)
    hits = hungarian_hits(matcher.truth, everything)
    instances = len(matcher.truth)
    detections = len(everything)
    scores: dict[str, Any] = {
        "average_map": _average_map(precisions.plain),
        "map": [fmean(per_class) for per_class in precisions.plain],
        "tiou": list(tious),
        "map_within": None,
        "budgeted_map": _average_map(precisions.budgeted),
        "budgeted_map_within": None,
        "mean_delay_s": None,
        "median_delay_s": None,
        "p95_delay_s": None,
        "f1": 200 * hits / (instances + detections),
        "precision": 100 * hits / max(detections, 1),
        "recall": 100 * hits / instances,
        "detections_per_instance": detections / instances,
        "ap_per_class": dict(zip(matcher.classes, precisions.plain.T.tolist(), strict=True)),
    }
    if matcher.detections.emitted_s is not None:
        scores |= _scores_by_deadline(matcher, tious, deadlines_s)
        scores |= _delays(matcher)
    return scores


def map_within(matcher: Matcher, tious: Sequence[float], deadline_s: float) -> float:
    """Average mAP within any one deadline, without the budget."""
    return _average_map(average_precisions(matcher, tious, deadline_s).plain)


def deadline_key(deadline_s: float) -> str:
    """How `map_within` and `budgeted_map_within` name a deadline."""
    return f"{deadline_s:g}"


def _scores_by_deadline(matcher: Matcher, tious: Sequence[float], deadlines_s: Sequence[float]) -> dict[str, Any]:
    plain = {}
    budgeted = {}
    for deadline_s in deadlines_s:
        precisions = average_precisions(matcher, tious, deadline_s)
        plain[deadline_key(deadline_s)] = _average_map(precisions.plain)
        budgeted[deadline_key(deadline_s)] = _average_map(precisions.budgeted)
    return {"map_within": plain, "budgeted_map_within": budgeted}


def _delays(matcher: Matcher) -> dict[str, float]:
    delays_s = matcher.delays_s(matcher.match(DELAY_TIOU))
    if not delays_s.size:
        return {}
    median_s, p95_s = np.percentile(delays_s, [50, 95]).tolist()
    return {"mean_delay_s": fmean(delays_s), "median_delay_s": median_s, "p95_delay_s": p95_s}


def _average_map(precisions: Floats) -> float:
    """From (thresholds, classes)."""
    return fmean(fmean(per_class) for per_class in precisions)
