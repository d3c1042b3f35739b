"""`ontal-bench reproduce`."""

from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Exit, Option

from ontal_bench.cli import options, output
from ontal_bench.errors import UserError, unknown
from ontal_bench.progress import note


def reproduce(
    table: Annotated[list[str], Option(metavar="1..7|S1..S3|fig4|all|FILE.yaml", help="Repeatable.")],
    dataset: Annotated[str | None, Option(metavar="NAME|DIR", help="Default: those the table is measured on.")] = None,
    preset: options.Preset = None,
    fold: options.Fold = None,
    dry_run: Annotated[bool, Option("--dry-run", help="List the runs with a cost estimate, and do none.")] = False,
    style: Annotated[str, Option("--format", metavar="markdown|csv|latex")] = "markdown",
    workers: options.Workers = 1,
    slurm: options.Slurm = None,
    device: options.Device = "auto",
    precision: options.Precision = "fp32",
    data_root: options.DataRoot = None,
    out: Annotated[Path, Option(help="For weights and logs.")] = Path("runs"),
    results: Annotated[Path | None, Option(help="For results and their predictions. Default: OUT/results.")] = None,
    as_json: options.Json = False,
) -> None:
    """Run what a table of the paper needs, and print it beside the published one.

    Finished work is skipped. Exits with 1 if some runs failed.
    """
    from ontal_bench.hardware import choose_device, choose_dtype
    from ontal_bench.tables.formats import FORMATS
    from ontal_bench.tables.paper_tables import paper_table
    from ontal_bench.tables.plans import load_table, plan, table_names
    from ontal_bench.tables.reproduce import Reproduction

    if style not in FORMATS:
        raise unknown("format", style, FORMATS)
    choose_dtype(precision)
    if not slurm:  # a login node need not have the device
        choose_device(device)
    names = table_names() if "all" in table else dict.fromkeys(table)
    plans = [one for name in names for one in plan(load_table(name), dataset, preset, fold)]
    work = Reproduction(out.resolve(), (results or out / "results").resolve(), device, precision, data_root)
    groups = work.pending(plans)
    if dry_run:
        output.report(_estimates(groups, work.failures), as_json, _describe_estimates)
        return
    all_runs = [run for one in plans for _, runs in one.rows for run in runs]
    if work.failures and not groups and not any(map(work.finished, all_runs)):  # there is nothing to show
        raise UserError(next(iter(work.failures.values())))
    work.carry_out(groups, workers, options.parse_changes(slurm) if slurm else None)

    timing = partial(work.timing, measure=not slurm)  # a login node is no place for timings
    tables = [paper_table(one, work.finished, timing) for one in plans]
    failures = [{"run": str(run), "cause": cause} for run, cause in work.failures.items()]
    report = {"tables": list(map(vars, tables)), "failures": failures}
    output.report(report, as_json, lambda _: "\n".join(one.render(style) for one in tables))
    for cause in dict.fromkeys(work.failures.values()):
        runs = [run for run in work.failures if work.failures[run] == cause]
        note(f"{len(runs)} failed, such as {runs[0]}: {cause}")
    raise Exit(1 if failures else 0)


def _estimates(groups: list[Any], unavailable: dict[Path, str]) -> dict[str, Any]:
    from ontal_bench.tables.estimate import Estimator

    estimator = Estimator()
    trainings = [
        {"runs": [str(work.run.record) for work in group], "seconds": estimator.seconds(group)} for group in groups
    ]
    return {
        "trainings": trainings,
        "seconds": sum(training["seconds"] for training in trainings),
        "unavailable": list(map(str, unavailable)),
        "warnings": list(dict.fromkeys(unavailable.values())),
    }


def _describe_estimates(plan: dict[str, Any]) -> str:
    rows = [
        (run, "same weights" if index else timedelta(seconds=round(training["seconds"])))
        for training in plan["trainings"]
        for index, run in enumerate(training["runs"])
    ]
    total = f"{len(plan['trainings'])} models to train or reuse: about {timedelta(seconds=round(plan['seconds']))} here"
    return "\n".join([output.table([*rows, *((run, "no data") for run in plan["unavailable"])]), total]).lstrip()
