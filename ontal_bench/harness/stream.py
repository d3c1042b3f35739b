"""A method's stream under the harness's clock. The method speaks in steps; users get seconds."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from ontal_bench.datasets.dataset import Clock, Video
from ontal_bench.errors import UserError
from ontal_bench.methods.interface import Instance

if TYPE_CHECKING:
    from ontal_bench.harness.model import Model

MIN_RATE_HZ, MAX_RATE_HZ = 1e-6, 1e6


def check_rate(clock: Clock) -> None:
    if not MIN_RATE_HZ <= clock.rate_hz <= MAX_RATE_HZ:
        raise UserError(
            f"The rate must be from {MIN_RATE_HZ:g} to {MAX_RATE_HZ:g} features a second, not {clock.rate_hz}."
        )


class Emission(NamedTuple):
    """An entry of the log, with times in seconds."""

    label: str
    start: float
    end: float
    score: float
    emitted_at: float


class ClockedStream:
    """One video. A refused feature leaves the stream as it was."""

    @torch.inference_mode()
    def __init__(self, model: "Model", clock: Clock) -> None:
        check_rate(clock)
        self.model, self.clock = model.eval() if model.training else model, clock
        self.stream = model.require_online().open_stream(clock.rate_hz)
        self.steps_seen, self._finished = 0, False

    @torch.inference_mode()
    def push(self, feature: ArrayLike) -> list[Emission]:
        """Take the next feature, (width,), and return what the method commits to."""
        return self._advance(self.stream.push(self._accept(np.asarray(feature)[None])[0]))

    @torch.inference_mode()
    def replay(self, features: ArrayLike) -> list[Emission]:
        """Take recorded steps, (steps, width). The log is that of pushing them one by one, only sooner."""
        emissions, prepared, batch = [], self._accept(features), self.model.replay_steps
        for first in range(0, len(prepared), batch):
            chunk = prepared[first : first + batch]
            for _, instances in zip(range(len(chunk)), self.stream.replay(chunk), strict=True):
                emissions += self._advance(instances)
        return emissions

    @torch.inference_mode()
    def finish(self) -> list[Emission]:
        """End the stream. What was still open is stamped with the last feature's time."""
        self._require_open()
        self._finished = True
        return self._stamp(self.stream.finish())

    def _require_open(self) -> None:
        if self._finished:
            raise UserError("This stream has finished. Open a new one.")

    def _accept(self, features: ArrayLike) -> Tensor:
        self._require_open()
        return self.model.accept(features, "The stream", first_step=self.steps_seen)

    def _advance(self, instances: Iterable[Instance]) -> list[Emission]:
        self.steps_seen += 1
        return self._stamp(instances)

    def _stamp(self, instances: Iterable[Instance]) -> list[Emission]:
        step, clock = self.steps_seen - 1, self.clock
        return [Emission(*self.model.in_seconds(one, clock, step), clock.complete_s(step)) for one in instances]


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
    if len(batch := streams[0]._accept(features)) != len(streams):
        raise UserError(f"push_many got {len(batch)} features for {len(streams)} streams.")
    found = model.require_online().push_many([stream.stream for stream in streams], batch)
    return [stream._advance(instances) for stream, instances in zip(streams, found, strict=True)]


def replay_video(model: "Model", video: Video, live: bool = False) -> Iterator[list[Emission]]:
    """The log of a recorded video, a batch of steps at a time, and last of all what `finish` returns."""
    stream, batch = ClockedStream(model, video.clock), model.replay_steps
    for first in range(0, video.num_steps, batch):
        features = video.read(slice(first, first + batch))
        yield from map(stream.push, features) if live else [stream.replay(features)]
    yield stream.finish()
