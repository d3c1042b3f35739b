"""One reader for each way of laying out a dataset. docs/datasets.md lists the files of each."""

from collections.abc import Callable

from ontal_bench.datasets.contents import Contents
from ontal_bench.datasets.files import DatasetFiles
from ontal_bench.datasets.layouts import (
    actionness,
    captions,
    folder,
    generated,
    hapt,
    ms_tcn,
    oadtr,
    per_video,
    spatial_cnn,
)

# A reader takes the dataset's files and the number of a fold.
LAYOUTS: dict[str, Callable[[DatasetFiles, int | None], Contents]] = {
    "actionness_csv": actionness.read,
    "captions": captions.read,
    "folder": folder.read,
    "generated": generated.read,
    "hapt": hapt.read,
    "ms_tcn": ms_tcn.read,
    "oadtr_pickles": oadtr.read,
    "per_video": per_video.read,
    "spatial_cnn": spatial_cnn.read,
}
