"""Every annotation and prediction format becomes one table, whose columns have our names."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import repeat
from operator import itemgetter
from pathlib import Path
from typing import Any

from ontal_bench.errors import UserError, some
from ontal_bench.files.segments import Floats
from ontal_bench.files.text import to_names, to_numbers

# Spellings are compared in lower case, without spaces and punctuation. The first one present is used.
SPELLINGS = {
    "video": "video videoid videoname vid videofile filename file",
    "label": "label labels labelname class classname type action actionname category activity",
    "label_id": "labelid labelindex labelidx classid classindex classidx typeidx actionid categoryid",
    "segment": "segment timestamps timestamp",
    "start": "start starts startsec startseconds starttime starttimes tstart tinit starttimestamp begin xmin",
    "end": "end ends endsec endseconds endtime endtimes tend endtimestamp stop stoptime stoptimestamp xmax",
    "score": "score scores confidence conf probability prob",
    "emitted_at": "emittedat gentime emitted emissiontime",
    "subset": "subset split",
    "duration": "duration durations durationsec durationsecond durationseconds videoduration",
    "fps": "fps framerate",
    "frames": "durationframe frame videoframes numframes",
    "instances": "annotations actions instances segments",
}


def find_fields(keys: Iterable[str]) -> dict[str, str]:
    """Our name of a field -> the key that holds it."""
    return _find_fields(tuple(keys))


@lru_cache(maxsize=16)  # every video of a file has the same keys
def _find_fields(keys: tuple[str, ...]) -> dict[str, str]:
    plain = {re.sub(r"[\W_]", "", key.lower()): key for key in keys}
    return {
        field: plain[present[0]]
        for field, spellings in SPELLINGS.items()
        if (present := [spelling for spelling in spellings.split() if spelling in plain])
    }


@dataclass(frozen=True)
class Records:
    path: Path
    columns: dict[str, list[Any]]  # None where a row lacks the field
    place: Callable[[int], str]  # where a row is in the file, for messages

    def column(self, field: str) -> list[Any]:
        if field not in self.columns:
            if not self.columns["video"]:
                return []
            raise UserError(f"{self.path} has no {field}. Name it one of: {some(SPELLINGS[field].split())}.")
        return self.columns[field]

    def numbers(self, field: str) -> Floats:
        return to_numbers(self.column(field), field, self.place)

    def names(self, field: str) -> list[str]:
        return to_names(self.column(field), field, self.place)

    def labels(self) -> list[str]:
        """Class names if the file has them, otherwise its class ids."""
        return self.names("label_id" if "label" not in self.columns and "label_id" in self.columns else "label")

    def take(self, rows: Sequence[int]) -> "Records":
        columns = {field: [column[row] for row in rows] for field, column in self.columns.items()}
        return Records(self.path, columns, lambda row: self.place(rows[row]))


def from_objects(path: Path, objects: Sequence[Any], place: Callable[[int], str], **known: list[Any]) -> Records:
    """JSON objects, one per segment. One that lists several labels becomes a row for each."""
    if set(map(type, objects)) - {dict}:
        row = next(row for row, item in enumerate(objects) if not isinstance(item, dict))
        raise UserError(f"{place(row)}: expected an object with a label and a segment, found {objects[row]!r:.60}.")
    keys = sorted(set().union(*objects))
    columns: dict[str, list[Any]] = {
        field: list(map(dict.get, objects, repeat(key))) for field, key in find_fields(keys).items()
    } | known
    if "label" in keys and "class" in keys and all(type(label) is int for label in columns["label"]):
        columns["label_id"], columns["label"] = columns["label"], [item.get("class") for item in objects]
    if "segment" in columns:
        segments = columns.pop("segment")
        if set(map(type, segments)) != {list} or set(map(len, segments)) != {2}:
            row = next(row for row, pair in enumerate(segments) if type(pair) is not list or len(pair) != 2)
            raise UserError(f"{place(row)}: segment must be [start, end] in seconds, found {segments[row]!r:.60}.")
        columns["start"], columns["end"] = (list(map(itemgetter(side), segments)) for side in (0, 1))
    if objects and "video" not in columns:
        raise UserError(f"{place(0)}: no video is named. Add a `video` key.")
    records = Records(path, {"video": []} | columns, place)

    if list in set(map(type, columns.get("label", []))):
        lists = [label if isinstance(label, list) and label else [label] for label in columns["label"]]
        records = records.take([row for row, labels in enumerate(lists) for _ in labels])
        records.columns["label"] = [label for labels in lists for label in labels]
        records.columns.pop("label_id", None)
    return records


def from_objects_by_video(path: Path, by_video: dict[str, Any]) -> Records:
    """A JSON object that maps each video to a list of segments."""
    for video, items in by_video.items():
        if not isinstance(items, list):
            raise UserError(f"{path}, video {video!r}: expected a list of segments, found {items!r:.60}.")
    videos = [video for video, items in by_video.items() for _ in items]

    def place(row: int) -> str:
        return f"{path}, video {videos[row]!r}, entry {row - videos.index(videos[row]) + 1}"

    return from_objects(path, [item for items in by_video.values() for item in items], place, video=videos)


def from_object_list(path: Path, objects: list[Any]) -> Records:
    return from_objects(path, objects, lambda row: f"{path}, entry {row + 1}")
