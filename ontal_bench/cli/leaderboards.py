"""`ontal-bench leaderboard`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Context, Exit, Option, Typer

from ontal_bench.cli import options, output
from ontal_bench.errors import UserError

leaderboard = Typer(help="Regenerate the leaderboards from the stored results, or add a result.")

Folder = Annotated[Path | None, Option(help="A folder of results and their pages. Default: ./leaderboards.")]


@leaderboard.callback(invoke_without_command=True)
def regenerate(
    context: Context,
    check: Annotated[bool, Option("--check", help="Write nothing, and exit with 1 if a page is out of date.")] = False,
    rescore: Annotated[bool, Option("--rescore", help="First score the stored predictions again.")] = False,
    dataset: Annotated[str | None, Option(metavar="NAME|DIR", help="With --rescore: only this dataset.")] = None,
    data_root: options.DataRoot = None,
    folder: Folder = None,
    as_json: options.Json = False,
) -> None:
    if context.invoked_subcommand is not None:
        if check or rescore or dataset or data_root or folder or as_json:
            raise UserError(f"Put the options after `{context.invoked_subcommand}`.")
        return
    from ontal_bench.tables import commands

    outcome = commands.leaderboard(folder, check=check, rescore=rescore, dataset=dataset, data_root=data_root)
    output.report(outcome, as_json, _describe)
    failed = outcome["stale"] if check else outcome.get("skipped")
    raise Exit(1 if failed else 0)


def _describe(outcome: dict[str, Any]) -> str:
    lines = []
    if "rescored" in outcome:
        lines.append(f"Rescored {outcome['rescored']} results.")
    if outcome["stale"]:
        verb = "Wrote" if outcome["written"] else "Stale"
        lines.append(f"{verb} in {outcome['folder']}: {', '.join(outcome['stale'])}")
    else:
        lines.append(f"The leaderboards in {outcome['folder']} are up to date.")
    return "\n".join(map(output.printable, lines))


@leaderboard.command()
def add(
    name: Annotated[str, Option(help="What the row is called.")],
    dataset: Annotated[str, Option(metavar="NAME|DIR", help="A named dataset, or a dataset folder.")],
    predictions: Annotated[Path, Option(help="Any file that `eval` reads. Without emission times it is offline.")],
    fold: Annotated[int | None, Option(help="Needed where there are folds; a row appears once it has all.")] = None,
    source: Annotated[str | None, Option(help="A paper or a repository.")] = None,
    class_ids: Annotated[str | None, Option(metavar="SCHEME", help="As for `eval`.")] = None,
    label_column: Annotated[str | None, Option(metavar="NAME", help="As for `eval`.")] = None,
    data_root: options.DataRoot = None,
    folder: Folder = None,
    as_json: options.Json = False,
) -> None:
    """Score a prediction file, store it, and regenerate the leaderboards."""
    from ontal_bench.results.records import Submission
    from ontal_bench.results.store import default_folder
    from ontal_bench.tables import leaderboard as pages
    from ontal_bench.tables.submission import submit

    folder = folder or default_folder(writing=True)
    record = submit(name, dataset, predictions, folder, fold, source, class_ids, data_root, label_column)
    pages.regenerate(folder)
    submission = Submission.model_validate(record)
    scores = output.score_table([(name, submission)], submission)
    output.report(record, as_json, lambda _: f"{scores}\nSaved in {record['path']}")
