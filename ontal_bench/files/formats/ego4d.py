"""Ego4D's moments JSON: videos, their clips, each annotator's pass over a clip, and its labels.

As in the benchmark, the clip is the unit: times count from its start, every annotator's labels are instances, and
only those marked `primary` count.
"""

from typing import Any

from ontal_bench.files.formats.reading import Omission, Reading, member, objects
from ontal_bench.files.records import RecordList
from ontal_bench.files.source import Source
from ontal_bench.files.text import to_finite, to_name


def recognizes(source: Source) -> bool:
    videos = source.document.get("videos") if isinstance(source.document, dict) else None
    return isinstance(videos, list) and any(isinstance(video, dict) and "clips" in video for video in videos)


def read(source: Source) -> Reading:
    if source.label_column != "label":
        source.refuse_label_column()
    clips = RecordList(source.path, ("video", "subset", "duration"))
    instances = RecordList(source.path)
    omissions = []
    for number, video in enumerate(objects(source.document, "videos", str(source.path)), 1):
        video_place = f"{source.path}, video {number}"
        for clip in objects(video, "clips", video_place):
            name = to_name(member(clip, "clip_uid", str, video_place))
            place = f"{source.path}, clip {name!r}"
            clips.add(place, name, video.get("split"), _duration_s(clip, place))
            for label in _labels(clip, place):
                if label.get("primary", True):
                    instances.add(place, name, label.get("label"), label.get("start_time"), label.get("end_time"))
                else:
                    omissions.append(Omission(name, "non-primary label", place))
    return Reading(instances.records, clips.records, omissions=omissions, has_fixed_classes=True)


def _labels(clip: dict[str, Any], place: str) -> list[dict[str, Any]]:
    if "annotations" not in clip:  # the test set is released without them
        return []
    return [label for one_pass in objects(clip, "annotations", place) for label in objects(one_pass, "labels", place)]


def _duration_s(clip: dict[str, Any], place: str) -> float | None:
    if "video_start_sec" not in clip or "video_end_sec" not in clip:
        return None
    start_s = to_finite(clip["video_start_sec"], "video_start_sec", place)
    end_s = to_finite(clip["video_end_sec"], "video_end_sec", place)
    return end_s - start_s
