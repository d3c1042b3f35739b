"""Chooses the videos to train and to test on, and checks them before any work starts."""

from dataclasses import astuple
from pathlib import Path

from ontal_bench.datasets.catalog import Definition
from ontal_bench.datasets.copies import refuse_copies
from ontal_bench.datasets.dataset import Split
from ontal_bench.datasets.files import DatasetFiles
from ontal_bench.datasets.holdout import hold_out
from ontal_bench.datasets.layouts import LAYOUTS
from ontal_bench.datasets.plausibility import refuse_impossible
from ontal_bench.datasets.videos import Opened, open_videos
from ontal_bench.errors import UserError, some, unknown
from ontal_bench.files.annotations import Annotations
from ontal_bench.storage import digest


def folds_of(dataset: Definition, fold: int | None) -> list[int | None]:
    """The fold asked for, or else all. A dataset without folds has the one fold None."""
    if dataset.folds is None:
        if fold not in (None, 1):
            raise UserError(f"Dataset {dataset.name} has no folds. Leave out --fold.")
        return [None]
    if fold is None:
        return list(range(1, dataset.folds + 1))
    if not 1 <= fold <= dataset.folds:
        raise UserError(f"Dataset {dataset.name} has folds 1 to {dataset.folds}, not {fold}.")
    return [fold]


def load_split(
    dataset: Definition,
    fold: int | None = None,
    split: str = "test",
    data_root: Path | None = None,
    max_videos: int | None = None,
) -> Split:
    """One fold's training videos, and its test or validation videos. Refuses data that cannot be right.

    `max_videos` keeps that many videos on each side, spread evenly over those that have features.
    """
    if split not in ("test", "validation"):
        raise unknown("split", split, ["test", "validation"])
    if split == "validation" and dataset.folds:
        raise UserError(f"Dataset {dataset.name} has folds, so its place to tune is --fold 1, not --split validation.")
    if max_videos is not None and max_videos < 1:
        raise UserError("--max-videos must be at least 1.")
    fold = folds_of(dataset, fold)[0]

    files = DatasetFiles(dataset, data_root)
    contents = LAYOUTS[dataset.layout](files, fold)
    train, test = hold_out(contents) if split == "validation" else (contents.train, contents.test)
    both = sorted(set(train) & set(test))
    if both:
        raise UserError(f"Dataset {dataset.name} lists {some(both)} for both training and testing.")

    features = contents.features(train)
    if max_videos is not None:
        train = _spread([video for video in train if video in features.files] or train, max_videos)
        test = _spread([video for video in test if video in features.files] or test, max_videos)
    lacking = [features.pattern.replace("{}", video) for video in train + test if video not in features.files]
    if lacking:
        advice = f"Add them, or try the videos that have features with --max-videos N. {features.advice}"
        raise files.missing(lacking, advice)

    opened = open_videos(dataset, contents, features, train + test)
    annotations = contents.annotations.only(train + test)
    annotations.require_sound()
    loaded = Split(
        dataset,
        fold,
        split,
        train=[opened.videos[name] for name in train],
        test=[opened.videos[name] for name in test],
        annotations=annotations,
        feature_width=opened.width,
        train_hash=_hash_side(train, "training", annotations, opened),
        test_hash=_hash_side(test, split, annotations, opened),
        backbone=contents.backbone,
        clock_file=contents.clock_file,
    )
    refuse_impossible(loaded)
    refuse_copies(loaded)
    return loaded


def load_test_annotations(dataset: Definition, fold: int | None, data_root: Path | None = None) -> Annotations:
    """For scoring alone. Where the annotations are a file of their own, no features are needed."""
    contents = LAYOUTS[dataset.layout](DatasetFiles(dataset, data_root), fold)
    return contents.annotations.only(contents.test)


def _spread(videos: list[str], count: int) -> list[str]:
    if len(videos) <= count:
        return videos
    return [videos[index * len(videos) // count] for index in range(count)]


def _hash_side(names: list[str], side: str, annotations: Annotations, opened: Opened) -> str:
    """Stored results carry this hash, so what goes into it must stay as it is."""
    instances = annotations.instances.in_videos(names)
    if len(instances) == 0:
        raise UserError(f"{annotations.path}: none of the {len(names)} {side} videos has an action instance.")
    features = [(name, astuple(opened.videos[name].clock), opened.hashes[name]) for name in names]
    return digest([features, sorted(instances.rows()), annotations.classes])
