"""The named datasets of `protocols/datasets/`. Reading the catalog imports nothing heavy."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from ontal_bench.errors import UserError, some
from ontal_bench.storage import RESOURCES, PathLike, cache_folder, read_definition

FOLDER = RESOURCES / "protocols" / "datasets"


@dataclass(frozen=True)
class Definition:
    name: str
    summary: str
    layout: str  # the reader, in `layouts.py`
    version: int = 1
    protocol: str = "default"
    default_preset: str = "small"
    synthetic: bool = False
    folds: int | None = None
    feature_width: int | None = None
    num_classes: int | None = None
    rate_hz: float | None = None  # exact where the layout has no better source, otherwise typical
    options: dict[str, str] = field(default_factory=dict)  # file names for the layout
    downloads: dict[str, str] = field(default_factory=dict)  # start of our file paths -> start of their URLs
    shared: dict[str, str] = field(default_factory=dict)  # start of our file paths -> the dataset that keeps them
    by_hand: str = ""  # how to get the files that have no plain address
    folder: Path | None = None  # of a user's own dataset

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
        """Where a file is downloaded or imported to. A shared file has one place for all its datasets."""
        return self.cache.parent / self.keepers(file)[-1] / file

    @property
    def cache(self) -> Path:
        return cache_folder() / "datasets" / self.name


def dataset_names() -> list[str]:
    return sorted(path.stem for path in FOLDER.glob("*.yaml"))


def find_dataset(name: PathLike) -> Definition:
    """A named dataset, or a user's folder. Write ./demo for a folder that has a dataset's name."""
    if isinstance(name, str) and name in dataset_names():
        return Definition(name, **read_definition(FOLDER / f"{name}.yaml"))
    if name and (folder := Path(name).expanduser()).is_dir():
        folder = folder.resolve()
        # A folder never passes for a named dataset, whose presets and results it would otherwise share.
        own_name = f"{folder.name}-folder" if folder.name in dataset_names() else folder.name
        return Definition(own_name, "A dataset folder", layout="folder", folder=folder)
    raise UserError(f"{str(name)!r} is neither a folder nor one of the datasets: {some(dataset_names(), 40)}.")
