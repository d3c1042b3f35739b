"""Bringing rows onto the same folds, ground truth and rules, or refusing them."""

from dataclasses import replace
from pathlib import Path

from ontal_bench.errors import UserError, some
from ontal_bench.experiments.finished import stored_scorer
from ontal_bench.results.protocols import protocol_of_result
from ontal_bench.results.records import KeptResult
from ontal_bench.results.scoring import Scorer
from ontal_bench.tables.comparing.rows import Row, Trial

DEVELOPMENT_FOLD = 1


def aligned(rows: list[Row], without_fold_1: bool, warnings: list[str]) -> list[Row]:
    """The rows on the folds that all have. Each row's trials then are a whole grid, by seed and within it by fold."""
    for row in rows[1:]:
        _require_same_rules(rows[0], row)
    folds = set.intersection(*(row.folds for row in rows))
    if not folds:
        listed = some(f"{row.folder} has {_describe_part(row)}" for row in rows)
        raise UserError(f"These rows have no fold in common: {listed}. Run them on the same fold.")
    if without_fold_1:
        folds.discard(DEVELOPMENT_FOLD)
        if not folds:
            raise UserError("Fold 1 is the only one that all rows have. Leave out --without-fold-1, or run the others.")

    for row in rows:
        unshared = row.folds - folds - ({DEVELOPMENT_FOLD} if without_fold_1 else set())
        if unshared:
            warnings.append(f"{row.folder}: {describe_folds(unshared)} left out, since another row lacks them.")
    rows = [_whole_grid(row, folds, warnings) for row in rows]
    _require_same_truth(rows)
    return rows


def fold_scorers(rows: list[Row], dataset: str | None, data_root: Path | None) -> dict[int | None, Scorer]:
    """The ground truth comes from a run's folder. Only a comparison without any run needs the dataset."""
    trials = [trial for row in rows for trial in row.trials]
    scorers = {}
    for trial in sorted(trials, key=lambda trial: not trial.has_annotations):
        fold = trial.result.fold
        if fold not in scorers:
            scorers[fold] = _scorer(trial, dataset, data_root)
    return scorers


def describe_folds(folds: set[int | None]) -> str:
    numbers = sorted(fold for fold in folds if fold is not None)
    return f"{'fold' if len(numbers) == 1 else 'folds'} {some(numbers, 20)}"


def _describe_part(row: Row) -> str:
    return f"the {row.first.split} split" if None in row.folds else describe_folds(row.folds)


def _rules(result: KeptResult) -> dict[str, object]:
    """The protocol's version is not among them: results of an earlier one are scored again."""
    return {
        "split": result.split,
        "protocol": result.protocol.name,
        "tIoU thresholds": result.tiou,
        "ranking deadline": result.protocol.ranking_deadline_s,
    }


def _require_same_rules(base: Row, row: Row) -> None:
    ours = _rules(row.first)
    for name, value in _rules(base.first).items():
        if ours[name] != value:
            raise UserError(
                f"{row.folder} ({row.first.dataset}) cannot be compared with {base.folder} ({base.first.dataset}): "
                f"they differ in {name}, {ours[name]} against {value}. Compare runs that were scored alike."
            )


def _whole_grid(row: Row, folds: set[int | None], warnings: list[str]) -> Row:
    """Without seeds that lack a fold. They would give the other folds more weight than these have in other rows."""
    trial_at = {(trial.seed, trial.result.fold): trial for trial in row.trials if trial.result.fold in folds}
    seeds = sorted({seed for seed, _ in trial_at}, key=lambda seed: seed or 0)
    whole = [seed for seed in seeds if all((seed, fold) in trial_at for fold in folds)]
    if not whole:
        raise UserError(f"{row.folder}: no seed has all of {describe_folds(folds)}. Finish the run, or name one fold.")
    if whole != seeds:
        partial = some(seed for seed in seeds if seed not in whole)
        warnings.append(f"{row.folder}: seeds that lack some of {describe_folds(folds)} are left out: {partial}.")
    in_order = sorted(folds, key=lambda fold: fold or 0)
    return replace(row, trials=[trial_at[seed, fold] for seed in whole for fold in in_order])


def _require_same_truth(rows: list[Row]) -> None:
    base_of = {trial.result.fold: trial.result for trial in rows[0].trials}
    for row in rows:
        for trial in row.trials:
            ours = trial.result
            base = base_of[ours.fold]
            if (ours.annotations_hash, ours.counts.videos) != (base.annotations_hash, base.counts.videos):
                raise UserError(
                    f"{row.folder} and {rows[0].folder} were scored on different ground truth: {_describe_truth(ours)} "
                    f"against {_describe_truth(base)}. Compare runs on the same videos and annotations."
                )


def _describe_truth(result: KeptResult) -> str:
    counts = result.counts
    return f"{result.dataset} ({counts.videos} videos, {counts.instances} instances, {result.annotations_hash[:8]})"


def _scorer(trial: Trial, dataset: str | None, data_root: Path | None) -> Scorer:
    result = trial.result
    if trial.has_annotations:
        scorer = stored_scorer(trial.predictions.parent, result)
    else:
        from ontal_bench.datasets.catalog import find_dataset
        from ontal_bench.datasets.splits import load_test_annotations

        definition = find_dataset(dataset or result.dataset)
        scorer = Scorer(load_test_annotations(definition, result.fold, data_root), protocol_of_result(result))
    if scorer.annotations_hash != result.annotations_hash:
        raise UserError(
            f"{scorer.annotations.path} is not the ground truth that {trial.predictions} was scored on. "
            "Restore it, or run the method again."
        )
    return scorer
