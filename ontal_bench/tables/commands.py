"""The Python functions behind `ontal-bench reproduce` and `ontal-bench leaderboard`."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from ontal_bench.errors import UserError
from ontal_bench.hardware import choose_device, choose_dtype
from ontal_bench.results.store import default_folder
from ontal_bench.storage import PathLike
from ontal_bench.tables.estimate import Estimator
from ontal_bench.tables.leaderboard import regenerate
from ontal_bench.tables.paper_tables import paper_table
from ontal_bench.tables.plans import load_table, plan, table_names
from ontal_bench.tables.reproduce import Reproduction, Work
from ontal_bench.tables.rescoring import rescore_folder


def reproduce(
    tables: PathLike | Sequence[PathLike],
    dataset: PathLike | None = None,
    *,
    preset: str | None = None,
    fold: int | None = None,
    dry_run: bool = False,
    workers: int = 1,
    slurm: dict[str, Any] | None = None,
    device: str = "auto",
    precision: str = "fp32",
    data_root: PathLike | None = None,
    out: PathLike = "runs",
    results: PathLike | None = None,
) -> dict[str, Any]:
    """Do the runs that tables still need. Returns what `ontal-bench reproduce --json` prints.

    `tables` are numbers of the paper's tables, "all", or YAML files. The other arguments are that command's options.
    A method that was registered in a script needs `workers=1`, since other processes do not know it.
    """
    choose_dtype(precision)
    if slurm is None:  # a login node need not have the device
        choose_device(device)
    names = [str(name) for name in tables] if isinstance(tables, list | tuple) else [str(tables)]
    if "all" in names:
        names = [*table_names(), *(name for name in names if name != "all")]
    dataset_name = None if dataset is None else str(dataset)
    plans = [one for name in dict.fromkeys(names) for one in plan(load_table(name), dataset_name, preset, fold)]

    results_folder = Path(results or Path(out) / "results")
    root = None if data_root is None else Path(data_root)
    work = Reproduction(Path(out).resolve(), results_folder.resolve(), device, precision, root)
    groups = work.pending(plans)
    if dry_run:
        return _estimates(groups, work.failures)
    all_runs = [run for one in plans for _, runs in one.rows for run in runs]
    if work.failures and not groups and not any(map(work.finished, all_runs)):  # there is nothing to show
        raise UserError(next(iter(work.failures.values())))
    work.carry_out(groups, workers, slurm)

    timing = partial(work.timing, measure=slurm is None)  # a login node is no place for timings
    return {
        "tables": [vars(paper_table(one, work.finished, timing)) for one in plans],
        "failures": [{"run": str(run), "cause": cause} for run, cause in work.failures.items()],
    }


def _estimates(groups: list[list[Work]], unavailable: dict[Path, str]) -> dict[str, Any]:
    estimator = Estimator()
    trainings: list[dict[str, Any]] = [
        {"runs": [str(work.run.record) for work in group], "seconds": estimator.seconds(group)} for group in groups
    ]
    return {
        "trainings": trainings,
        "seconds": sum(training["seconds"] for training in trainings),
        "unavailable": list(map(str, unavailable)),
        "warnings": list(dict.fromkeys(unavailable.values())),
    }


def leaderboard(
    folder: PathLike | None = None,
    *,
    check: bool = False,
    rescore: bool = False,
    dataset: str | None = None,
    data_root: PathLike | None = None,
) -> dict[str, Any]:
    """Write the pages of a folder of results. Returns what `ontal-bench leaderboard --json` prints."""
    if check and rescore:
        raise UserError("--check writes nothing, and --rescore writes. Choose one.")
    if dataset is not None and not rescore:
        raise UserError("--dataset chooses what --rescore scores. Add --rescore, or leave it out.")
    path = Path(folder or default_folder(writing=not check))
    outcome: dict[str, Any] = {"folder": str(path), "written": not check}
    if rescore:
        outcome |= rescore_folder(path, dataset, None if data_root is None else Path(data_root))
        outcome["warnings"] = _skip_warnings(outcome["skipped"])
    return outcome | {"stale": regenerate(path, check)}


def _skip_warnings(skipped: dict[str, str]) -> list[str]:
    """One for each cause."""
    paths_by_cause: dict[str, list[str]] = {}
    for path, cause in skipped.items():
        paths_by_cause.setdefault(cause, []).append(path)
    return [f"{len(paths)} not rescored, such as {paths[0]}: {cause}" for cause, paths in paths_by_cause.items()]
