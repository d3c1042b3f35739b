"""The private parts of torch that backbones use. Those of methods are in `methods/parts/torch_private.py`.

Each has no public equivalent, and any release of torch may drop it. `tests/test_video_int8.py` calls them.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

FLOAT32_OUTPUT = (1.0, 0, torch.float32)  # scale, zero point and type


class Geometry(NamedTuple):
    """Of a 2-D convolution, in the order that oneDNN takes it."""

    stride: Sequence[int]
    padding: Sequence[int]
    dilation: Sequence[int]
    groups: int


class Int8Kernels:
    """A convolution through oneDNN, whose weights are `scales`, (outputs,), times int8 `weight`.

    Its images are `scale` times uint8 `levels`, and its outputs are float32.
    """

    def __init__(self, weight: Tensor, scales: Tensor, bias: Tensor, geometry: Geometry, shape: torch.Size) -> None:
        """The weights are laid out for images of this `shape`. Any other works, but slowly."""
        packed = torch.ops.onednn.qconv_prepack(weight, scales, 1.0, 0, *geometry, list(shape))
        zero_points = torch.zeros_like(scales, dtype=torch.int64)
        self._weights = (packed, scales, zero_points)
        self._settings = (bias, *geometry, *FLOAT32_OUTPUT)

    def convolve(self, levels: Tensor, scale: float, relu: bool) -> Tensor:
        activation = "relu" if relu else "none"
        return torch.ops.onednn.qconv2d_pointwise(levels, scale, 0, *self._weights, *self._settings, activation, [], "")

    def add_and_relu(self, levels: Tensor, scale: float, skip: Tensor) -> Tensor:
        """ReLU(skip + the convolution), written over `skip`."""
        return torch.ops.onednn.qconv2d_pointwise.binary(
            levels, scale, 0, *self._weights, skip, *self._settings, 1.0, 0, "sum", 1.0, "relu", [], ""
        )
