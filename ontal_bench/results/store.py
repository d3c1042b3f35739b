"""Results that are kept with their predictions, so that anyone can score them again."""

import json
import lzma
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ontal_bench.files.predictions import offline_mark, read_predictions
from ontal_bench.files.segments import Detections
from ontal_bench.files.text import read_json
from ontal_bench.results.evidence import with_evidence
from ontal_bench.results.records import FORMAT_VERSION, KeptResult, Result, RunResult, Submission
from ontal_bench.results.scoring import Scored, Scorer
from ontal_bench.storage import RESOURCES, atomic, require_format, write_json

LEADERBOARDS = RESOURCES / "leaderboards"  # the copy that ships; in a wheel it is only read
PUBLISHED_FILE = "published.csv"
TIMING_FILE = "speed.json"
MAX_ROUNDING_SHIFT = 0.03  # points of mAP


class Rounding(NamedTuple):
    """How the predictions of a large log are shortened."""

    over_detections: int
    time_decimals: int
    score_digits: int


FINE = Rounding(over_detections=5000, time_decimals=3, score_digits=5)  # a third of the exact size
COARSE = Rounding(over_detections=1000, time_decimals=2, score_digits=3)  # a quarter; only for runs, which are many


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
    return own if _is_wheel() and writing else LEADERBOARDS


def _is_wheel() -> bool:
    return RESOURCES.is_relative_to(Path(__file__).parents[1])


def is_whole(record: Path) -> bool:
    """Whether a result is there with its predictions. A wheel has no room for all of those, and may lack them."""
    if _is_wheel() and record.is_relative_to(LEADERBOARDS):
        return record.exists()
    return record.exists() and predictions_path(record).exists()


def predictions_path(record: Path) -> Path:
    return record.with_suffix(".json.xz")


def keep(path: Path, result: KeptResult, detections: Detections, scorer: Scorer) -> KeptResult:
    """Store a result. Its scores are those of the stored predictions, to the last digit."""
    detections = _shortened(detections, scorer, [COARSE, FINE] if isinstance(result, RunResult) else [FINE])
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
    scores = with_evidence(_scored(path, scorer), scorer, result.fold)
    rescored = result.updated(**scores.to_json()).with_warnings(*result.warnings)
    write_json(path, rescored.to_json(), indent=None)
    return rescored


def with_other_protocol(path: Path, result: RunResult, scorer: Scorer) -> RunResult:
    """The record at `path`, which then also holds its predictions' scores under the scorer's protocol."""
    scores = with_evidence(_scored(path, scorer), scorer, result.fold)
    return result.updated(other_protocols=result.other_protocols | {scorer.protocol.name: scores})


def _shortened(detections: Detections, scorer: Scorer, roundings: list[Rounding]) -> Detections:
    """Rounded in the first of these ways that hardly moves mAP. Short actions or crowded scores may allow none."""
    roundings = [rounding for rounding in roundings if len(detections) > rounding.over_detections]
    if not roundings:
        return detections
    exact = scorer.score(detections).result
    for rounding in roundings:
        rounded = _rounded(detections, rounding)
        result = scorer.score(rounded).result
        shifts = (result.ranking_map - exact.ranking_map, result.average_map - exact.average_map)
        if max(map(abs, shifts)) <= MAX_ROUNDING_SHIFT:
            return rounded
    return detections


def _rounded(detections: Detections, rounding: Rounding) -> Detections:
    emitted_s = detections.emitted_s
    if emitted_s is not None:
        ticks_per_s = 10**rounding.time_decimals
        ticks = np.floor((ticks_per_s * emitted_s).round(6))  # down, so that what met a deadline still does
        emitted_s = ticks / ticks_per_s
    return replace(
        detections,
        start_s=detections.start_s.round(rounding.time_decimals),
        end_s=detections.end_s.round(rounding.time_decimals),
        score=np.array([float(f"{score:.{rounding.score_digits}g}") for score in detections.score]),
        emitted_s=emitted_s,
    )


def rescore(path: Path, scorer: Scorer) -> Result:
    """The scores of the predictions that lie beside the record at `path`."""
    return _scored(path, scorer).result


def _scored(path: Path, scorer: Scorer) -> Scored[Result]:
    predictions = predictions_path(path)
    return scorer.score(read_predictions(predictions), predictions)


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
