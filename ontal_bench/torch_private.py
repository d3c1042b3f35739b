"""Every use of a private part of torch. Each has no public equivalent, and any release of torch may drop it.

`tests/test_torch_private.py` and `tests/test_video_int8.py` call them, and the first checks that
no other module has one.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.modules import module as torch_module

FLOAT32_OUTPUT = (1.0, 0, torch.float32)  # scale, zero point and type


def onednn_linear(inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """`F.linear` through oneDNN, on ordinary CPU tensors. It has no gradient."""
    return torch.ops.mkldnn._linear_pointwise.default(inputs, weight, bias, "none", [], "")


def lerp_all(tensors: list[Tensor], targets: list[Tensor], weight: float) -> None:
    """Move each tensor towards its target, in place. On a GPU, this takes a few kernels for the whole list."""
    torch._foreach_lerp_(tensors, targets, weight)


def write_count(tensor: Tensor) -> int:
    """A number that rises with each change in place. A tensor made under `torch.inference_mode` has none."""
    return tensor._version


def call_is_intercepted(module: nn.Module) -> bool:
    """Whether calling this module does more than run its `forward`: it has a hook, or was compiled in place."""
    return bool(
        module._forward_pre_hooks
        or module._forward_hooks
        or module._backward_pre_hooks
        or module._backward_hooks
        or module._compiled_call_impl is not None
    )


def has_global_forward_hooks() -> bool:
    """Whether a hook is registered for all modules at once, as some profilers do."""
    return bool(torch_module._global_forward_pre_hooks or torch_module._global_forward_hooks)


def owner_of(tensor: Tensor) -> Tensor:
    """The tensor that this one is a view of, or else itself."""
    return tensor if tensor._base is None else tensor._base


def onednn_has_bfloat16() -> bool:
    """Whether oneDNN multiplies bfloat16 here at all. It may do so without instructions for it."""
    return torch.backends.mkldnn.is_available() and torch.ops.mkldnn._is_mkldnn_bf16_supported()


def onednn_pack(weight: Tensor, usual_rows: int) -> Tensor:
    """An opaque copy of a contiguous weight, in the order in which `onednn_linear` reads it."""
    return torch.ops.mkldnn._reorder_linear_weight(weight, usual_rows)


def onednn_pack_int8(codes: Tensor) -> Tensor:
    """An opaque copy of a contiguous int8 weight, for `onednn_int8_linear`."""
    return torch.ops.onednn.qlinear_prepack(codes, None)


def onednn_int8_linear(inputs: Tensor, packed: Tensor, scales: Tensor, zero_points: Tensor) -> Tensor:
    """uint8 (..., inputs) times a packed weight and its scale for each output, as float32 (..., outputs).

    Given signed inputs, oneDNN would fall back to a loop that is thousands of times slower.
    """
    product = torch.ops.onednn.qlinear_pointwise.default
    return product(inputs, 1.0, 0, packed, scales, zero_points, None, 1.0, 0, torch.float32, "none", [], "")


def quantize_rows(rows: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Contiguous float32 (..., width) as uint8 codes, and each row's step and minimum, (..., 1), in one pass.

    A value is about minimum + step * code. The width must be a multiple of 4.
    """
    fused = torch.ops.quantized.embedding_bag_byte_prepack.default(rows)  # each row's codes, then its two floats
    width = rows.shape[-1]
    _, steps, minima = fused.view(torch.float32).split_with_sizes((width // 4, 1, 1), -1)
    return torch.narrow_copy(fused, -1, 0, width), steps, minima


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
