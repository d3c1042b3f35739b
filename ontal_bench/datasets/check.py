"""Describes a dataset, and points out what looks wrong with it."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

from ontal_bench.datasets.catalog import Definition
from ontal_bench.datasets.dataset import Split, Video
from ontal_bench.datasets.plausibility import (
    BACKBONE_WIDTHS,
    NARROW_WIDTH,
    Times,
    have_one_length,
    is_usual_width,
    transposed_message,
)
from ontal_bench.datasets.splits import folds_of, load_split
from ontal_bench.errors import UserError, some
from ontal_bench.files.text import loosely

WRONG_CLOCK_REACH = 0.6  # at half the true rate, instances reach the middle
MIN_INSTANCES_TO_JUDGE = 6
SLOW_RATE_HZ = 0.2
FAST_RATE_HZ = 100
ODD_RATE_FACTOR = 1.5
ODD_RATE_FACTOR_WHERE_MOST_AGREE = 1.1
SPARE_STEPS = 8  # an extractor may lose this many to its clips' length


def check_dataset(dataset: Definition, fold: int | None = None, data_root: Path | None = None) -> dict[str, Any]:
    """Describe each fold. `errors` stop a run, and a fold's `warnings` do not."""
    folds = []
    errors = []
    for number in folds_of(dataset, fold):
        try:
            folds.append(describe(load_split(dataset, number, data_root=data_root)))
        except UserError as error:
            errors.append(str(error))
    return {"name": dataset.name, "synthetic": dataset.synthetic, "ok": not errors, "folds": folds, "errors": errors}


def describe(split: Split) -> dict[str, Any]:
    def side(videos: list[Video]) -> dict[str, int]:
        instances = split.annotations.instances.in_videos(video.name for video in videos)
        return {"videos": len(videos), "steps": sum(video.num_steps for video in videos), "instances": len(instances)}

    rates_hz = [video.clock.rate_hz for video in split.videos]
    return {
        "fold": split.fold,
        "train": side(split.train),
        "test": side(split.test),
        "classes": list(split.annotations.classes),
        "feature_width": split.feature_width,
        "rate_hz": {"min": min(rates_hz), "median": median(rates_hz), "max": max(rates_hz)},
        "warnings": oddities(split),
    }


def oddities(split: Split) -> list[str]:
    """Warnings about what may be right, but more often is a mistake."""
    found = [*_odd_rates(split), *_odd_lengths(split)]
    if split.dataset.folder is None:  # only its features can differ from what was published
        return found
    times = Times(split)
    found += [*split.annotations.warnings, *_odd_time_base(split, times), *_odd_instances(split, times)]
    if _may_be_transposed(split):
        found.append(transposed_message(split))
    return found


def _odd_rates(split: Split) -> Iterator[str]:
    """Where durations set the clock, features that were cut short are stretched, and only their rate shows it."""
    rates_hz = np.array([video.clock.rate_hz for video in split.videos])
    usual_hz = float(np.median(rates_hz))
    most_agree = np.mean(np.abs(rates_hz / usual_hz - 1) < 0.03) > 0.5
    factor = ODD_RATE_FACTOR_WHERE_MOST_AGREE if most_agree else ODD_RATE_FACTOR

    # A fixed stride in frames gives a video with another frame rate another rate of steps.
    fps = {video.name: _fps(split, video) for video in split.videos}
    usual_fps = median(filter(None, fps.values())) if any(fps.values()) else None
    if split.dataset.folder is None and usual_fps is None:
        factor = ODD_RATE_FACTOR

    def fits(video: Video, expected_hz: float) -> bool:
        ratio = video.clock.rate_hz / expected_hz
        missing_steps = video.num_steps / ratio - video.num_steps
        if 1 / factor < ratio < factor:
            return True
        return 1 / ODD_RATE_FACTOR < ratio < ODD_RATE_FACTOR and abs(missing_steps) <= SPARE_STEPS

    odd = []
    for video in split.videos:
        expected_hz = [usual_hz]
        if usual_fps and fps[video.name]:
            expected_hz.append(usual_hz * fps[video.name] / usual_fps)
        if not any(fits(video, rate_hz) for rate_hz in expected_hz):
            odd.append(f"{video.name} has {video.clock.rate_hz:.3g}")
    if odd:
        yield (
            f"Most videos have {usual_hz:.3g} steps a second, but {some(odd)}. Were these features cut short, or are "
            "the durations wrong?"
        )


def _fps(split: Split, video: Video) -> float:
    """0 if it is unknown."""
    return split.dataset.frame_rates.get(video.name) or split.annotations.videos[video.name].fps or 0


def _odd_lengths(split: Split) -> Iterator[str]:
    odd = []
    for video in split.videos:
        duration_s = split.annotations.videos[video.name].duration_s or video.end_s
        if abs(duration_s - video.end_s) * video.clock.rate_hz > SPARE_STEPS + 0.02 * video.num_steps:
            odd.append(f"{video.name} ({video.end_s:.4g} s against {duration_s:.4g})")
    if odd:
        clock = f", or is the rate in {split.clock_file} wrong" if split.clock_file else ""
        yield f"Features and stated duration differ in length (were features cut short{clock}?): {some(odd)}."


def _odd_time_base(split: Split, times: Times) -> Iterator[str]:
    instances = times.instances
    if times.reach <= WRONG_CLOCK_REACH and len(instances) >= MIN_INSTANCES_TO_JUDGE:
        cause = f"is the rate in {split.clock_file} too low" if split.clock_file else "are the durations too long"
        part = "the second half" if 0.25 < times.reach <= 0.5 else f"past the first {np.ceil(100 * times.reach):.0f}%"
        yield f"No instance reaches {part} of any video. Are the times in minutes, or {cause}?"
    if split.clock_file is not None:
        return

    # Times and durations in the same wrong unit agree with each other. Only the rate that follows is odd.
    rate_hz = float(np.median(times.rate_hz))
    usual_length_s = np.median(times.length_s)
    are_whole = not (instances.start_s % 1).any() and not (instances.end_s % 1).any()
    remedy = "Write them in seconds. If they are, state the rate in clock.json."
    if rate_hz < SLOW_RATE_HZ or (are_whole and rate_hz < 1.05 and usual_length_s >= 30):
        yield (
            f"The durations give one step in {1 / rate_hz:.3g} s. Are times and durations in frames or milliseconds? "
            f"{remedy}"
        )
    elif rate_hz >= FAST_RATE_HZ and usual_length_s < 1:
        yield f"The durations give {rate_hz:.4g} steps a second. Are times and durations in minutes? {remedy}"


def _odd_instances(split: Split, times: Times) -> Iterator[str]:
    instances = split.annotations.instances
    trained = set(times.instances.label[times.in_training])
    tested = set(times.instances.label[~times.in_training])
    spellings = Counter(map(loosely, trained | tested))
    repeated = [row for row, count in Counter(instances.rows()).items() if count > 1]
    # Labellers often overshoot the end a little.
    slack_s = np.maximum(2 / times.rate_hz, np.maximum(2, 0.02 * times.video_end_s))
    ends_late = (times.instances.end_s > times.video_end_s + slack_s) & ~times.starts_late
    findings = {
        "Instances start after the features end (are times in seconds?)": times.instances.video[times.starts_late],
        "Instances end well after the features do": times.instances.video[ends_late],
        "Instances are listed twice, and count twice": [video for video, *_ in repeated],
        "Classes have test instances but no training instance": tested - trained,
        "Classes differ only in spelling": [name for name in trained | tested if spellings[loosely(name)] > 1],
    }
    for finding, names in findings.items():
        if len(names):
            yield f"{finding}: {some(sorted(set(names)))}."


def _may_be_transposed(split: Split) -> bool:
    video = split.train[0]
    width = split.feature_width
    if not have_one_length(split) or min(video.num_steps, width) < 2:
        return False
    if not is_usual_width(width) and (width > video.num_steps or video.num_steps in BACKBONE_WIDTHS):
        return True
    if width <= NARROW_WIDTH:
        return False
    # Features change little from step to step, while neighbouring columns have little in common.
    sample = video.read(slice(256)).astype(np.float64)
    change_over_steps = np.abs(np.diff(sample, axis=0)).mean()
    change_over_columns = np.abs(np.diff(sample, axis=1)).mean()
    return change_over_columns < change_over_steps / 2 or video.num_steps <= NARROW_WIDTH
