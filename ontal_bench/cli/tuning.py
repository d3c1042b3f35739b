"""`ontal-bench tune`."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from ontal_bench.cli import options
from ontal_bench.cli.output import report, table
from ontal_bench.cli.slurm import parse_slurm


def tune(
    method: options.Method,
    dataset: options.Dataset,
    out: Annotated[Path, Option(help="The folder for the trials, trials.csv and best.json.")],
    trials: Annotated[int, Option(help="How many trainings. The first is the untuned preset.")] = 8,
    preset: options.Preset = None,
    seed: Annotated[int, Option(help="Of the search and of each training.")] = 0,
    adopt: Annotated[
        bool, Option("--adopt", help="Make the winner part of the small preset, and keep the table of trials.")
    ] = False,
    max_core_seconds: Annotated[float | None, Option(help="A trial that trains for longer cannot win.")] = None,
    workers: options.Workers = 1,
    slurm: options.Slurm = None,
    device: options.Device = "auto",
    precision: options.Precision = "fp32",
    data_root: options.DataRoot = None,
    as_json: options.Json = False,
) -> None:
    """Search a method's settings on fold 1 or the validation split. Run again, it resumes."""
    from ontal_bench.experiments import tuning

    best = tuning.tune(
        method,
        dataset,
        out,
        trials=trials,
        preset=preset,
        seed=seed,
        adopt=adopt,
        max_core_s=max_core_seconds,
        workers=workers,
        slurm=parse_slurm(slurm),
        device=device,
        precision=precision,
        data_root=data_root,
    )
    report(best, as_json, lambda _: _describe(best, out))


def _describe(best: dict[str, Any], out: Path) -> str:
    rows = [
        (trial["number"], trial["ranking_map"], trial["detections_per_instance"], json.dumps(trial["settings"]))
        for trial in best["trials"]
    ]
    if best["adopted"]:
        advice = f"The preset now has it. Commit {' and '.join(best['adopted'])}."
    else:
        advice = f"Use it with `run --settings {out / 'best.json'}`."
    return "\n".join(
        [
            table(rows, ["trial", "ranking mAP", "det/inst", "settings"]),
            f"Trial {best['trial']} is best on {best['tuned_on']}: {best['ranking_map']:.2f}, against "
            f"{best['untuned_ranking_map']:.2f} untuned. {advice}",
        ]
    )
