"""`ontal-bench eval` and `ontal-bench report`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Option

from ontal_bench.cli import options
from ontal_bench.cli.output import printable, report, score_table, table
from ontal_bench.errors import UserError, some

MEASURES = {"average_map": "average mAP", "ranking_map": "mAP within the ranking deadline"}


def evaluate(
    context: Context,
    annotations: Annotated[Path, Option(help="JSON, CSV, a dataset folder, or THUMOS14's text folder.")],
    predictions: Annotated[Path, Option(help="JSON, CSV or THUMOS text.")],
    subset: Annotated[str | None, Option(metavar="NAME", help="Default: the test set, if there is no doubt.")] = None,
    protocol: Annotated[str | None, Option(metavar="NAME", help="See `list protocols`.")] = None,
    tiou: Annotated[list[str] | None, Option(metavar="T...", help="Thresholds, such as 0.3 0.5 0.7.")] = None,
    class_ids: Annotated[
        str | None,
        Option(metavar="SCHEME", help="How ids count: zero-based, one-based, ucf101, annotations, names."),
    ] = None,
    ignore_ambiguous: Annotated[
        bool,
        Option("--ignore-ambiguous", help="Do not count unmatched detections that touch an Ambiguous segment."),
    ] = False,
    bootstrap: Annotated[int, Option(metavar="N", help="Add 95% intervals from N resamples of the videos.")] = 0,
    compare: Annotated[Path | None, Option(help="A second prediction file, for a paired comparison.")] = None,
    seed: Annotated[int, Option(help="Of the resampling.")] = 0,
    per_class: Annotated[bool, Option("--per-class", help="Also print each class's AP.")] = False,
    as_json: options.Json = False,
) -> None:
    """Score any detector's prediction file."""
    from ontal_bench.results import evaluation

    # `--tiou 0.3 0.5` leaves all but the first value as extra arguments.
    values = " ".join([*(tiou or ()), *context.args]).replace(",", " ").split()
    if context.args and not tiou:
        raise UserError(f"Unexpected arguments: {some(context.args)}. See `ontal-bench eval --help`.")
    try:
        thresholds = list(map(float, values)) if tiou else None
    except ValueError:
        raise UserError(f"--tiou takes numbers, such as 0.3 0.5 0.7, not {some(values, 20)}.") from None
    result = evaluation.evaluate(
        annotations,
        predictions,
        subset=subset,
        protocol=protocol,
        tiou=thresholds,
        class_ids=class_ids,
        ignore_ambiguous=ignore_ambiguous,
        bootstrap=bootstrap,
        compare=compare,
        seed=seed,
    )
    report(result, as_json, lambda _: _describe(result, per_class))


def _describe(result: dict[str, Any], per_class: bool) -> str:
    protocol, counts, comparison = result["protocol"], result["counts"], result.get("comparison", {})
    facts = [
        f"Protocol {protocol['name']} v{protocol['version']}",
        *["Ambiguous ignored"] * protocol["ambiguous_ignored"],
        *([f"subset {result['subset']}"] if result["subset"] else []),
        *(f"{counts[key]} {key}" for key in ("videos", "instances", "detections")),
        *([f"class ids read as {result['class_ids']}"] if result["class_ids"] else []),
    ]
    rows = [("predictions", result), ("compared", comparison["other"])] if comparison else [("", result)]
    lines = [printable(", ".join(facts)), score_table(rows, result["tiou"])]
    if result["mean_delay_s"] is not None:
        lines.append(f"Delay: median {result['median_delay_s']:.2f} s, 95th percentile {result['p95_delay_s']:.2f} s")
    for key, measure in MEASURES.items():
        if interval := result.get("bootstrap", {}).get(key):
            lines.append(f"95% interval of {measure}: {interval[0]:.2f} to {interval[1]:.2f}")
        if (paired := comparison.get(key)) and (interval := paired["interval"]):
            lines.append(
                f"Difference in {measure}: {paired['difference']:+.2f} "
                f"(95% interval {interval[0]:+.2f} to {interval[1]:+.2f}, p = {paired['p_value']:.3f})"
            )
    if per_class:
        headers = ["class", *(f"@{tiou:g}" for tiou in result["tiou"])]
        lines += [
            "",
            table(([name, *precisions] for name, precisions in result["ap_per_class"].items()), headers),
        ]
    return "\n".join(lines)


def report_runs(
    runs: Annotated[list[Path], Argument(metavar="RUN...", help="Run folders; with --annotations, prediction files.")],
    out: Annotated[Path, Option(help="The page to write.")] = Path("report.html"),
    annotations: Annotated[Path | None, Option(help="As for `eval`.")] = None,
    subset: Annotated[str | None, Option(metavar="NAME", help="As for `eval`.")] = None,
    protocol: Annotated[str | None, Option(metavar="NAME", help="As for `eval`.")] = None,
    class_ids: Annotated[str | None, Option(metavar="SCHEME", help="As for `eval`.")] = None,
    as_json: options.Json = False,
) -> None:
    """Write one HTML page that shows where runs go wrong, side by side."""
    from ontal_bench.report.page import write_report

    written = write_report(runs, out, annotations=annotations, subset=subset, protocol=protocol, class_ids=class_ids)
    report(written, as_json, lambda _: f"Wrote {out}")
