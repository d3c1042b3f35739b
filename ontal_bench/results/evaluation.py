"""`ontal-bench eval`: any detector's file against any annotation file."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ontal_bench.errors import UserError, some
from ontal_bench.files.annotations import read_annotations
from ontal_bench.files.predictions import read_predictions
from ontal_bench.results.alignment import align
from ontal_bench.results.comparison import add_intervals
from ontal_bench.results.protocols import load_protocol, recognize_protocol
from ontal_bench.results.scoring import Scored, Scorer
from ontal_bench.storage import PathLike

DEFAULT_RESAMPLES = 1000


MAX_RESAMPLES = 100_000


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
        add_intervals(scorer, ours, other, resamples, seed)
    return ours.result
