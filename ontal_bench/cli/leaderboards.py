"""`ontal-bench leaderboard`."""

from pathlib import Path
from typing import Annotated

from typer import Context, Exit, Option, Typer

from ontal_bench.cli import options, output
from ontal_bench.storage import RESOURCES

leaderboard = Typer(help="Regenerate the leaderboards from the stored results, or add a result.")


Folder = Annotated[Path, Option(help="The leaderboards folder.", show_default=False)]


@leaderboard.callback(invoke_without_command=True)
def regenerate(
    context: Context,
    check: Annotated[bool, Option("--check", help="Write nothing, and exit with 1 if a page is stale.")] = False,
    folder: Folder = RESOURCES / "leaderboards",
    as_json: options.Json = False,
) -> None:
    if context.invoked_subcommand is None:
        from ontal_bench.tables import leaderboard as pages

        stale = pages.regenerate(folder, check)
        text = f"{'Stale' if check else 'Wrote'}: {', '.join(stale)}" if stale else "The leaderboards are up to date."
        output.report({"stale": stale, "written": not check}, as_json, lambda _: text)
        raise Exit(1 if stale and check else 0)


@leaderboard.command()
def add(
    name: Annotated[str, Option(help="What the row is called.")],
    dataset: Annotated[str, Option(metavar="NAME")],
    predictions: Annotated[Path, Option(help="Any file that `eval` reads. Without emission times it is offline.")],
    fold: Annotated[int | None, Option(help="Needed where there are folds; a row appears once it has all.")] = None,
    source: Annotated[str | None, Option(help="A paper or a repository.")] = None,
    class_ids: Annotated[str | None, Option(metavar="SCHEME", help="As for `eval`.")] = None,
    data_root: options.DataRoot = None,
    folder: Folder = RESOURCES / "leaderboards",
    as_json: options.Json = False,
) -> None:
    """Score a prediction file, store it, and regenerate the leaderboards."""
    from ontal_bench.tables import leaderboard as pages
    from ontal_bench.tables.submission import submit

    record = submit(name, dataset, predictions, folder, fold, source, class_ids, data_root)
    pages.regenerate(folder)
    output.report(
        record, as_json, lambda _: f"{output.score_table([(name, record)], record['tiou'])}\nSaved in {record['path']}"
    )
