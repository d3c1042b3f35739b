"""Releases with one feature file for each video, or several to join, at a fixed rate or a fixed stride in frames."""

from functools import partial
from pathlib import Path

from ontal_bench.datasets.catalog import Definition
from ontal_bench.datasets.contents import Contents, Features
from ontal_bench.datasets.dataset import Clock
from ontal_bench.datasets.files import DatasetFiles
from ontal_bench.datasets.layouts.common import (
    positive_fact,
    refuse_paths_in_names,
    release_annotations,
    train_and_test,
)
from ontal_bench.files.annotations import Annotations


def read(files: DatasetFiles, fold: int | None) -> Contents:
    patterns = files.dataset.options["features"].split()
    feature_folders = [f"{Path(pattern).parent}/" for pattern in patterns]
    annotations = release_annotations(files, fold, *feature_folders)
    refuse_paths_in_names(annotations)
    train, test = train_and_test(annotations)

    def features(_: list[str]) -> Features:
        files.require(*feature_folders)
        found = {}
        for video in annotations.videos:
            paths = [files.find(pattern.format(video)) for pattern in patterns]
            if all(paths):
                found[video] = tuple(filter(None, paths))
        return Features(found, " and ".join(patterns))

    return Contents(annotations, train, test, features, partial(_clock, files.dataset, annotations))


def _clock(dataset: Definition, annotations: Annotations, video: str, num_steps: int) -> Clock:
    if "stride_frames" not in dataset.options:
        return Clock(dataset.rate_hz or 1)
    stride_frames = int(dataset.options["stride_frames"])
    clip_frames = int(dataset.options["clip_frames"])
    return Clock(_fps(dataset, annotations, video) / stride_frames, clip_frames / stride_frames)


def _fps(dataset: Definition, annotations: Annotations, video: str) -> float:
    """The frame rate at which the video was given to the backbone."""
    if "fps" in dataset.options:
        return dataset.frame_rates.get(video, float(dataset.options["fps"]))
    stated = annotations.videos[video].fps
    return stated or positive_fact(annotations, video, "frames") / positive_fact(annotations, video, "duration_s")
