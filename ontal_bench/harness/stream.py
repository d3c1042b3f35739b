"""A method's stream under the harness's clock. The method speaks in ticks; users give steps and get seconds."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike

from ontal_bench.datasets.dataset import Clock, Video
from ontal_bench.errors import UserError
from ontal_bench.harness.pooling import Features, TickBuffer
from ontal_bench.harness.score_log import ScoreLog, Scores
from ontal_bench.harness.wrapper import WrappedMethod
from ontal_bench.methods.interface import Instance
from ontal_bench.training.allocator import keep_freed_memory


class Emission(NamedTuple):
    """An entry of the log, with times in seconds."""

    label: str
    start: float
    end: float
    score: float
    emitted_at: float


class ClockedStream:
    """One video. A refused feature leaves the stream as it was.

    With `keep_scores` it collects the step scores that the method reports. Otherwise it keeps nothing that grows.
    """

    @torch.inference_mode()
    def __init__(self, model: WrappedMethod, clock: Clock, keep_scores: bool = False) -> None:
        method = model.require_online()
        model.start_video()
        if model.device.type == "cpu":
            keep_freed_memory()
        self.model = model
        self.clock = clock
        self.pooling = model.pooling_at(clock.rate_hz)
        with model.computing():
            self.stream = method.open_stream(clock.rate_hz / self.pooling.steps)
        self.steps_seen = 0
        self._ticks_seen = 0
        self._buffer = TickBuffer(self.pooling, model.feature_width)
        self._finished = False
        self._score_log = ScoreLog(len(model.classes))
        if keep_scores:
            self.stream.score_sink = self._score_log.add

    @torch.inference_mode()
    def push(self, feature: ArrayLike) -> list[Emission]:
        """Take the next feature, (width,), and return what the method commits to."""
        emissions = self._push_tick(self._take(self._accept(np.asarray(feature)[None])))
        self._score_log.require_in_time(self._ticks_seen)
        return emissions

    @torch.inference_mode()
    def replay(self, features: ArrayLike) -> list[Emission]:
        """Take recorded steps, (steps, width). The log is that of pushing them one by one, only sooner."""
        ticks = self._take(self._accept(features))
        batch_ticks = self.model.replay_steps
        emissions = []
        for first in range(0, len(ticks), batch_ticks):
            batch = self.model.prepare(ticks[first : first + batch_ticks])
            with self.model.computing():
                by_tick = list(self.stream.replay(batch))
            for _, instances in zip(range(len(batch)), by_tick, strict=True):
                emissions += self._end_tick(instances)
            self._score_log.require_in_time(self._ticks_seen)
        return emissions

    @torch.inference_mode()
    def finish(self) -> list[Emission]:
        """End the stream. What was still open is stamped with the last feature's time."""
        self._require_open()
        self._finished = True
        self.stream.score_sink = None  # what is scored from here on is padding
        emissions = self._push_tick(self._buffer.flush())
        with self.model.computing():
            return emissions + self._stamp(self.stream.finish(), self.steps_seen - 1)

    def step_scores(self) -> Scores | None:
        """Of the steps so far, (steps, classes). None unless the method reports them and `keep_scores` is set."""
        return self._score_log.by_step(self.steps_seen, self.pooling.steps)

    def _require_open(self) -> None:
        if self._finished:
            raise UserError("This stream has finished. Open a new one.")

    def _accept(self, features: ArrayLike) -> Features:
        self._require_open()
        return self.model.accept(features, "The stream", first_step=self.steps_seen)

    def _take(self, features: Features) -> Features:
        """Count the steps, and return the ticks that they complete."""
        self.steps_seen += len(features)
        return self._buffer.push(features)

    def _push_tick(self, ticks: Features) -> list[Emission]:
        """`ticks` holds one tick, or none."""
        if not len(ticks):
            return []
        [tick] = self.model.prepare(ticks)
        with self.model.computing():
            return self._end_tick(self.stream.push(tick))

    def _end_tick(self, instances: Iterable[Instance]) -> list[Emission]:
        self._ticks_seen += 1
        last_step = min(self._ticks_seen * self.pooling.steps, self.steps_seen) - 1
        return self._stamp(instances, last_step)

    def _stamp(self, instances: Iterable[Instance], step: int) -> list[Emission]:
        return [
            Emission(*self.model.in_seconds(instance, self.clock, self.pooling, step), self.clock.complete_s(step))
            for instance in instances
        ]


@torch.inference_mode()
def push_many(streams: Sequence[ClockedStream], features: ArrayLike) -> list[list[Emission]]:
    """Advance streams of one model by a step each, in one batched call. `features` is (streams, width)."""
    if not streams:
        return []
    model = streams[0].model
    if len(set(map(id, streams))) != len(streams) or any(stream.model is not model for stream in streams):
        raise UserError("push_many takes distinct streams of one model.")
    for stream in streams:
        stream._require_open()
    steps = streams[0]._accept(features)
    if len(steps) != len(streams):
        raise UserError(f"push_many got {len(steps)} features for {len(streams)} streams.")

    ticks = [stream._take(step[None]) for stream, step in zip(streams, steps, strict=True)]
    ready = [index for index, tick in enumerate(ticks) if len(tick)]  # the others are in the middle of a tick
    emissions: list[list[Emission]] = [[] for _ in streams]
    if ready:
        batch = model.prepare(np.concatenate(ticks))
        with model.computing():
            found = list(model.require_online().push_many([streams[index].stream for index in ready], batch))
        for index, instances in zip(ready, found, strict=True):
            emissions[index] = streams[index]._end_tick(instances)
    return emissions


def replay_video(model: WrappedMethod, video: Video, live: bool = False) -> Iterator[list[Emission]]:
    """The log of a recorded video, a batch of steps at a time, and last of all what `finish` returns."""
    yield from feed_video(ClockedStream(model, video.clock), video, live)


def feed_video(stream: ClockedStream, video: Video, live: bool = False) -> Iterator[list[Emission]]:
    """Like `replay_video`, through a new stream that the caller keeps."""
    batch_steps = stream.model.replay_steps * stream.pooling.steps
    for first in range(0, video.num_steps, batch_steps):
        features = video.read(slice(first, first + batch_steps))
        if live:
            yield from map(stream.push, features)
        else:
            yield stream.replay(features)
    yield stream.finish()
