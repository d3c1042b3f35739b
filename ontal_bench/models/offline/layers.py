"""Layers along time. Tokens are (batch, steps, width), and `inside`, (batch, steps, 1), is 0 on padding.

Whatever mixes steps is given zeros on the padding, so that an output never depends on how much there is.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ontal_bench.methods.parts.layers import two_layer_head


def _as_image(tokens: Tensor) -> Tensor:
    """A view that 2-D kernels take as channels-last. The 1-D ones would transpose a copy, there and back."""
    return tokens[:, None].permute(0, 3, 1, 2)


def _as_tokens(image: Tensor) -> Tensor:
    return image.permute(0, 2, 3, 1).squeeze(1)


class Convolution(nn.Conv1d):
    """Centred, with an odd kernel."""

    def __init__(
        self, inputs: int, outputs: int, kernel: int = 3, stride: int = 1, groups: int = 1, bias: bool = False
    ) -> None:
        super().__init__(inputs, outputs, kernel, stride, groups=groups, bias=bias)
        if self.bias is not None:
            nn.init.zeros_(self.bias)

    def forward(self, input: Tensor) -> Tensor:
        (kernel,), (stride,), weight = self.kernel_size, self.stride, self.weight[:, :, None]
        return _as_tokens(F.conv2d(_as_image(input), weight, self.bias, (1, stride), (0, kernel // 2), 1, self.groups))


class ConvolutionStack(nn.Module):
    """Two rounds of convolution, LayerNorm and ReLU. The stem is one, and every head starts with one."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.rounds = nn.ModuleList(
            nn.Sequential(Convolution(count, width), nn.LayerNorm(width)) for count in (inputs, width)
        )

    def forward(self, tokens: Tensor, inside: Tensor) -> Tensor:
        for layers in self.rounds:
            tokens = layers(tokens).mul_(inside).relu_()
        return tokens


def halve(tokens: Tensor) -> Tensor:
    """Max-pooling with a kernel of 3 and a stride of 2."""
    return _as_tokens(F.max_pool2d(_as_image(tokens), (1, 3), (1, 2), (0, 1)))


def feedforward(width: int, hidden: int) -> nn.Module:
    layers = two_layer_head(width, hidden, width, nn.GELU)
    for name, parameter in layers.named_parameters():
        if name.endswith("bias"):
            nn.init.zeros_(parameter)
    return layers


class GainedSum(nn.Module):
    """skip + gain * branch, with a learned gain per channel. Training drops the branch for some clips."""

    def __init__(self, width: int, initial_gain: float, drop_path: float) -> None:
        super().__init__()
        self.gain, self.keep = nn.Parameter(torch.full((width,), initial_gain)), 1 - drop_path

    def forward(self, skip: Tensor, branch: Tensor) -> Tensor:
        gain: Tensor = self.gain
        if self.training and self.keep < 1:
            gain = gain * gain.new_empty(len(branch), 1, 1).bernoulli_(self.keep).div_(self.keep)
        return torch.addcmul(skip, gain, branch)
