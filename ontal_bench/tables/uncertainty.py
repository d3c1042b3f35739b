"""The interval of a row of kept results, and whether it can be told from another row. docs/comparing.md has both."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ontal_bench.experiments.finished import settings_of
from ontal_bench.metrics.significance import Sample, fresh_seed_margin, paired_test
from ontal_bench.registry.tuned import TAKES_SETTINGS_OF
from ontal_bench.results.evidence import evidence_of
from ontal_bench.results.records import KeptResult, RunResult
from ontal_bench.results.summary import summarize

INTERVAL = "95% interval"
AGAINST_LEADER = "Against leader"
LEADER = "leader"
LEVEL = "level"
BEHIND = "behind"
INTERVAL_NOTE = (
    "The 95% interval is for the ranking score of one more seed. It holds the noise of seeds and that of the choice "
    "of test videos."
)
ONE_SEED_NOTE = (
    "One seed cannot show how much a training varies, so seeds are taken to have half the variance of videos."
)
LEVEL_NOTE = "A row is level if a paired bootstrap over the test videos cannot tell it from the leader (p ≥ 0.05)."
ONE_SEED_TEST_NOTE = "Where both have one seed, another seed may reverse that verdict."
FOLDS_TEST_NOTE = "Where both have one seed, a gap must also be steady over the folds, so a large one can be level."
RESCORE_NOTE = "Some results were stored without bootstrap draws. To add them: ontal-bench leaderboard --rescore"


class Estimate(NamedTuple):
    """A score or a difference. Its 95% interval reaches `margin` either way; None if that is not known."""

    value: float
    margin: float | None

    def interval(self, lowest: float = 0) -> tuple[float, float] | None:
        if self.margin is None:
            return None
        return max(lowest, self.value - self.margin), min(100.0, self.value + self.margin)

    def interval_text(self, lowest: float = 0) -> str | None:
        ends = self.interval(lowest)
        return None if ends is None else f"{ends[0]:.1f} to {ends[1]:.1f}"


@dataclass(frozen=True)
class Measured:
    """The ranking scores of one row, on the folds that rankings use."""

    sample: Sample
    videos: int  # over all folds, counted so that `videos - 1` is the degrees of freedom
    draws_hashes: tuple[str, ...]  # by fold; empty if the results lack evidence
    trainings: tuple[Any, ...]  # rows for which this is equal differ only in decoding

    @classmethod
    def of(cls, results: Sequence[KeptResult]) -> "Measured":
        """Each seed must have the same folds."""
        by_seed = defaultdict(list)
        for result in sorted(summarize(results).held_out.folds, key=lambda one: (_seed(one), one.fold or 0)):
            by_seed[_seed(result)].append(result)
        grid = list(by_seed.values())
        scores = np.array([[result.ranking_map for result in row] for row in grid])
        trainings = tuple(training_of(result) for row in grid for result in row)

        evidence = [[one for one in map(evidence_of, row) if one is not None] for row in grid]
        hashes = {tuple(one.draws_hash for one in row) for row in evidence}
        counts = np.array([one.videos for one in evidence[0]])
        if len(hashes) > 1 or len(counts) < scores.shape[1] or counts.max() < 2:
            return cls(Sample(scores, None), 0, (), trainings)

        # Each fold is resampled alone, so each needs its own correction for being small. The tests make one for the
        # videos of all folds together, which is taken out here.
        videos = int((counts - 1).sum()) + 1
        factors = np.sqrt(counts / (counts - 1).clip(min=1) * (videos - 1) / videos)
        draws = np.array([[one.draws for one in row] for row in evidence])  # (seeds, folds, draws)
        deviations = factors[:, None] * (draws - draws.mean(axis=2, keepdims=True))
        return cls(Sample(scores, deviations.mean(axis=1)), videos, hashes.pop(), trainings)

    @property
    def seeds(self) -> int:
        return len(self.sample.scores)

    @property
    def score(self) -> Estimate:
        return Estimate(float(self.sample.scores.mean()), fresh_seed_margin(self.sample, self.videos))

    def less(self, other: "Measured") -> Estimate:
        """By the test of `compare`. Only rows with the same draws of videos have a margin."""
        if not self.draws_hashes or self.draws_hashes != other.draws_hashes:
            return Estimate(float(self.sample.scores.mean() - other.sample.scores.mean()), None)
        same_weights = self.trainings == other.trainings and None not in self.trainings
        test = paired_test(self.sample, other.sample, self.videos, same_weights)
        return Estimate(test.value, None if test.interval is None else test.interval[1] - test.value)


def training_of(result: KeptResult) -> tuple[Any, ...] | None:
    """What decides a result's weights, as far as its record shows."""
    if not isinstance(result, RunResult):
        return None
    settings = {key: value for key, value in settings_of(result).items() if not key.startswith("decoding.")}
    return settings, result.data.train_hash, result.checkpoint_hash, result.seed


def _seed(result: KeptResult) -> int:
    return (result.seed or 0) if isinstance(result, RunResult) else 0


def verdict(difference: Estimate) -> str | None:
    """Of a row that is not the leader, from its difference from the leader."""
    if difference.margin is None:
        return None
    return LEVEL if abs(difference.value) <= difference.margin else BEHIND


def verdicts(rows: Sequence[Measured]) -> list[str | None]:
    """How each row stands against the best of them."""
    leader = max(rows, key=lambda row: row.sample.scores.mean())
    return [LEADER if row is leader else verdict(row.less(leader)) for row in rows]


def mean_over_datasets(by_dataset: Mapping[str, Estimate]) -> Estimate:
    """The margins of datasets that share their videos add up. Those of others add in squares, being independent."""
    mean = sum(estimate.value for estimate in by_dataset.values()) / len(by_dataset)
    margins: dict[str, float] = defaultdict(float)
    for dataset, estimate in by_dataset.items():
        if estimate.margin is None:
            return Estimate(mean, None)
        margins[TAKES_SETTINGS_OF.get(dataset, dataset)] += estimate.margin
    return Estimate(mean, math.hypot(*margins.values()) / len(by_dataset))


def uncertainty_note(rows: Sequence[Measured]) -> str:
    """How to read the intervals and verdicts of these rows."""
    with_draws = [row for row in rows if row.draws_hashes]
    one_seed_rows = sum(row.seeds == 1 for row in with_draws)
    sentences = []
    if with_draws:
        sentences.append(INTERVAL_NOTE)
    if one_seed_rows:
        sentences.append(ONE_SEED_NOTE)
    if len(with_draws) > 1:
        sentences.append(LEVEL_NOTE)
    if one_seed_rows > 1:
        has_folds = any(row.sample.scores.shape[1] > 1 for row in with_draws)
        sentences.append(FOLDS_TEST_NOTE if has_folds else ONE_SEED_TEST_NOTE)
    if len(with_draws) < len(rows):
        sentences.append(RESCORE_NOTE)
    return " ".join(sentences)
