"""One reader per way of laying out a dataset. docs/datasets.md lists the files of each."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ontal_bench.datasets import demo, hapt
from ontal_bench.datasets.captions import caption_features
from ontal_bench.datasets.contents import Contents, Features
from ontal_bench.datasets.dataset import BackboneRecord, Clock
from ontal_bench.datasets.files import DatasetFiles, convert_once
from ontal_bench.errors import UserError, some
from ontal_bench.files.annotations import TEST_SUBSETS, Annotations, VideoFacts, read_annotations
from ontal_bench.files.class_ids import THUMOS14_VIDEO, sort_classes
from ontal_bench.files.features import check_shape, finite_float32, read_pickled_arrays
from ontal_bench.files.segments import Segments
from ontal_bench.files.text import read_json, read_text, to_finite
from ontal_bench.progress import note

Arrays = Iterator[tuple[str, NDArray[Any]]]


def train_and_test(annotations: Annotations) -> tuple[list[str], list[str]]:
    """Training and test videos. Where a file has only two kinds, validation is the one that it lacks."""
    present = set(annotations.subsets)
    validation = present & {"val", "valid", "validation"}
    train_names, test_names = present & {"train", "training"}, present & set(TEST_SUBSETS)
    train_names, test_names = train_names or validation, test_names or (validation if train_names else set())
    if not train_names or not test_names or present - train_names - test_names - validation:
        raise UserError(
            f"{annotations.path}: each video's `subset` must be train, validation or test, with videos to train "
            f"on and to test on. Found: {some(filter(None, sorted(present))) or 'no subsets'}."
        )
    train, tested = (
        sorted(video for video, facts in annotations.videos.items() if facts.subset in names)
        for names in (train_names, test_names)
    )
    return train, tested


def release_annotations(path: Path) -> Annotations:
    """THUMOS14's releases disagree on what "validation" means, so there the video's name decides."""
    annotations = read_annotations(path)
    if path.name == "multithumos.json":  # a few of its instances are reversed or empty
        instances = annotations.instances
        annotations = replace(annotations, instances=instances.take(instances.end_s > instances.start_s), faults={})
    if not all(map(THUMOS14_VIDEO.fullmatch, annotations.videos)):
        return annotations
    videos = {
        name: replace(facts, subset="test" if "_test_" in name else "train")
        for name, facts in annotations.videos.items()
    }
    return replace(annotations, videos=videos)


def _fact(annotations: Annotations, video: str, name: str) -> float:
    value = getattr(annotations.videos[video], name)
    if value is None or value <= 0:
        raise UserError(f"{annotations.path}, video {video!r}: a positive {name.removesuffix('_s')} is needed.")
    return float(value)


def _spread_over_duration(annotations: Annotations) -> Callable[[str, int], Clock]:
    return lambda video, num_steps: Clock(num_steps / _fact(annotations, video, "duration_s"))


def _npy_files(files: DatasetFiles, annotations: Annotations, *patterns: str) -> dict[str, tuple[Path, ...]]:
    for video in annotations.videos:
        if Path(video).is_absolute() or ".." in Path(video).parts:
            raise UserError(f"{annotations.path}: the video name {video!r} leads out of the dataset's folder.")
    found = {video: [files.find(pattern.format(video)) for pattern in patterns] for video in annotations.videos}
    return {video: tuple(filter(None, paths)) for video, paths in found.items() if all(paths)}


def folder(files: DatasetFiles, fold: int | None) -> Contents:
    """A user's own dataset. An optional clock.json replaces the rate that durations imply."""
    annotations = read_annotations(files.roots[0])
    features = _npy_files(files, annotations, "features/{}.npy")
    contents = Contents(
        annotations, *train_and_test(annotations), lambda _: Features(features), _spread_over_duration(annotations)
    )
    if (path := files.find("clock.json")) is None:
        return contents
    try:
        stated = {**read_json(path)}
        backbone = BackboneRecord(**stated.pop("backbone")) if "backbone" in stated else None
        clock = Clock(**{key: to_finite(value, key, str(path)) for key, value in stated.items()})
    except TypeError as error:
        raise UserError(f'{path} must be like {{"rate_hz": 7.5, "clip_steps": 4}}; clip_steps is optional.') from error
    if clock.rate_hz <= 0 or clock.clip_steps < 1:
        raise UserError(f"{path}: rate_hz must be positive and clip_steps at least 1.")
    return replace(contents, clock=lambda *_: clock, backbone=backbone)


def generated(files: DatasetFiles, fold: int | None) -> Contents:
    annotations, arrays = demo.generate()
    converted = convert_once([Path(demo.__file__)], arrays.items, "demo")
    features = {video: (file,) for video, file in converted.items()}
    return Contents(
        annotations, *train_and_test(annotations), lambda _: Features(features), _spread_over_duration(annotations)
    )


def oadtr_pickles(files: DatasetFiles, fold: int | None) -> Contents:
    """Two pickles of {video: {"rgb": (T, 2048), "flow": (T, 2048)}}, at the rate T / duration."""
    options = files.dataset.options
    annotation_file, *pickles = files.require(options["annotations"], options["train"], options["test"])
    annotations = release_annotations(annotation_file)

    def convert(path: Path) -> Arrays:
        note(f"Converting {path} into the cache. This happens once.")
        videos = read_pickled_arrays(path)
        if not isinstance(videos, dict):
            raise UserError(f"{path} must map video names to their `rgb` and `flow` arrays.")
        while videos:
            video, entry = videos.popitem()
            place = f"{path}, video {video!r}"
            if not isinstance(entry, dict) or not {"rgb", "flow"} <= entry.keys():
                raise UserError(f"{place}: expected `rgb` and `flow` arrays.")
            rgb, flow = (check_shape(entry[key], f"{place}, {key}") for key in ("rgb", "flow"))
            if len(rgb) != len(flow) or rgb.shape[1] + flow.shape[1] != files.dataset.feature_width:
                raise UserError(
                    f"{place}: rgb is {rgb.shape} and flow is {flow.shape}, but they must have equal lengths and "
                    f"{files.dataset.feature_width} columns together. {files.dataset.by_hand}"
                )
            yield str(video), finite_float32(np.concatenate([rgb, flow], axis=1), place)

    features = {
        video: (file,)
        for path in pickles
        for video, file in convert_once([path], partial(convert, path), "oadtr").items()
    }
    clock = _spread_over_duration(annotations)
    return Contents(annotations, *train_and_test(annotations), lambda _: Features(features), clock, "{} in its pickle")


def npy_release(files: DatasetFiles, fold: int | None) -> Contents:
    """One array per video, or several to join, at a fixed rate or a fixed stride in frames."""
    options = files.dataset.options
    patterns = options["features"].split()
    [annotation_file, *_] = files.require(options["annotations"], *(str(Path(p).parent) for p in patterns))
    annotations = release_annotations(annotation_file)

    def clock(video: str, num_steps: int) -> Clock:
        if "stride_frames" not in options:
            return Clock(files.dataset.rate_hz or 1)
        fps = annotations.videos[video].fps or _fact(annotations, video, "frames") / _fact(
            annotations, video, "duration_s"
        )
        return Clock(fps / int(options["stride_frames"]), int(options["clip_frames"]) / int(options["stride_frames"]))

    features = _npy_files(files, annotations, *patterns)
    return Contents(
        annotations, *train_and_test(annotations), lambda _: Features(features), clock, " and ".join(patterns)
    )


def actionness_csv(files: DatasetFiles, fold: int | None) -> Contents:
    """Three scores every five frames. All classes become one, and identical intervals are merged."""
    [annotation_file, _] = files.require("thumos14_v2.json", "TEM_scores/")
    annotations = read_annotations(annotation_file)
    merged = sorted({(video, "action", start, end) for video, _, start, end in annotations.instances.rows()})
    annotations = replace(annotations, instances=Segments.from_rows(merged), classes=("action",), class_by_id={})
    sources = {video: paths[0] for video, paths in _npy_files(files, annotations, "TEM_scores/{}.csv").items()}

    def clock(video: str, num_steps: int = 0) -> Clock:
        return Clock(_fact(annotations, video, "fps") / 5)

    def convert() -> Arrays:
        import pandas as pd

        for video, path in sources.items():
            try:
                # Python parses the numbers: pandas' own parser differs by version in the last bit, and so would hashes.
                scores = pd.read_csv(path, dtype=object)[["action", "start", "end"]].to_numpy().astype(float)
            except (KeyError, ValueError) as error:
                raise UserError(f"{path} is not a table of action, start and end scores: {error}.") from error
            steps = int(_fact(annotations, video, "duration_s") * clock(video).rate_hz + 1e-6)  # two files are padded
            yield video, finite_float32(scores[:steps], str(path))

    converted = convert_once([annotation_file, *sources.values()], convert, "actionness")
    features = {video: (file,) for video, file in converted.items()}
    return Contents(annotations, *train_and_test(annotations), lambda _: Features(features), clock, "TEM_scores/{}.csv")


def spatial_cnn(files: DatasetFiles, fold: int | None) -> Contents:
    """Lea et al.'s release. Their CNN was trained per fold, so each fold has its own features."""
    lists = files.require(f"splits/Split_{fold}/train.txt", f"splits/Split_{fold}/test.txt")
    train, test = (sorted(read_text(path).split()) for path in lists)
    pattern = f"features/Split_{fold}/{files.dataset.options['file']}"
    sources = files.require(*map(pattern.format, train + test))

    def convert() -> Arrays:
        from scipy.io import loadmat

        for video, path in zip(train + test, sources, strict=True):
            try:
                arrays = loadmat(path, variable_names=["A", "Y"])
                features, labels = arrays["A"], arrays["Y"].reshape(len(arrays["A"])).astype(int)
            except Exception as error:  # SciPy raises many types for a damaged file
                raise UserError(f"{path} is not a .mat file with features A and labels Y: {error}.") from error
            yield video, finite_float32(check_shape(features, str(path)), str(path))
            yield f"{video} labels", labels

    converted, clock = convert_once(sources, convert, "spatial-cnn"), Clock(files.dataset.rate_hz or 1)
    rows, videos = [], {}
    for video in train + test:
        labels = np.load(converted[f"{video} labels"])
        edges = np.flatnonzero(np.diff(labels, prepend=-1, append=-1)).tolist()
        runs = [(first, stop) for first, stop in pairwise(edges) if labels[first]]
        rows += [(video, str(labels[first]), clock.seconds(first), clock.seconds(stop)) for first, stop in runs]
        videos[video] = VideoFacts("train" if video in train else "test", clock.seconds(len(labels)))
    instances = Segments.from_rows(rows)
    annotations = Annotations(
        sources[0].parent, videos, instances, Segments.from_rows([]), sort_classes(instances.label)
    )
    features = Features({video: (converted[video],) for video in videos})
    return Contents(annotations, train, test, lambda _: features, lambda *_: clock)


def captions(files: DatasetFiles, fold: int | None) -> Contents:
    """One text file per video, with a caption for every tenth of a second."""
    [annotation_file, _] = files.require(files.dataset.options["annotations"], "captions/")
    annotations = release_annotations(annotation_file)
    videos = sorted(annotations.videos)
    sources = dict(zip(videos, files.require(*(f"captions/{video}.txt" for video in videos)), strict=True))
    features = partial(caption_features, sources, width=files.dataset.feature_width or 0)
    return Contents(annotations, *train_and_test(annotations), features, lambda *_: Clock(files.dataset.rate_hz or 1))


LAYOUTS = {
    reader.__name__: reader
    for reader in (folder, generated, oadtr_pickles, npy_release, actionness_csv, spatial_cnn, captions)
} | {"hapt": hapt.read}
