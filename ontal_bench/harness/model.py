"""A method together with all that it needs to run on raw features."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from ontal_bench.datasets.dataset import BackboneRecord, Clock
from ontal_bench.errors import UserError
from ontal_bench.harness.stream import ClockedStream
from ontal_bench.methods.interface import Method


class Model(nn.Module):
    feature_mean: Tensor
    feature_scale: Tensor

    def __init__(self, method: Method, classes: Sequence[str], clip_steps: float = 1) -> None:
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

    def open_stream(self, rate_hz: float | None = None) -> ClockedStream:
        """Start a video that has `rate_hz` features a second; by default, as many as the training videos."""
        if (rate_hz := self.rate_hz if rate_hz is None else rate_hz) is None:
            raise UserError("This checkpoint does not record a feature rate. Give --rate.")
        return ClockedStream(self, Clock(rate_hz, self.clip_steps))
