"""The layout of MS-TCN and later action segmentation code: a label for each step, and (width, steps) features."""

from dataclasses import replace
from pathlib import Path

from ontal_bench.datasets.contents import Contents, Features
from ontal_bench.datasets.dataset import Clock
from ontal_bench.datasets.files import DatasetFiles
from ontal_bench.datasets.folder_settings import read_clock, read_protocol
from ontal_bench.datasets.layouts.common import Row, annotations_from_rows, runs_of_labels
from ontal_bench.datasets.layouts.folder import assemble
from ontal_bench.errors import UserError
from ontal_bench.files.features import map_array
from ontal_bench.files.text import loosely, read_text
from ontal_bench.files.videos import VideoFacts


def read(files: DatasetFiles, fold: int | None) -> Contents:
    [folder] = files.dataset.roots(None)
    stated = read_clock(folder)
    if stated is None:
        raise UserError(
            f"{folder} is in MS-TCN's layout, which states no rate. Write the steps a second into "
            f'{folder / "clock.json"}, as in {{"rate_hz": 15}}.'
        )
    clock = Clock(stated.rate_hz, stated.clip_steps)
    background = set(map(loosely, read_protocol(folder).background))
    class_of_label = _read_mapping(files.require("mapping.txt")[0])

    rows: list[Row] = []
    videos = {}
    num_labels = {}
    for path in sorted(folder.glob("groundTruth/[!.]*.txt")):
        video = path.stem
        labels = _read_labels(path, class_of_label)
        rows += [row for row in runs_of_labels(video, labels, clock) if loosely(row[1]) not in background]
        videos[video] = VideoFacts(duration_s=clock.complete_s(len(labels) - 1))
        num_labels[video] = len(labels)
    contents = assemble(folder, annotations_from_rows(folder / "groundTruth", videos, rows), fold)

    def features(train: list[str]) -> Features:
        found = contents.features(train)
        return replace(found, transposed=not _has_steps_first(found, num_labels))

    return replace(contents, features=features)


def _read_mapping(path: Path) -> dict[str, str]:
    """Each line is an id and a class. A step's label may be either."""
    class_by_id = {}
    for number, line in enumerate(read_text(path).splitlines(), 1):
        parts = line.strip().split(maxsplit=1)
        if len(parts) == 2 and parts[0].lstrip("-").isdecimal():
            class_by_id[parts[0]] = parts[1]
        elif parts:
            raise UserError(f"{path}, line {number}: expected an id and a class, as in `0 pour`, found {line[:40]!r}.")
    return class_by_id | {name: name for name in class_by_id.values()}


def _read_labels(path: Path, class_of_label: dict[str, str]) -> list[str]:
    labels = [line.strip() for line in read_text(path).rstrip().splitlines()]
    if not labels:
        raise UserError(f"{path} is empty. Write one label for each step, or remove the file.")
    for number, label in enumerate(labels, 1):
        if label not in class_of_label:
            raise UserError(
                f"{path}, line {number}: {label[:40]!r} is not in mapping.txt. Each line must be one step's class."
            )
    return [class_of_label[label] for label in labels]


def _has_steps_first(features: Features, num_labels: dict[str, int]) -> bool:
    """Some copies of these datasets hold (steps, width). The number of labels shows which axis is time."""
    mismatch = [0, 0]  # by axis
    for video, (file, *_) in features.files.items():
        if file.suffix == ".npy":
            for axis, size in enumerate(map_array(file).shape[:2]):
                mismatch[axis] += abs(size - num_labels[video])
    return mismatch[0] < mismatch[1] and mismatch[0] <= len(features.files)
