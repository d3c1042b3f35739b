"""Streaming a video file or a live source through a trained model."""

import time
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from contextlib import closing
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from ontal_bench.datasets.dataset import BackboneRecord
from ontal_bench.errors import UserError
from ontal_bench.harness.model import Model
from ontal_bench.harness.stream import ClockedStream, Emission
from ontal_bench.progress import note
from ontal_bench.storage import PathLike
from ontal_bench.video.extraction import load_backbone
from ontal_bench.video.live import MAX_BACKLOG_S, Arrival, Receiver
from ontal_bench.video.sources import Source, find_source

if TYPE_CHECKING:
    from ontal_bench.video.backbone import Backbone

COST_SMOOTHING = 0.25  # the weight of the newest timing; one slow step is no reason to pass over the next


class LiveEmission(NamedTuple):
    """An `Emission` from a live source, with its real delay. All times are in seconds."""

    label: str
    start: float
    end: float
    score: float
    emitted_at: float  # on the source's clock, as in a recorded log
    lag: float  # how long after `emitted_at` it really came out, for decoding, waiting and computing
    delay: float  # from the instance's end until it really came out: emitted_at + lag - end


def stream_video(model: Model, video: PathLike) -> Iterator[Emission | LiveEmission]:
    """Decode a video, and yield each instance as it is committed. The model must come from extracted features.

    `video` is a file, or else a camera device, an address, a named pipe or "-" for standard input. Those yield
    `LiveEmission`s, and keep to the clock when the model is slower than the source.
    """
    model.require_online()
    if model.backbone is None or model.rate_hz is None:
        raise UserError("This model was not trained on features from `ontal-bench extract`, so it needs --features.")
    rate_hz = model.rate_hz
    stream = model.open_stream(rate_hz)
    source = find_source(video)
    backbone = _training_backbone(model.backbone, model.device)
    if source.kind != "file":
        yield from _LiveRun(stream, backbone, source, rate_hz).emissions()
        return
    for features in backbone.features(source, rate_hz):
        yield from stream.replay(features)
    yield from stream.finish()


def _training_backbone(record: BackboneRecord, device: torch.device) -> "Backbone":
    """The backbone that made the model's training features, in the same precision."""
    name = record.name
    stored_hash = record.weights_hash
    precision, _, _ = stored_hash.rpartition(":")
    if precision:
        backbone = load_backbone(name, device, precision)
        is_same = backbone.record.weights_hash == stored_hash
    else:  # stored by release 0.1.0
        backbone = load_backbone(name, device, mean_and_std_only=True)
        is_same = backbone.first_layer_hash == stored_hash
    if not is_same:
        raise UserError(
            f"The weights, config or preprocessing of {name} have changed since training. Extract and train again."
        )
    return backbone


class _Gaps:
    """The steps that the method never saw. Its clock runs behind the source's by their length."""

    def __init__(self) -> None:
        self._method_times_s: list[float] = []  # where each gap lies
        self._behind_s = [0.0]  # before the first gap, and after each

    def add(self, method_time_s: float, length_s: float) -> None:
        self._method_times_s.append(method_time_s)
        self._behind_s.append(self._behind_s[-1] + length_s)

    def on_source_clock(self, emission: Emission) -> Emission:
        """For what the method has just emitted. An instance that only touches a gap does not include it."""
        start = emission.start + self._behind_s[bisect_right(self._method_times_s, emission.start)]
        end = emission.end + self._behind_s[bisect_left(self._method_times_s, emission.end)]
        return emission._replace(start=start, end=max(start, end), emitted_at=emission.emitted_at + self._behind_s[-1])


class _LiveRun:
    """A live source, streamed at its own pace.

    When the backbone is too slow, the steps that it passes over repeat the last feature, so the method still sees
    actions at their true length. When the method is too slow even for that, steps are left out.
    """

    def __init__(self, stream: ClockedStream, backbone: "Backbone", source: Source, rate_hz: float) -> None:
        self._stream = stream
        self._backbone = backbone
        self._source = source
        self._rate_hz = rate_hz
        self._gaps = _Gaps()
        self._last_feature: NDArray[np.float32] | None = None
        self._backbone_cost_s = 0.0  # of a clip
        self._method_cost_s = 0.0  # of a step

        self._source_steps = 0
        self._method_steps = 0
        self._missed_steps = 0
        self._lags_s = array("f")  # one for each clip

    def emissions(self) -> Iterator[LiveEmission]:
        clips = self._backbone.clips(self._source, self._rate_hz)
        note(f"Waiting for video from: {self._source.name}")
        with closing(Receiver(clips, self._rate_hz, is_live=self._source.kind == "live")) as receiver:
            try:
                yield from self._follow(receiver)
            finally:
                if self._lags_s:
                    note(self._summary())

    def _follow(self, receiver: Receiver) -> Iterator[LiveEmission]:
        latest = None
        interruption = None
        while True:
            try:
                arrival = receiver.take(self._backbone_cost_s + self._method_cost_s)
                if arrival is None:
                    break
                feature = self._encode(arrival)
            except KeyboardInterrupt as error:  # how a camera's stream ends; what is still open comes out first
                interruption = error
                break
            for emission in self._advance(arrival, feature, receiver.is_live):
                yield _with_delay(emission, receiver, arrival)
            self._lags_s.append(receiver.lag_s(self._source_steps / self._rate_hz, arrival))
            latest = arrival

        if latest is not None:
            for emission in self._stream.finish():
                yield _with_delay(self._gaps.on_source_clock(emission), receiver, latest)
        if interruption is not None:
            raise interruption

    def _encode(self, arrival: Arrival) -> NDArray[np.float32]:
        began_at = time.monotonic()
        [feature] = self._backbone.encode([arrival.clip])
        self._backbone_cost_s = _smoothed(self._backbone_cost_s, time.monotonic() - began_at)
        return feature

    def _advance(self, arrival: Arrival, feature: NDArray[np.float32], is_live: bool) -> Iterator[Emission]:
        """Take the method to the end of a clip, through any steps that were passed over before it."""
        passed_over = arrival.first_step - self._source_steps
        if passed_over and not self._missed_steps:
            note(f"Warning: the model is behind {self._source.name}, and skips frames to keep to its clock.")
        self._missed_steps += passed_over

        repeats = 0
        if self._last_feature is not None:
            repeats = min(passed_over, self._affordable_steps())
            yield from self._feed(self._last_feature, repeats)
        self._leave_out(passed_over - repeats)

        # A camera with few frames a second, or a pause, gives one clip for many steps.
        steps = min(arrival.clip.steps, 1 + self._affordable_steps()) if is_live else arrival.clip.steps
        self._missed_steps += arrival.clip.steps - steps
        self._leave_out(arrival.clip.steps - steps)
        yield from self._feed(feature, steps)

        self._last_feature = feature
        self._source_steps = arrival.first_step + arrival.clip.steps

    def _affordable_steps(self) -> int:
        """How many repeats the method can take without falling further behind."""
        budget_s = max(MAX_BACKLOG_S, self._backbone_cost_s)
        return int(budget_s / max(self._method_cost_s, 1e-6))

    def _leave_out(self, steps: int) -> None:
        if steps:
            self._gaps.add(self._method_steps / self._rate_hz, steps / self._rate_hz)

    def _feed(self, feature: NDArray[np.float32], steps: int) -> Iterator[Emission]:
        for _ in range(steps):
            began_at = time.monotonic()
            emissions = self._stream.push(feature)
            self._method_cost_s = _smoothed(self._method_cost_s, time.monotonic() - began_at)
            self._method_steps += 1
            yield from map(self._gaps.on_source_clock, emissions)

    def _summary(self) -> str:
        return (
            f"{self._source.name}: {self._source_steps} steps in {self._source_steps / self._rate_hz:.1f} s of video, "
            f"{self._missed_steps} skipped to keep to the clock. The delay from a frame's arrival to the model's "
            f"answer was {np.median(self._lags_s):.2f} s at the median, and {max(self._lags_s):.2f} s at most."
        )


def _smoothed(average_s: float, newest_s: float) -> float:
    return average_s + COST_SMOOTHING * (newest_s - average_s) if average_s else newest_s


def _with_delay(emission: Emission, receiver: Receiver, arrival: Arrival) -> LiveEmission:
    lag_s = receiver.lag_s(emission.emitted_at, arrival)
    return LiveEmission(*emission, lag=lag_s, delay=emission.emitted_at + lag_s - emission.end)
