"""`ontal-bench eval`: any detector's file against any annotation file."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ontal_bench import __version__
from ontal_bench.errors import UserError, some
from ontal_bench.files.annotations import Annotations, read_annotations
from ontal_bench.files.class_ids import are_ids
from ontal_bench.files.predictions import PredictionFile, read_prediction_file
from ontal_bench.files.segments import Detections
from ontal_bench.files.tables import NoSuchColumn
from ontal_bench.metrics.steps import StepMeans
from ontal_bench.results import time_units
from ontal_bench.results.alignment import align, align_videos
from ontal_bench.results.comparison import with_intervals
from ontal_bench.results.protocols import Protocol, load_protocol, recognize_protocol
from ontal_bench.results.records import FORMAT_VERSION, Evaluation, StepEvaluation
from ontal_bench.results.scoring import Scored, Scorer
from ontal_bench.results.step_files import AlignedSteps, StepLayout
from ontal_bench.storage import PathLike

if TYPE_CHECKING:
    from ontal_bench.datasets.folder_settings import StatedProtocol

DEFAULT_RESAMPLES = 1000
MAX_RESAMPLES = 100_000
VERB_AND_NOUN = re.compile(r"\d+,\d+")  # an action of EPIC-Kitchens


class FileScorer(Scorer):
    """Chooses the subset and protocol of an annotation file, and reads other people's predictions in its terms.

    Unless a protocol is given, a dataset's or run's protocol.json says how the annotations beside it are scored.
    """

    def __init__(
        self,
        path: Path,
        subset: str | None,
        protocol: str | Protocol | None,
        tiou: Sequence[float] | None = None,
        ignore_ambiguous: bool = False,
        *,
        label_column: str | None = None,
        fps: float | None = None,
    ) -> None:
        rules = load_protocol(protocol) if isinstance(protocol, str) else protocol
        path = _annotation_file(path)
        stated = _stated_beside(path)
        if stated is not None:
            label_column = label_column or stated.label_column
            fps = stated.fps if fps is None else fps
        self._label_column = label_column
        self._fps = fps
        self._missing_label_column: NoSuchColumn | None = None
        self._whole = self._read_annotations(path)

        if subset is None and rules is not None and rules.subset in self._whole.subsets:
            subset = rules.subset
        self._subset = self._whole.choose_subset(subset)
        chosen = self._whole.subset(self._subset)
        time_units.require_seconds(chosen.instances, chosen, chosen.path)

        if rules is None:
            rules = recognize_protocol(chosen)
            if stated is not None:
                rules = rules.with_stated(stated.tiou, stated.deadlines_s, stated.ranking_deadline_s)
        if tiou is not None:
            rules = replace(rules, tiou=list(map(float, tiou)))
        super().__init__(chosen, rules, ignore_ambiguous)

    def _read_annotations(self, path: Path) -> Annotations:
        try:
            return read_annotations(path, self._label_column, self._fps)
        except NoSuchColumn as missing:
            self._missing_label_column = missing  # an error only if the predictions lack the column too
        try:
            return read_annotations(path, None, self._fps)
        except UserError:
            raise self._missing_label_column from None

    def score_file(self, path: Path, class_ids: str | None) -> Scored[Evaluation]:
        file = self._read_predictions(path)
        if class_ids is None and file.has_fixed_classes and are_ids(self._whole.classes):
            class_ids = "names"
        detections, fps_warnings = self._apply_fps(file, path)
        detections, scheme = align(detections, self._whole, class_ids, path)

        scored = self.score(detections, path)
        warnings = [
            *self._coverage_warnings(detections, path),
            *time_units.unit_warnings(detections, self.annotations, path),
            *fps_warnings,
            *self.annotations.warnings,
            *file.warnings,
            *scored.result.warnings,
        ]
        result = Evaluation(**scored.result.to_json(), subset=self._subset, class_ids=scheme)
        return Scored(result.updated(warnings=list(dict.fromkeys(warnings))), scored.matcher)

    def score_step_files(self, path: Path, layout: StepLayout) -> StepEvaluation:
        aligned = AlignedSteps(path, self.annotations, layout)
        means, warnings = self.score_steps(aligned.videos, aligned.classes)
        return StepEvaluation(
            **means.to_json(),
            format_version=FORMAT_VERSION,
            ontal_bench_version=__version__,
            protocol=self.protocol_record,
            annotations_hash=self.annotations_hash,
            subset=self._subset,
            warnings=[*self.warnings, *aligned.warnings, *warnings],
        )

    def require_label_column(self) -> None:
        """Without predictions, only the annotations can have the column that the user chose."""
        if self._missing_label_column is not None:
            raise self._missing_label_column

    def _read_predictions(self, path: Path) -> PredictionFile:
        label_column = self._label_column
        if label_column is None and all(map(VERB_AND_NOUN.fullmatch, self._whole.classes)):
            label_column = "action"
        file = read_prediction_file(path, label_column, self._fps)
        if self._missing_label_column is not None and not file.used_label_column:
            raise self._missing_label_column
        return file

    def _apply_fps(self, file: PredictionFile, path: Path) -> tuple[Detections, list[str]]:
        """Applies a frame rate that no file has needed, if the detections cannot be seconds. Returns warnings too."""
        if self._fps is None or file.counted_frames or self._whole.counted_frames:
            return file.detections, []
        detections = align_videos(file.detections, self._whole)
        if time_units.look_like_frames(detections, self._whole):
            converted = time_units.frames_to_seconds(detections, self._fps)
            return converted, [f"The times of {path} are read as frames, at {self._fps:g} a second."]
        return detections, [
            "--fps is not used, since all times are read as seconds. If a file counts in frames, name its columns "
            "`start_frame` and `end_frame`."
        ]

    def _coverage_warnings(self, detections: Detections, path: Path) -> list[str]:
        """Videos without any detection suggest that the wrong ones are being scored."""
        if not len(detections):
            return []
        detected = set(detections.video)
        if detected.isdisjoint(self.annotations.videos):
            return [f"No detection of {path} is in a scored video. Check --subset."]
        labelled = set(self.annotations.instances.video)
        missed = sorted(labelled - detected)
        if not self._subset and len(missed) > 1 and len(missed) >= len(labelled) / 2:
            return [
                f"{len(missed)} of {len(labelled)} videos have no detection in {path}: {some(missed)}. They are "
                f"scored, because {self.annotations.path} has no subsets. If they are for training, give it a `subset`."
            ]
        return []


def _annotation_file(path: Path) -> Path:
    """A dataset's or run's folder stands for its annotation file."""
    found = [file for file in path.glob("annotations.*") if file.is_file()]
    return found[0] if len(found) == 1 else path


def _stated_beside(path: Path) -> "StatedProtocol | None":
    if path.stem != "annotations" or not path.with_name("protocol.json").exists():
        return None
    from ontal_bench.datasets.folder_settings import read_protocol  # only now, to keep the start of `eval` quick

    return read_protocol(path.parent)


def evaluate(
    annotations: PathLike,
    predictions: PathLike | None = None,
    *,
    subset: str | None = None,
    protocol: str | None = None,
    tiou: Sequence[float] | None = None,
    class_ids: str | None = None,
    label_column: str | None = None,
    fps: float | None = None,
    ignore_ambiguous: bool = False,
    bootstrap: int = 0,
    compare: PathLike | None = None,
    seed: int = 0,
    step_scores: PathLike | None = None,
    step_rate_hz: float | None = None,
    step_classes: Sequence[str] | PathLike | None = None,
    background_column: int | None = None,
) -> dict[str, Any]:
    """Score predictions, step scores or both. Returns what `ontal-bench eval --json` prints; see docs/scoring.md.

    `label_column` names the column that holds the class, and `fps` is the frame rate of files that count in frames;
    see docs/formats.md. `bootstrap` is a number of resamples of the videos, for 95% intervals. `compare` names a
    second prediction file, which is scored on the same resamples.

    `step_scores` is a folder of <video>.npy files or one .npz file, with arrays of shape (steps, columns) at
    `step_rate_hz`. `step_classes` names the columns, as a list or in a file, and `background_column` is the index of
    one that is no class. Bad input raises `UserError`.
    """
    layout = StepLayout(step_rate_hz, step_classes, background_column)
    if predictions is None and step_scores is None:
        raise UserError("There is nothing to score. Give --predictions, --step-scores or both.")
    if predictions is None and (bootstrap or compare is not None):
        raise UserError("--bootstrap and --compare are for detections, so they need --predictions.")
    if step_scores is None and any(value is not None for value in vars(layout).values()):
        raise UserError("--step-rate, --step-classes and --background-column describe --step-scores. Add that.")
    if tiou is not None and not (len(tiou) and all(0 < value <= 1 for value in tiou)):
        raise UserError(f"tIoU thresholds must be above 0 and at most 1, not {some(tiou) or 'none'}.")
    if not 0 <= bootstrap <= MAX_RESAMPLES or seed < 0:
        raise UserError(f"--bootstrap must be from 0 to {MAX_RESAMPLES:,}, and --seed must not be negative.")

    scorer = FileScorer(Path(annotations), subset, protocol, tiou, ignore_ambiguous, label_column=label_column, fps=fps)
    steps = None if step_scores is None else scorer.score_step_files(Path(step_scores), layout)
    if predictions is None:
        assert steps is not None
        scorer.require_label_column()
        return steps.to_json()

    ours = scorer.score_file(Path(predictions), class_ids)
    if steps is not None:
        means = steps.model_dump(include=set(StepMeans.model_fields))
        ours = replace(ours, result=ours.result.updated(**means).with_warnings(*steps.warnings))
    other = None
    resamples = bootstrap
    if compare is not None:
        other = scorer.score_file(Path(compare), class_ids)
        resamples = bootstrap or DEFAULT_RESAMPLES
        own = [warning for warning in other.result.warnings if warning not in ours.result.warnings]
        ours = replace(ours, result=ours.result.with_warnings(*(f"Compared file: {warning}" for warning in own)))
    if resamples:
        return with_intervals(scorer, ours, other, resamples, seed).to_json()
    return ours.result.to_json()
