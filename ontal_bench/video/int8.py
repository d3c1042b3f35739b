"""A ResNet whose convolutions multiply 8-bit integers. Each frame sets its own scales, so nothing is calibrated."""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from ontal_bench.torch_private import Geometry, Int8Kernels
from ontal_bench.video.fast_cpu import speed_up_resnet

MAX_WEIGHT = 127
# Inputs could go up to 255. But processors without VNNI add two products in 16 bits, which that would overflow.
MAX_INPUT = 127
MIN_PEAK = 1e-20  # keeps all-zero weights or inputs from dividing by zero


class Levels(NamedTuple):
    """Images without a negative number, as `scale` times integers."""

    integers: Tensor  # uint8, (frames, channels, rows, columns)
    scale: float


def _rounded(images: Tensor) -> Levels:
    scale = max(float(images.amax()), MIN_PEAK) / MAX_INPUT
    # Adding a half makes the conversion round. It is five times as fast to int8 as to uint8, with the same bits.
    integers = torch.add(0.5, images, alpha=1 / scale).to(torch.int8)
    return Levels(integers.view(torch.uint8), scale)


class Int8Convolution:
    """A Hugging Face ResNet's convolution together with its batch norm."""

    def __init__(self, layer: Any) -> None:
        fused: Any = fuse_conv_bn_eval(layer.convolution, layer.normalization).requires_grad_(False)
        self._scales = fused.weight.abs().amax((1, 2, 3)).clamp(min=MIN_PEAK) / MAX_WEIGHT  # (outputs,)
        self._weight = (fused.weight / self._scales[:, None, None, None]).round_().to(torch.int8)
        self._bias = fused.bias
        if not (self._scales + self._bias).isfinite().all():  # as integers, they would pass for good ones
            raise ValueError("some of its weights are missing, or are not finite numbers")
        self._geometry = Geometry(fused.stride, fused.padding, fused.dilation, fused.groups)
        self._kernels: Int8Kernels | None = None  # made once the images' size is known

    def __call__(self, images: Levels, relu: bool = True, skip: Tensor | None = None) -> Tensor:
        """The output in float32. A `skip` is added before the ReLU, and overwritten."""
        if self._kernels is None:
            self._kernels = Int8Kernels(self._weight, self._scales, self._bias, self._geometry, images.integers.shape)
        if skip is None:
            return self._kernels.convolve(*images, relu)
        return self._kernels.add_and_relu(*images, skip)


class Int8Block(nn.Module):
    """A residual block. The frames of a batch share their scales, so give it one at a time."""

    def __init__(self, block: Any) -> None:
        super().__init__()
        self.branch = [Int8Convolution(layer) for layer in block.layer]
        self.shortcut = None if isinstance(block.shortcut, nn.Identity) else Int8Convolution(block.shortcut)

    def forward(self, images: Tensor) -> Tensor:
        """Takes the float32 output of a ReLU, (1, channels, rows, columns), and may overwrite it."""
        levels = _rounded(images)
        if not math.isfinite(levels.scale):
            return images  # for the backbone to report
        skip = images if self.shortcut is None else self.shortcut(levels, relu=False)
        for convolution in self.branch[:-1]:
            levels = _rounded(convolution(levels))
        return self.branch[-1](levels, skip=skip)


def quantize_resnet(network: Any) -> None:
    """Change a Hugging Face ResNet in place.

    The stem and the first block stay in float32. In ResNet-50, rounding them would triple the error of the features.
    """
    if network.config.model_type != "resnet" or network.config.hidden_act != "relu":
        raise ValueError("--precision int8 needs a ResNet with ReLU")
    if not torch.backends.mkldnn.is_available():
        raise ValueError("--precision int8 needs oneDNN, which this build of torch lacks")
    for stage_index, stage in enumerate(network.encoder.stages):
        for index, block in enumerate(stage.layers):
            if stage_index > 0 or index > 0:
                stage.layers[index] = Int8Block(block)
    speed_up_resnet(network, torch.float32)
