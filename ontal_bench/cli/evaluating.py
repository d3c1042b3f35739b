"""`ontal-bench eval` and `ontal-bench report`."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Context, Option

from ontal_bench.cli import options
from ontal_bench.cli.output import printable, report, score_table, step_tables, table
from ontal_bench.errors import UserError, some

if TYPE_CHECKING:
    from ontal_bench.results.records import Evaluation, StepEvaluation


def evaluate(
    context: Context,
    annotations: Annotated[Path, Option(help="JSON, CSV, .xlsx, a labelling tool's export, or a folder.")],
    predictions: Annotated[Path | None, Option(help="JSON, CSV, .xlsx or THUMOS text.")] = None,
    subset: Annotated[str | None, Option(metavar="NAME", help="Default: the test set, if there is no doubt.")] = None,
    protocol: Annotated[str | None, Option(metavar="NAME", help="See `list protocols`.")] = None,
    tiou: Annotated[list[str] | None, Option(metavar="T...", help="Thresholds, such as 0.3 0.5 0.7.")] = None,
    class_ids: Annotated[
        str | None,
        Option(metavar="SCHEME", help="How ids count: zero-based, one-based, ucf101, annotations, names."),
    ] = None,
    label_column: Annotated[
        str | None,
        Option(metavar="NAME", help="The column that holds the class, such as verb_class for EPIC-Kitchens."),
    ] = None,
    fps: Annotated[float | None, Option(metavar="RATE", help="Frames a second, for a file that counts frames.")] = None,
    ignore_ambiguous: Annotated[
        bool,
        Option("--ignore-ambiguous", help="Do not count unmatched detections that touch an Ambiguous segment."),
    ] = False,
    bootstrap: Annotated[int, Option(metavar="N", help="Add 95% intervals from N resamples of the videos.")] = 0,
    compare: Annotated[Path | None, Option(help="A second prediction file, for a paired comparison.")] = None,
    seed: Annotated[int, Option(help="Of the resampling.")] = 0,
    step_scores: Annotated[
        Path | None, Option(help="For per-frame metrics: a folder of <video>.npy files, or one .npz file.")
    ] = None,
    step_rate: Annotated[float | None, Option(metavar="HZ", help="Steps a second of --step-scores.")] = None,
    step_classes: Annotated[
        str | None, Option(metavar="A,B,...|FILE", help="The names of their columns. Default: the classes, sorted.")
    ] = None,
    background_column: Annotated[
        int | None, Option(metavar="INDEX", help="Their column for background: 0 is the first, -1 the last.")
    ] = None,
    per_class: Annotated[bool, Option("--per-class", help="Also print each class's AP.")] = False,
    as_json: options.Json = False,
) -> None:
    """Score any detector's prediction file, or any frame model's step scores."""
    from ontal_bench.results import evaluation
    from ontal_bench.results.records import Evaluation, StepEvaluation

    result = evaluation.evaluate(
        annotations,
        predictions,
        subset=subset,
        protocol=protocol,
        tiou=_thresholds(tiou, context.args),
        class_ids=class_ids,
        label_column=label_column,
        fps=fps,
        ignore_ambiguous=ignore_ambiguous,
        bootstrap=bootstrap,
        compare=compare,
        seed=seed,
        step_scores=step_scores,
        step_rate_hz=step_rate,
        step_classes=_names_or_file(step_classes),
        background_column=background_column,
    )
    if predictions is None:
        report(result, as_json, lambda _: _describe_steps(StepEvaluation.model_validate(result)))
    else:
        report(result, as_json, lambda _: _describe(Evaluation.model_validate(result), per_class))


def _names_or_file(text: str | None) -> list[str] | Path | None:
    if text is None:
        return None
    if os.path.isfile(text) or text.endswith(".txt"):
        return Path(text)
    return [name.strip() for name in text.split(",")]


def _describe_steps(result: "StepEvaluation") -> str:
    subset = f", subset {result.subset}" if result.subset else ""
    heading = printable(f"Protocol {result.protocol.name} v{result.protocol.version}{subset}")
    return "\n".join([heading, *step_tables([("", result)])])


def _thresholds(tiou: list[str] | None, extra_arguments: list[str]) -> list[float] | None:
    """`--tiou 0.3 0.5` leaves all but the first value as extra arguments."""
    if not tiou:
        if extra_arguments:
            raise UserError(f"Unexpected arguments: {some(extra_arguments)}. See `ontal-bench eval --help`.")
        return None
    values = " ".join([*tiou, *extra_arguments]).replace(",", " ").split()
    try:
        return list(map(float, values))
    except ValueError:
        raise UserError(f"--tiou takes numbers, such as 0.3 0.5 0.7, not {some(values, 20)}.") from None


def _describe(result: "Evaluation", per_class: bool) -> str:
    rows = [("", result)]
    if result.comparison is not None:
        rows = [("predictions", result), ("compared", result.comparison.other)]
    lines = [_what_was_scored(result), score_table(rows, result)]
    if result.mean_delay_s is not None:
        lines.append(f"Delay: median {result.median_delay_s:.2f} s, 95th percentile {result.p95_delay_s:.2f} s")
    lines += _interval_lines(result)
    for step_table in step_tables([("", result)]):
        lines += ["", step_table]
    if per_class:
        headers = ["class", *(f"@{tiou:g}" for tiou in result.tiou)]
        class_rows = [[name, *precisions] for name, precisions in result.ap_per_class.items()]
        lines += ["", table(class_rows, headers)]
    return "\n".join(lines)


def _what_was_scored(result: "Evaluation") -> str:
    protocol = result.protocol
    facts = [f"Protocol {protocol.name} v{protocol.version}"]
    if protocol.ambiguous_ignored:
        facts.append("Ambiguous ignored")
    if result.subset:
        facts.append(f"subset {result.subset}")
    counts = result.counts
    facts += [f"{counts.videos} videos", f"{counts.instances} instances", f"{counts.detections} detections"]
    if result.class_ids:
        facts.append(f"class ids read as {result.class_ids}")
    return printable(", ".join(facts))


def _interval_lines(result: "Evaluation") -> list[str]:
    measures = {
        "average_map": "average mAP",
        "ranking_map": "budgeted mAP within the ranking deadline" if result.is_online else "budgeted mAP",
    }
    lines = []
    for key, measure in measures.items():
        interval = getattr(result.bootstrap, key, None)
        if interval:
            lines.append(f"95% interval of {measure}: {interval[0]:.2f} to {interval[1]:.2f}")
        paired = getattr(result.comparison, key, None)
        if paired and paired.interval:
            low, high = paired.interval
            lines.append(
                f"Difference in {measure}: {paired.difference:+.2f} "
                f"(95% interval {low:+.2f} to {high:+.2f}, p = {paired.p_value:.3f})"
            )
    return lines


def report_runs(
    runs: Annotated[list[Path], Argument(metavar="RUN...", help="Run folders; with --annotations, prediction files.")],
    out: Annotated[Path, Option(help="The page to write.")] = Path("report.html"),
    annotations: Annotated[Path | None, Option(help="As for `eval`.")] = None,
    subset: Annotated[str | None, Option(metavar="NAME", help="As for `eval`.")] = None,
    protocol: Annotated[str | None, Option(metavar="NAME", help="As for `eval`.")] = None,
    class_ids: Annotated[str | None, Option(metavar="SCHEME", help="As for `eval`.")] = None,
    label_column: Annotated[str | None, Option(metavar="NAME", help="As for `eval`.")] = None,
    fps: Annotated[float | None, Option(metavar="RATE", help="As for `eval`.")] = None,
    as_json: options.Json = False,
) -> None:
    """Write one HTML page that shows where runs go wrong, side by side."""
    from ontal_bench.report.page import write_report

    written = write_report(
        runs,
        out,
        annotations=annotations,
        subset=subset,
        protocol=protocol,
        class_ids=class_ids,
        label_column=label_column,
        fps=fps,
    )
    report(written, as_json, lambda _: f"Wrote {out}")
