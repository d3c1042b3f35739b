"""Label Studio's JSON and JSON-MIN exports: a task for each video, with the regions that people marked in it.

A timeline label has ranges of frames, counted from 1 with the end included, and the export states no frame rate.
A region on a video's sound track is in seconds.
"""

import re
from typing import Any, NamedTuple
from urllib.parse import unquote

from ontal_bench.errors import UserError, some
from ontal_bench.files.formats.reading import Omission, Reading, member, objects
from ontal_bench.files.records import RecordList
from ontal_bench.files.source import Source
from ontal_bench.files.tables import NoSuchColumn
from ontal_bench.files.text import counted, to_finite, to_name
from ontal_bench.files.videos import EXTENSION, names_of_media

UPLOAD_PREFIX = re.compile(r"^(?:.*/)?upload/(?:\d+/)?(?:[0-9a-f]{8}-)?")
LOCAL_FILE_PREFIX = "/data/local-files/?d="


class Task(NamedTuple):
    place: str
    data: dict[str, Any]
    annotations: list[dict[str, Any]]  # one for each time that someone submitted the task


def recognizes(source: Source) -> bool:
    if not isinstance(source.document, list) or not source.document or not isinstance(source.document[0], dict):
        return False
    keys = source.document[0].keys()
    return {"data", "annotations"} <= keys or {"annotation_id", "annotator"} <= keys


def read(source: Source) -> Reading:
    tasks = _tasks(source)
    labelled = [task for task in tasks if task.annotations]
    media = [_media(task) for task in labelled]
    video_names = names_of_media(media)
    _note_choices(source, tasks, media)

    videos = RecordList(source.path, ("video", "subset"))
    instances = RecordList(source.path)
    reading = Reading(instances.records, videos.records, has_fixed_classes=True)
    controls = set()  # the names of the tags in the labelling interface
    for task, file in zip(labelled, media, strict=True):
        video = to_name(video_names[file])
        videos.add(task.place, video, task.data.get("subset", task.data.get("split")))
        for region in objects(_final_annotation(task), "result", task.place):
            control = to_name(region.get("from_name"))
            controls.add(control)
            if source.label_column not in (None, control):
                continue
            value = region.get("value")
            if isinstance(value, dict) and "ranges" in value:
                reading.counted_frames = True
                labels = member(value, "timelinelabels", list, task.place)
                spans = [_seconds(frames, source, task.place) for frames in objects(value, "ranges", task.place)]
            elif isinstance(value, dict) and {"start", "end", "labels"} <= value.keys():
                labels = member(value, "labels", list, task.place)
                spans = [(value["start"], value["end"])]
            else:
                reading.omissions.append(Omission(video, "non-segment annotation", task.place))
                continue
            if not labels:
                reading.omissions.append(Omission(video, "unlabelled segment", task.place))
            for label in labels:
                for start_s, end_s in spans:
                    instances.add(task.place, video, label, start_s, end_s)
    if source.label_column is not None and source.label_column not in controls:
        raise NoSuchColumn(source.path, source.label_column, sorted(controls))
    return reading


def _tasks(source: Source) -> list[Task]:
    """Tasks with the annotations that were not cancelled."""
    tasks: dict[str, Task] = {}
    for number, entry in enumerate(source.document, 1):
        place = f"{source.path}, entry {number}"
        if not isinstance(entry, dict):
            raise UserError(f"{place}: expected a task, found {entry!r:.60}.")
        if "annotations" in entry:
            submitted = [item for item in objects(entry, "annotations", place) if not item.get("was_cancelled")]
            tasks[place] = Task(place, member(entry, "data", dict, place), submitted)
        else:  # JSON-MIN has an entry for each annotation, with the task's data and the regions side by side
            task = tasks.setdefault(to_name(entry.get("id")) or place, Task(place, entry, []))
            if entry.get("annotation_id"):
                task.annotations.append({"result": _minimal_regions(entry), "updated_at": entry.get("updated_at")})
    return list(tasks.values())


def _minimal_regions(entry: dict[str, Any]) -> list[dict[str, Any]]:
    regions = []
    for control, values in entry.items():
        if isinstance(values, list):
            regions += [{"from_name": control, "value": value} for value in values]
    return regions


def _final_annotation(task: Task) -> dict[str, Any]:
    """The one marked as ground truth, or else the latest. To keep them all would count each action several times."""
    return max(task.annotations, key=lambda item: (bool(item.get("ground_truth")), to_name(item.get("updated_at"))))


def _media(task: Task) -> str:
    """The video's file, without what Label Studio adds to the name of an upload."""
    addresses = {key: value for key, value in task.data.items() if isinstance(value, str)}
    files = {key: unquote(value.removeprefix(LOCAL_FILE_PREFIX).partition("?")[0]) for key, value in addresses.items()}
    named = [files[key] for key in ("video", "video_url") if key in files]
    candidates = named or [file for file in files.values() if EXTENSION.search(file)]
    if not candidates:
        raise UserError(f"{task.place}: no video is named. The task's data has: {some(task.data)}.")
    return UPLOAD_PREFIX.sub("", candidates[0])


def _seconds(frames: dict[str, Any], source: Source, place: str) -> tuple[float, float]:
    if source.fps is None:
        raise UserError(
            f"{source.path} counts in frames, and Label Studio's export states no frame rate. Give it with --fps: "
            "it is the `frameRate` of the project's Video tag, or 24 if the tag has none."
        )
    first = to_finite(frames.get("start"), "start", place)
    last = to_finite(frames.get("end"), "end", place)
    return (first - 1) / source.fps, last / source.fps


def _note_choices(source: Source, tasks: list[Task], media: list[str]) -> None:
    unlabelled = sum(not task.annotations for task in tasks)
    if unlabelled:
        source.notes.append(f"{source.path}: left out {counted(unlabelled, 'task')} that nobody has annotated.")
    repeated = sum(len(task.annotations) > 1 for task in tasks)
    if repeated:
        source.notes.append(
            f"{source.path} has {counted(repeated, 'task')} with several annotations. Of each task, the one marked as "
            "ground truth is used, or else the latest."
        )
    if len(set(media)) < len(media):
        source.notes.append(f"{source.path}: several tasks have a video of the same name, and count as one video.")
