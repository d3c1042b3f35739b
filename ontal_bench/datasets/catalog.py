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
    by_hand: str = ""  # how to get the files that have no plain address
    folder: Path | None = None  # of a user's own dataset

    def roots(self, data_root: Path | None) -> list[Path]:
        """The folders in which each file is looked for, in order."""
        if self.folder is not None:
            return [self.folder]
        data_root = data_root or (Path(root) if (root := os.environ.get("ONTAL_DATA")) else None)
        return [*([data_root / self.name] if data_root else []), self.cache]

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
