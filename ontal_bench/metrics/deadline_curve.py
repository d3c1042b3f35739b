"""Accuracy as a function of the deadline, for plots."""

from collections.abc import Iterable, Sequence

import numpy as np

from ontal_bench.files.segments import Floats
from ontal_bench.metrics.matching import Matcher
from ontal_bench.metrics.precision import average_precisions

POINTS = 13


def deadline_grid(ranking_deadline_s: float, late_delays_s: Iterable[float | None]) -> Floats:
    """From 0 to past both the ranking deadline and the given delays. It is densest near 0, where curves are steep."""
    latest_s = max([ranking_deadline_s, *(delay_s for delay_s in late_delays_s if delay_s is not None)])
    last_s = 1.2 * latest_s or 1.0
    return np.union1d(last_s * np.linspace(0, 1, POINTS) ** 2, [ranking_deadline_s])


def budgeted_curve(matcher: Matcher, tious: Sequence[float], deadlines_s: Floats) -> Floats:
    """Budgeted mAP within each deadline."""
    return np.array([average_precisions(matcher, tious, deadline_s).budgeted.mean() for deadline_s in deadlines_s])
