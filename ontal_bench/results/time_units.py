"""Notices times that are not in seconds. Frames, steps and milliseconds would all score about 0, and look like a
poor detector. They give themselves away by lying past the end of their videos.
"""

from dataclasses import replace
from itertools import repeat
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ontal_bench.errors import UserError
from ontal_bench.files.annotations import Annotations
from ontal_bench.files.segments import Detections, Segments

NOTABLE_SHARE = 0.1  # real files have a few late segments, because some stated durations are too short
# A video of unknown duration is taken to end by this multiple of the end of its last instance.
LAST_INSTANCE_FACTOR = 3


class Late(NamedTuple):
    """How many segments start after a time limit of their video."""

    segments: int
    total: int  # segments whose video has a limit

    @property
    def are_most(self) -> bool:
        return self.segments > max(1, self.total / 2)  # a single stray segment shows no unit


def require_seconds(segments: Segments, annotations: Annotations, path: Path) -> None:
    """Refuses detections or true instances if most of them start after the stated end of their video."""
    late = _after_stated_end(segments, annotations)
    if not late.are_most:
        return
    problem = "after their video ends. Times must be in seconds. Are these frames, steps or milliseconds?"
    if not isinstance(segments, Detections):
        raise UserError(
            f"{path}: {late.segments} of {late.total} instances start {problem} Correct them or the durations."
        )
    rates = {facts.fps for facts in annotations.videos.values() if facts.fps}
    stated_rate = f" ({rates.pop():g} in {annotations.path.name})" if len(rates) == 1 else ""
    raise UserError(
        f"{path}: {late.segments} of {late.total} detections start {problem} "
        f"Divide frames by the frame rate{stated_rate}, or give that rate to `eval` with --fps."
    )


def unit_warnings(detections: Detections, annotations: Annotations, path: Path) -> list[str]:
    """For what is suspicious, but could be right."""
    late = _after_stated_end(detections, annotations)
    if late.segments > NOTABLE_SHARE * late.total:
        where = "after their video ends"
    else:
        late = _long_after_last_instance(detections, annotations)
        where = "long after the last true instance of their video"
        if not late.are_most:
            return []
    return [
        f"{path}: {late.segments} of {late.total} detections start {where}. Are their times in seconds? "
        "If they are frames, give the frame rate with --fps."
    ]


def look_like_frames(detections: Detections, annotations: Annotations) -> bool:
    after_end = _after_stated_end(detections, annotations)
    return after_end.are_most or _long_after_last_instance(detections, annotations).are_most


def frames_to_seconds(detections: Detections, fps: float) -> Detections:
    emitted_s = None if detections.emitted_s is None else detections.emitted_s / fps
    return replace(detections, start_s=detections.start_s / fps, end_s=detections.end_s / fps, emitted_s=emitted_s)


def _after_stated_end(segments: Segments, annotations: Annotations) -> Late:
    durations_s = {name: facts.duration_s or 0 for name, facts in annotations.videos.items()}
    return _count_late(segments, durations_s)


def _long_after_last_instance(detections: Detections, annotations: Annotations) -> Late:
    """Only of the videos that state no duration."""
    limits_s: dict[str, float] = {}
    if not all(facts.duration_s for facts in annotations.videos.values()):
        for video, _, _, end_s in annotations.instances.rows():
            if not annotations.videos[video].duration_s:
                limits_s[video] = max(limits_s.get(video, 0), LAST_INSTANCE_FACTOR * end_s)
    return _count_late(detections, limits_s)


def _count_late(segments: Segments, limits_s: dict[str, float]) -> Late:
    """A limit that is missing or not positive is unknown."""
    if not limits_s:
        return Late(0, 0)
    limit_s = np.fromiter(map(limits_s.get, segments.video, repeat(0)), float, len(segments))
    is_known = limit_s > 0
    is_late = is_known & (segments.start_s > limit_s)
    return Late(int(is_late.sum()), int(is_known.sum()))
