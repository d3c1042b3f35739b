"""`ontal-bench run`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from ontal_bench.cli import options
from ontal_bench.cli.output import report, score_table, step_tables


def run(
    method: options.Method,
    dataset: options.Dataset,
    preset: options.Preset = None,
    fold: options.Fold = None,
    seed: Annotated[list[int] | None, Option(help="Repeatable. Default: 0.")] = None,
    changes: options.Changes = None,
    settings: Annotated[Path | None, Option(help="A JSON file of settings, such as the best.json of `tune`.")] = None,
    checkpoint: Annotated[Path | None, Option(help=f"Skip training. {options.CHECKPOINT_HELP}")] = None,
    init_from: Annotated[Path | None, Option(metavar="RUN", help="Start training from these weights.")] = None,
    split: Annotated[str, Option(metavar="test|validation", help="validation holds out training videos.")] = "test",
    max_videos: Annotated[int | None, Option(help="Use this many training and test videos, for a trial.")] = None,
    device: options.Device = "auto",
    precision: options.Precision = "fp32",
    data_root: options.DataRoot = None,
    out: Annotated[Path | None, Option(help="Default: a folder under ./runs named after the settings.")] = None,
    force: Annotated[
        bool, Option("--force", help="Train and score again. The old files stay until the new ones are complete.")
    ] = False,
    validate_every: Annotated[
        int | None, Option(metavar="N", help="Score held-out training videos every N updates.")
    ] = None,
    keep_best: Annotated[bool, Option("--keep-best", help="Keep the best weights on validation.")] = False,
    tensorboard: Annotated[bool, Option("--tensorboard", help="Write losses and scores for TensorBoard.")] = False,
    as_json: options.Json = False,
) -> None:
    """Train a method, stream the test videos through it, and score it.

    Run again, it resumes or reuses what is in --out.
    """
    from ontal_bench.experiments import run as runner
    from ontal_bench.training import processes

    summary = runner.run(
        method,
        dataset,
        preset=preset,
        fold=fold,
        seeds=seed or (),
        changes=options.parse_changes(changes),
        settings=settings,
        checkpoint=checkpoint,
        init_from=init_from,
        split=split,
        max_videos=max_videos,
        device=device,
        precision=precision,
        data_root=data_root,
        out=out,
        force=force,
        validate_every=validate_every,
        keep_best=keep_best,
        tensorboard=tensorboard,
    )
    if not processes.rank():
        report(summary, as_json, _describe_run)


def _describe_run(printed: dict[str, Any]) -> str:
    from ontal_bench.metrics.scores import Means
    from ontal_bench.results.records import RunResult
    from ontal_bench.results.summary import Summary

    summary = Summary.model_validate(printed)
    runs = [result for result in summary.folds if isinstance(result, RunResult)]
    rows: list[tuple[str, Means]] = [(_run_name(result.fold, result.seed), result) for result in runs]
    if len(rows) > 1:
        rows.append(("mean", summary))
        if summary.without_fold_1 and any(result.fold == 1 for result in runs):
            rows.append(("without fold 1", summary.without_fold_1))
    preset = f"{summary.preset}, modified" if summary.modified else summary.preset
    dataset = f"{summary.dataset} (synthetic data)" if summary.synthetic else summary.dataset
    title = f"{summary.method} ({preset}) on {dataset}, {summary.split} videos"
    tables = "\n\n".join([score_table(rows, summary), *step_tables(rows)])
    saved = [f"Saved in {result.folder}" for result in runs]
    return "\n".join([title, tables, *saved])


def _run_name(fold: int | None, seed: int | None) -> str:
    numbers = {"fold": fold, "seed": seed}
    return ", ".join(f"{name} {number}" for name, number in numbers.items() if number is not None)
