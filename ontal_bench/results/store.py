"""Results that are kept with their predictions, so that anyone can score them again."""

import json
import lzma
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ontal_bench.files.predictions import offline_mark, read_predictions
from ontal_bench.files.segments import Detections
from ontal_bench.files.text import read_json
from ontal_bench.results.scoring import FORMAT_VERSION, Scorer
from ontal_bench.storage import RESOURCES, atomic, require_format, write_json

LEADERBOARDS = RESOURCES / "leaderboards"
COLUMNS = ("video", "label", "start", "end", "score", "emitted_at")
MAX_EXACT_DETECTIONS = 5000


def predictions_path(record: Path) -> Path:
    return record.with_suffix(".json.xz")


def keep(path: Path, result: dict[str, Any], detections: Detections, scorer: Scorer) -> None:
    """Store a result. Its scores are those of the stored predictions, to the last digit."""
    columns = [column for column in vars(detections).values() if column is not None]
    if len(detections) > MAX_EXACT_DETECTIONS:  # a third of the size; mAP moves by hundredths of a point
        times = [column.round(3) for column in columns[2:4]]
        scores = np.array([float(f"{score:.5g}") for score in detections.score])
        columns = [*columns[:2], *times, scores, *(np.floor(1000 * column) / 1000 for column in columns[5:])]
    table = {name: column.tolist() for name, column in zip(COLUMNS, columns, strict=False)}
    document = offline_mark(detections) | {"results": table}
    with atomic(predictions_path(path)) as scratch:
        scratch.write_bytes(lzma.compress(json.dumps(document, separators=(",", ":")).encode()))
    write_json(path, result | rescore(path, scorer), indent=None)


def rescore(path: Path, scorer: Scorer) -> dict[str, Any]:
    return scorer.score(read_predictions(predictions_path(path))).result


def read_record(path: Path) -> dict[str, Any]:
    return require_format(read_json(path), FORMAT_VERSION, path)


def records_in(folder: Path) -> Iterator[tuple[Path, dict[str, Any]]]:
    return ((path, read_record(path)) for path in sorted(folder.rglob("*.json")))
