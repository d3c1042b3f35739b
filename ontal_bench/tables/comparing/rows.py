"""The rows of a comparison, from run folders and from a leaderboard."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from ontal_bench.errors import UserError, some
from ontal_bench.experiments.finished import PREDICTIONS_FILE, Series, find_series
from ontal_bench.experiments.naming import describe_settings, differing_settings, told_apart
from ontal_bench.registry.catalog import listings
from ontal_bench.results import store
from ontal_bench.results.records import KeptResult, RunResult
from ontal_bench.storage import flatten

Origin = Literal["run", "leaderboard", "leaderboard, stale", "leaderboard, unchecked", "submitted"]


@dataclass(frozen=True)
class Trial:
    """One fold and seed of a row."""

    result: KeptResult
    predictions: Path
    has_annotations: bool = False  # beside its predictions; a leaderboard keeps none

    @property
    def seed(self) -> int | None:
        return self.result.seed if isinstance(self.result, RunResult) else None


@dataclass(frozen=True)
class Row:
    folder: Path
    origin: Origin
    trials: list[Trial]
    source_code: str | None = None

    @property
    def first(self) -> KeptResult:
        return self.trials[0].result

    @property
    def folds(self) -> set[int | None]:
        return {trial.result.fold for trial in self.trials}

    @property
    def seeds(self) -> list[int | None]:
        return list(dict.fromkeys(trial.seed for trial in self.trials))


def folder_rows(path: Path, variants: bool, warnings: list[str]) -> list[Row]:
    """A row for each run folder at or under `path`. With `variants`, also one for each of their other settings."""
    if any(path.glob("*.json.xz")):
        return [_kept_row(list(store.results_in(path)))]
    rows = []
    for folder, (main, *others) in find_series(path).items():
        rows.append(_run_row(folder, main))
        if variants:
            rows += [_run_row(series.first.folder, series) for series in others]
        elif others:
            warnings.append(
                f"{folder} also holds results with other settings or data, which are left out: "
                f"{some((series.first.folder for series in others), 3)}. Name one, or add --variants."
            )
    return rows


def leaderboard_row(name: str, dataset: str, preset: str | None, leaderboards: Path) -> Row:
    """`name` is a method, a method with its changes as in its folder's name, or a submission.

    `PRESET/` may come first. Otherwise, of several presets `preset` is taken.
    """
    results = leaderboards / "results" / dataset
    folders = [folder for folder in sorted(results.glob("*/*")) if any(folder.glob("*seed-*.json"))]
    named = [folder for folder in folders if name in (folder.name, f"{folder.parent.name}/{folder.name}")]
    named = [folder for folder in named if folder.parent.name == preset] or named
    if len(named) > 1:
        choices = some(f"{folder.parent.name}/{name}" for folder in named)
        raise UserError(f"The leaderboard of {dataset} has {name} with several presets. Choose from: {choices}.")
    if named:
        return _kept_row(list(store.results_in(named[0])))

    submitted = defaultdict(list)
    for path, result in store.results_in(leaderboards / "submitted" / dataset):
        submitted[result.method].append((path, result))
    if name in submitted:
        return _kept_row(submitted[name])
    methods = sorted({folder.name for folder in folders if "+" not in folder.name} | set(submitted))
    raise UserError(
        f"{name} is neither a folder nor a method on the leaderboard of {dataset} in {leaderboards}, "
        f"which has: {some(methods, 40) or 'no results'}."
    )


def row_names(rows: list[Row]) -> list[str]:
    """What tells each row from the others: its method and preset, its settings, or failing those, its folder."""
    has_methods = len({row.first.method for row in rows}) > 1
    has_presets = len({row.first.preset for row in rows} - {None}) > 1
    has_kept_rows = any(row.origin != "run" for row in rows)

    names = []
    for row, settings in zip(rows, _telling_settings(rows), strict=True):
        first = row.first
        preset = first.preset if has_presets else None
        if row.origin == "submitted":
            parts = [first.method, preset, "(submitted)"]
        elif row.origin != "run":
            parts = [row.folder.name, preset, f"({row.origin})"]
        elif settings:
            parts = [first.method if has_methods else None, preset, describe_settings(settings)]
        else:
            parts = [first.method, preset, "(modified)" if has_kept_rows and first.modified else None]
        names.append(" ".join(filter(None, parts)))
    names = told_apart(names, [f"in {row.folder}" for row in rows])
    return told_apart(names, [f"(row {number})" for number in range(1, len(rows) + 1)])


def _telling_settings(rows: list[Row]) -> list[dict[str, Any]]:
    """The first row of a method and preset has all that differs among its rows, and the others how they leave it."""
    results = {
        index: row.first
        for index, row in enumerate(rows)
        if isinstance(row.first, RunResult) and row.origin in ("run", "leaderboard")
    }
    telling: list[dict[str, Any]] = [{} for _ in rows]
    first_of: dict[tuple[str, str], dict[str, Any]] = {}
    for (index, result), settings in zip(results.items(), differing_settings(list(results.values())), strict=True):
        first = first_of.setdefault((result.method, result.preset), settings)
        telling[index] = {key: value for key, value in settings.items() if value != first[key]} or settings
    return telling


def _run_row(folder: Path, series: Series) -> Row:
    trials = [Trial(member.result, member.folder / PREDICTIONS_FILE, has_annotations=True) for member in series.members]
    return Row(folder, "run", trials, series.first.source_code)


def _kept_row(kept: list[tuple[Path, KeptResult]]) -> Row:
    """From the results in one method's folder of a leaderboard."""
    if not kept:
        raise UserError("A leaderboard's folder has predictions without their results. Add them again.")
    folder = kept[0][0].parent
    if not all(store.predictions_path(path).exists() for path, _ in kept):
        raise UserError(
            f"{folder} lacks the predictions of its results. An installed copy has no room for them all. "
            "Run this in a clone of ontal-bench, or name a clone's folder with --leaderboards."
        )
    runs = [result for _, result in kept if isinstance(result, RunResult)]
    if len({result.config_hash for result in runs}) > 1:
        raise UserError(
            f"{folder} holds results of several versions of its preset, which cannot be averaged. "
            "Bring them up to date with `ontal-bench reproduce`."
        )
    trials = [Trial(result, store.predictions_path(path)) for path, result in kept]
    return Row(folder, _freshness(runs[0], folder.name) if runs else "submitted", trials)


def _freshness(result: RunResult, variant_name: str) -> Origin:
    """Stale if today's preset, with the changes that the folder's name lists, is not the result's config."""
    from ontal_bench.tables.plans import variant_of  # it imports the method, and with it torch

    if result.method not in {listing.name for listing in listings()}:
        return "leaderboard, unchecked"
    changes = {key: value for key, value in flatten(result.config).items() if f"+{key}=" in variant_name}
    try:
        variant = variant_of(result.method, result.preset, result.dataset, changes)
    except UserError:  # the preset or a setting is gone
        return "leaderboard, stale"
    return "leaderboard" if variant.is_config_of(result) else "leaderboard, stale"
