"""Lea et al.'s release of GTEA and 50 Salads. Their CNN was trained per fold, so each fold has its own features."""

from pathlib import Path

import numpy as np

from ontal_bench.datasets.cache import NamedArrays, convert_once
from ontal_bench.datasets.contents import Contents, Features
from ontal_bench.datasets.dataset import Clock
from ontal_bench.datasets.files import DatasetFiles
from ontal_bench.datasets.layouts.common import Row, annotations_from_rows, runs_of_labels
from ontal_bench.errors import UserError
from ontal_bench.files.features import check_shape, finite_float32
from ontal_bench.files.text import read_text
from ontal_bench.files.videos import VideoFacts

BACKGROUND = "0"


def read(files: DatasetFiles, fold: int | None) -> Contents:
    train_list, test_list = files.require(f"splits/Split_{fold}/train.txt", f"splits/Split_{fold}/test.txt")
    train = sorted(read_text(train_list).split())
    test = sorted(read_text(test_list).split())
    pattern = f"features/Split_{fold}/{files.dataset.options['file']}"
    sources = files.require(*map(pattern.format, train + test))
    converted = convert_once(sources, lambda: _convert(train + test, sources), "spatial-cnn")

    clock = Clock(files.dataset.rate_hz or 1)
    rows: list[Row] = []
    videos = {}
    for video in train + test:
        labels = [str(label) for label in np.load(converted[f"{video} labels"]).tolist()]
        rows += [row for row in runs_of_labels(video, labels, clock) if row[1] != BACKGROUND]
        videos[video] = VideoFacts("train" if video in train else "test", duration_s=clock.seconds(len(labels)))
    annotations = annotations_from_rows(sources[0].parent, videos, rows)
    features = Features.one_file_each({video: converted[video] for video in videos})
    return Contents(annotations, train, test, lambda _: features, lambda *_: clock)


def _convert(videos: list[str], sources: list[Path]) -> NamedArrays:
    from scipy.io import loadmat

    for video, path in zip(videos, sources, strict=True):
        try:
            arrays = loadmat(path, variable_names=["A", "Y"])
            features = arrays["A"]  # (steps, 128)
            labels = arrays["Y"].reshape(len(features)).astype(int)
        except Exception as error:  # SciPy raises many types for a damaged file
            raise UserError(f"{path} is not a .mat file with features A and labels Y: {error}.") from error
        yield video, finite_float32(check_shape(features, str(path)), str(path))
        yield f"{video} labels", labels
