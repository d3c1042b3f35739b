"""All the scores of one set of detections. docs/scoring.md defines them."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

import numpy as np

from ontal_bench.files.segments import Detections, Floats
from ontal_bench.metrics.f1 import hungarian_hits
from ontal_bench.metrics.matching import Matcher
from ontal_bench.metrics.precision import average_precisions
from ontal_bench.metrics.steps import StepMeans

DELAY_TIOU = 0.5


class Means(StepMeans):
    """The scores that are averaged over folds and seeds. mAP, F1, precision and recall are in percent.

    Those with a deadline or a delay are None without emission times.
    """

    average_map: float
    map: list[float]  # at each tIoU threshold
    map_within: dict[str, float] | None  # by `deadline_key`
    budgeted_map: float | None = None  # version 1 of the protocols had no budget
    budgeted_map_within: dict[str, float] | None = None
    mean_delay_s: float | None
    median_delay_s: float | None
    p95_delay_s: float | None
    f1: float
    precision: float
    recall: float
    detections_per_instance: float

    def __getitem__(self, key: str) -> Any:
        """A score by its name."""
        return getattr(self, key)

    @property
    def is_online(self) -> bool:
        """Whether the detections had emission times."""
        return self.map_within is not None

    @property
    def has_budget(self) -> bool:
        return self.budgeted_map is not None


class Scores(Means):
    tiou: list[float]
    ap_per_class: dict[str, list[float]]  # at each tIoU threshold


def score(matcher: Matcher, everything: Detections, tious: Sequence[float], deadlines_s: Sequence[float]) -> Scores:
    """`everything` includes the detections whose label has no instance: F1 ignores labels, so it counts them."""
    precisions = average_precisions(matcher, tious)
    hits = hungarian_hits(matcher.truth, everything)
    instances = len(matcher.truth)
    detections = len(everything)

    within = None
    budgeted_within = None
    delays_s = np.zeros(0)
    if matcher.detections.emitted_s is not None:
        within, budgeted_within = _maps_by_deadline(matcher, tious, deadlines_s)
        delays_s = matcher.delays_s(matcher.match(DELAY_TIOU))

    return Scores(
        average_map=_average_map(precisions.plain),
        map=[fmean(per_class) for per_class in precisions.plain],
        tiou=list(tious),
        map_within=within,
        budgeted_map=_average_map(precisions.budgeted),
        budgeted_map_within=budgeted_within,
        mean_delay_s=fmean(delays_s) if delays_s.size else None,
        median_delay_s=_percentile(delays_s, 50),
        p95_delay_s=_percentile(delays_s, 95),
        f1=200 * hits / (instances + detections),
        precision=100 * hits / max(detections, 1),
        recall=100 * hits / instances,
        detections_per_instance=detections / instances,
        ap_per_class=dict(zip(matcher.classes, precisions.plain.T.tolist(), strict=True)),
    )


def map_within(matcher: Matcher, tious: Sequence[float], deadline_s: float) -> float:
    """Average mAP within any one deadline, without the budget."""
    return _average_map(average_precisions(matcher, tious, deadline_s).plain)


def deadline_key(deadline_s: float) -> str:
    """How `map_within` and `budgeted_map_within` name a deadline."""
    return f"{deadline_s:g}"


def _maps_by_deadline(
    matcher: Matcher, tious: Sequence[float], deadlines_s: Sequence[float]
) -> tuple[dict[str, float], dict[str, float]]:
    """Without the budget, and with it."""
    plain = {}
    budgeted = {}
    for deadline_s in deadlines_s:
        precisions = average_precisions(matcher, tious, deadline_s)
        plain[deadline_key(deadline_s)] = _average_map(precisions.plain)
        budgeted[deadline_key(deadline_s)] = _average_map(precisions.budgeted)
    return plain, budgeted


def _percentile(values: Floats, percent: float) -> float | None:
    return float(np.percentile(values, percent)) if values.size else None


def _average_map(precisions: Floats) -> float:
    """From (thresholds, classes)."""
    return fmean(fmean(per_class) for per_class in precisions)
