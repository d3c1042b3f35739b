"""Results that are kept with their predictions, so that anyone can score them again."""

import json
import lzma
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ontal_bench.errors import UserError, some
from ontal_bench.files.predictions import offline_mark, read_predictions
from ontal_bench.files.segments import Detections
from ontal_bench.files.text import read_json
from ontal_bench.results.scoring import FORMAT_VERSION, Scorer
from ontal_bench.results.summary import SHARED
from ontal_bench.storage import RESOURCES, atomic, require_format, write_json

LEADERBOARDS = RESOURCES / "leaderboards"  # the copy that ships; in a wheel it is only read
PUBLISHED_FILE = "published.csv"
TIMING_FILE = "speed.json"
MAX_EXACT_DETECTIONS = 5000
RESULT_KEYS = (*SHARED, "fold", "modified", "average_map", "map", "map_within", "annotations_hash", "warnings")


def default_folder(writing: bool) -> Path:
    """The leaderboards folder that a command means without --folder.

    That is ./leaderboards, or that of the clone that we are in, or that of the checkout that this code runs from.
    A wheel's own copy is never written: outside a clone, writing goes to a new ./leaderboards.
    """
    own = Path("leaderboards")
    if own.is_dir():
        return own
    for parent in Path.cwd().parents:
        if (parent / own / PUBLISHED_FILE).exists():
            return parent / own
    is_wheel = RESOURCES.is_relative_to(Path(__file__).parents[1])
    return own if is_wheel and writing else LEADERBOARDS


def predictions_path(record: Path) -> Path:
    return record.with_suffix(".json.xz")


def keep(path: Path, result: dict[str, Any], detections: Detections, scorer: Scorer) -> None:
    """Store a result. Its scores are those of the stored predictions, to the last digit."""
    if len(detections) > MAX_EXACT_DETECTIONS:
        detections = _rounded(detections)
    columns = {
        "video": detections.video,
        "label": detections.label,
        "start": detections.start_s,
        "end": detections.end_s,
        "score": detections.score,
        "emitted_at": detections.emitted_s,
    }
    table = {name: column.tolist() for name, column in columns.items() if column is not None}
    text = json.dumps(offline_mark(detections) | {"results": table}, separators=(",", ":"))
    with atomic(predictions_path(path)) as scratch:
        scratch.write_bytes(lzma.compress(text.encode()))
    write_json(path, result | rescore(path, scorer), indent=None)


def _rounded(detections: Detections) -> Detections:
    """To milliseconds and five digits of score: a third of the size, and mAP moves by hundredths of a point."""
    emitted_s = detections.emitted_s
    if emitted_s is not None:
        emitted_s = np.floor(1000 * emitted_s) / 1000  # down, so that what met a deadline still does
    return replace(
        detections,
        start_s=detections.start_s.round(3),
        end_s=detections.end_s.round(3),
        score=np.array([float(f"{score:.5g}") for score in detections.score]),
        emitted_s=emitted_s,
    )


def rescore(path: Path, scorer: Scorer) -> dict[str, Any]:
    """The scores of the predictions that lie beside the record at `path`."""
    predictions = predictions_path(path)
    return scorer.score(read_predictions(predictions), predictions).result


def read_record(path: Path) -> dict[str, Any]:
    """A stored result or timing."""
    return require_format(read_json(path), FORMAT_VERSION, path)


def records_in(folder: Path) -> Iterator[tuple[Path, dict[str, Any]]]:
    """Every result and timing under a folder. Half-written files, which are hidden, are passed over."""
    for path in sorted(folder.rglob("[!.]*.json")):
        yield path, read_record(path)


def read_result(path: Path) -> dict[str, Any]:
    """A stored result of a run or a submission, under any version of its protocol."""
    return _require_result(read_record(path), path)


def results_in(folder: Path) -> Iterator[tuple[Path, dict[str, Any]]]:
    """Like `records_in`, without the timings."""
    for path, record in records_in(folder):
        if path.name != TIMING_FILE:
            yield path, _require_result(record, path)


def _require_result(record: dict[str, Any], path: Path) -> dict[str, Any]:
    lacking = [key for key in RESULT_KEYS if key not in record]
    if lacking:
        raise UserError(
            f"{path} is not a kept result: it lacks {some(lacking)}. "
            "Move it away, and add results with `leaderboard add` or `reproduce --results`."
        )
    return record
