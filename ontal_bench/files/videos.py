"""What annotation files say about videos: their names, subsets, durations and frame rates."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ontal_bench.errors import UserError, some
from ontal_bench.files.class_ids import THUMOS14_VIDEO
from ontal_bench.files.columns import find_subset_key
from ontal_bench.files.fields import find_fields
from ontal_bench.files.records import Records
from ontal_bench.files.source import open_source
from ontal_bench.files.text import is_blank, loosely, to_finite, to_name

NUMERIC_FACTS = {"duration": "duration_s", "fps": "fps", "frames": "frames"}  # field -> attribute of VideoFacts
VIDEO_FIELDS = ("subset", *NUMERIC_FACTS)
VIDEO_INFO_FILES = "*video_info*.[cC][sS][vV]"
EXTENSION = re.compile(
    r"\.(mp4|m4v|avi|mkv|mov|webm|mpe?g|wmv|flv|mts|m2ts|ts|3gp|mxf|vob|asf|ogv|eaf|npy|npz)$", re.IGNORECASE
)


@dataclass(frozen=True)
class VideoFacts:
    subset: str = ""  # in lower case; empty if the file has no subsets
    duration_s: float | None = None
    fps: float | None = None
    frames: float | None = None


def without_extension(name: str) -> str:
    return EXTENSION.sub("", name)


def without_folder(name: str) -> str:
    return name.replace("\\", "/").rpartition("/")[2]


def plain_video_name(name: str) -> str:
    """Without an extension, and without the `v_` that ActivityNet's ids have in some files."""
    composed = unicodedata.normalize("NFC", name)  # macOS stores a file name's accents as separate characters
    return re.sub(r"^[vV]_", "", without_extension(composed))


def names_of_media(paths: Iterable[str]) -> dict[str, str]:
    """Each media file's video name: no folder and no extension, unless two files would then have the same name."""
    short_names = {path: without_extension(without_folder(path)) for path in set(paths)}
    uses = Counter(short_names.values())
    return {path: name if uses[name] == 1 else path for path, name in short_names.items()}


def collect_facts(records: Records) -> dict[str, VideoFacts]:
    """The facts of each video. It may have many rows, which must agree or leave a fact blank."""
    fields = [field for field in VIDEO_FIELDS if field in records.columns]
    columns = [records.columns[field] for field in fields]
    stated_by_video: dict[str, dict[str, Any]] = {}
    previous_row = None
    for row, values in enumerate(zip(records.names("video"), *columns, strict=True)):
        if values == previous_row:
            continue
        previous_row = values
        video = values[0]
        place = records.place(row)
        known = stated_by_video.setdefault(video, {})
        for name, value in _stated_facts(dict(zip(fields, values[1:], strict=True)), place).items():
            if known.setdefault(name, value) != value:
                raise UserError(
                    f"{place}: {video!r} has another subset, duration or frame rate than in an earlier row. "
                    "These describe the video, so its rows must agree or leave them blank."
                )
    return {video: VideoFacts(**stated) for video, stated in stated_by_video.items()}


def _stated_facts(values: dict[str, Any], place: str) -> dict[str, Any]:
    stated: dict[str, Any] = {}
    subset = loosely(to_name(values.get("subset")))
    if subset:
        stated["subset"] = subset
    for field, attribute in NUMERIC_FACTS.items():
        if not is_blank(values.get(field)):
            stated[attribute] = to_finite(values[field], field, place)
    return stated


def with_subsets(videos: dict[str, VideoFacts], path: Path) -> dict[str, VideoFacts]:
    """Where a file states no subsets, takes them from THUMOS14's video names or from a video_info CSV beside it."""
    origin = str(path)
    if not any(facts.subset for facts in videos.values()):
        subsets = _thumos14_subsets(videos)
        if not subsets:
            subsets = _subsets_beside(path, videos)
            origin = f"{path} and the video_info file beside it"
        videos = {name: replace(facts, subset=subsets.get(name, "")) for name, facts in videos.items()}

    unplaced = [name for name, facts in videos.items() if not facts.subset]
    if 0 < len(unplaced) < len(videos):
        raise UserError(f"{origin}: some videos have a subset, but not {some(unplaced)}. Give each one.")
    return videos


def _thumos14_subsets(videos: Iterable[str]) -> dict[str, str]:
    """Empty unless every video is named like one of THUMOS14's."""
    subsets = {}
    for name in videos:
        match = THUMOS14_VIDEO.fullmatch(name)
        if match is None:
            return {}
        subsets[name] = match[1]
    return subsets


def _subsets_beside(path: Path, videos: Iterable[str]) -> dict[str, str]:
    """BSN and BMN keep ActivityNet's subsets in a second file."""
    video_by_plain_name = {plain_video_name(name): name for name in videos}
    subsets: dict[str, str] = {}
    for file in sorted(path.parent.glob(VIDEO_INFO_FILES)):
        if file.name.startswith(".") or file == path:
            continue
        for listed_name, facts in _read_video_info(file).items():
            video = video_by_plain_name.get(plain_video_name(listed_name))
            if video is None or not facts.subset:
                continue
            if subsets.setdefault(video, facts.subset) != facts.subset:
                raise UserError(
                    f"{file} and another video_info file beside {path.name} give {video!r} different subsets. "
                    "Keep only the right one in that folder."
                )
    return subsets


def _read_video_info(path: Path) -> dict[str, VideoFacts]:
    """Empty if the file lists no subsets."""
    source = open_source(path, has_table=lambda _: True)
    header = source.find_header(lambda cells: "video" in find_fields(cells))
    if header is None:
        return {}
    table = source.table(header)
    found = find_fields(table.keys)
    subset_key = found.get("subset") or find_subset_key(table, found)
    if subset_key is None:
        return {}
    return collect_facts(table.records({"video": found["video"], "subset": subset_key}))
