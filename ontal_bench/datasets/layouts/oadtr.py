"""OadTR's release: two pickles of {video: {"rgb": (steps, 2048), "flow": (steps, 2048 or 1024)}}."""

from functools import partial
from pathlib import Path

import numpy as np

from ontal_bench.datasets.cache import NamedArrays, convert_once
from ontal_bench.datasets.catalog import Definition
from ontal_bench.datasets.contents import Contents, Features
from ontal_bench.datasets.files import DatasetFiles
from ontal_bench.datasets.layouts.common import release_annotations, spread_over_duration, train_and_test
from ontal_bench.errors import UserError
from ontal_bench.files.features import check_shape, finite_float32
from ontal_bench.files.pickles import read_pickled_arrays
from ontal_bench.progress import note


def read(files: DatasetFiles, fold: int | None) -> Contents:
    pickle_names = files.dataset.options["train"], files.dataset.options["test"]
    annotations = release_annotations(files, fold, *pickle_names)
    train, test = train_and_test(annotations)

    def features(_: list[str]) -> Features:
        converted: dict[str, Path] = {}
        for path in files.require(*pickle_names):
            converted |= convert_once([path], partial(_convert, path, files.dataset), "oadtr")
        return Features.one_file_each(converted, "{} in its pickle")

    return Contents(annotations, train, test, features, spread_over_duration(annotations))


def _convert(path: Path, dataset: Definition) -> NamedArrays:
    note(f"Converting {path} into the cache. This happens once.")
    videos = read_pickled_arrays(path)
    if not isinstance(videos, dict):
        raise UserError(f"{path} must map video names to their `rgb` and `flow` arrays.")
    while videos:
        video, entry = videos.popitem()  # frees each video's memory once it is saved
        place = f"{path}, video {video!r}"
        if not isinstance(entry, dict) or not {"rgb", "flow"} <= entry.keys():
            raise UserError(f"{place}: expected `rgb` and `flow` arrays.")
        rgb = check_shape(entry["rgb"], f"{place}, rgb")
        flow = check_shape(entry["flow"], f"{place}, flow")
        if len(rgb) != len(flow) or rgb.shape[1] + flow.shape[1] != dataset.feature_width:
            raise UserError(
                f"{place}: rgb is {rgb.shape} and flow is {flow.shape}, but they must have equal lengths and "
                f"{dataset.feature_width} columns together. {dataset.by_hand}"
            )
        yield str(video), finite_float32(np.concatenate([rgb, flow], axis=1), place)
