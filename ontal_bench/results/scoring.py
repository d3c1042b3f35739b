"""From annotations and detections to a result. `ontal-bench eval` and `run` both end here."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ontal_bench import __version__
from ontal_bench.errors import UserError, some
from ontal_bench.files.annotations import Annotations
from ontal_bench.files.segments import Detections, Floats, Names, Segments, is_in
from ontal_bench.metrics.bootstrap import resampled_maps
from ontal_bench.metrics.matching import Matcher
from ontal_bench.metrics.scores import deadline_key, score
from ontal_bench.results.emissions import refuse_impossible_emissions
from ontal_bench.results.protocols import Protocol
from ontal_bench.storage import digest

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Scored:
    result: dict[str, Any]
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

    def score(self, detections: Detections, path: Path | None = None) -> Scored:
        """Check the detections, whose names are the annotations' own, and compute every score."""
        self.check(detections, path)
        is_excluded = is_in(detections.video, self.protocol.excluded_videos)
        detections = detections.take(~is_excluded)
        has_video = is_in(detections.video, self.annotations.videos)
        has_class = is_in(detections.label, self.truth.label)
        counts = {
            "instances": len(self.truth),
            "videos": len(self.annotations.videos),
            "detections": len(is_excluded),
            "in_excluded_videos": int(is_excluded.sum()),
            "reversed": int((detections.end_s < detections.start_s).sum()),
            "empty": int((detections.end_s == detections.start_s).sum()),
            "unknown_videos": _tally(detections.video[~has_video]),
            "unknown_labels": _tally(detections.label[~has_class]),
        }
        warnings = _warnings(counts)
        mismatch = self.protocol.mismatch(self.annotations)
        if mismatch is not None:
            warnings.insert(0, mismatch)

        matcher = Matcher(self.truth, detections.take(has_class), self.ignored)
        conditions = {"ambiguous_ignored": self.ignored is not None, "standard_ground_truth": mismatch is None}
        result = {
            "format_version": FORMAT_VERSION,
            "ontal_bench_version": __version__,
            **score(matcher, detections, self.protocol.tiou, self.protocol.deadlines_s),
            "protocol": self.protocol.record() | conditions,
            "annotations_hash": self.annotations_hash,
            "counts": counts,
            "warnings": warnings,
        }
        return Scored(result, matcher)

    def resample(self, scored: Scored, resamples: int, seed: int) -> dict[str, Floats]:
        """Bootstrap draws of `average_map`, and of `ranking_map`, by which leaderboards rank."""
        videos = sorted(self.annotations.videos)

        def draws_around(value: float, deadline_s: float | None, budgeted: bool) -> Floats:
            whole, draws = resampled_maps(
                scored.matcher, self.protocol.tiou, deadline_s, budgeted, videos, resamples, seed
            )
            # The draws try only a few orders of tied detections. The shift takes out the luck of those orders.
            shift = round(value - whole, 9)
            return (draws + shift).clip(0, 100)

        ranking_deadline_s = self.protocol.ranking_deadline_s if is_online(scored.result) else None
        return {
            "average_map": draws_around(scored.result["average_map"], None, budgeted=False),
            "ranking_map": draws_around(ranking_map(scored.result), ranking_deadline_s, budgeted=True),
        }


def is_online(result: dict[str, Any]) -> bool:
    """Whether the detections of a result or summary had emission times."""
    return result["map_within"] is not None


def has_budget(result: dict[str, Any]) -> bool:
    """False under version 1 of a protocol, which had no budgeted scores."""
    return result.get("budgeted_map") is not None


def ranking_map(result: dict[str, Any]) -> float:
    """What a result or summary is ranked by: budgeted mAP, within the ranking deadline if it is online.

    Version 1 of the protocols ranked without the budget, so values of two versions must not be compared.
    """
    if not is_online(result):
        return float(result["budgeted_map" if has_budget(result) else "average_map"])
    by_deadline = result["budgeted_map_within" if has_budget(result) else "map_within"]
    return float(by_deadline[deadline_key(result["protocol"]["ranking_deadline_s"])])


def _tally(names: Names) -> dict[str, int]:
    return dict(sorted(Counter(names).items()))


def _warnings(counts: dict[str, Any]) -> list[str]:
    warnings = []
    if counts["reversed"] or counts["empty"]:
        warnings.append(f"{counts['reversed']} reversed and {counts['empty']} empty detections count as misses.")
    meanings = {
        "unknown_videos": "Detections in videos outside the ground truth count as false",
        "unknown_labels": "Detections with labels that have no true instance are left out of mAP",
    }
    for key, meaning in meanings.items():
        if counts[key]:
            listed = some(f"{name} ({count})" for name, count in counts[key].items())
            warnings.append(f"{meaning}: {listed}.")
    return warnings
