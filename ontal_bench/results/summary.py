"""Means over the folds and seeds of a run."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

from ontal_bench.metrics.scores import Means
from ontal_bench.results.records import KeptResult, Ranked, Subject

DEVELOPMENT_FOLD = 1  # presets are tuned on it


class Summary(Ranked, Subject):
    """The means of some results, which `folds` lists: one for each fold and seed."""

    without_fold_1: Means | None
    folds: list[KeptResult]

    @property
    def held_out(self) -> "Summary":
        """What rankings use: the summary without the development fold, where there are other folds."""
        return summarize(_held_out(self.folds) or self.folds)


def summarize(results: Sequence[KeptResult]) -> Summary:
    first = results[0]
    held_out = _held_out(results)
    warnings = [warning for result in results for warning in result.warnings]
    summary = Summary(
        format_version=first.format_version,
        method=first.method,
        preset=first.preset,
        dataset=first.dataset,
        synthetic=first.synthetic,
        split=first.split,
        tiou=first.tiou,
        protocol=first.protocol,
        modified=any(result.modified for result in results),
        **_means(results).to_json(),
        without_fold_1=_means(held_out) if held_out else None,
        warnings=list(dict.fromkeys(warnings)),
        folds=list(results),
    )
    return summary.model_copy(update={"ranking_map": summary.ranking_map})


def _held_out(results: Sequence[KeptResult]) -> list[KeptResult]:
    return [result for result in results if result.fold not in (None, DEVELOPMENT_FOLD)]


def _means(results: Sequence[KeptResult]) -> Means:
    """A score is None if any result is from before it was introduced."""
    means = dict.fromkeys(Means.model_fields)
    for name in Means.model_fields:
        if all(name in result.model_fields_set for result in results):
            means[name] = _mean([getattr(result, name) for result in results])
    return Means.model_validate(means)


def _mean(values: Sequence[Any]) -> Any:
    """Item by item for lists and objects. A fold without a value, such as a delay, is passed over."""
    values = [value for value in values if value is not None]
    if not values:
        return None
    if isinstance(values[0], dict):
        shared_keys = [key for key in values[0] if all(key in value for value in values)]
        return {key: _mean([value[key] for value in values]) for key in shared_keys}
    if isinstance(values[0], list):
        return [_mean(column) for column in zip(*values, strict=True)]
    return fmean(values)
