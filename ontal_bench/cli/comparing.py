"""`ontal-bench compare`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from ontal_bench.cli import options, output
from ontal_bench.errors import unknown
from ontal_bench.progress import note

STYLES = ("text", "markdown", "csv", "latex")


def compare(
    runs: Annotated[list[str], Argument(metavar="RUN...", help="Run folders, or methods on the leaderboard.")],
    metric: Annotated[
        str | None, Option(metavar="KEY", help="Such as average_map, map_within.2 or f1. Default: the ranking score.")
    ] = None,
    style: Annotated[str, Option("--format", metavar="|".join(STYLES))] = "text",
    plot: Annotated[Path | None, Option(metavar="FILE.pdf|svg", help="Plot accuracy against deadline.")] = None,
    variants: Annotated[bool, Option("--variants", help="Add a row for each other decoding in a folder.")] = False,
    without_fold_1: Annotated[bool, Option("--without-fold-1", help="Leave out the development fold.")] = False,
    dataset: Annotated[str | None, Option(metavar="NAME|DIR", help="Of the leaderboard. Default: the runs'.")] = None,
    leaderboards: Annotated[Path | None, Option(metavar="DIR", help="As --folder is for `leaderboard`.")] = None,
    data_root: options.DataRoot = None,
    as_json: options.Json = False,
) -> None:
    """Put runs side by side, and test how each differs from the first."""
    from ontal_bench.tables.comparing import comparison

    if style not in STYLES:
        raise unknown("format", style, STYLES)
    compared = comparison.compare(
        runs,
        metric,
        variants=variants,
        without_fold_1=without_fold_1,
        plot=plot,
        dataset=dataset,
        leaderboards=leaderboards,
        data_root=data_root,
    )
    output.report(compared, as_json, lambda _: _describe(compared, style))
    if as_json or style == "csv":  # neither shows the notes to a reader
        for line in compared["notes"]:
            note(output.printable(line))


def _describe(compared: dict[str, Any], style: str) -> str:
    from ontal_bench.tables.comparing.presentation import Comparison
    from ontal_bench.tables.rendering import format_table

    if style != "text":
        return format_table(compared, style).rstrip("\n")
    table = Comparison.model_validate(compared).table()
    body = output.table(table.rows, table.headers)
    return "\n".join([output.printable(table.title), "", body, "", *map(output.printable, table.notes)])
