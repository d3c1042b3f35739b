"""From the names of rows to their means and the tests of their differences."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ontal_bench.errors import UserError
from ontal_bench.files.predictions import read_predictions
from ontal_bench.files.segments import Floats, is_in
from ontal_bench.metrics.deadline_curve import budgeted_curve, deadline_grid
from ontal_bench.metrics.reweighting import VideoDraws
from ontal_bench.metrics.significance import Sample, paired_test
from ontal_bench.results import store
from ontal_bench.results.records import RunResult
from ontal_bench.results.scoring import Scorer
from ontal_bench.storage import PathLike
from ontal_bench.tables.comparing.alignment import aligned, fold_scorers
from ontal_bench.tables.comparing.measures import RANKING, Measure
from ontal_bench.tables.comparing.presentation import (
    ComparedRow,
    Comparison,
    Curve,
    check_plot_path,
    notes,
    plot_curves,
)
from ontal_bench.tables.comparing.rows import Row, folder_rows, leaderboard_row, row_names
from ontal_bench.tables.uncertainty import training_of

MAX_ROWS = 200
DRAWS = 1000


def compare(
    runs: Sequence[PathLike],
    metric: str | None = None,
    *,
    variants: bool = False,
    without_fold_1: bool = False,
    plot: PathLike | None = None,
    dataset: str | None = None,
    leaderboards: PathLike | None = None,
    data_root: PathLike | None = None,
) -> dict[str, Any]:
    """Compare run folders and leaderboard methods with the first of them. See docs/comparing.md.

    Returns what `ontal-bench compare --json` prints. `metric` is a key of a result, and by default the ranking score.
    `plot` names a .pdf or .svg file for accuracy against deadline. Bad input raises `UserError`.
    """
    if plot is not None:
        check_plot_path(Path(plot))
    warnings: list[str] = []
    arguments = [runs] if isinstance(runs, str | os.PathLike) else runs
    rows = _find_rows(arguments, variants, dataset, leaderboards, warnings)
    rows = aligned(rows, without_fold_1, warnings)
    names = row_names(rows)

    scorers = fold_scorers(rows, dataset, None if data_root is None else Path(data_root))
    videos = sorted({video for scorer in scorers.values() for video in scorer.annotations.videos})
    deadlines_s = None
    if plot is not None:
        late_delays_s = [trial.result.p95_delay_s for row in rows for trial in row.trials]
        deadlines_s = deadline_grid(rows[0].first.protocol.ranking_deadline_s, late_delays_s)
    measure = _choose_measure(metric, rows, warnings)
    bench = _Bench(scorers, measure, VideoDraws(videos, DRAWS), deadlines_s)
    samples, curves = zip(*(bench.measure_row(row, warnings) for row in rows), strict=True)

    compared: list[ComparedRow] = []
    for row, name, sample in zip(rows, names, samples, strict=True):
        test = None
        if compared:
            test = paired_test(sample, samples[0], len(videos), _share_weights(row, rows[0]))
        compared.append(ComparedRow.of(row, name, sample, test))

    first = rows[0].first
    comparison = Comparison(
        metric=metric or (RANKING if measure == Measure.chosen(RANKING, first) else measure.key),
        metric_name=measure.name,
        dataset=first.dataset,
        synthetic=first.synthetic,
        split=first.split,
        folds=sorted(fold for fold in scorers if fold is not None),
        includes_fold_1=1 in scorers,
        videos=len(videos),
        rows=compared,
        notes=notes(compared, set(scorers), len(videos)),
        warnings=list(dict.fromkeys(warnings)),
    )
    if plot is not None and deadlines_s is not None:
        lines = [Curve(name, row.first.is_online, curve) for name, row, curve in zip(names, rows, curves, strict=True)]
        plot_curves(lines, deadlines_s, comparison.subject, Path(plot))
    return comparison.to_json()


def _find_rows(
    arguments: Sequence[PathLike],
    variants: bool,
    dataset: str | None,
    leaderboards: PathLike | None,
    warnings: list[str],
) -> list[Row]:
    """An argument that is no path names a method on the leaderboard of the runs' dataset."""
    paths = list(map(Path, arguments))
    rows_of = {path: folder_rows(path, variants, warnings) for path in dict.fromkeys(paths) if path.exists()}
    first = next((rows[0].first for rows in rows_of.values()), None)
    board_dataset = None if first is None else first.dataset
    if dataset is not None:
        from ontal_bench.datasets.catalog import find_dataset

        board_dataset = find_dataset(dataset).name
    board = store.default_folder(writing=False) if leaderboards is None else Path(leaderboards)

    rows = []
    for argument, path in zip(arguments, paths, strict=True):
        if path in rows_of:
            rows += rows_of[path]
        elif board_dataset is None:
            raise UserError(f"{argument} is not a folder. If it is a method on a leaderboard, add --dataset.")
        else:
            preset = None if first is None else first.preset
            rows.append(leaderboard_row(os.fspath(argument), board_dataset, preset, board))
    if not 1 <= len(rows) <= MAX_ROWS:
        raise UserError(f"A comparison takes 1 to {MAX_ROWS} rows, and these are {len(rows)}.")
    return rows


def _choose_measure(metric: str | None, rows: list[Row], warnings: list[str]) -> Measure:
    offline = [row for row in rows if not row.first.is_online]
    is_mixed = 0 < len(offline) < len(rows)
    if is_mixed and metric == RANKING:
        raise UserError(
            f"{offline[0].folder} is offline, so it is ranked by another score than the online rows. "
            "Use --metric budgeted_map, which all of them have."
        )
    if is_mixed and metric is None:
        warnings.append(f"{offline[0].folder} is offline, so all rows are compared without a deadline.")
        return Measure("budgeted_map")
    return Measure.chosen(metric or RANKING, rows[0].first)


@dataclass(frozen=True)
class _Bench:
    """What every row is measured with."""

    scorers: dict[int | None, Scorer]  # by fold
    measure: Measure
    video_draws: VideoDraws
    deadlines_s: Floats | None  # of the plot

    def measure_row(self, row: Row, warnings: list[str]) -> tuple[Sample, Floats]:
        """The row's sample, and each trial's budgeted mAP within each deadline, (trials, deadlines)."""
        scores = []
        draws = []
        curves = []
        was_rescored = False
        for trial in row.trials:
            scorer = self.scorers[trial.result.fold]
            detections = read_predictions(trial.predictions)
            detections = detections.take(~is_in(detections.video, scorer.protocol.excluded_videos))
            scored = scorer.score(detections, trial.predictions)
            result = trial.result
            about_the_run = [warning for warning in result.warnings if warning not in scored.result.warnings]
            warnings += [*scorer.warnings, *(f"{row.folder}: {warning}" for warning in about_the_run)]
            if result.protocol.version != scorer.protocol.version:
                result = result.updated(**scored.result.to_json())
                was_rescored = True

            scores.append(self.measure.value(result, trial.predictions.parent))
            draws.append(self.measure.draws(self.video_draws, scored.matcher, detections, result.tiou))
            if self.deadlines_s is not None and result.is_online:
                curves.append(budgeted_curve(scored.matcher, result.tiou, self.deadlines_s))
            elif self.deadlines_s is not None:
                curves.append(np.full(len(self.deadlines_s), scored.result.budgeted_map or 0.0))
        if was_rescored:
            warnings.append(
                f"{row.folder} is from another version of the protocol, and was scored again under today's."
            )

        grid = (len(row.seeds), len(row.folds))
        seed_draws = None if draws[0] is None else _mean_over_folds(np.array(draws).reshape(*grid, -1))
        return Sample(np.reshape(scores, grid), seed_draws), np.array(curves)


def _mean_over_folds(draws: Floats) -> Floats:
    """From (seeds, folds, draws). Where a draw has no video of a fold, the fold counts with its usual score."""
    is_scored = ~np.isnan(draws)
    usual = np.nansum(draws, axis=2, keepdims=True) / is_scored.sum(axis=2, keepdims=True).clip(min=1)
    means = np.where(is_scored, draws, usual).mean(axis=1)
    return np.where(is_scored.any(axis=1), means, math.nan)


def _share_weights(row: Row, base: Row) -> bool:
    """Whether each seed of the two has the same training, so that they differ only in decoding."""
    ours = row.first
    theirs = base.first
    if not isinstance(ours, RunResult) or not isinstance(theirs, RunResult):
        return False
    if row.seeds != base.seeds or row.source_code != base.source_code:
        return False
    return training_of(ours) == training_of(theirs)
