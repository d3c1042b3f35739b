"""`ontal-bench data`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, Typer

from ontal_bench.cli import options
from ontal_bench.cli.output import printable, report
from ontal_bench.datasets.catalog import Definition, find_dataset
from ontal_bench.errors import UserError, some
from ontal_bench.progress import note

app = Typer(help="Download, import and check datasets.", no_args_is_help=True)
Name = Annotated[str | None, Argument(metavar="DATASET", help="A name from `list datasets`; for check, also a folder.")]
NameOption = Annotated[str | None, Option("--dataset", metavar="DATASET", help="The same as the argument.")]


@app.command()
def download(
    name: Name = None,
    dataset: NameOption = None,
    fold: options.Fold = None,
    mirror: Annotated[str | None, Option(metavar="URL", help="A server that holds a data root.")] = None,
    data_root: options.DataRoot = None,
    as_json: options.Json = False,
) -> None:
    """Download the files that have a public address into the cache, then check the dataset."""
    from ontal_bench.datasets import fetch

    definition = _find(name, dataset)
    count = fetch.download(definition, data_root, fold, mirror)
    note(f"Downloaded {count} files into {definition.cache.parent}.")
    _check(definition, fold, data_root, as_json)


@app.command("import")
def import_files(
    source: Annotated[Path, Option("--from", help="The folder, zip file or tar file that holds the files.")],
    name: Name = None,
    dataset: NameOption = None,
    fold: options.Fold = None,
    as_json: options.Json = False,
) -> None:
    """Copy a dataset's files from a folder or an archive into the cache, then check the dataset."""
    from ontal_bench.datasets import importing

    definition = _find(name, dataset)
    if definition.folder is not None:
        raise UserError(f"{definition.folder} needs no import: give it to --dataset as it is.")
    count = importing.import_files(definition, source.expanduser())
    note(f"Copied {count} files into {definition.cache.parent}.")
    _check(definition, fold, None, as_json)


@app.command()
def check(
    name: Name = None,
    dataset: NameOption = None,
    fold: options.Fold = None,
    data_root: options.DataRoot = None,
    as_json: options.Json = False,
) -> None:
    """Say what a dataset holds and what is wrong with it. Exits with 2 if it cannot be run."""
    _check(_find(name, dataset), fold, data_root, as_json)


def _find(name: str | None, option: str | None) -> Definition:
    names = {name, option} - {None}
    if len(names) != 1:
        raise UserError("Name one dataset, as in `ontal-bench data check gtea`.")
    return find_dataset(str(names.pop()))


def _check(dataset: Definition, fold: int | None, data_root: Path | None, as_json: bool) -> None:
    from ontal_bench.datasets.check import check_dataset

    findings = check_dataset(dataset, fold, data_root)
    if findings["folds"] or as_json:
        report(findings, as_json, _describe)
    errors = list(dict.fromkeys(findings["errors"]))  # folds often fail for one reason
    if len(errors) > 1:
        raise UserError(f"{errors[0]}\n{len(findings['errors']) - 1} more folds cannot be run.")
    if errors:
        raise UserError(errors[0])


def _describe(findings: dict[str, Any]) -> str:
    name = findings["name"]
    if findings["synthetic"]:
        name += " (synthetic data)"
    lines = []
    for fold in findings["folds"]:
        lines.append(name if fold["fold"] is None else f"{name}, fold {fold['fold']}")
        for side in ("train", "test"):
            counts = [f"{count:,} {what}" for what, count in fold[side].items()]
            lines.append(f"  {side}: {', '.join(counts)}")
        rate_hz = fold["rate_hz"]
        lines.append(
            f"  features: width {fold['feature_width']}, {rate_hz['min']:.4g} to {rate_hz['max']:.4g} a second"
        )
        lines.append(f"  {len(fold['classes'])} classes: {some(fold['classes'], 30)}")
        lines += [f"  Warning: {warning}" for warning in fold["warnings"]]
    return "\n".join(map(printable, lines))
