"""Finding the kept result or timing of a planned run."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ontal_bench.results import store
from ontal_bench.tables.plans import PlannedRun


def find_record(run: PlannedRun, folders: Iterable[Path], key: str | None = None) -> dict[str, Any] | None:
    for path in (folder / run.record for folder in folders):
        if path.exists() and store.predictions_path(path).exists():
            record = store.read_record(path)
            if record["key"] == key or (key is None and record["config_hash"] == run.variant.config_hash):
                return record
    return None


def timing_record(run: PlannedRun) -> Path:
    return run.record.with_name("speed.json")


def find_timing(run: PlannedRun, folders: Iterable[Path]) -> dict[str, Any] | None:
    records = (store.read_record(path) for folder in folders if (path := folder / timing_record(run)).exists())
    return next((record for record in records if record["config_hash"] == run.variant.config_hash), None)
