"""What a layout's reader hands back: a dataset's videos, annotations and feature files, not yet checked."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from ontal_bench.datasets.dataset import BackboneRecord, Clock
from ontal_bench.files.annotations import Annotations


@dataclass(frozen=True)
class Features:
    files: Mapping[str, tuple[Path, ...]]  # by video, of those that have features: .npy arrays to join by column
    # By video, a hash of what its features are made from. It stands in for the hash of the values where their
    # last bits differ between machines.
    recipes: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Contents:
    annotations: Annotations
    train: list[str]
    test: list[str]
    features: Callable[[list[str]], Features]  # from the training videos, since some features are fitted on them
    clock: Callable[[str, int], Clock]  # from a video's name and its number of steps
    feature_name: str = "features/{}.npy"  # for messages
    backbone: BackboneRecord | None = None
    people: Mapping[str, str] = field(default_factory=dict)  # by video; validation holds out whole people
