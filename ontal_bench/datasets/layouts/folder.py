"""A user's own dataset: an annotation file, a feature file for each video, and optionally a clock and folds."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from ontal_bench.datasets.contents import Contents, Features
from ontal_bench.datasets.dataset import BackboneRecord, Clock
from ontal_bench.datasets.files import DatasetFiles
from ontal_bench.datasets.folder_settings import Fold, StatedClock, read_clock, read_folds, read_protocol
from ontal_bench.datasets.layouts.common import refuse_paths_in_names, spread_over_duration, train_and_test
from ontal_bench.errors import UserError, some
from ontal_bench.files.annotations import Annotations, read_annotations
from ontal_bench.files.feature_files import STREAMS, SUFFIXES
from ontal_bench.files.segments import renamed
from ontal_bench.files.videos import without_extension, without_folder


def read(files: DatasetFiles, fold: int | None) -> Contents:
    [folder] = files.dataset.roots(None)
    protocol = read_protocol(folder)
    return assemble(folder, read_annotations(folder, protocol.label_column, protocol.fps), fold)


def assemble(folder: Path, annotations: Annotations, fold: int | None) -> Contents:
    """Join a folder's annotations with its folds, features and clock."""
    refuse_paths_in_names(annotations)
    annotations = _without_extensions(annotations, folder)
    folds = read_folds(folder)
    if folds:
        annotations = _in_fold(annotations, folds[(fold or 1) - 1], f"{folder}, fold {fold or 1}")
    train, test = train_and_test(annotations)

    def features(_: list[str]) -> Features:
        return find_features(folder, annotations.videos)

    stated = read_clock(folder)
    if stated is None:
        _require_durations(annotations, train + test, folder)
        return Contents(annotations, train, test, features, spread_over_duration(annotations))
    clock = Clock(stated.rate_hz, stated.clip_steps)
    clock_file = folder / "clock.json"
    return Contents(annotations, train, test, features, lambda *_: clock, clock_file, _backbone(stated, clock_file))


def find_features(folder: Path, videos: Iterable[str]) -> Features:
    """Each video's file in features/, or its files in rgb/ and flow/."""
    plain = folder / "features"
    streams = _stream_folders(plain) or _stream_folders(folder)
    found = {}
    video_of_file: dict[Path, str] = {}
    for video in videos:
        paths = [_find_file(plain, video)]
        if paths == [None] and streams:
            paths = [_find_file(stream, video) for stream in streams]
        if not all(paths):
            continue
        found[video] = tuple(filter(None, paths))
        other = video_of_file.setdefault(found[video][0], video)
        if other != video:
            raise UserError(
                f"{found[video][0]} would be the features of both {other!r} and {video!r}. If they are one video, "
                "give it one name in the annotations; otherwise give each a feature file under its full name."
            )

    places = streams or [plain]
    pattern = " and ".join(f"{place.relative_to(folder)}/{{}}.npy" for place in places)
    present = sorted(path.name for path in places[0].glob("[!.]*"))
    advice = f"{places[0]} holds {some(present, 3) or 'nothing'}. Features may be {', '.join(SUFFIXES)} files."
    return Features(found, pattern, advice)


def _stream_folders(parent: Path) -> list[Path]:
    by_name = {path.name.lower(): path for path in sorted(parent.glob("*/"))}
    return [by_name[stream] for stream in STREAMS if stream in by_name]


def _without_extensions(annotations: Annotations, folder: Path) -> Annotations:
    """Annotations often name a video's file, a.mp4. The video is then called a, unless its features are a.mp4.npy."""
    uses = Counter(map(without_extension, annotations.videos))
    new_names = {}
    for video in annotations.videos:
        short = without_extension(video)
        if short != video and uses[short] == 1 and not (folder / "features" / f"{video}.npy").exists():
            new_names[video] = short
    return replace(
        annotations,
        videos={new_names.get(video, video): facts for video, facts in annotations.videos.items()},
        instances=replace(annotations.instances, video=renamed(annotations.instances.video, new_names)),
        ambiguous=replace(annotations.ambiguous, video=renamed(annotations.ambiguous.video, new_names)),
        omissions=tuple(one._replace(video=new_names.get(one.video, one.video)) for one in annotations.omissions),
    )


def _find_file(folder: Path, video: str) -> Path | None:
    """The features of clips/a may be clips/a.npy, or a.npy as `extract` names them."""
    names = dict.fromkeys([video, without_folder(video)])
    candidates = (folder / f"{name}{suffix}" for name in names for suffix in SUFFIXES)
    return next((candidate for candidate in candidates if candidate.is_file()), None)


def _in_fold(annotations: Annotations, fold: Fold, place: str) -> Annotations:
    """The annotations of a fold's videos, with the fold's sides as their subsets."""

    def named(listed: list[str]) -> list[str]:
        return [video if video in annotations.videos else without_extension(video) for video in listed]

    test = named(fold.test)
    train = named(fold.train or []) or sorted(annotations.videos.keys() - set(test))
    strangers = sorted({*train, *test} - annotations.videos.keys())
    if strangers:
        raise UserError(f"{place} lists {some(strangers)}, but {annotations.path} has no such video.")
    both = sorted(set(train) & set(test))
    if both:
        raise UserError(f"{place} lists {some(both)} for both training and testing.")
    if not train:
        raise UserError(f"{place} tests on every video, which leaves none to train on.")
    subsets = dict.fromkeys(train, "train") | dict.fromkeys(test, "test")
    videos = {video: replace(annotations.videos[video], subset=subset) for video, subset in subsets.items()}
    return replace(annotations.only(list(videos)), videos=videos)


def _require_durations(annotations: Annotations, videos: list[str], folder: Path) -> None:
    if all(annotations.videos[video].duration_s is None for video in videos):
        raise UserError(
            f"The features' rate is unknown. Give each video a positive duration in {annotations.path}, or state "
            f'the steps a second in {folder / "clock.json"}, as in {{"rate_hz": 4}}.'
        )


def _backbone(stated: StatedClock, clock_file: Path) -> BackboneRecord | None:
    try:
        return None if stated.backbone is None else BackboneRecord(**stated.backbone)
    except TypeError as error:
        raise UserError(f"{clock_file}: `backbone` is not as `extract` wrote it. Restore or remove it.") from error
