"""The named datasets of `protocols/datasets/`, and users' folders. Reading the catalog imports nothing heavy."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from ontal_bench.errors import UserError, some
from ontal_bench.storage import RESOURCES, PathLike, cache_folder, read_definition

FOLDER = RESOURCES / "protocols" / "datasets"


@dataclass(frozen=True)
class Definition:
    """What is known of a dataset before its annotations and features are read."""

    name: str
    summary: str
    layout: str  # the reader, in `layouts/`
    version: int = 1
    protocol: str = "default"
    default_preset: str = "small"
    synthetic: bool = False
    folds: int | None = None
    feature_width: int | None = None
    num_classes: int | None = None
    rate_hz: float | None = None  # exact where the layout has no better source, otherwise typical
    options: dict[str, str] = field(default_factory=dict)  # file names and settings for the layout
    frame_rates: dict[str, float] = field(default_factory=dict)  # of the videos that differ from the option `fps`
    downloads: dict[str, str] = field(default_factory=dict)  # start of our file paths -> start of their URLs
    shared: dict[str, str] = field(default_factory=dict)  # start of our file paths -> the dataset that keeps them
    by_hand: str = ""  # how to get the files that have no plain address

    # Of a user's own dataset. The last three replace the protocol's, if the folder states them.
    folder: Path | None = None
    tiou: list[float] | None = None
    deadlines_s: list[float] | None = None
    ranking_deadline_s: float | None = None  # stated whenever `deadlines_s` is, and one of them

    @property
    def cache(self) -> Path:
        return cache_folder() / "datasets" / self.name

    def roots(self, data_root: Path | None, file: str = "") -> list[Path]:
        """The folders in which a file is looked for, in order."""
        if self.folder is not None:
            return [self.folder]
        root = data_root or os.environ.get("ONTAL_DATA")
        parents = [Path(root)] if root else []
        parents.append(self.cache.parent)
        return [parent / name for parent in parents for name in self.keepers(file)]

    def keepers(self, file: str) -> list[str]:
        """The datasets in whose folders a file may lie: this one, and then one that it is shared with."""
        return [self.name, *(name for prefix, name in self.shared.items() if file.startswith(prefix))]

    def cached(self, file: str) -> Path:
        """Where a file is downloaded or imported to: over the cache's copy, or else where its sharers find it."""
        places = [self.cache.parent / name / file for name in self.keepers(file)]
        return next((place for place in places if place.exists()), places[-1])


def dataset_names() -> list[str]:
    return sorted(path.stem for path in FOLDER.glob("*.yaml"))


def find_dataset(name: PathLike) -> Definition:
    """A named dataset, or a user's folder. Write ./demo for a folder that has a dataset's name."""
    if isinstance(name, str) and name in dataset_names():
        return Definition(name, **read_definition(FOLDER / f"{name}.yaml"))
    folder = Path(name).expanduser()
    if not name or not folder.is_dir():
        raise UserError(f"{str(name)!r} is neither a folder nor one of the datasets: {some(dataset_names(), 40)}.")
    return _own_dataset(folder.resolve())


def _own_dataset(folder: Path) -> Definition:
    from ontal_bench.datasets.folder_settings import is_ms_tcn, read_folds, read_protocol

    # A folder never passes for a named dataset, whose presets and results it would otherwise share.
    name = f"{folder.name}-folder" if folder.name in dataset_names() else folder.name
    protocol = read_protocol(folder)
    num_folds = len(read_folds(folder))
    return Definition(
        name,
        "A dataset folder",
        layout="ms_tcn" if is_ms_tcn(folder) else "folder",
        folds=num_folds if num_folds > 1 else None,  # a single fold is a plain training and test set
        folder=folder,
        tiou=protocol.tiou,
        deadlines_s=protocol.deadlines_s,
        ranking_deadline_s=protocol.ranking_deadline_s,
    )
