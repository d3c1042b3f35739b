"""What a layout's reader hands back: a dataset's videos, annotations and feature files, not yet checked."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from ontal_bench.datasets.dataset import BackboneRecord, Clock
from ontal_bench.files.annotations import Annotations


@dataclass(frozen=True)
class Features:
    files: Mapping[str, tuple[Path, ...]]  # by video, of those that have features; their columns are joined
    pattern: str = "features/{}.npy"  # names a video's missing files in messages
    advice: str = ""  # what else to say of missing files
    transposed: bool = False  # the files hold (width, steps)
    # By video, a hash of what its features are made from. It stands in for the hash of the values where their
    # last bits differ between machines.
    recipes: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def one_file_each(cls, files: Mapping[str, Path], pattern: str = "features/{}.npy") -> "Features":
        return cls({video: (file,) for video, file in files.items()}, pattern)


@dataclass(frozen=True)
class Contents:
    annotations: Annotations
    train: list[str]
    test: list[str]
    # Takes the training videos, since some features are fitted on them. Scoring alone never calls it.
    features: Callable[[list[str]], Features]
    clock: Callable[[str, int], Clock]  # from a video's name and its number of steps
    clock_file: Path | None = None  # where a user has stated the clock
    backbone: BackboneRecord | None = None
    people: Mapping[str, str] = field(default_factory=dict)  # by video; validation holds out whole people
