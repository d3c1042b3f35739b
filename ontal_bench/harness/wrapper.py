"""What stands between a method and its user: raw features on the way in, and seconds on the way out."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor, nn

from ontal_bench.datasets.dataset import BackboneRecord, Clock
from ontal_bench.datasets.videos import MAX_RATE_HZ, MIN_RATE_HZ
from ontal_bench.errors import UserError
from ontal_bench.files.features import check_shape, finite_float32
from ontal_bench.harness.pooling import Features, Pooling
from ontal_bench.harness.precision import int8_share
from ontal_bench.methods.interface import Instance, Method, OfflineMethod
from ontal_bench.methods.parts.int8_calls import Int8Calls, rounded_weights
from ontal_bench.methods.parts.linear import Linear
from ontal_bench.methods.parts.packing import PackedWeights

CANNOT_STREAM = (
    "is offline: it reads later features and suppresses duplicates over the whole video, so it cannot stream. "
    "Score it with `ontal-bench run`, or call `load_model(...).localize(features)`."
)
RATE_TOLERANCE = 1.5  # a model serves rates within this factor of those that it was trained at
LARGE_MODEL_PARAMETERS = 10**7


class Detection(NamedTuple):
    """An instance with times in seconds."""

    label: str
    start: float
    end: float
    score: float


@dataclass(frozen=True)
class TrainingRates:
    """The feature rates of the training videos."""

    slowest_hz: float
    median_hz: float
    fastest_hz: float


class WrappedMethod(nn.Module):
    feature_mean: Tensor
    feature_scale: Tensor

    def __init__(
        self,
        method: Method | OfflineMethod,
        classes: Sequence[str],
        clip_steps: float = 1,
        pooling: Pooling | None = None,
    ) -> None:
        super().__init__()
        self.method = method
        self.classes = tuple(classes)
        self.clip_steps = clip_steps
        self.pooling = pooling or Pooling()  # at the median training rate
        self.register_buffer("feature_mean", torch.zeros(method.task.feature_width))
        self.register_buffer("feature_scale", torch.ones(method.task.feature_width))
        self.feature_limit: float | None = None  # standardised values are clipped to plus or minus this
        # These two describe the training features, where they are known.
        self.training_rates: TrainingRates | None = None
        self.backbone: BackboneRecord | None = None
        self._dtype = torch.float32
        self._packed = PackedWeights()
        self._needs_int8_calls = False

    @property
    def device(self) -> torch.device:
        return self.feature_mean.device

    @property
    def compute_dtype(self) -> torch.dtype:
        return self._dtype

    @property
    def has_int8_layers(self) -> bool:
        return self._packed.int8

    @property
    def offline(self) -> bool:
        return isinstance(self.method, OfflineMethod)

    @property
    def feature_width(self) -> int:
        """Of the raw features that users give."""
        return self.method.task.feature_width // self.pooling.width(1)

    @property
    def rate_hz(self) -> float | None:
        """The median rate of the training videos."""
        return None if self.training_rates is None else self.training_rates.median_hz

    @property
    def replay_steps(self) -> int:
        """Ticks per batch in replay: enough to fill the hardware, and on a CPU few enough for its caches."""
        is_large = sum(parameter.numel() for parameter in self.parameters()) > LARGE_MODEL_PARAMETERS
        if not is_large or self.device.type != "cpu":
            return 512
        return 16 if self.has_int8_layers else 32  # int8 weights are soon read, so fewer steps need to share them

    def require_online(self) -> Method:
        if isinstance(self.method, OfflineMethod):
            raise UserError(f"{type(self.method).__name__} {CANNOT_STREAM}")
        return self.method

    def compute_in(self, dtype: torch.dtype, int8_layers: bool = False) -> Self:
        """Cast the method. Features are standardised in float32 first, whatever `dtype` is.

        With `int8_layers`, its large layers multiply in int8. `torch.int8` stands for that in a float32 method.
        """
        if dtype is torch.int8:
            return self.compute_in(torch.float32, int8_layers=True)
        self._dtype = dtype
        self.method.to(dtype)
        self._packed = PackedWeights(int8=int8_layers and int8_share(self.method) > 0)
        return self

    def start_video(self) -> None:
        """Leave training mode, and drop all that was made from weights that have changed since the last video."""
        if self.training:
            self.eval()
        if self._packed.follow(self.method.parameters()):
            self.method.forget_derived()
        layers = (layer for layer, _ in rounded_weights(self.method))
        self._needs_int8_calls = self.has_int8_layers and any(type(layer) is not Linear for layer in layers)

    @contextmanager
    def computing(self) -> Iterator[None]:
        """The method must be called within this, or it uses neither its packed weights nor int8."""
        with self._packed.in_use(), Int8Calls() if self._needs_int8_calls else nullcontext():
            yield

    def pooling_at(self, rate_hz: float, place: str = "The stream") -> Pooling:
        """The pooling whose ticks last as long as those of training. Features too sparse for any are refused."""
        if not MIN_RATE_HZ <= rate_hz <= MAX_RATE_HZ:
            raise UserError(
                f"The rate must be from {MIN_RATE_HZ:g} to {MAX_RATE_HZ:g} features a second, not {rate_hz}."
            )
        trained = self.training_rates
        if trained is None:
            return self.pooling
        if self.pooling.steps == 1 and trained.slowest_hz <= rate_hz <= trained.fastest_hz:
            return self.pooling

        tick_rate_hz = trained.median_hz / self.pooling.steps
        # A mean needs about one step a tick. A deviation is only itself with a fair share of the steps.
        needed_hz = trained.median_hz / 2 if self.pooling.with_deviation else tick_rate_hz
        needed_hz = min(needed_hz, trained.slowest_hz) / RATE_TOLERANCE
        steps = max(1, round(rate_hz / tick_rate_hz))
        lacks_deviation = self.pooling.with_deviation and steps == 1 and rate_hz < trained.slowest_hz
        if rate_hz < needed_hz or lacks_deviation:
            raise UserError(
                f"{place} has a rate of {rate_hz:.3g} features a second, which is too few for a model trained at "
                f"{trained.median_hz:.3g}. Give it features at that rate or above, or train a model at this one."
            )
        return replace(self.pooling, steps=steps)

    def accept(self, features: ArrayLike, place: str, first_step: int = 0) -> Features:
        """A user's features, (steps, width), checked and as float32."""
        array = check_shape(np.asarray(features), place)
        if array.shape[1] != self.feature_width:
            raise UserError(f"The model takes features of width {self.feature_width}, not {array.shape[1]}.")
        return finite_float32(array, place, first_step)

    def prepare(self, ticks: NDArray[Any]) -> Tensor:
        """Pooled features, (..., width), as the method takes them. Always a copy, which the method may keep."""
        tensor = torch.from_numpy(np.require(ticks, np.float32, "W")).to(self.device, non_blocking=True)
        standardized = (tensor - self.feature_mean).div_(self.feature_scale)
        if self.feature_limit is not None:
            standardized.clamp_(-self.feature_limit, self.feature_limit)
        return standardized.to(self._dtype)

    def in_seconds(self, instance: Instance, clock: Clock, pooling: Pooling, step: int) -> Detection:
        """What the method answered after `step`, checked, and with both times clipped at 0."""
        label, start_tick, end_tick, score = map(float, instance)
        is_class = label.is_integer() and 0 <= label < len(self.classes)
        if not is_class or not math.isfinite(start_tick + end_tick + score):
            raise UserError(
                f"At step {step} the method emitted {instance}. It needs finite numbers and a "
                f"label below {len(self.classes)}. Are these the kind of features that it was trained on?"
            )
        start_s = max(clock.seconds(start_tick * pooling.steps), 0.0)
        end_s = max(clock.seconds(end_tick * pooling.steps), 0.0)
        return Detection(self.classes[int(label)], start_s, end_s, score)
