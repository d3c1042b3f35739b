"""Results that are kept with their predictions, so that anyone can score them again."""

import json
import lzma
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ontal_bench.files.predictions import offline_mark, read_predictions
from ontal_bench.files.segments import Detections
from ontal_bench.files.text import read_json
from ontal_bench.results.records import FORMAT_VERSION, KeptResult, Result, RunResult, Submission
from ontal_bench.results.scoring import Scorer
from ontal_bench.storage import RESOURCES, atomic, require_format, write_json

LEADERBOARDS = RESOURCES / "leaderboards"  # the copy that ships; in a wheel it is only read
PUBLISHED_FILE = "published.csv"
TIMING_FILE = "speed.json"
MAX_EXACT_DETECTIONS = 5000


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


def keep(path: Path, result: KeptResult, detections: Detections, scorer: Scorer) -> KeptResult:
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
    return write_rescored(path, result, scorer)


def write_rescored(path: Path, result: KeptResult, scorer: Scorer) -> KeptResult:
    """Write a record anew, with the scores of the predictions beside it. It keeps its other keys and its warnings."""
    rescored = result.updated(**rescore(path, scorer).to_json()).with_warnings(*result.warnings)
    write_json(path, rescored.to_json(), indent=None)
    return rescored


def with_other_protocol(path: Path, result: RunResult, scorer: Scorer) -> RunResult:
    """The record at `path`, which then also holds its predictions' scores under the scorer's protocol."""
    return result.updated(other_protocols=result.other_protocols | {scorer.protocol.name: rescore(path, scorer)})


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


def rescore(path: Path, scorer: Scorer) -> Result:
    """The scores of the predictions that lie beside the record at `path`."""
    predictions = predictions_path(path)
    return scorer.score(read_predictions(predictions), predictions).result


def read_record(path: Path) -> dict[str, Any]:
    """A stored result or timing, as plain JSON values."""
    return require_format(read_json(path), FORMAT_VERSION, path)


def read_run(path: Path) -> RunResult:
    """The stored result of a run, under any version of its protocol."""
    return RunResult.from_stored(read_record(path), path, "Delete it, and run the method again.")


def read_result(path: Path) -> KeptResult:
    """The result of a run or a submission in a leaderboards folder."""
    record = read_record(path)
    kind = Submission if "source" in record else RunResult
    advice = "Move it away, and add results with `leaderboard add` or `reproduce --results`."
    return kind.from_stored(record, path, advice)


def results_in(folder: Path) -> Iterator[tuple[Path, KeptResult]]:
    """Every result under a folder. Timings and half-written files, which are hidden, are passed over."""
    for path in sorted(folder.rglob("[!.]*.json")):
        if path.name != TIMING_FILE:
            yield path, read_result(path)
