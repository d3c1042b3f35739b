"""Describes a dataset, and points out what looks wrong with it."""

from collections import Counter
from pathlib import Path
from statistics import median
from typing import Any

from ontal_bench.datasets.catalog import Definition
from ontal_bench.datasets.dataset import Split, Video
from ontal_bench.datasets.splits import folds_of, load_split
from ontal_bench.errors import UserError, some
from ontal_bench.files.text import loosely

ODD_RATE_FACTOR = 1.5
ODD_LENGTH_STEPS = 8


def check_dataset(dataset: Definition, fold: int | None = None, data_root: Path | None = None) -> dict[str, Any]:
    """`errors` stop a run, and `warnings` do not."""
    folds, errors = [], []
    for number in folds_of(dataset, fold):
        try:
            folds.append(describe(load_split(dataset, number, data_root=data_root)))
        except UserError as error:
            errors.append(str(error))
    return {
        "name": dataset.name,
        "synthetic": dataset.synthetic,
        "ok": not errors,
        "folds": folds,
        "errors": errors,
    }


def describe(split: Split) -> dict[str, Any]:
    def side(videos: list[Video]) -> dict[str, int]:
        instances = split.annotations.instances.in_videos(video.name for video in videos)
        return {
            "videos": len(videos),
            "steps": sum(video.num_steps for video in videos),
            "instances": len(instances),
        }

    rates_hz = [video.clock.rate_hz for video in split.train + split.test]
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
    videos, instances = {video.name: video for video in split.train + split.test}, split.annotations.instances
    ends_s = {name: video.clock.complete_s(video.num_steps - 1) for name, video in videos.items()}
    typical_hz = median(video.clock.rate_hz for video in videos.values())
    trained, tested = (set(instances.in_videos(v.name for v in side).label) for side in (split.train, split.test))
    rows, spellings = instances.rows(), Counter(map(loosely, trained | tested))
    findings = {
        "Instances start after the features end (are times in seconds?)": {v for v, _, s, _ in rows if s > ends_s[v]},
        "Instances have no length and can never be found": {v for v, _, start, end in rows if start == end},
        "Instances are listed twice, and count twice": {row[0] for row, count in Counter(rows).items() if count > 1},
        "Classes have test instances but no training instance": tested - trained,
        "Classes differ only in spelling": {name for name in trained | tested if spellings[loosely(name)] > 1},
        f"Feature rates are far from the usual {typical_hz:.3g} Hz (are durations right?)": {
            name
            for name, video in videos.items()
            if not 1 / ODD_RATE_FACTOR < video.clock.rate_hz / typical_hz < ODD_RATE_FACTOR
        },
        "Features and stated duration differ in length": {
            name
            for name, video in videos.items()
            if abs((split.annotations.videos[name].duration_s or ends_s[name]) - ends_s[name]) * video.clock.rate_hz
            > ODD_LENGTH_STEPS + 0.02 * video.num_steps
        },
    }
    return [f"{finding}: {some(sorted(names))}." for finding, names in findings.items() if names]
