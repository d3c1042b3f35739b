"""`ontal-bench list runs`: what a folder of runs holds. Only stored results are read, and torch is not imported."""

from collections import defaultdict
from pathlib import Path
from typing import Any

from ontal_bench.errors import UserError
from ontal_bench.experiments.finished import CONFIG_FILE, Series, read_series, run_folders
from ontal_bench.experiments.naming import differing_settings
from ontal_bench.progress import note
from ontal_bench.storage import PathLike


def list_runs(folder: PathLike = "runs") -> list[dict[str, Any]]:
    """An item for each run folder and each of its variants, with its mean scores; see docs/comparing.md.

    An unfinished run has only `folder` and `finished`. A damaged one is left out, with a warning.
    """
    finished = run_folders(Path(folder))
    by_dataset = defaultdict(list)
    for run, files in finished.items():
        try:
            all_series = read_series(files)
        except UserError as error:  # the other runs can still be listed
            note(f"Warning: {error}")
        else:
            by_dataset[all_series[0].first.result.dataset].append((run, all_series))

    items = []
    for _, peers in sorted(by_dataset.items()):
        among_peers = differing_settings([all_series[0].first.result for _, all_series in peers])
        for (run, all_series), settings in zip(peers, among_peers, strict=True):
            items += _items_of_run(run, all_series, settings)

    for run, configs in run_folders(Path(folder), CONFIG_FILE).items():
        if run not in finished and any(config.parent.name.startswith("seed-") for config in configs):
            items.append({"folder": str(run), "finished": False})
    return items


def _items_of_run(run: Path, all_series: list[Series], settings: dict[str, Any]) -> list[dict[str, Any]]:
    """`settings` tell the run from other runs. A variant has those that tell it from the rest of its run."""
    among_variants = differing_settings([series.first.result for series in all_series])
    items = [_item(run, all_series[0], settings | among_variants[0])]
    for series, own in zip(all_series[1:], among_variants[1:], strict=True):
        items.append(_item(series.first.folder, series, own))
    return items


def _item(folder: Path, series: Series, settings: dict[str, Any]) -> dict[str, Any]:
    results = series.results
    first = results[0]
    return {
        "folder": str(folder),
        "finished": True,
        "method": first.method,
        "preset": first.preset,
        "dataset": first.dataset,
        "synthetic": first.synthetic,
        "split": first.split,
        "modified": first.modified,
        "folds": sorted({result.fold for result in results if result.fold is not None}),
        "seeds": sorted({result.seed for result in results if result.seed is not None}),
        "settings": settings,
        "config": first.config,
        "average_map": series.mean("average_map"),
        # Version 1 of the protocols ranked by another score, which must not stand in the same column.
        "ranking_map": series.mean("ranking_map") if all(result.has_budget for result in results) else None,
    }
