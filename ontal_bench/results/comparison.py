"""Bootstrap intervals of a result, and its paired comparison with another."""

from typing import Any

import numpy as np

from ontal_bench.files.segments import Floats
from ontal_bench.results.scoring import Scored, Scorer, is_online, ranking_map


def add_intervals(scorer: Scorer, ours: Scored, other: Scored | None, resamples: int, seed: int) -> None:
    """Add `bootstrap` to our result and, if there is another, `comparison`."""
    our_draws = scorer.resample(ours, resamples, seed)
    intervals = {name: _interval(draws) for name, draws in our_draws.items()}
    ours.result["bootstrap"] = {"resamples": resamples, "seed": seed, **intervals}
    if other is None:
        return

    differences = {"average_map": ours.result["average_map"] - other.result["average_map"]}
    if is_online(ours.result) == is_online(other.result):  # otherwise the two are ranked by different scores
        differences["ranking_map"] = ranking_map(ours.result) - ranking_map(other.result)
    other_draws = scorer.resample(other, resamples, seed)
    comparison: dict[str, Any] = {"other": other.result}
    for name, difference in differences.items():
        comparison[name] = _paired_test(difference, our_draws[name] - other_draws[name])
    ours.result["comparison"] = comparison


def _paired_test(difference: float, draws: Floats) -> dict[str, Any]:
    """The p-value is two-sided: twice the share of the drawn differences that lie on the rarer side of 0."""
    draws = draws[~np.isnan(draws)]
    against = int(min((draws <= 0).sum(), (draws >= 0).sum()))
    p_value = min(1.0, 2 * (against + 1) / (len(draws) + 1))
    return {"difference": difference, "interval": _interval(draws), "p_value": p_value}


def _interval(draws: Floats) -> list[float] | None:
    if np.isnan(draws).all():
        return None
    return np.nanpercentile(draws, [2.5, 97.5]).tolist()
