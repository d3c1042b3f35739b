"""The frames of a video file on a fixed grid of steps, whatever its own frame rate does."""

from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np
from numpy.typing import NDArray

from ontal_bench.errors import UserError

MAX_DURATION_S = 48 * 3600
MAX_PIXELS = 8192 * 8192
MISSING_TAIL_S = 1  # a video that stops this long before its stated end was cut short


def sampled_frames(path: Path, rate_hz: float, size: int) -> Iterator[tuple[NDArray[np.uint8], int]]:
    """Yield RGB images, (size, size, 3), each with the number of consecutive steps that it stands for.

    Step t gets the last frame shown before (t + 1) / rate, so no feature sees past its own time stamp.
    A last step that the video does not complete is left out.
    """
    rate, steps_done = Fraction(rate_hz).limit_denominator(10**6), 0
    try:
        # Only local files: a playlist must not make the decoder open an address.
        with av.open(str(path.resolve()), options={"protocol_whitelist": "file"}) as container:
            for frame, shown_until_s in _timed_frames(container, path):
                if (steps := int(shown_until_s * rate) - steps_done) > 0:
                    image = frame.to_ndarray(width=size, height=size, format="rgb24", interpolation="AREA")
                    yield np.rot90(image, round(frame.rotation / 90)), steps
                    steps_done += steps
    except av.FFmpegError as error:
        raise UserError(f"{path} is not a readable video ({error.strerror}). Copy or encode it again.") from error
    if not steps_done:
        raise UserError(f"{path} is shorter than one step of {1 / rate_hz:.3g} s.")


def _timed_frames(container: Any, path: Path) -> Iterator[tuple[Any, Fraction]]:
    """Each frame, with the time from the first frame at which the next one replaces it."""
    if not container.streams.video:
        raise UserError(f"{path} has no video track.")
    stream = container.streams.video[0]
    stream.thread_type, usual_s = "AUTO", 1 / Fraction(stream.guessed_rate or 25)
    stated_s = stream.duration * stream.time_base if stream.duration else 0
    if not stated_s and len(container.streams) == 1:  # otherwise the file's duration may be that of its sound
        stated_s = (container.duration or 0) / av.time_base - float((stream.start_time or 0) * stream.time_base)
    too_large = UserError(f"{path} is past the limit of 48 hours at 8192 x 8192 pixels. Cut or shrink it.")
    if stated_s > MAX_DURATION_S or stream.width * stream.height > MAX_PIXELS:
        raise too_large
    previous, origin_s, now_s = None, None, -usual_s
    for frame in container.decode(stream):
        stamp_s = now_s + usual_s if frame.pts is None else frame.pts * stream.time_base
        origin_s = stamp_s if origin_s is None else origin_s
        if (now_s := stamp_s - origin_s) > MAX_DURATION_S:
            raise too_large
        if previous is not None:
            yield previous, now_s
        previous = frame
    if previous is not None:
        end_s = now_s + (previous.duration * stream.time_base or usual_s)
        if end_s < stated_s - MISSING_TAIL_S:
            raise UserError(f"{path} stops at {float(end_s):.1f} s of {float(stated_s):.1f} s. Copy it again.")
        yield previous, end_s
