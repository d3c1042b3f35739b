"""From annotations and detections to a result. `ontal-bench eval` and `run` both end here."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Generic, TypeVar

from ontal_bench import __version__
from ontal_bench.errors import UserError, some
from ontal_bench.files.annotations import Annotations
from ontal_bench.files.segments import Detections, Floats, Names, Segments, is_in
from ontal_bench.metrics.bootstrap import resampled_maps
from ontal_bench.metrics.matching import Matcher
from ontal_bench.metrics.scores import score
from ontal_bench.metrics.steps import StepMeans, StepScores, step_means
from ontal_bench.results.emissions import refuse_impossible_emissions
from ontal_bench.results.protocols import Protocol, load_protocol
from ontal_bench.results.records import FORMAT_VERSION, Counts, ProtocolRecord, Result
from ontal_bench.storage import digest

AnyResult = TypeVar("AnyResult", bound=Result, covariant=True)


@dataclass(frozen=True)
class Scored(Generic[AnyResult]):
    result: AnyResult
    matcher: Matcher


class Scorer:
    """One ground truth under one protocol."""

    def __init__(self, annotations: Annotations, protocol: Protocol, ignore_ambiguous: bool = False) -> None:
        self.protocol = protocol
        self.annotations = protocol.select(annotations)
        self.annotations.require_sound()
        self.truth = protocol.ground_truth(self.annotations)
        self.ignored: Segments | None = self.annotations.ambiguous if ignore_ambiguous else None
        if not len(self.truth):
            raise UserError(f"{annotations.path}: the chosen videos have no instances. Choose another --subset.")
        if self.ignored is not None and not len(self.ignored):
            raise UserError(
                f"{annotations.path} marks no Ambiguous segments in these videos. Use a file that does, such as "
                "THUMOS14's original text folder, or leave out --ignore-ambiguous."
            )
        self.annotations_hash = digest(sorted(self.truth.rows()))

    def check(self, detections: Detections, path: Path | None = None) -> None:
        """Refuse detections that cannot be scored. `path` is the file that they came from, for the message."""
        refuse_impossible_emissions(detections, self.annotations, str(path or "The predictions"))

    def score(self, detections: Detections, path: Path | None = None) -> Scored[Result]:
        """Check the detections, whose names are the annotations' own, and compute every score."""
        self.check(detections, path)
        is_excluded = is_in(detections.video, self.protocol.excluded_videos)
        detections = detections.take(~is_excluded)
        has_video = is_in(detections.video, self.annotations.videos)
        has_class = is_in(detections.label, self.truth.label)
        counts = Counts(
            instances=len(self.truth),
            videos=len(self.annotations.videos),
            detections=len(is_excluded),
            in_excluded_videos=int(is_excluded.sum()),
            reversed=int((detections.end_s < detections.start_s).sum()),
            empty=int((detections.end_s == detections.start_s).sum()),
            unknown_videos=_tally(detections.video[~has_video]),
            unknown_labels=_tally(detections.label[~has_class]),
        )
        matcher = Matcher(self.truth, detections.take(has_class), self.ignored)
        result = Result(
            format_version=FORMAT_VERSION,
            ontal_bench_version=__version__,
            **score(matcher, detections, self.protocol.tiou, self.protocol.deadlines_s).to_json(),
            protocol=self.protocol_record,
            annotations_hash=self.annotations_hash,
            counts=counts,
            warnings=[*self.warnings, *_warnings(counts)],
        )
        return Scored(result.updated(ranking_map=result.ranking_map), matcher)

    def score_steps(self, videos: Sequence[StepScores], classes: Sequence[str]) -> tuple[StepMeans, list[str]]:
        """The metrics of step scores, and warnings. Ambiguous steps are always left out, as is usual."""
        scored = [one for one in videos if one.video in self.annotations.videos]
        means = step_means(scored, classes, self.truth, self.annotations.ambiguous)
        warnings = []
        if not all(one.has_background for one in scored):
            warnings.append(
                "Action starts are not scored, since the step scores are not probabilities and have no background."
            )
        if means.frame_map is None:
            warnings.append("There is no per-frame mAP, since no instance covers the middle of a step.")
        return means, warnings

    @property
    def warnings(self) -> list[str]:
        """About the ground truth."""
        warnings = list(dict.fromkeys(self.annotations.warnings))
        mismatch = self.protocol.mismatch(self.annotations)
        return warnings if mismatch is None else [*warnings, mismatch]

    @cached_property
    def protocol_record(self) -> ProtocolRecord:
        protocol = self.protocol
        record = ProtocolRecord(
            **protocol.record(),
            ambiguous_ignored=self.ignored is not None,
            standard_ground_truth=protocol.mismatch(self.annotations) is None,
        )
        if protocol.deadlines_s == load_protocol(protocol.name).deadlines_s:
            return record
        return record.updated(deadlines_s=protocol.deadlines_s)

    def resample(self, scored: Scored[Result], resamples: int, seed: int) -> dict[str, Floats]:
        """Bootstrap draws of `average_map`, and of `ranking_map`, by which leaderboards rank."""
        videos = sorted(self.annotations.videos)

        def draws_around(value: float, deadline_s: float | None, budgeted: bool) -> Floats:
            whole, draws = resampled_maps(
                scored.matcher, self.protocol.tiou, deadline_s, budgeted, videos, resamples, seed
            )
            # The draws try only a few orders of tied detections. The shift takes out the luck of those orders.
            shift = round(value - whole, 9)
            return (draws + shift).clip(0, 100)

        ranking_deadline_s = self.protocol.ranking_deadline_s if scored.result.is_online else None
        return {
            "average_map": draws_around(scored.result.average_map, None, budgeted=False),
            "ranking_map": draws_around(scored.result.ranking_map, ranking_deadline_s, budgeted=True),
        }


def _tally(names: Names) -> dict[str, int]:
    return dict(sorted(Counter(names).items()))


def _warnings(counts: Counts) -> list[str]:
    warnings = []
    if counts.reversed or counts.empty:
        warnings.append(f"{counts.reversed} reversed and {counts.empty} empty detections count as misses.")
    tallies = {
        "Detections in videos outside the ground truth count as false": counts.unknown_videos,
        "Detections with labels that have no true instance are left out of mAP": counts.unknown_labels,
    }
    for meaning, tally in tallies.items():
        if tally:
            listed = some(f"{name} ({count})" for name, count in tally.items())
            warnings.append(f"{meaning}: {listed}.")
    return warnings
