"""THUMOS14 with three scores every five frames. All classes become one, and identical intervals are merged."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from ontal_bench.datasets.cache import NamedArrays, convert_once
from ontal_bench.datasets.contents import Contents, Features
from ontal_bench.datasets.dataset import Clock
from ontal_bench.datasets.files import DatasetFiles
from ontal_bench.datasets.layouts.common import (
    positive_fact,
    refuse_paths_in_names,
    release_annotations,
    train_and_test,
)
from ontal_bench.errors import UserError
from ontal_bench.files.features import finite_float32
from ontal_bench.files.segments import Segments

STRIDE_FRAMES = 5
PATTERN = "TEM_scores/{}.csv"


def read(files: DatasetFiles, fold: int | None) -> Contents:
    annotations = release_annotations(files, fold, "TEM_scores/")
    refuse_paths_in_names(annotations)
    merged = sorted({(video, "action", start, end) for video, _, start, end in annotations.instances.rows()})
    annotations = replace(annotations, instances=Segments.from_rows(merged), classes=("action",), class_by_id={})
    train, test = train_and_test(annotations)

    def clock(video: str, num_steps: int = 0) -> Clock:
        return Clock(positive_fact(annotations, video, "fps") / STRIDE_FRAMES)

    def convert(sources: dict[str, Path]) -> NamedArrays:
        for video, path in sources.items():
            # Two files are padded past their video's end.
            num_steps = int(positive_fact(annotations, video, "duration_s") * clock(video).rate_hz + 1e-6)
            yield video, finite_float32(_read_scores(path)[:num_steps], str(path))

    def features(_: list[str]) -> Features:
        files.require("TEM_scores/")
        found = {video: files.find(PATTERN.format(video)) for video in annotations.videos}
        sources = {video: path for video, path in found.items() if path is not None}
        converted = convert_once([annotations.path, *sources.values()], lambda: convert(sources), "actionness")
        return Features.one_file_each(converted, PATTERN)

    return Contents(annotations, train, test, features, clock)


def _read_scores(path: Path) -> NDArray[Any]:
    import pandas as pd

    try:
        # Python parses the numbers: pandas' own parser differs by version in the last bit, and so would hashes.
        return pd.read_csv(path, dtype=object)[["action", "start", "end"]].to_numpy().astype(float)
    except (KeyError, ValueError) as error:
        raise UserError(f"{path} is not a table of action, start and end scores: {error}.") from error
