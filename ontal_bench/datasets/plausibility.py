"""Refuses a dataset whose times, clock and arrays cannot all be right."""

import numpy as np

from ontal_bench.datasets.dataset import Split
from ontal_bench.errors import UserError
from ontal_bench.files.segments import is_in

WRONG_UNIT_REACH = 1 / 20  # times in minutes reach 1/60 of a video, and seconds against frames at most 1/24
BACKBONE_WIDTHS = (384, 400, 512, 768, 1024, 1152, 1280, 1408, 1536, 2048, 2304, 3072, 4096)
NARROW_WIDTH = 32  # up to here any width is usual, as of sensors or poses


class Times:
    """A split's instances, measured against their videos' features. Arrays have one value for each instance."""

    def __init__(self, split: Split) -> None:
        self.instances = split.annotations.instances
        by_name = {video.name: video for video in split.videos}
        videos = [by_name[name] for name in self.instances.video]
        self.rate_hz = np.array([video.clock.rate_hz for video in videos])
        self.video_end_s = np.array([video.end_s for video in videos])
        self.length_s = self.instances.end_s - self.instances.start_s
        self.starts_late = self.instances.start_s >= self.video_end_s
        self.in_training = is_in(self.instances.video, [video.name for video in split.train])
        self.reach = np.max(self.instances.end_s / self.video_end_s, initial=0)  # of a video's length, at most
        self.within_a_step = self.length_s * self.rate_hz < 1


def refuse_impossible(split: Split) -> None:
    times = Times(split)
    is_own = split.dataset.folder is not None  # a named dataset's annotations are as published, flaws and all
    if is_own and _must_be_transposed(split, times):
        raise UserError(transposed_message(split))

    if times.starts_late[times.in_training].all():
        raise UserError(
            f"{split.annotations.path}: no training instance lies within the features. {_late_starts(split, times)}"
        )
    if not is_own:
        return
    for side in (times.in_training, ~times.in_training):
        if 2 * times.starts_late[side].sum() > side.sum():
            raise UserError(f"{split.annotations.path}: {_late_starts(split, times)}")
    if times.reach <= WRONG_UNIT_REACH and times.within_a_step.mean() > 0.5:
        raise UserError(
            f"{split.annotations.path}: {_count(times.within_a_step)} instances are shorter than a step, and all lie "
            f"in the first {np.ceil(100 * times.reach):.0f}% of their videos. Are the times in minutes, or the "
            "durations in frames? Write both in seconds."
        )


def _count(flags: np.ndarray) -> str:
    return f"all {len(flags):,}" if flags.all() else f"{flags.sum():,} of {len(flags):,}"


def _late_starts(split: Split, times: Times) -> str:
    first = times.starts_late.argmax()
    other_cause = f"the rate in {split.clock_file} is too high" if split.clock_file else "the durations are too short"
    if split.dataset.folder is None:
        other_cause = "the features are cut short"
    return (
        f"{_count(times.starts_late).capitalize()} instances start after their video ends, such as one at "
        f"{times.instances.start_s[first]:g} in {times.instances.video[first]!r}, whose features end at "
        f"{times.video_end_s[first]:g} s. Times must be seconds from the video's start, not frames, milliseconds or "
        f"a timecode. If they are, {other_cause}."
    )


def have_one_length(split: Split) -> bool:
    """Arrays of shape (width, steps) that pass the check of widths all seem equally long."""
    return len({video.num_steps for video in split.videos}) == 1


def is_usual_width(width: int) -> bool:
    is_power_of_two = width.bit_count() == 1
    return width <= NARROW_WIDTH or width in BACKBONE_WIDTHS or is_power_of_two


def _must_be_transposed(split: Split, times: Times) -> bool:
    video = split.train[0]
    if not have_one_length(split) or video.num_steps == split.feature_width:
        return False
    if split.clock_file is None:  # the few "steps" are stretched over the video, and each outlasts an instance
        is_wide = split.feature_width > video.num_steps and not is_usual_width(split.feature_width)
        return is_wide and times.within_a_step.mean() > 0.5 and times.reach > WRONG_UNIT_REACH
    # By the stated clock the videos would end at the right time if the columns were their steps.
    end_of_columns_s = video.clock.complete_s(split.feature_width - 1)
    duration_s = split.annotations.videos[video.name].duration_s
    if duration_s:
        return abs(end_of_columns_s / duration_s - 1) < 0.05 and abs(video.end_s / duration_s - 1) > 0.25
    return times.starts_late.mean() > 0.5 and times.instances.start_s.max() < end_of_columns_s


def transposed_message(split: Split) -> str:
    shape = split.train[0].num_steps, split.feature_width
    return (
        f"Every feature array in {split.dataset.folder} has shape {shape}, which looks transposed. Arrays must be "
        f"(steps, width): if the width is {shape[0]}, save each one's transpose."
    )
