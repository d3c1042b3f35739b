"""The `demo` dataset, which has no files of its own."""

from pathlib import Path

from ontal_bench.datasets import demo
from ontal_bench.datasets.cache import convert_once
from ontal_bench.datasets.contents import Contents, Features
from ontal_bench.datasets.files import DatasetFiles
from ontal_bench.datasets.layouts.common import spread_over_duration, train_and_test


def read(files: DatasetFiles, fold: int | None) -> Contents:
    annotations, arrays = demo.generate()
    train, test = train_and_test(annotations)

    def features(_: list[str]) -> Features:
        return Features.one_file_each(convert_once([Path(demo.__file__)], arrays.items, "demo"))

    return Contents(annotations, train, test, features, spread_over_duration(annotations))
