"""Bootstrap intervals of a result, and its paired comparison with another."""

import numpy as np

from ontal_bench.files.segments import Floats
from ontal_bench.results.records import Bootstrap, Comparison, Evaluation, PairedTest
from ontal_bench.results.scoring import Scored, Scorer


def with_intervals(
    scorer: Scorer, ours: Scored[Evaluation], other: Scored[Evaluation] | None, resamples: int, seed: int
) -> Evaluation:
    """Our result with its `bootstrap` and, if there is another, its `comparison`."""
    our_draws = scorer.resample(ours, resamples, seed)
    bootstrap = Bootstrap(
        resamples=resamples,
        seed=seed,
        average_map=_interval(our_draws["average_map"]),
        ranking_map=_interval(our_draws["ranking_map"]),
    )
    result = ours.result.updated(bootstrap=bootstrap)
    if other is None:
        return result

    differences = {"average_map": result.average_map - other.result.average_map}
    if result.is_online == other.result.is_online:  # otherwise the two are ranked by different scores
        differences["ranking_map"] = result.ranking_map - other.result.ranking_map
    other_draws = scorer.resample(other, resamples, seed)
    tests = {name: _paired_test(value, our_draws[name] - other_draws[name]) for name, value in differences.items()}
    return result.updated(comparison=Comparison(other=other.result, **tests))


def _paired_test(difference: float, draws: Floats) -> PairedTest:
    """The p-value is two-sided: twice the share of the drawn differences that lie on the rarer side of 0."""
    draws = draws[~np.isnan(draws)]
    against = int(min((draws <= 0).sum(), (draws >= 0).sum()))
    p_value = min(1.0, 2 * (against + 1) / (len(draws) + 1))
    return PairedTest(difference=difference, interval=_interval(draws), p_value=p_value)


def _interval(draws: Floats) -> list[float] | None:
    if np.isnan(draws).all():
        return None
    return np.nanpercentile(draws, [2.5, 97.5]).tolist()
