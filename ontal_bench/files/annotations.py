"""Ground truth: ActivityNet-style JSON, CSV, and the text folder of THUMOS14."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from ontal_bench.errors import UserError, some
from ontal_bench.files import class_ids
from ontal_bench.files.records import Records, find_fields, from_object_list, from_objects_by_video
from ontal_bench.files.segments import Segments, is_in, renamed
from ontal_bench.files.tables import parse_csv, parse_plain
from ontal_bench.files.text import (
    looks_like_json,
    loosely,
    parse_json,
    read_text,
    to_finite,
    to_name,
    to_number,
)
from ontal_bench.garbage import without_garbage_collection

TEST_SUBSETS = ("test", "testing")
VIDEO_FIELDS = ("subset", "duration", "fps", "frames")
THUMOS14_TEXT_FILE = re.compile(r"(.+)_(test|val|validation)\.txt")


@dataclass(frozen=True)
class VideoFacts:
    subset: str = ""  # in lower case; empty if the file has no subsets
    duration_s: float | None = None
    fps: float | None = None
    frames: float | None = None


@dataclass(frozen=True)
class Annotations:
    path: Path
    videos: dict[str, VideoFacts]
    instances: Segments
    ambiguous: Segments  # THUMOS14 marks stretches that its annotators could not decide; they are no class
    classes: tuple[str, ...]  # of the whole file, whichever subset is selected
    class_by_id: dict[str, str] = field(default_factory=dict)  # if the file numbers its classes
    faults: dict[str, str] = field(default_factory=dict)  # by video; they matter only if that video is used

    @property
    def subsets(self) -> list[str]:
        return sorted({facts.subset for facts in self.videos.values()})

    def only(self, videos: list[str]) -> "Annotations":
        return replace(
            self,
            videos={name: self.videos[name] for name in videos},
            instances=self.instances.in_videos(videos),
            ambiguous=self.ambiguous.in_videos(videos),
        )

    def require_sound(self) -> None:
        if faults := [self.faults[video] for video in self.videos if video in self.faults]:
            raise UserError(faults[0] + (f" {len(faults) - 1} more videos have such instances." if faults[1:] else ""))

    def to_document(self) -> dict[str, Any]:
        """As ActivityNet-style JSON with no subsets."""
        database: dict[str, Any] = {
            name: {"duration": facts.duration_s, "annotations": []} for name, facts in self.videos.items()
        }
        for video, label, *segment in self.instances.rows():
            database[video]["annotations"].append({"label": label, "segment": segment})
        return {"database": database}

    def choose_subset(self, subset: str | None) -> str:
        """The subset asked for, or the test set where the file leaves no doubt."""
        wanted = (*TEST_SUBSETS, "") if subset is None else (loosely(subset),)
        found = [name for name in self.subsets if name in wanted]
        if len(found) == 1 and (found[0] or self.subsets == [""]):
            return found[0]
        if self.subsets == [""]:
            raise UserError(f"{self.path} has no subsets, so {subset!r} is not one. Leave out --subset.")
        problem = "does not say which subset is the test set" if subset is None else f"has no subset {subset!r}"
        raise UserError(f"{self.path} {problem}. Choose with --subset: {some(self.subsets, 20)}.")

    def subset(self, name: str) -> "Annotations":
        return self.only([video for video, facts in self.videos.items() if facts.subset == name])


@without_garbage_collection()  # parsing makes many objects and no cycles
def read_annotations(path: Path) -> Annotations:
    if path.is_dir():
        inside = [file for name in ("annotations.json", "annotations.csv") if (file := path / name).is_file()]
        if len(inside) > 1:
            raise UserError(f"{path} has both annotations.json and annotations.csv. Keep one.")
        return read_annotations(inside[0]) if inside else _assemble(_read_thumos14_folder(path), {})
    text = read_text(path)
    if looks_like_json(text):
        return _from_json(parse_json(text, path), path)
    if (records := parse_csv(text, path)) is None:
        raise UserError(
            f"{path} is neither JSON nor a CSV file whose header names video, start, end (in seconds) and "
            f"label. It begins with {text.strip()[:80]!r}."
        )
    return _from_table(records)


def _from_json(document: Any, path: Path) -> Annotations:
    if isinstance(document, list):
        return _from_table(from_object_list(path, document))
    if "results" in document and "database" not in document:
        raise UserError(f"{path} holds `results`, so it is a prediction file. Are the two files swapped?")
    database = document.get("database", document)
    if not isinstance(database, dict):
        raise UserError(f"{path}: `database` must map each video's name to its annotations.")
    by_video, videos = {}, {}
    for name, entry in database.items():
        entry = {"annotations": entry} if isinstance(entry, list) else entry
        keys = find_fields(entry) if isinstance(entry, dict) else {}
        if not keys:
            raise UserError(f"{path}, video {name!r}: expected an object with `annotations`, found {entry!r:.60}.")
        items = entry[keys["instances"]] if "instances" in keys else []
        if keys.get("instances") == "actions" and isinstance(items, list):  # Charades: [id, start, end]
            items = [{"label": item[0], "segment": item[1:]} if type(item) is list and item else item for item in items]
        by_video[name] = items
        videos[to_name(name)] = _facts({key: entry[keys[key]] for key in keys}, f"{path}, video {name!r}")
    listed = document.get("classes") if database is not document else None
    return _assemble(from_objects_by_video(path, by_video), videos, _listed_classes(listed))


def _listed_classes(listed: object) -> dict[str, str]:
    """Id -> class, from a `classes` list or from a map in either direction."""
    items = enumerate(listed) if isinstance(listed, list) else listed.items() if isinstance(listed, dict) else ()
    pairs = {to_name(key): to_name(value) for key, value in items}
    return pairs if class_ids.are_ids(pairs) else {value: key for key, value in pairs.items()}


def _from_table(records: Records) -> Annotations:
    if {"duration", "start", "end"} <= records.columns.keys():
        duration, start, end = (
            np.array(list(map(to_number, records.column(name)))) for name in ("duration", "start", "end")
        )
        if np.allclose(duration, end - start, atol=0.011) and start.any():  # of each instance, not of its video
            del records.columns["duration"]
    videos: dict[str, VideoFacts] = {}
    seen = set()
    present = [name for name in VIDEO_FIELDS if name in records.columns and name != "frames"]
    for row, (video, *values) in enumerate(zip(records.names("video"), *map(records.column, present), strict=True)):
        if (key := repr((video, values))) not in seen:
            seen.add(key)
            facts = _facts(dict(zip(present, values, strict=True)), records.place(row))
            stated = {name: value for name, value in vars(facts).items() if value not in (None, "")}
            earlier, videos[video] = videos.get(video, facts), replace(videos.get(video, facts), **stated)
            if any(getattr(earlier, name) not in (None, "", value) for name, value in stated.items()):
                raise UserError(
                    f"{records.place(row)}: {video!r} has another subset, duration or frame rate than in an earlier "
                    "row. These describe the video, so its rows must agree or leave them blank."
                )
    # A row with a video and nothing else declares a video without actions.
    columns = [records.columns[name] for name in ("label", "start", "end") if name in records.columns]
    filled = [row for row, values in enumerate(zip(*columns, strict=True)) if any(v not in ("", None) for v in values)]
    return _assemble(records.take(filled), videos)


def _facts(values: dict[str, Any], place: str) -> VideoFacts:
    numbers = [
        None if values.get(name) in (None, "") else to_finite(values[name], name, place) for name in VIDEO_FIELDS[1:]
    ]
    return VideoFacts(loosely(to_name(values.get("subset"))), *numbers)


def _read_thumos14_folder(folder: Path) -> Records:
    """One file per class and subset, here or one folder down, with `video start end` on each line."""
    files = sorted([*folder.glob("[!.]*.txt"), *folder.glob("*/[!.]*.txt")])
    columns: dict[str, list[Any]] = {"video": [], "label": [], "start": [], "end": []}
    places, seen = list[str](), set()
    for file in files:
        if not (name := THUMOS14_TEXT_FILE.fullmatch(file.name)):
            continue
        if file.name in seen:
            raise UserError(f"{folder} holds {file.name} twice. Name the folder with the copy that you mean.")
        seen.add(file.name)
        records = parse_plain(read_text(file), file, ("video", "start", "end"))
        count = len(records.column("video"))
        for key, column in (records.columns | {"label": [name[1]] * count}).items():
            columns[key] += column
        places += map(records.place, range(count))
    if not seen:
        raise UserError(f"{folder} has no annotations.json, annotations.csv or <class>_test.txt files.")
    return Records(folder, columns, places.__getitem__)


def _assemble(
    records: Records, videos: dict[str, VideoFacts], class_by_id: dict[str, str] | None = None
) -> Annotations:
    rows = Segments.from_columns(
        records.names("video"), records.labels(), records.numbers("start"), records.numbers("end")
    )
    if not len(rows):
        raise UserError(f"{records.path} holds no action instances.")
    faults = {
        rows.video[row]: f"{records.place(row)}: the end, {rows.end_s[row]}, is before the start. Correct or remove it."
        for row in np.flatnonzero(rows.end_s < rows.start_s).tolist()
    }

    videos = dict.fromkeys(rows.video, VideoFacts()) | videos
    thumos = {name: match[1] for name in videos if (match := class_ids.THUMOS14_VIDEO.fullmatch(name))}
    if len(thumos) == len(videos) and not any(facts.subset for facts in videos.values()):
        videos = {name: replace(facts, subset=thumos[name]) for name, facts in videos.items()}
    if (unplaced := [name for name, facts in videos.items() if not facts.subset]) and len(unplaced) < len(videos):
        raise UserError(f"{records.path}: most videos have a subset, but not {some(unplaced)}. Give each one.")

    class_by_id = class_by_id or {}
    if class_ids.are_ids(labels := set(rows.label)):
        names = class_by_id if labels <= class_by_id.keys() else _thumos14_names(labels) if thumos else {}
        rows = replace(rows, label=renamed(rows.label, names))
    elif "label_id" in records.columns:
        pairs = set(zip(map(str, records.columns["label_id"]), rows.label, strict=True))
        class_by_id = dict(pairs) if len(dict(pairs)) == len(pairs) else {}
    is_ambiguous = is_in(rows.label, {label for label in set(rows.label) if label.lower() == "ambiguous"})
    instances = rows.take(~is_ambiguous)
    classes = class_ids.sort_classes(instances.label)
    return Annotations(records.path, videos, instances, rows.take(is_ambiguous), classes, class_by_id, faults)


def _thumos14_names(ids: set[str]) -> dict[str, str]:
    """Names for a THUMOS14 file with ids alone, if they are the 20 of one scheme and an id for Ambiguous."""
    for name, scheme in class_ids.id_schemes(list(class_ids.THUMOS14_CLASSES), {}).items():
        if ids - {"0" if name == "ucf101" else "-1"} == scheme.keys():
            return dict.fromkeys(ids, "Ambiguous") | scheme
    return {}
