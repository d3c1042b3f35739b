"""Refusing emission times that cannot be true."""

import numpy as np

from ontal_bench.errors import UserError
from ontal_bench.files.annotations import Annotations, VideoFacts
from ontal_bench.files.segments import Detections, Floats
from ontal_bench.metrics.intervals import positions

# Features outlast a stated duration where the last clip is padded, or where 30 frames a second were read as 25.
LENGTH_FACTOR = 1.25
SLACK_S = 10
# A video of unknown length may go on for long after its last instance.
UNKNOWN_LENGTH_SLACK_S = 3600


def refuse_impossible_emissions(detections: Detections, annotations: Annotations, source: str) -> None:
    """Refuse times before a video's start or far past its end. A detection may well end after its emission."""
    if detections.emitted_s is None:
        return
    latest_s = _latest_emissions_s(detections, annotations)
    impossible = np.flatnonzero((detections.emitted_s < 0) | (detections.emitted_s > latest_s))
    if not impossible.size:
        return

    video = detections.video[impossible[0]]
    emitted_s = detections.emitted_s[impossible[0]]
    duration_s = _duration_s(annotations.videos.get(video))
    if emitted_s < 0:
        cause = "before the video starts"
    elif duration_s:
        cause = f"far past its end at {duration_s:g} s according to {annotations.path}"
    else:
        cause = f"over an hour past its own end and all in {annotations.path}, which gives this video no duration"
    raise UserError(
        f"{source}: {len(impossible):,} of {len(detections):,} emission times cannot be true. A detection in "
        f"{video!r} is emitted at {emitted_s:g} s, {cause}. Give them in seconds from the video's start and check "
        "the durations, or leave them out to be scored as offline."
    )


def _latest_emissions_s(detections: Detections, annotations: Annotations) -> Floats:
    videos = list({*annotations.videos, *detections.video})
    durations_s = np.array([_duration_s(annotations.videos.get(video)) for video in videos])
    ends_s = durations_s.copy()
    # Some annotation files have instances past the duration that they state.
    np.maximum.at(ends_s, positions(annotations.instances.video, videos), annotations.instances.end_s)

    video = positions(detections.video, videos)
    if_known_s = LENGTH_FACTOR * ends_s[video] + SLACK_S
    if_unknown_s = LENGTH_FACTOR * detections.end_s.clip(min=ends_s.max()) + UNKNOWN_LENGTH_SLACK_S
    return np.where(durations_s[video] > 0, if_known_s, if_unknown_s)


def _duration_s(facts: VideoFacts | None) -> float:
    """0 if it is not known."""
    if facts is None:
        return 0.0
    if facts.duration_s:
        return float(facts.duration_s)
    if facts.frames and facts.fps:
        return facts.frames / facts.fps
    return 0.0
