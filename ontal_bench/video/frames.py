"""The frames of a video on a fixed grid of steps, whatever its own frame rate does."""

from collections import deque
from collections.abc import Iterator
from fractions import Fraction
from itertools import repeat
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from av.sidedata.sidedata import SideDataContainer
from av.video.reformatter import VideoReformatter
from numpy.typing import NDArray

from ontal_bench.errors import UserError
from ontal_bench.progress import note
from ontal_bench.video.decoding import Warn, timed_frames
from ontal_bench.video.sources import Source, file_source

CLIP_FRAME_RATE_HZ = 8  # video models are commonly trained on every fourth frame of 30 a second

Image = NDArray[np.uint8]  # (size, size, 3), in RGB


class Clip(NamedTuple):
    """What a backbone sees at a step. An image model's clips have one frame."""

    images: tuple[Image, ...]  # the oldest first
    steps: int  # how many consecutive steps see this same clip


def print_warning(message: str) -> None:
    note(f"Warning: {message}")


def sampled_frames(
    video: Path | Source, rate_hz: float | Fraction, size: int, warn: Warn = print_warning
) -> Iterator[tuple[Image, int]]:
    """Yield images, each with the number of consecutive steps that it stands for.

    Step t gets the last frame shown before (t + 1) / rate, so no feature sees past its own time stamp. The steps
    before a picture that starts late get its first frame. A last step that the video does not complete is left out.
    """
    source = file_source(video) if isinstance(video, Path) else video
    exact_rate_hz = _exact(rate_hz)
    scaler = VideoReformatter()  # one for all frames, since setting it up costs more than using it
    steps_done = 0
    for frame, shown_until_s in timed_frames(source, warn):
        steps = int(shown_until_s * exact_rate_hz) - steps_done
        if steps > 0:
            scaled = scaler.reformat(frame, width=size, height=size, format="rgb24", interpolation="AREA")
            yield _as_displayed(np.asarray(scaled.to_ndarray(), np.uint8), frame), steps
            steps_done += steps


def sampled_clips(source: Source, rate_hz: float, size: int, clip_frames: int, warn: Warn) -> Iterator[Clip]:
    """Each step's clip, which ends with the frame that `sampled_frames` gives that step.

    A clip's frames are as near to `CLIP_FRAME_RATE_HZ` as the steps allow. Where a clip reaches back before the
    video's start, it repeats its first frame.
    """
    samples_per_step = 1 if clip_frames == 1 else max(1, round(CLIP_FRAME_RATE_HZ / rate_hz))
    stride = max(1, round(rate_hz / CLIP_FRAME_RATE_HZ))
    span = (clip_frames - 1) * stride + 1
    recent: deque[Image] = deque(maxlen=span)
    samples_done = 0

    for image, samples in sampled_frames(source, _exact(rate_hz) * samples_per_step, size, warn):
        if not recent:
            recent.extend(repeat(image, span))
        samples_due = samples_done + samples
        while samples_done < samples_due:
            step_end = (samples_done // samples_per_step + 1) * samples_per_step
            reached = min(step_end, samples_due)
            recent.extend(repeat(image, reached - samples_done))
            samples_done = reached
            if reached == step_end:
                # Once a frame fills the clip, nothing changes for as long as it stays on show.
                further_steps = (samples_due - reached) // samples_per_step if recent[0] is image else 0
                samples_done += further_steps * samples_per_step
                yield Clip(tuple(recent)[::stride], 1 + further_steps)

    if samples_done < samples_per_step:
        raise UserError(f"{source.name} is shorter than one step of {1 / rate_hz:.3g} s.")


def _exact(rate_hz: float | Fraction) -> Fraction:
    return Fraction(rate_hz).limit_denominator(10**6)


def _as_displayed(image: Image, frame: Any) -> Image:
    """Apply the quarter turns and flips of the frame's display matrix, as a player does."""
    # `frame.side_data` would tie the frame into a cycle, and keep it in memory until the garbage is collected.
    side_data: Any = SideDataContainer(frame)  # type: ignore[call-arg]
    matrix = side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return image
    # The point (x, y) is shown at (a x + c y, b x + d y).
    (a, b, _), (c, d, _), _ = np.frombuffer(matrix, np.int32).reshape(3, 3).tolist()
    if abs(b) > abs(a):
        image = image.transpose(1, 0, 2)
        flips_x = c < 0
        flips_y = b < 0
    else:
        flips_x = a < 0
        flips_y = d < 0
    if flips_x:
        image = image[:, ::-1]
    if flips_y:
        image = image[::-1]
    return image
