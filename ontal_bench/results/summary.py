"""Means over the folds and seeds of a run."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

SHARED = ("format_version", "method", "preset", "dataset", "synthetic", "split", "tiou", "protocol")
AVERAGED = (
    "average_map",
    "map",
    "map_within",
    "budgeted_map",
    "budgeted_map_within",
    "mean_delay_s",
    "median_delay_s",
    "p95_delay_s",
    "f1",
    "precision",
    "recall",
    "detections_per_instance",
)


def summarize(results: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """`folds` lists each fold and seed. `without_fold_1` leaves out the fold that presets are tuned on."""
    held_out = [result for result in results if result["fold"] not in (None, 1)]
    warnings = [warning for result in results for warning in result["warnings"]]
    return {
        **{key: results[0][key] for key in SHARED},
        "modified": any(result["modified"] for result in results),
        **_means(results),
        "without_fold_1": _means(held_out) if held_out else None,
        "warnings": list(dict.fromkeys(warnings)),
        "folds": list(results),
    }


def _means(results: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """A score is None if any result is from before it was introduced."""
    means = dict.fromkeys(AVERAGED)
    for key in AVERAGED:
        if all(key in result for result in results):
            means[key] = _mean([result[key] for result in results])
    return means


def _mean(values: Sequence[Any]) -> Any:
    """Item by item for lists and objects. A fold without a value, such as a delay, is passed over."""
    values = [value for value in values if value is not None]
    if not values:
        return None
    if isinstance(values[0], dict):
        return {key: _mean([value[key] for value in values]) for key in values[0]}
    if isinstance(values[0], list):
        return [_mean(column) for column in zip(*values, strict=True)]
    return fmean(values)
