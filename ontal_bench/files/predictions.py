"""Detections: ActivityNet-style JSON, CSV and THUMOS text."""

from pathlib import Path
from typing import Any

from ontal_bench.errors import UserError
from ontal_bench.files.records import Records, find_fields, from_object_list, from_objects_by_video
from ontal_bench.files.segments import Detections
from ontal_bench.files.tables import parse_csv, parse_plain
from ontal_bench.files.text import looks_like_json, parse_json, read_text
from ontal_bench.garbage import without_garbage_collection
from ontal_bench.storage import require_format

FORMAT_VERSION = 1
THUMOS_TEXT = ("video", "start", "end", "label", "score")
MATR_TEXT = ("video", "emitted_at", "start", "end", "label", "score")


@without_garbage_collection()  # parsing makes many objects and no cycles
def read_predictions(path: Path) -> Detections:
    text = read_text(path)
    if not text.strip():
        raise UserError(f'{path} is empty. A detector that found nothing writes {{"results": {{}}}}.')
    document = None
    if looks_like_json(text):
        records = _from_json(document := parse_json(text, path), path)
    else:
        records = parse_csv(text, path) or parse_plain(text, path, THUMOS_TEXT, MATR_TEXT)
    columns: list[Any] = [records.names("video"), records.labels(), *map(records.numbers, ("start", "end", "score"))]
    if columns[0]:
        is_online = any(time not in (None, "") for time in records.columns.get("emitted_at", ()))
    else:
        is_online = not (isinstance(document, dict) and document.get("offline") is True)
    return Detections.from_columns(*columns, records.numbers("emitted_at") if is_online else None)


def _from_json(document: Any, path: Path) -> Records:
    if isinstance(document, dict):
        if "format_version" in document:
            require_format(document, FORMAT_VERSION, path)
        if "database" in document and "results" not in document:
            raise UserError(f"{path} holds a `database`, so it is an annotation file. Are the two files swapped?")
        document = document.get("results", document)
    if isinstance(document, list):
        return from_object_list(path, document)
    if not isinstance(document, dict):
        raise UserError(f"{path}: `results` must map each video's name to a list of detections.")
    if {"video", "start", "end"} <= find_fields(document).keys():  # ActionFormer: a list per column
        try:
            rows = list(zip(*document.values(), strict=True))
        except (TypeError, ValueError) as error:
            raise UserError(f"{path}: the columns must be lists of equal length.") from error
        return from_object_list(path, [dict(zip(document, row, strict=True)) for row in rows])
    return from_objects_by_video(path, document)


def offline_mark(detections: Detections) -> dict[str, bool]:
    """Goes beside `results`. Without any detection, nothing else would show that a detector is offline."""
    return {"offline": True} if detections.emitted_s is None else {}


def to_document(detections: Detections, videos: list[str]) -> dict[str, Any]:
    """The JSON that On-TAL evaluators read: ActivityNet's, with `gentime` for the emission time."""
    results: dict[str, list[dict[str, Any]]] = {video: [] for video in videos}
    for video, label, start_s, end_s, score, *emitted_s in detections.rows():
        online = {"gentime": emitted_s[0]} if emitted_s else {}
        results[video].append({"label": label, "segment": [start_s, end_s], "score": score} | online)
    return {
        "format_version": FORMAT_VERSION,
        "version": "ontal-bench",
        "external_data": {},
        **offline_mark(detections),
        "results": results,
    }
