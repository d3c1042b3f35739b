"""A trained method, as users run it on raw features."""

import numpy as np
import torch
from numpy.typing import ArrayLike

from ontal_bench.datasets.dataset import Clock
from ontal_bench.errors import UserError
from ontal_bench.files.features import check_shape
from ontal_bench.harness.stream import ClockedStream
from ontal_bench.harness.wrapper import Detection, WrappedMethod
from ontal_bench.methods.interface import OfflineMethod

FAR_RATE_FACTOR = 3  # wide, since the training videos of a published model differ in rate too


class Model(WrappedMethod):
    """A method together with its class names, pooling and standardisation. `load_model` returns one."""

    published_rate_hz: float | None = None  # of a checkpoint that records no rate, where its paper states one

    def open_stream(self, rate_hz: float | None = None) -> ClockedStream:
        """Start a video that has `rate_hz` features a second; by default, as many as the training videos."""
        return ClockedStream(self, self._clock(rate_hz))

    def localize(self, features: ArrayLike, rate_hz: float | None = None) -> list[Detection]:
        """For an offline method: the instances of a whole video, (steps, width), with times clipped to it."""
        return self.localize_on(features, self._clock(rate_hz))

    @torch.inference_mode()
    def localize_on(self, features: ArrayLike, clock: Clock) -> list[Detection]:
        if not isinstance(self.method, OfflineMethod):
            raise UserError(f"{type(self.method).__name__} is online. Use `open_stream`, and `replay` the features.")
        self.start_video()
        array = check_shape(np.asarray(features), "The video")
        self.refuse_unfit(len(array), clock, "The video")  # before it is copied
        pooling = self.pooling_at(clock.rate_hz)
        ticks = self.prepare(pooling(self.accept(array, "The video")))
        if not len(ticks):
            return []

        with self.computing():
            instances = list(self.method.localize(ticks, clock.rate_hz / pooling.steps))
        last_step = len(array) - 1
        duration_s = clock.complete_s(last_step)
        detections = []
        for instance in instances:
            label, start_s, end_s, score = self.in_seconds(instance, clock, pooling, last_step)
            detections.append(Detection(label, min(start_s, duration_s), min(end_s, duration_s), score))
        return detections

    def refuse_unfit(self, num_steps: int, clock: Clock, place: str) -> None:
        """Refuse a video whose rate this model cannot serve or, offline, that it cannot hold in memory."""
        pooling = self.pooling_at(clock.rate_hz, place)
        if not isinstance(self.method, OfflineMethod) or self.method.max_steps is None:
            return
        max_steps = self.method.max_steps * pooling.steps
        if num_steps > max_steps:
            raise UserError(
                f"{place} has {num_steps:,} steps, and this offline model holds at most {max_steps:,} in memory. "
                "Cut it into parts, or use an online method."
            )

    def _clock(self, rate_hz: float | None) -> Clock:
        if rate_hz is None:
            rate_hz = self.rate_hz
        if rate_hz is None:
            raise UserError("This checkpoint does not record a feature rate. Give --rate.")
        published_hz = self.published_rate_hz
        if published_hz is not None and not published_hz / FAR_RATE_FACTOR < rate_hz < published_hz * FAR_RATE_FACTOR:
            raise UserError(
                f"A rate of {rate_hz:g} features a second is far from the {published_hz:g} that this checkpoint was "
                "published for. Give it features at about that rate."
            )
        return Clock(rate_hz, self.clip_steps)
