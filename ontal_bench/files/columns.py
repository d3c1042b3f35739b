"""Chooses the columns of a table that follows no fixed format, and names those that are left over."""

from collections.abc import Collection
from operator import itemgetter
from pathlib import Path
from typing import Any

from ontal_bench.errors import UserError, some
from ontal_bench.files.fields import SPELLINGS, find_fields, plain
from ontal_bench.files.records import Records
from ontal_bench.files.source import Source
from ontal_bench.files.tables import Table, table_of_objects
from ontal_bench.files.text import loosely, to_name

SEGMENT_FIELDS = ("video", "label", "label_id", "segment", "start", "end")
# Keys of the field's standard JSON files that repeat another key, or that say nothing about the actions.
HARMLESS_JSON_KEYS = {"segmentframe", "segmentframes", "featureframe", "featuredim", "numshots", "url", "resolution"}
SUBSET_WORDS = {"train", "training", "val", "valid", "validation", "dev", "eval", "evaluation", "test", "testing"}
LIKELY_SUBSET_KEYS = {"set", "partition", "dataset", "datasplit", "fold", "phase", "usage", "group", "traintest"}
MAX_SEARCHED_COLUMNS = 100


def table_of_list(path: Path, objects: list[Any]) -> Table:
    return table_of_objects(path, objects, lambda row: f"{path}, entry {row + 1}")


def table_by_video(path: Path, by_video: dict[str, Any]) -> tuple[Table, list[str]]:
    """Flattens JSON that maps each video to a list of segments. Also returns the video of each row."""
    objects = []
    videos: list[str] = []
    for video, items in by_video.items():
        if not isinstance(items, list):
            raise UserError(f"{path}, video {video!r}: expected a list of segments, found {items!r:.60}.")
        objects += items
        videos += [video] * len(items)

    first_rows: dict[str, int] = {}

    def place(row: int) -> str:
        if not first_rows:  # made on first use, since most files need no message
            for index, video in enumerate(videos):
                first_rows.setdefault(video, index)
        return f"{path}, video {videos[row]!r}, entry {row - first_rows[videos[row]] + 1}"

    return table_of_objects(path, objects, place), videos


def segment_keys(table: Table, label_column: str | None, other_fields: Collection[str]) -> dict[str, str]:
    """Our name of a field -> its key in a table of segments. Frames are taken only where seconds are missing."""
    found = find_fields(table.keys)
    wanted = {*SEGMENT_FIELDS, *other_fields}
    if "start" in found and "end" in found and table.delimiter is not None:
        wanted.remove("segment")  # a cell of text cannot hold the pair, so this is some other timestamp
    if not {"segment", "start", "end"} & found.keys():
        wanted |= {"start_frame", "end_frame", "fps"}
    keys = {field: key for field, key in found.items() if field in wanted}

    if label_column is not None:
        keys["label"] = table.label_key(label_column)
        keys.pop("label_id", None)  # it numbers some other column
    elif "label" in table.keys and "class" in table.keys and set(map(type, table.column("label"))) == {int}:
        keys["label_id"] = "label"  # RTD's layout: an id under `label`, and its name under `class`
        keys["label"] = "class"
    return keys


def find_subset_key(table: Table, keys: dict[str, str]) -> str | None:
    """A column that holds subsets under another name. Its values decide, since a `set` may also be one of tennis."""
    found = []
    for key in unused_keys(table, keys)[:MAX_SEARCHED_COLUMNS]:
        if table.keys.count(key) > 1:
            continue
        words = set(map(loosely, set(map(to_name, table.column(key))))) - {""}
        if words & SUBSET_WORDS and (words <= SUBSET_WORDS or plain(key) in LIKELY_SUBSET_KEYS):
            found.append(key)
    if len(found) > 1:
        raise UserError(f"{table.path}: each of {some(found)} could hold the subsets. Name the right one `subset`.")
    return found[0] if found else None


def unused_keys(table: Table, keys: dict[str, str]) -> list[str]:
    used = set(keys.values())
    unused = [key for key in table.keys if key not in used]
    if table.delimiter is None:
        return [key for key in unused if plain(key) not in HARMLESS_JSON_KEYS]
    return unused


def segment_records(source: Source, table: Table, keys: dict[str, str], videos: list[str] | None = None) -> Records:
    """One row for each label of each segment. `videos` names each row's video, where the table does not."""
    records = table.records(keys)
    if videos is not None:
        records.columns["video"] = videos
    if "video" not in records.columns:
        if table.keys:
            raise UserError(f"{table.place(0)}: no video is named. Add a `video` key.")
        records.columns["video"] = []
    if "segment" in records.columns:
        _split_segments(records)
    if len(records) and "label" not in keys and "label_id" not in keys:
        raise _no_label(source, unused_keys(table, keys))
    return _one_row_per_label(records)


def counts_frames(records: Records) -> bool:
    return "start_frame" in records.columns and "end_frame" in records.columns


def convert_frames(records: Records, fps: float | None) -> None:
    """Adds `start` and `end` in seconds to records that have them in frames. Frame 0 begins at 0 s."""
    if fps is None and "fps" not in records.columns:
        raise UserError(f"{records.path} counts in frames. Give the frame rate with --fps, or write times in seconds.")
    rates = [fps] * len(records) if fps else records.numbers("fps").tolist()
    for row, rate in enumerate(rates):
        if rate <= 0:
            raise UserError(f"{records.place(row)}: fps is {rate:g}, but must be positive.")
    records.columns["start"] = (records.numbers("start_frame") / rates).tolist()
    records.columns["end"] = (records.numbers("end_frame") / rates).tolist()


def _no_label(source: Source, candidates: list[str]) -> UserError:
    choice = f", or choose one of {some(candidates, 20)} with --label-column" if candidates else ""
    return UserError(f"{source.path} has no label. Name it one of: {some(SPELLINGS['label'].split())}{choice}.")


def _split_segments(records: Records) -> None:
    segments = records.columns.pop("segment")
    if set(map(type, segments)) - {list} or set(map(len, segments)) - {2}:
        row = next(row for row, pair in enumerate(segments) if type(pair) is not list or len(pair) != 2)
        raise UserError(f"{records.place(row)}: segment must be [start, end] in seconds, found {segments[row]!r:.60}.")
    records.columns["start"] = list(map(itemgetter(0), segments))
    records.columns["end"] = list(map(itemgetter(1), segments))


def _one_row_per_label(records: Records) -> Records:
    if list not in set(map(type, records.columns.get("label", []))):
        return records
    rows = []
    labels = []
    for row, value in enumerate(records.columns["label"]):
        listed = value if isinstance(value, list) and value else [value]  # an empty list is refused as a label
        rows += [row] * len(listed)
        labels += listed
    repeated = records.take(rows)
    repeated.columns["label"] = labels
    repeated.columns.pop("label_id", None)
    return repeated
