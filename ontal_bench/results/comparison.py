"""Bootstrap intervals of a result, and its paired comparison with another."""

from typing import Any

import numpy as np

from ontal_bench.files.segments import Floats
from ontal_bench.results.scoring import Scored, Scorer, ranking_map


def add_intervals(scorer: Scorer, ours: Scored, other: Scored | None, resamples: int, seed: int) -> None:
    draws = scorer.resample(ours, resamples, seed)
    intervals = {name: _interval(values) for name, values in draws.items()}
    ours.result["bootstrap"] = {"resamples": resamples, "seed": seed, **intervals}
    if other is not None:
        ours.result["comparison"] = _comparison(ours, draws, other, scorer.resample(other, resamples, seed))


def _comparison(
    ours: Scored, our_draws: dict[str, Floats], other: Scored, other_draws: dict[str, Floats]
) -> dict[str, Any]:
    comparison: dict[str, Any] = {"other": other.result}
    for name in sorted(our_draws.keys() & other_draws.keys()):
        ours_map, other_map = (
            r["average_map"] if name == "average_map" else ranking_map(r) for r in (ours.result, other.result)
        )
        differences = our_draws[name] - other_draws[name]
        differences = differences[~np.isnan(differences)]
        against = min((differences <= 0).sum(), (differences >= 0).sum())
        comparison[name] = {
            "difference": ours_map - other_map,
            "interval": _interval(differences),
            "p_value": min(1.0, 2 * (int(against) + 1) / (len(differences) + 1)),
        }
    return comparison


def _interval(draws: Floats) -> list[float] | None:
    return None if np.isnan(draws).all() else np.nanpercentile(draws, [2.5, 97.5]).tolist()
