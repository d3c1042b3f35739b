"""Detections: ActivityNet-style JSON, tables and THUMOS text."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ontal_bench.errors import UserError
from ontal_bench.files import columns
from ontal_bench.files.fields import find_fields, names_segments
from ontal_bench.files.formats import epic_kitchens
from ontal_bench.files.records import Records
from ontal_bench.files.segments import Detections
from ontal_bench.files.source import Source, open_source
from ontal_bench.files.tables import Table, parse_plain
from ontal_bench.files.text import is_blank
from ontal_bench.garbage import without_garbage_collection
from ontal_bench.storage import require_format

FORMAT_VERSION = 1
THUMOS_TEXT = ("video", "start", "end", "label", "score")
MATR_TEXT = ("video", "emitted_at", "start", "end", "label", "score")
RESULT_KEYS = ("results", "detect_results")  # the second is that of Ego4D's challenge


@dataclass(frozen=True)
class PredictionFile:
    detections: Detections
    warnings: list[str]
    used_label_column: bool  # the file has the column that the user chose
    has_fixed_classes: bool  # its format fixes what its class ids mean
    counted_frames: bool  # it had columns of frames, which a frame rate turned into seconds


def read_predictions(path: Path, label_column: str | None = None) -> Detections:
    return read_prediction_file(path, label_column).detections


@without_garbage_collection()  # parsing makes many objects and no cycles
def read_prediction_file(path: Path, label_column: str | None = None, fps: float | None = None) -> PredictionFile:
    """The detections, and how they were read. A file that lacks `label_column` gives its usual label."""
    source = open_source(path, lambda sheet: sheet.find_header(names_segments) is not None, label_column, fps)
    if not source.text.strip():
        raise UserError(f'{path} is empty. A detector that found nothing writes {{"results": {{}}}}.')

    table, videos = _find_table(source)
    is_challenge = table is not None and epic_kitchens.is_challenge_entry(table)
    label_key = None
    if table is None:
        records = parse_plain(source.text, path, THUMOS_TEXT, MATR_TEXT)
    else:
        if is_challenge:
            label_key = epic_kitchens.challenge_label_key(table, label_column)
        elif label_column is not None:
            label_key = table.find(label_column)
        keys = columns.segment_keys(table, label_key, ("score", "emitted_at"))
        records = columns.segment_records(source, table, keys, videos)
        unused = columns.unused_keys(table, keys)
        if is_challenge:
            unused = [key for key in unused if key not in epic_kitchens.TASKS]
        advice = "" if "emitted_at" in keys else "If one is the emission time, name it `emitted_at`."
        source.note_unused(unused, advice)

    counted_frames = columns.counts_frames(records)
    if counted_frames:
        columns.convert_frames(records, fps)
    detections = Detections.from_columns(
        records.names("video"),
        records.labels(),
        records.numbers("start"),
        records.numbers("end"),
        records.numbers("score"),
        records.numbers("emitted_at") if _is_online(records, source.document) else None,
    )
    return PredictionFile(detections, source.notes, label_key is not None, is_challenge, counted_frames)


def _find_table(source: Source) -> tuple[Table | None, list[str] | None]:
    """The table of detections, if the file is not plain text, and each row's video, if the table lacks them."""
    path = source.path
    if source.document is None:
        header = source.find_header(names_segments)
        return (None if header is None else source.table(header)), None

    results = _unwrap(source.document, path)
    if isinstance(results, list):
        return columns.table_of_list(path, results), None
    if not isinstance(results, dict):
        raise UserError(f"{path}: `results` must map each video's name to a list of detections.")
    if {"video", "start", "end"} <= find_fields(results).keys():  # ActionFormer writes a list for each column
        return columns.table_of_list(path, _rows_of_columns(results, path)), None
    return columns.table_by_video(path, results)


def _unwrap(document: Any, path: Path) -> Any:
    if not isinstance(document, dict):
        return document
    if "format_version" in document:
        require_format(document, FORMAT_VERSION, path)
    for key in RESULT_KEYS:
        if key in document:
            return document[key]
    if "database" in document:
        raise UserError(f"{path} holds a `database`, so it is an annotation file. Are the two files swapped?")
    return document


def _rows_of_columns(lists: dict[str, Any], path: Path) -> list[dict[str, Any]]:
    try:
        return [dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True)]
    except (TypeError, ValueError) as error:
        raise UserError(f"{path}: the columns must be lists of equal length.") from error


def _is_online(records: Records, document: Any) -> bool:
    if len(records):
        return not all(map(is_blank, records.columns.get("emitted_at", ())))
    is_marked_offline = isinstance(document, dict) and document.get("offline") is True
    return not is_marked_offline


def offline_mark(detections: Detections) -> dict[str, bool]:
    """Goes beside `results`. Without any detection, nothing else would show that a detector is offline."""
    return {"offline": True} if detections.emitted_s is None else {}


def to_document(detections: Detections, videos: list[str]) -> dict[str, Any]:
    """The JSON that On-TAL evaluators read: ActivityNet's, with `gentime` for the emission time."""
    results: dict[str, list[dict[str, Any]]] = {video: [] for video in videos}
    for row in detections.rows():
        video, label, start_s, end_s, score = row[:5]
        entry = {"label": label, "segment": [start_s, end_s], "score": score}
        if detections.emitted_s is not None:
            entry["gentime"] = row[5]
        results[video].append(entry)
    return {
        "format_version": FORMAT_VERSION,
        "version": "ontal-bench",
        "external_data": {},
        **offline_mark(detections),
        "results": results,
    }
