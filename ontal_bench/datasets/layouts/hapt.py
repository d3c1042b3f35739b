"""HAPT: raw smartphone recordings, with the accelerometer's and the gyroscope's three axes side by side."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ontal_bench.datasets.cache import convert_once
from ontal_bench.datasets.contents import Contents, Features
from ontal_bench.datasets.dataset import Clock
from ontal_bench.datasets.files import DatasetFiles
from ontal_bench.datasets.layouts.common import annotations_from_rows
from ontal_bench.errors import UserError
from ontal_bench.files.features import finite_float32
from ontal_bench.files.videos import VideoFacts

TEST_USERS = (2, 4, 9, 10, 12, 13, 18, 20, 24)  # as in its authors' own split
SENSORS = ("acc", "gyro")
CLOCK = Clock(rate_hz=50)


def read(files: DatasetFiles, fold: int | None) -> Contents:
    labels_file, names_file = files.require("RawData/labels.txt", "activity_labels.txt")
    class_names = dict(_read_table(names_file, str, num_columns=2).tolist())

    rows = []
    users = {}
    for experiment, user, class_id, first_sample, last_sample in _read_table(labels_file, int, num_columns=5).tolist():
        if str(class_id) not in class_names:
            raise UserError(f"{labels_file} has a class {class_id} that {names_file} lacks. Download both again.")
        video = f"exp{experiment:02d}_user{user:02d}"
        users[video] = user
        # Samples are counted from 1, and the last one belongs to the instance.
        rows.append((video, class_names[str(class_id)], CLOCK.seconds(first_sample - 1), CLOCK.seconds(last_sample)))

    sources = files.require(*(f"RawData/{sensor}_{video}.txt" for video in users for sensor in SENSORS))

    def convert() -> Iterator[tuple[str, NDArray[Any]]]:
        for path in sources:
            yield path.stem, finite_float32(_read_table(path, float, num_columns=3), str(path))

    converted = convert_once(sources, convert, "hapt")
    features = Features({video: tuple(converted[f"{sensor}_{video}"] for sensor in SENSORS) for video in users})
    videos = {
        video: VideoFacts(
            subset="test" if user in TEST_USERS else "train",
            duration_s=CLOCK.seconds(len(np.load(features.files[video][0], mmap_mode="r"))),
        )
        for video, user in users.items()
    }
    return Contents(
        annotations_from_rows(labels_file, videos, rows),
        train=sorted(video for video, facts in videos.items() if facts.subset == "train"),
        test=sorted(video for video, facts in videos.items() if facts.subset == "test"),
        features=lambda _: features,
        clock=lambda *_: CLOCK,
        people={video: f"{user:02d}" for video, user in users.items()},
    )


def _read_table(path: Path, dtype: type, num_columns: int) -> NDArray[Any]:
    try:
        return np.loadtxt(path, dtype=dtype, usecols=range(num_columns), ndmin=2, encoding="utf-8")
    except ValueError as error:
        raise UserError(f"{path} is not a table of {num_columns} columns: {error} Download it again.") from error
