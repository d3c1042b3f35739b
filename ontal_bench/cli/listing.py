"""`ontal-bench list`."""

from collections import Counter
from typing import Annotated, Any

from typer import Argument

from ontal_bench.cli import options
from ontal_bench.cli.output import report, table
from ontal_bench.datasets.catalog import dataset_names, find_dataset
from ontal_bench.errors import UserError, unknown
from ontal_bench.progress import note
from ontal_bench.registry.catalog import find_listing, listings


def _methods() -> list[dict[str, Any]]:
    found = listings()
    for name, count in Counter(listing.name for listing in found).items():
        try:
            if count > 1:
                find_listing(name)
        except UserError as error:  # the other methods still work
            note(f"Warning: {error}")
    return [{"name": listing.name, "summary": listing.summary, "package": listing.package} for listing in found]


def _datasets() -> list[dict[str, Any]]:
    keys = (
        "name",
        "summary",
        "synthetic",
        "folds",
        "default_preset",
        "protocol",
        "feature_width",
        "num_classes",
    )
    return [{key: getattr(dataset, key) for key in keys} for dataset in map(find_dataset, dataset_names())]


def _protocols() -> list[dict[str, Any]]:
    from ontal_bench.results.protocols import load_protocol, protocol_names

    return [protocol.record() | {"summary": protocol.summary} for protocol in map(load_protocol, protocol_names())]


def list_things(
    kind: Annotated[str, Argument(metavar="methods|datasets|protocols")], as_json: options.Json = False
) -> None:
    """List the methods, datasets or scoring protocols."""
    listers: dict[str, Any] = {"methods": _methods, "datasets": _datasets, "protocols": _protocols}
    if kind not in listers:
        raise unknown("list", kind, listers)
    report(listers[kind](), as_json, lambda items: table((item["name"], item["summary"]) for item in items))
