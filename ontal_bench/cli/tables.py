"""`ontal-bench reproduce`."""

from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any

from typer import Exit, Option

from ontal_bench.cli import options, output
from ontal_bench.cli.slurm import parse_slurm
from ontal_bench.errors import unknown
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
    from ontal_bench.tables import commands
    from ontal_bench.tables.formats import FORMATS
    from ontal_bench.tables.rendering import format_table

    if style not in FORMATS:
        raise unknown("format", style, FORMATS)
    outcome = commands.reproduce(
        table,
        dataset,
        preset=preset,
        fold=fold,
        dry_run=dry_run,
        workers=workers,
        slurm=parse_slurm(slurm),
        device=device,
        precision=precision,
        data_root=data_root,
        out=out,
        results=results,
    )
    if dry_run:
        output.report(outcome, as_json, _describe_estimates)
        return
    output.report(outcome, as_json, lambda _: format_table(outcome, style))
    runs_by_cause: dict[str, list[str]] = {}
    for failure in outcome["failures"]:
        runs_by_cause.setdefault(failure["cause"], []).append(failure["run"])
    for cause, runs in runs_by_cause.items():
        note(f"{len(runs)} failed, such as {runs[0]}: {cause}")
    raise Exit(1 if runs_by_cause else 0)


def _describe_estimates(plan: dict[str, Any]) -> str:
    rows = [
        (run, "same weights" if index else timedelta(seconds=round(training["seconds"])))
        for training in plan["trainings"]
        for index, run in enumerate(training["runs"])
    ]
    total = f"{len(plan['trainings'])} models to train or reuse: about {timedelta(seconds=round(plan['seconds']))} here"
    return "\n".join([output.table([*rows, *((run, "no data") for run in plan["unavailable"])]), total]).lstrip()
