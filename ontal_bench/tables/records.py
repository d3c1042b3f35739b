"""Finding the kept result or timing of a planned run."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ontal_bench.results import store
from ontal_bench.results.records import RunResult
from ontal_bench.tables.plans import PlannedRun


def find_record(run: PlannedRun, folders: Iterable[Path], key: str | None = None) -> tuple[Path, RunResult] | None:
    """The first result that has this `key`, and its path. Without a key, the first that has the run's config."""
    for folder in folders:
        record = kept_record(folder, run)
        if record is None:
            continue
        matches = run.variant.is_config_of(record) if key is None else record.key == key
        if matches:
            return folder / run.record, record
    return None


def find_timing(run: PlannedRun, folders: Iterable[Path]) -> dict[str, Any] | None:
    """The first timing that has the run's config."""
    for folder in folders:
        timing = kept_timing(folder, run)
        if timing is not None and not timing["stale"]:
            return timing
    return None


def kept_record(folder: Path, run: PlannedRun) -> RunResult | None:
    """What a results folder holds in the run's place, whatever its config."""
    path = folder / run.record
    if not (path.exists() and store.predictions_path(path).exists()):
        return None
    return store.read_run(path)


def kept_timing(folder: Path, run: PlannedRun) -> dict[str, Any] | None:
    """The kept `speed` report of the run's model. Its `stale` says if the config differs."""
    path = folder / timing_record(run)
    if not path.exists():
        return None
    timing = store.read_record(path)
    return timing | {"stale": timing.get("config_hash") != run.variant.config_hash}


def timing_record(run: PlannedRun) -> Path:
    """Relative to a results folder."""
    return run.record.with_name(store.TIMING_FILE)
