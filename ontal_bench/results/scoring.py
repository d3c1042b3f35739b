"""From annotations and detections to a result. `ontal-bench eval` and `run` both end here."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from ontal_bench import __version__
from ontal_bench.errors import UserError, some
from ontal_bench.files.annotations import Annotations
from ontal_bench.files.segments import Detections, Floats, Names, Segments, is_in
from ontal_bench.metrics.matching import Matcher
from ontal_bench.metrics.precision import resampled_maps
from ontal_bench.metrics.scores import score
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
        self.protocol, self.annotations = protocol, protocol.select(annotations)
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

    def score(self, detections: Detections) -> Scored:
        excluded = is_in(detections.video, self.protocol.excluded_videos)
        detections = detections.take(~excluded)
        has_class = is_in(detections.label, self.truth.label)
        counts = {
            "instances": len(self.truth),
            "videos": len(self.annotations.videos),
            "detections": len(excluded),
            "in_excluded_videos": int(excluded.sum()),
            "reversed": int((detections.end_s < detections.start_s).sum()),
            "empty": int((detections.end_s == detections.start_s).sum()),
            "unknown_videos": _tally(detections.video[~is_in(detections.video, self.annotations.videos)]),
            "unknown_labels": _tally(detections.label[~has_class]),
        }
        matcher = Matcher(self.truth, detections.take(has_class), self.ignored)
        mismatch = self.protocol.mismatch(self.annotations)
        result = {
            "format_version": FORMAT_VERSION,
            "ontal_bench_version": __version__,
            **score(matcher, detections, self.protocol.tiou, self.protocol.deadlines_s),
            "protocol": self.protocol.record()
            | {"ambiguous_ignored": self.ignored is not None, "standard_ground_truth": mismatch is None},
            "annotations_hash": digest(sorted(self.truth.rows())),
            "counts": counts,
            "warnings": [*filter(None, [mismatch]), *_warnings(counts)],
        }
        return Scored(result, matcher)

    def resample(self, scored: Scored, resamples: int, seed: int) -> dict[str, Floats]:
        """Bootstrap draws of average mAP and, for online detections, of the mAP that leaderboards rank by."""
        deadlines_s: dict[str, float | None] = {"average_map": None}
        if scored.result["map_within"] is not None:
            deadlines_s["ranking_map"] = self.protocol.ranking_deadline_s
        matcher, videos = scored.matcher, sorted(self.annotations.videos)
        return {
            name: resampled_maps(matcher, matcher.match(self.protocol.tiou, deadline_s), videos, resamples, seed)
            for name, deadline_s in deadlines_s.items()
        }


def ranking_map(result: dict[str, Any]) -> float:
    return float(result["map_within"][f"{result['protocol']['ranking_deadline_s']:g}"])


def _tally(names: Names) -> dict[str, int]:
    return dict(sorted(Counter(names).items()))


def _warnings(counts: dict[str, Any]) -> list[str]:
    warnings = []
    if counts["reversed"] or counts["empty"]:
        warnings.append(f"{counts['reversed']} reversed and {counts['empty']} empty detections count as misses.")
    for key, meaning in (
        ("unknown_videos", "Detections in videos outside the ground truth count as false"),
        ("unknown_labels", "Detections with labels that have no true instance are left out of mAP"),
    ):
        if counts[key]:
            warnings.append(f"{meaning}: {some(f'{name} ({count})' for name, count in counts[key].items())}.")
    return warnings
