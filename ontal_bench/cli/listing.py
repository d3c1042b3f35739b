"""`ontal-bench list`."""

from collections import Counter
from pathlib import Path
from typing import Annotated, Any

from typer import Argument

from ontal_bench.cli import options
from ontal_bench.cli.output import report, table
from ontal_bench.datasets.catalog import dataset_names, find_dataset
from ontal_bench.errors import UserError, unknown
from ontal_bench.progress import note
from ontal_bench.registry.catalog import find_listing, listings

DATASET_KEYS = ("name", "summary", "synthetic", "folds", "default_preset", "protocol", "feature_width", "num_classes")
PROTOCOL_KEYS = ("name", "version", "ranking_deadline_s", "summary")
RUN_HEADERS = ("folder", "method", "preset", "dataset", "part", "seeds", "ranking mAP", "avg mAP", "settings")


def list_things(
    kind: Annotated[str, Argument(metavar="methods|datasets|protocols|runs")],
    folder: Annotated[Path | None, Argument(help="Where `list runs` looks. Default: ./runs.")] = None,
    as_json: options.Json = False,
) -> None:
    """List the methods, datasets or scoring protocols, or your runs with their settings and scores."""
    if kind == "runs":
        _list_runs(folder, as_json)
        return
    listers = {"methods": _methods, "datasets": _datasets, "protocols": _protocols}
    if kind not in listers:
        raise unknown("list", kind, [*listers, "runs"])
    if folder is not None:
        raise UserError(f"Only `list runs` takes a folder. Leave out {folder}.")
    report(listers[kind](), as_json, lambda items: table((item["name"], item["summary"]) for item in items))


def _methods() -> list[dict[str, Any]]:
    found = listings()
    repeated = [name for name, count in Counter(listing.name for listing in found).items() if count > 1]
    for name in repeated:
        try:
            find_listing(name)
        except UserError as error:  # the other methods still work
            note(f"Warning: {error}")
    return [{"name": listing.name, "summary": listing.summary, "package": listing.package} for listing in found]


def _datasets() -> list[dict[str, Any]]:
    datasets = map(find_dataset, dataset_names())
    return [{key: getattr(dataset, key) for key in DATASET_KEYS} for dataset in datasets]


def _protocols() -> list[dict[str, Any]]:
    from ontal_bench.results.protocols import load_protocol, protocol_names

    protocols = map(load_protocol, protocol_names())
    return [{key: getattr(protocol, key) for key in PROTOCOL_KEYS} for protocol in protocols]


def _list_runs(folder: Path | None, as_json: bool) -> None:
    from ontal_bench.experiments.overview import list_runs

    if folder is not None and not folder.is_dir():
        raise UserError(f"{folder} is not a folder. Name the one that holds your runs.")
    folder = folder or Path("runs")
    runs = list_runs(folder)
    description = table(map(_run_cells, runs), RUN_HEADERS) if runs else f"There are no runs under {folder}."
    report(runs, as_json, lambda _: description)


def _run_cells(run: dict[str, Any]) -> list[object]:
    from ontal_bench.experiments.naming import describe_settings

    if not run["finished"]:
        return [run["folder"], "unfinished", *[None] * (len(RUN_HEADERS) - 2)]
    preset = f"{run['preset']}, modified" if run["modified"] else run["preset"]
    part = f"fold {','.join(map(str, run['folds']))}" if run["folds"] else run["split"]
    seeds = ",".join(map(str, run["seeds"]))
    scores = [run["ranking_map"], run["average_map"]]
    settings = describe_settings(run["settings"])
    return [run["folder"], run["method"], preset, run["dataset"], part, seeds, *scores, settings]
