"""Chooses the videos to train and to test on, and checks them before any work starts."""

from collections import Counter
from dataclasses import astuple
from pathlib import Path

from ontal_bench.datasets.catalog import Definition
from ontal_bench.datasets.contents import Contents
from ontal_bench.datasets.dataset import Split, Video
from ontal_bench.datasets.files import DatasetFiles, Scan, scan_features
from ontal_bench.datasets.holdout import hold_out
from ontal_bench.datasets.layouts import LAYOUTS, release_annotations, train_and_test
from ontal_bench.errors import UserError, some, unknown
from ontal_bench.files.annotations import Annotations
from ontal_bench.storage import digest


def folds_of(dataset: Definition, fold: int | None) -> list[int | None]:
    if dataset.folds is None:
        if fold not in (None, 1):
            raise UserError(f"Dataset {dataset.name} has no folds. Leave out --fold.")
        return [None]
    if fold is not None and not 1 <= fold <= dataset.folds:
        raise UserError(f"Dataset {dataset.name} has folds 1 to {dataset.folds}, not {fold}.")
    return list(range(1, dataset.folds + 1)) if fold is None else [fold]


def load_split(
    dataset: Definition,
    fold: int | None = None,
    split: str = "test",
    data_root: Path | None = None,
    max_videos: int | None = None,
) -> Split:
    """`max_videos` keeps that many videos on each side, spread evenly over those that have features."""
    if split not in ("test", "validation"):
        raise unknown("split", split, ["test", "validation"])
    if split == "validation" and dataset.folds:
        raise UserError(f"Dataset {dataset.name} has folds, so its place to tune is --fold 1, not --split validation.")
    if max_videos is not None and max_videos < 1:
        raise UserError("--max-videos must be at least 1.")
    files = DatasetFiles(dataset, data_root)
    contents = LAYOUTS[dataset.layout](files, fold)
    train, test = hold_out(contents) if split == "validation" else (contents.train, contents.test)
    if both := sorted(set(train) & set(test)):
        raise UserError(f"Dataset {dataset.name} lists {some(both)} for both training and testing.")

    features = contents.features(train)
    if max_videos is not None:
        train, test = (_spread([v for v in side if v in features.files] or side, max_videos) for side in (train, test))
    if lacking := [video for video in train + test if video not in features.files]:
        names = [contents.feature_name.replace("{}", video) for video in lacking]
        raise files.missing(names, "Add them, or try the videos that have features with --max-videos N.")

    scans = scan_features([file for video in train + test for file in features.files[video]])
    width = _common_width(dataset, {name: features.files[name] for name in train + test}, scans)
    videos = {name: _video(name, features.files[name], contents, scans) for name in train + test}
    annotations = contents.annotations.only(train + test)
    annotations.require_sound()

    def content_hash(names: list[str], side: str) -> str:
        if not len(instances := annotations.instances.in_videos(names)):
            raise UserError(f"{annotations.path}: none of the {len(names)} {side} videos has an action instance.")
        identities = [
            (n, astuple(videos[n].clock), features.recipes.get(n) or [scans[f].content_hash for f in videos[n].files])
            for n in names
        ]
        return digest([identities, sorted(instances.rows()), annotations.classes])

    hashes = content_hash(train, "training"), content_hash(test, split)
    return Split(
        dataset,
        fold,
        split,
        [videos[n] for n in train],
        [videos[n] for n in test],
        annotations,
        width,
        *hashes,
        contents.backbone,
    )


def load_test_annotations(dataset: Definition, fold: int | None, data_root: Path | None = None) -> Annotations:
    """For scoring alone. Where the annotations are a file of their own, no features are needed."""
    files = DatasetFiles(dataset, data_root)
    if "annotations" in dataset.options:
        annotations = release_annotations(files.require(dataset.options["annotations"])[0])
        return annotations.only(train_and_test(annotations)[1])
    contents = LAYOUTS[dataset.layout](files, fold)
    return contents.annotations.only(contents.test)


def _spread(videos: list[str], count: int) -> list[str]:
    return videos if len(videos) <= count else [videos[index * len(videos) // count] for index in range(count)]


def _common_width(dataset: Definition, features: dict[str, tuple[Path, ...]], scans: dict[Path, Scan]) -> int:
    widths = {video: sum(scans[file].width for file in files) for video, files in features.items()}
    expected = dataset.feature_width or Counter(widths.values()).most_common(1)[0][0]
    if wrong := [f"{features[video][0]} has {width}" for video, width in widths.items() if width != expected]:
        raise UserError(
            f"Features of dataset {dataset.name} must have width {expected}, but {some(wrong, 3)}. "
            "Each file must be an array of shape (steps, width) from the same backbone."
        )
    return expected


def _video(name: str, files: tuple[Path, ...], contents: Contents, scans: dict[Path, Scan]) -> Video:
    lengths = {scans[file].num_steps for file in files}
    if len(lengths) > 1:
        raise UserError(f"{some(files)} must have equally many steps, but have {some(sorted(lengths))}.")
    if not (num_steps := lengths.pop()):
        raise UserError(f"{files[0]} has no steps. Extract its features again, or remove video {name!r}.")
    return Video(name, files, num_steps, contents.clock(name, num_steps))
