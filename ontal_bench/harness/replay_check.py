"""Checks that a method's own `replay` gives the log and step scores of stepping, and reads no later feature.

Stepping cannot look ahead, but `run` scores what `replay` returns. The check runs in the model's own precision, where
rounding alone changes numbers and now and then flips a decision. So a difference counts only if it is far larger than
what a control shows: the same replay of features that were jittered by a little more than rounding.
"""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from ontal_bench.datasets.dataset import Clock, Video
from ontal_bench.files.segments import Detections
from ontal_bench.harness.pooling import Features
from ontal_bench.harness.score_log import Scores
from ontal_bench.harness.stream import ClockedStream, Emission
from ontal_bench.harness.wrapper import WrappedMethod
from ontal_bench.methods.interface import Stream

MIN_EXCERPT_TICKS = 256
EXCERPTS_ON_SUSPICION = 8
CUTS_PER_EXCERPT = 4
CONTROLS = 4
MIN_DIFFERENCES = 3  # one flipped decision can bring another with it
MIN_TIMES_CONTROL = 3


@dataclass(frozen=True)
class Rounding:
    jitter: float  # relative, of the control's features
    tolerances: tuple[float, ...]  # relative; emissions are counted as different at each of them


# The jitter of float32 is that large because a GPU may round its products to 10 bits.
FINE_ROUNDING = Rounding(jitter=2**-10, tolerances=(1e-4, 1e-2, 0.2))
BFLOAT16_ROUNDING = Rounding(jitter=2**-5, tolerances=(0.06, 0.2))

Log = list[Emission]
Counts = NDArray[np.int64]  # for each tolerance: first of the emissions, then of the step scores


@dataclass(frozen=True)
class Excerpt:
    """A stretch of a video, which is streamed as a video of its own."""

    features: Features
    clock: Clock


@dataclass(frozen=True)
class Output:
    """All that a stream gave for an excerpt."""

    log: Log
    scores: Scores | None


@dataclass(frozen=True)
class Trial:
    """Two outputs that must be equal up to `cut`, and what a control needs to repeat the first."""

    excerpt: Excerpt
    replayed: Output
    other: Output
    cut: int | None = None  # the first changed step; None where `other` comes from stepping


def replay_problem(model: WrappedMethod, excerpts: Iterable[Excerpt], budget_s: float) -> str | None:
    """What is wrong with the model's `replay`, or None. It takes one excerpt, and more while there is time or doubt."""
    check = ReplayCheck(model)
    stop_at = time.monotonic() + budget_s
    for count, excerpt in enumerate(excerpts, 1):
        if type(ClockedStream(model, excerpt.clock).stream).replay is Stream.replay:
            return None  # it steps
        check.add(excerpt)
        is_doubtful = count < EXCERPTS_ON_SUSPICION and check.found_differences()
        if not is_doubtful and time.monotonic() >= stop_at:
            break
    return check.verdict()


def excerpts_with_emissions(model: WrappedMethod, videos: Sequence[Video], log: Detections) -> Iterator[Excerpt]:
    """Stretches that hold emissions of `log`, in a seeded order. They take in the boundary between two batches.

    The start of each video follows, since a method may report step scores and emit nothing.
    """
    if log.emitted_s is None:
        return
    by_name = {video.name: video for video in videos}
    excerpt_ticks = max(MIN_EXCERPT_TICKS, model.replay_steps * 17 // 16)

    def places() -> Iterator[tuple[Video, int]]:
        assert log.emitted_s is not None
        for row in np.random.default_rng(0).permutation(len(log)):
            video = by_name[log.video[row]]
            yield video, min(steps_complete(video.clock, log.emitted_s[row]), video.num_steps) - 1
        for video in videos:
            yield video, 0

    seen = set()
    for video, step in places():
        excerpt_steps = excerpt_ticks * model.pooling_at(video.clock.rate_hz).steps
        first = step - step % excerpt_steps
        if (video.name, first) not in seen:
            seen.add((video.name, first))
            yield Excerpt(video.read(slice(first, first + excerpt_steps)), video.clock)


class ReplayCheck:
    def __init__(self, model: WrappedMethod) -> None:
        self.model = model
        self.rounding = BFLOAT16_ROUNDING if model.compute_dtype is torch.bfloat16 else FINE_ROUNDING
        self.rng = np.random.default_rng(0)
        self.against_endings: list[Trial] = []
        self.against_stepping: list[Trial] = []

    def add(self, excerpt: Excerpt) -> None:
        features = excerpt.features
        replayed = self._replay(features, excerpt.clock)
        stream = ClockedStream(self.model, excerpt.clock, keep_scores=True)
        log = [emission for feature in features for emission in stream.push(feature)]
        stepped = Output(log + stream.finish(), stream.step_scores())
        self.against_stepping.append(Trial(excerpt, replayed, stepped))

        for cut in self._cuts(excerpt, replayed, stream.pooling.steps):
            other_ending = np.roll(features[::-1], self.rng.integers(len(features)), axis=0)[cut:]
            changed = self._replay(np.concatenate([features[:cut], other_ending]), excerpt.clock)
            self.against_endings.append(Trial(excerpt, replayed, changed, cut))

    def _cuts(self, excerpt: Excerpt, replayed: Output, steps_per_tick: int) -> list[int]:
        """An emission or a score that depends on the future most likely depends on the steps right after it."""
        num_steps = len(excerpt.features)
        emitting = {steps_complete(excerpt.clock, emission.emitted_at) for emission in replayed.log}
        cuts = self.rng.permutation(sorted(emitting - {num_steps})).tolist()
        if replayed.scores is not None:
            tick_ends = set(range(steps_per_tick, num_steps, steps_per_tick))
            cuts += self.rng.permutation(sorted(tick_ends - emitting)).tolist()
        return list(cuts[:CUTS_PER_EXCERPT])

    def found_differences(self) -> bool:
        return any(
            self._differences(trial, trial.other).any() for trial in self.against_endings + self.against_stepping
        )

    def verdict(self) -> str | None:
        if self._exceeds_rounding(self.against_endings):
            return "its `replay` looks ahead: changing later features changes what it had emitted or scored before them"
        if self._exceeds_rounding(self.against_stepping):
            return "its `replay` gives other instances or scores than stepping with `push`, by far more than rounding"
        return None

    def _exceeds_rounding(self, trials: list[Trial]) -> bool:
        if not trials:
            return False
        found = np.sum([self._differences(trial, trial.other) for trial in trials], axis=0)
        if found.max() < MIN_DIFFERENCES:
            return False
        controls = [np.sum([self._control(trial) for trial in trials], axis=0) for _ in range(CONTROLS)]
        return bool((found >= MIN_DIFFERENCES + MIN_TIMES_CONTROL * np.max(controls, axis=0)).any())

    def _control(self, trial: Trial) -> Counts:
        """The differences from jittering the steps that the trial changed, or all steps."""
        features = trial.excerpt.features.astype(float)
        changed = features[trial.cut :]
        size = np.median(abs(features - np.median(features, axis=0)), axis=0) + abs(changed - features.mean(0))
        changed += self.rounding.jitter * size * self.rng.standard_normal(changed.shape)
        limit = np.finfo(np.float32).max
        jittered = features.clip(-limit, limit).astype(np.float32)
        return self._differences(trial, self._replay(jittered, trial.excerpt.clock))

    def _replay(self, features: Features, clock: Clock) -> Output:
        stream = ClockedStream(self.model, clock, keep_scores=True)
        log = stream.replay(features) + stream.finish()
        return Output(log, stream.step_scores())

    def _differences(self, trial: Trial, other: Output) -> Counts:
        return np.concatenate([self._other_emissions(trial, other.log), self._other_scores(trial, other.scores)])

    def _other_scores(self, trial: Trial, other: Scores | None) -> Counts:
        """1 if any score before the cut differs. A trial counts once, since one flip can move many later scores."""
        distance = 0.0
        if trial.replayed.scores is not None and other is not None:
            ours = trial.replayed.scores[: trial.cut].astype(float)
            theirs = other[: trial.cut].astype(float)
            size = np.maximum(abs(ours), abs(theirs)).clip(min=1)  # for probabilities the distance is absolute
            distance = (abs(ours - theirs) / size).max()
        return (distance > np.array(self.rounding.tolerances)).astype(np.int64)

    def _other_emissions(self, trial: Trial, other: Log) -> Counts:
        """How many emissions before the cut have no close partner in the other log, counted from both sides."""
        clock = trial.excerpt.clock
        until_s = np.inf if trial.cut is None else clock.complete_s(trial.cut - 1)
        ours = [emission for emission in trial.replayed.log if emission.emitted_at <= until_s]
        theirs = [emission for emission in other if emission.emitted_at <= until_s]
        tick_s = self.model.pooling_at(clock.rate_hz).steps / clock.rate_hz
        counts = [
            (_distances(first, second, tick_s)[:, None] > self.rounding.tolerances).sum(0)
            for first, second in ((ours, theirs), (theirs, ours))
        ]
        return np.maximum(*counts)


def steps_complete(clock: Clock, time_s: float) -> int:
    """How many steps had arrived at an emission time."""
    return round(time_s * clock.rate_hz - clock.clip_steps) + 1


def _distances(log: Log, other: Log, tick_s: float) -> NDArray[np.float64]:
    """For each emission, the relative distance to the most similar one of its class and time in `other`."""
    partners = defaultdict(list)
    for emission in other:
        partners[emission.label, emission.emitted_at].append(emission)

    def distance(a: Emission, b: Emission) -> float:
        length_s = max(abs(a.end - a.start), tick_s)
        score = max(abs(a.score), abs(b.score)) or 1
        return max(abs(a.start - b.start) / length_s, abs(a.end - b.end) / length_s, abs(a.score - b.score) / score)

    return np.array([min((distance(a, b) for b in partners[a.label, a.emitted_at]), default=np.inf) for a in log])
