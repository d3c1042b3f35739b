"""From annotations and detections to a result. `ontal-bench eval` and `run` both end here."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ontal_bench import __version__
from ontal_bench.errors import UserError, some
from ontal_bench.files.annotations import Annotations, read_annotations
from ontal_bench.files.predictions import read_predictions
from ontal_bench.files.segments import Detections, Floats, Names, Segments, is_in
from ontal_bench.metrics.matching import Matcher
from ontal_bench.metrics.precision import resampled_maps
from ontal_bench.metrics.scores import score
from ontal_bench.results.alignment import align
from ontal_bench.results.protocols import Protocol, load_protocol, recognize_protocol
from ontal_bench.storage import PathLike, digest

FORMAT_VERSION = 1
DEFAULT_RESAMPLES = 1000
MAX_RESAMPLES = 100_000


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


class FileScorer(Scorer):
    """Chooses the subset and protocol of an annotation file, and reads other people's predictions in its terms."""

    def __init__(
        self,
        path: Path,
        subset: str | None,
        protocol: str | None,
        tiou: Sequence[float] | None = None,
        ignore_ambiguous: bool = False,
    ) -> None:
        rules, self._whole = None if protocol is None else load_protocol(protocol), read_annotations(path)
        if subset is None and rules is not None and rules.subset in self._whole.subsets:
            subset = rules.subset
        self._subset = self._whole.choose_subset(subset)
        chosen = self._whole.subset(self._subset)
        rules = rules or recognize_protocol(chosen)
        super().__init__(
            chosen, rules if tiou is None else replace(rules, tiou=list(map(float, tiou))), ignore_ambiguous
        )

    def score_file(self, path: Path, class_ids: str | None) -> Scored:
        detections, scheme = align(read_predictions(path), self._whole, class_ids, path)
        scored = self.score(detections)
        if len(detections) and self.annotations.videos.keys().isdisjoint(detections.video):
            scored.result["warnings"].insert(0, f"No detection of {path} is in a scored video. Check --subset.")
        scored.result.update(subset=self._subset, class_ids=scheme)
        return scored


def evaluate(
    annotations: PathLike,
    predictions: PathLike,
    *,
    subset: str | None = None,
    protocol: str | None = None,
    tiou: Sequence[float] | None = None,
    class_ids: str | None = None,
    ignore_ambiguous: bool = False,
    bootstrap: int = 0,
    compare: PathLike | None = None,
    seed: int = 0,
) -> dict[str, Any]:
    """Score a prediction file. Returns what `ontal-bench eval --json` prints; see docs/scoring.md.

    `bootstrap` is a number of resamples of the videos, for 95% intervals. `compare` names a second
    prediction file, which is scored on the same resamples. Bad input raises `UserError`.
    """
    if tiou is not None and not (len(tiou) and all(0 < value <= 1 for value in tiou)):
        raise UserError(f"tIoU thresholds must be above 0 and at most 1, not {some(tiou) or 'none'}.")
    if not 0 <= bootstrap <= MAX_RESAMPLES or seed < 0:
        raise UserError(f"--bootstrap must be from 0 to {MAX_RESAMPLES:,}, and --seed must not be negative.")
    scorer = FileScorer(Path(annotations), subset, protocol, tiou, ignore_ambiguous)
    ours = scorer.score_file(Path(predictions), class_ids)
    other = None if compare is None else scorer.score_file(Path(compare), class_ids)
    if resamples := bootstrap or (DEFAULT_RESAMPLES if other else 0):
        draws = scorer.resample(ours, resamples, seed)
        intervals = {name: _interval(values) for name, values in draws.items()}
        ours.result["bootstrap"] = {"resamples": resamples, "seed": seed, **intervals}
        if other is not None:
            ours.result["comparison"] = _comparison(ours, draws, other, scorer.resample(other, resamples, seed))
    return ours.result


def ranking_map(result: dict[str, Any]) -> float:
    return float(result["map_within"][f"{result['protocol']['ranking_deadline_s']:g}"])


def _comparison(
    ours: Scored, our_draws: dict[str, Floats], other: Scored, other_draws: dict[str, Floats]
) -> dict[str, Any]:
    comparison: dict[str, Any] = {"other": other.result}
    for name in sorted(our_draws.keys() & other_draws.keys()):
        ours_map, other_map = (
            r["average_map"] if name == "average_map" else ranking_map(r) for r in (ours.result, other.result)
        )
        differences = our_draws[name] - other_draws[name]
        differences = differences[~np.isnan(differences)]
        against = min((differences <= 0).sum(), (differences >= 0).sum())
        comparison[name] = {
            "difference": ours_map - other_map,
            "interval": _interval(differences),
            "p_value": min(1.0, 2 * (int(against) + 1) / (len(differences) + 1)),
        }
    return comparison


def _interval(draws: Floats) -> list[float] | None:
    return None if np.isnan(draws).all() else np.nanpercentile(draws, [2.5, 97.5]).tolist()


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
