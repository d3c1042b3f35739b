"""What several layouts need: annotations with their two sides, and clocks."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import groupby
from pathlib import Path

from ontal_bench.datasets.dataset import Clock
from ontal_bench.datasets.files import DatasetFiles
from ontal_bench.errors import UserError, some
from ontal_bench.files.annotations import TEST_SUBSETS, Annotations, read_annotations
from ontal_bench.files.class_ids import THUMOS14_VIDEO, sort_classes
from ontal_bench.files.segments import Segments
from ontal_bench.files.videos import VideoFacts

TRAIN_SUBSETS = ("train", "training")
VALIDATION_SUBSETS = ("val", "valid", "validation")

Row = tuple[str, str, float, float]  # video, label, start and end in seconds


def train_and_test(annotations: Annotations) -> tuple[list[str], list[str]]:
    """Training and test videos. Where a file has only two kinds, validation is the one that it lacks."""

    def videos_in(subsets: Iterable[str]) -> list[str]:
        return sorted(video for video, facts in annotations.videos.items() if facts.subset in subsets)

    train = videos_in(TRAIN_SUBSETS)
    validation = videos_in(VALIDATION_SUBSETS)
    test = videos_in(TEST_SUBSETS)
    all_placed = len(train) + len(validation) + len(test) == len(annotations.videos)
    if not train:
        train = validation
    elif not test:
        test = validation
    if not (train and test and all_placed):
        raise UserError(
            f"{annotations.path}: each video's `subset` must be train, validation or test, with videos to train "
            f"on and to test on. Found: {some(filter(None, annotations.subsets)) or 'no subsets'}."
        )
    return train, test


def release_annotations(files: DatasetFiles, fold: int | None, *also_needed: str) -> Annotations:
    """A named dataset's annotation file. If it is missing, the message names all that is missing of `also_needed`."""
    options = files.dataset.options
    names = options["annotations"].replace("{fold}", str(fold)).split()  # the first is read, with the others beside it
    if not all(map(files.find, names)):
        files.require(*names, *also_needed)
    annotations = read_annotations(files.require(*names)[0])

    if "unlabelled_subset" in options:
        unlabelled = options["unlabelled_subset"]
        annotations = annotations.only(
            [name for name, facts in annotations.videos.items() if facts.subset != unlabelled]
        )
    if not all(map(THUMOS14_VIDEO.fullmatch, annotations.videos)):
        return annotations
    # THUMOS14's releases disagree on what "validation" means, so there the video's name decides.
    videos = {
        name: replace(facts, subset="test" if "_test_" in name else "train")
        for name, facts in annotations.videos.items()
    }
    return replace(annotations, videos=videos)


def annotations_from_rows(path: Path, videos: dict[str, VideoFacts], rows: list[Row]) -> Annotations:
    instances = Segments.from_rows(rows)
    return Annotations(path, videos, instances, Segments.from_rows([]), sort_classes(instances.label))


def runs_of_labels(video: str, labels: Iterable[str], clock: Clock) -> Iterator[Row]:
    """One row for each run of steps that have the same label."""
    first = 0
    for label, run in groupby(labels):
        stop = first + len(list(run))
        yield video, label, clock.seconds(first), clock.seconds(stop)
        first = stop


def positive_fact(annotations: Annotations, video: str, name: str) -> float:
    """A field of the video's `VideoFacts` that the layout cannot do without."""
    value = getattr(annotations.videos[video], name)
    if value is None or value <= 0:
        raise UserError(f"{annotations.path}, video {video!r}: a positive {name.removesuffix('_s')} is needed.")
    return float(value)


def spread_over_duration(annotations: Annotations) -> Callable[[str, int], Clock]:
    """Clocks on which each video's steps fill its duration."""
    return lambda video, num_steps: Clock(num_steps / positive_fact(annotations, video, "duration_s"))


def refuse_paths_in_names(annotations: Annotations) -> None:
    """Videos' names become parts of paths."""
    for video in annotations.videos:
        if Path(video).is_absolute() or ".." in Path(video).parts:
            raise UserError(f"{annotations.path}: the video name {video!r} leads out of the dataset's folder.")
