"""A method together with all that it needs to run on raw features."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor, nn

from ontal_bench.datasets.dataset import BackboneRecord, Clock
from ontal_bench.errors import UserError
from ontal_bench.files.features import check_shape, finite_float32
from ontal_bench.harness.stream import ClockedStream, check_rate
from ontal_bench.methods.interface import Instance, Method, OfflineMethod

CANNOT_STREAM = (
    "is offline: it reads later features and suppresses duplicates over the whole video, so it cannot stream. "
    "Score it with `ontal-bench run`, or call `load_model(...).localize(features)`."
)


class Detection(NamedTuple):
    """An instance with times in seconds."""

    label: str
    start: float
    end: float
    score: float


class Model(nn.Module):
    feature_mean: Tensor
    feature_scale: Tensor

    def __init__(self, method: Method | OfflineMethod, classes: Sequence[str], clip_steps: float = 1) -> None:
        super().__init__()
        self.method, self.classes, self.clip_steps = method, tuple(classes), clip_steps
        self.register_buffer("feature_mean", torch.zeros(method.task.feature_width))
        self.register_buffer("feature_scale", torch.ones(method.task.feature_width))
        self._dtype = torch.float32
        self.rate_hz: float | None = None  # these two describe the training features, where they are known
        self.backbone: BackboneRecord | None = None

    @property
    def device(self) -> torch.device:
        return self.feature_mean.device

    @property
    def offline(self) -> bool:
        return isinstance(self.method, OfflineMethod)

    def require_online(self) -> Method:
        if isinstance(self.method, OfflineMethod):
            raise UserError(f"{type(self.method).__name__} {CANNOT_STREAM}")
        return self.method

    def refuse_too_long(self, steps: int, place: str) -> None:
        """A stream may have any length."""
        if isinstance(self.method, OfflineMethod) and steps > (limit := self.method.max_steps or steps):
            raise UserError(
                f"{place} has {steps:,} steps, and this offline model holds at most {limit:,} in memory. "
                "Cut it into parts, or use an online method."
            )

    @property
    def replay_steps(self) -> int:
        """Steps per batch in replay: enough to fill the hardware, and on a CPU few enough for its caches."""
        is_large = sum(parameter.numel() for parameter in self.parameters()) > 10**7
        return 32 if is_large and self.device.type == "cpu" else 512

    def compute_in(self, dtype: torch.dtype) -> "Model":
        """Cast the method. Features are standardised in float32 first, whatever `dtype` is."""
        self._dtype = dtype
        self.method.to(dtype)
        return self

    def prepare(self, features: NDArray[Any]) -> Tensor:
        """Raw features, (..., width), as the method takes them. Always a copy, which the method may keep."""
        tensor = torch.from_numpy(np.require(features, np.float32, "W")).to(self.device, non_blocking=True)
        return ((tensor - self.feature_mean) / self.feature_scale).to(self._dtype)

    def accept(self, features: ArrayLike, place: str, first_step: int = 0) -> Tensor:
        """`prepare`, for a user's features, (steps, width)."""
        array, width = check_shape(np.asarray(features), place), self.method.task.feature_width
        if array.shape[1] != width:
            raise UserError(f"The model takes features of width {width}, not {array.shape[1]}.")
        return self.prepare(finite_float32(array, place, first_step))

    def in_seconds(self, instance: Instance, clock: Clock, step: int) -> Detection:
        """What the method answered after `step`, checked, and with its start clipped at 0."""
        label, start_step, end_step, score = map(float, instance)
        if not (label.is_integer() and 0 <= label < len(self.classes) and math.isfinite(start_step + end_step + score)):
            raise UserError(
                f"At step {step} the method emitted {instance}. It needs finite numbers and a "
                f"label below {len(self.classes)}. Are these the kind of features that it was trained on?"
            )
        return Detection(self.classes[int(label)], max(clock.seconds(start_step), 0.0), clock.seconds(end_step), score)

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
        check_rate(clock)
        if self.training:
            self.eval()
        self.refuse_too_long(len(array := check_shape(np.asarray(features), "The video")), "The video")
        prepared = self.accept(array, "The video")
        last_step = len(prepared) - 1
        instances = self.method.localize(prepared, clock.rate_hz) if len(prepared) else []
        found, end_s = (self.in_seconds(one, clock, last_step) for one in instances), clock.complete_s(last_step)
        return [one if one.end <= end_s else one._replace(end=end_s) for one in found]

    def _clock(self, rate_hz: float | None) -> Clock:
        if (rate_hz := self.rate_hz if rate_hz is None else rate_hz) is None:
            raise UserError("This checkpoint does not record a feature rate. Give --rate.")
        return Clock(rate_hz, self.clip_steps)
