"""Puts step scores from elsewhere into the annotations' terms: which video, which class, and at what time."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import numpy as np
from numpy.typing import NDArray

from ontal_bench.datasets.dataset import Clock
from ontal_bench.errors import UserError, some
from ontal_bench.files.annotations import Annotations
from ontal_bench.files.step_scores import open_step_scores, read_class_names
from ontal_bench.files.text import loosely
from ontal_bench.files.videos import plain_video_name
from ontal_bench.metrics.steps import StepScores
from ontal_bench.results.alignment import same_names
from ontal_bench.storage import PathLike

CLASSES_FILE = "classes.txt"
BACKGROUND = "background"
LENGTH_TOLERANCE = 1.25  # between a video's duration and the time that its scores cover
LENGTH_SLACK_STEPS = 2

Arrays = dict[str, NDArray[np.floating]]  # (steps, columns), by video


@dataclass(frozen=True)
class StepLayout:
    """What the user says about the arrays."""

    rate_hz: float | None = None
    classes: Sequence[str] | PathLike | None = None  # the columns' names, or a file of them
    background_column: int | None = None


class AlignedSteps:
    """The scores of the annotations' videos, with a column for each of `classes`."""

    def __init__(self, path: Path, annotations: Annotations, layout: StepLayout) -> None:
        self._path = path
        self._annotations = annotations
        self.warnings: list[str] = []

        arrays = self._read_arrays()
        width = self._common_width(arrays)
        columns, background = self._columns(width, layout)
        clock = self._clock(arrays, layout.rate_hz)
        self.classes = list(columns)
        self.videos = []
        for video, array in arrays.items():
            background_scores = None if background is None else array[:, background]
            self.videos.append(StepScores(video, clock, array[:, list(columns.values())], background_scores))

    def _read_arrays(self) -> Arrays:
        files = open_step_scores(self._path)
        known = list(self._annotations.videos)
        stored_names = {video: name for name, video in same_names(set(files.videos), known, plain_video_name).items()}
        stored_names |= {name: name for name in files.videos}
        missing = [video for video in known if video not in stored_names]
        if missing:
            raise UserError(
                f"{self._path} has no step scores for {len(missing)} of the {len(known)} scored videos: "
                f"{some(missing)}. It has {some(files.videos)}. Add them, or check --subset and --protocol."
            )
        return dict(zip(known, files.read([stored_names[video] for video in known]), strict=True))

    def _common_width(self, arrays: Arrays) -> int:
        video_by_width = {array.shape[1]: video for video, array in arrays.items()}
        if len(video_by_width) > 1:
            shapes = some(f"{video} has {arrays[video].shape}" for video in video_by_width.values())
            raise UserError(f"{self._path}: the videos differ in their columns: {shapes}. Save (steps, classes).")
        [width] = video_by_width
        return width

    def _columns(self, width: int, layout: StepLayout) -> tuple[dict[str, int], int | None]:
        """The column of each class, and that of background."""
        background = layout.background_column
        if background is not None:
            if not -width <= background < width:
                raise UserError(f"--background-column must be from 0 to {width - 1} for {self._path}, or -1 for last.")
            background %= width

        names = self._stated_names(layout.classes)
        is_stated = names is not None
        if names is None:
            names = self._usual_names()
        if background is not None and len(names) == width - 1:
            names.insert(background, BACKGROUND)
        if len(names) != width:
            origin = "are named" if is_stated else f"are in {self._annotations.path}"
            raise UserError(
                f"The step scores in {self._path} have {width} columns, but {len(names)} classes {origin}. Name each "
                "column with --step-classes, or give --background-column. Each array must be (steps, classes)."
            )

        known = self._annotations.classes
        spelling = same_names(set(names), list(known), loosely)
        names = [spelling.get(name, name) for name in names]
        repeated = [name for name, count in Counter(names).items() if count > 1]
        if repeated:
            raise UserError(f"The columns of {self._path} need distinct names, but {some(repeated)} names several.")
        if background is None:
            candidates = (index for index, name in enumerate(names) if name.lower() == BACKGROUND and name not in known)
            background = next(candidates, None)

        others = {name: index for index, name in enumerate(names) if index != background}
        lacking = sorted(set(self._annotations.instances.label) - others.keys())
        if lacking:
            raise UserError(
                f"{self._path} has no column for the classes {some(lacking)}. Its columns are named {some(names)}. "
                "Correct --step-classes or --background-column."
            )
        unknown = [name for name in others if name not in known]
        if unknown:
            self.warnings.append(f"These columns of {self._path} are no class, and get no AP: {some(unknown)}.")
        return others, background

    def _stated_names(self, classes: Sequence[str] | PathLike | None) -> list[str] | None:
        if classes is None:
            beside = self._path / CLASSES_FILE
            return read_class_names(beside) if beside.is_file() else None
        if isinstance(classes, str) or not isinstance(classes, Sequence):
            return read_class_names(Path(classes))
        return list(map(str, classes))

    def _usual_names(self) -> list[str]:
        """In alphabetical order, unless the annotations number their classes in another, which leaves it open."""
        names = list(self._annotations.classes)
        numbered = self._annotations.class_by_id
        by_id = [numbered[key] for key in sorted(numbered, key=lambda key: (len(key), key)) if numbered[key] in names]
        if by_id != [name for name in names if name in by_id]:
            raise UserError(
                f"{self._annotations.path} numbers its classes in another order than the alphabet's, so the columns of "
                f"{self._path} could follow either. Name them with --step-classes."
            )
        self.warnings.append(
            f"The columns of {self._path} are taken to be the classes in sorted order: {some(names)}. "
            "--step-classes names them."
        )
        return names

    def _clock(self, arrays: Arrays, rate_hz: float | None) -> Clock:
        from ontal_bench.datasets.folder_settings import read_clock  # only now, to keep the start of `eval` quick

        stated = read_clock(self._path) if self._path.is_dir() else None
        clip_steps = 1 if stated is None else stated.clip_steps
        if rate_hz is None and stated is not None:
            rate_hz = stated.rate_hz
        if rate_hz is None:
            raise UserError(f"Say how many steps a second {self._path} has, with --step-rate.{self._rate_hint(arrays)}")
        if not 0 < rate_hz < math.inf:
            raise UserError(f"--step-rate must be a positive number of steps a second, not {rate_hz}.")
        clock = Clock(rate_hz, clip_steps)
        self._check_lengths(arrays, clock)
        return clock

    def _check_lengths(self, arrays: Arrays, clock: Clock) -> None:
        """A wrong rate gives scores near chance, which looks like a poor model."""
        last_starts_s: dict[str, float] = {}
        for video, _, start_s, _ in self._annotations.instances.rows():
            last_starts_s[video] = max(last_starts_s.get(video, 0), start_s)

        slack_s = LENGTH_SLACK_STEPS / clock.rate_hz
        misfits = []
        for video, array in arrays.items():
            covered_s = clock.complete_s(len(array) - 1)
            duration_s = self._annotations.videos[video].duration_s
            is_short = LENGTH_TOLERANCE * covered_s + slack_s < (duration_s or last_starts_s.get(video, 0))
            is_long = covered_s > LENGTH_TOLERANCE * (duration_s or math.inf) + slack_s
            if is_short or is_long:
                misfits.append(video)
        if not misfits:
            return
        problem = (
            f"At {clock.rate_hz:g} steps a second, the scores in {self._path} do not fit the length of "
            f"{len(misfits)} of {len(arrays)} videos: {some(misfits)}."
        )
        if len(misfits) > len(arrays) / 2:
            raise UserError(f"{problem} Correct --step-rate.{self._rate_hint(arrays)}")
        self.warnings.append(problem)

    def _rate_hint(self, arrays: Arrays) -> str:
        durations_s = {video: self._annotations.videos[video].duration_s for video in arrays}
        rates_hz = [len(arrays[video]) / duration_s for video, duration_s in durations_s.items() if duration_s]
        return f" The videos' durations suggest {median(rates_hz):.3g}." if rates_hz else ""
