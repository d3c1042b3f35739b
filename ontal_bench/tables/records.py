"""Finding the kept result or timing of a planned run."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from ontal_bench.results import store
from ontal_bench.results.records import RunResult
from ontal_bench.storage import flatten
from ontal_bench.tables.plans import PlannedRun


def find_record(run: PlannedRun, folders: Iterable[Path], key: str | None = None) -> tuple[Path, RunResult] | None:
    """The first result that has this `key`, and its path. Without a key, the first that has the run's config."""
    for folder in folders:
        for path, record in _candidates(folder, run):
            if run.variant.is_config_of(record) if key is None else record.key == key:
                return path, record
    return None


def find_timing(run: PlannedRun, folders: Iterable[Path]) -> dict[str, Any] | None:
    """The first timing that has the run's config."""
    for folder in folders:
        timing = kept_timing(folder, run)
        if timing is not None and not timing["stale"]:
            return timing
    return None


def kept_record(folder: Path, run: PlannedRun) -> RunResult | None:
    """What a results folder holds for the run: a result with its config if there is one, or else a stale one."""
    records = [record for _, record in _candidates(folder, run)]
    return max(records, key=run.variant.is_config_of, default=None)


def _candidates(folder: Path, run: PlannedRun) -> Iterator[tuple[Path, RunResult]]:
    """The result in the run's own place, and that of the plain preset if the changes only state what it fitted."""
    if store.is_whole(folder / run.record):
        yield folder / run.record, store.read_run(folder / run.record)
    if not run.variant.changes:
        return
    plain = run.unchanged
    path = folder / plain.record
    if store.is_whole(path):
        record = store.read_run(path)
        changes = to_jsonable_python(run.variant.changes)
        if plain.variant.is_config_of(record) and changes.items() <= flatten(record.config).items():
            yield path, record.updated(config_hash=run.variant.config_hash)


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
