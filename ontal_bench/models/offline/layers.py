"""Layers along time. Tokens are (batch, steps, width), and `inside`, (batch, steps, 1), is 0 on padding.

Whatever mixes steps is given zeros on the padding, so that an output never depends on how much there is.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ontal_bench.methods.parts.layers import two_layer_head

WIDEST_FAST_DEPTHWISE_KERNEL = 3  # oneDNN's kernel for the weights' gradient takes none wider, but any height


def _as_image(tokens: Tensor) -> Tensor:
    """(batch, width, 1, steps): a view that 2-D kernels take as channels-last. 1-D ones would transpose a copy."""
    return tokens[:, None].permute(0, 3, 1, 2)


def _as_tokens(image: Tensor) -> Tensor:
    return image.permute(0, 2, 3, 1).squeeze(1)


def add_product(base: Tensor, a: Tensor, b: Tensor) -> Tensor:
    """base + a * b. `addcmul` saves a pass over the tokens, but its gradient takes two more."""
    if torch.is_grad_enabled():
        return base + a * b
    return torch.addcmul(base, a, b)


def convolve(tokens: Tensor, weight: Tensor, bias: Tensor | None, stride: int, groups: int) -> Tensor:
    """What `Convolution` computes, for a weight of (outputs, inputs / groups, kernel)."""
    _, inputs_per_group, kernel = weight.shape
    if tokens.is_cpu and inputs_per_group == 1 and kernel > WIDEST_FAST_DEPTHWISE_KERNEL and torch.is_grad_enabled():
        column = tokens[:, :, None].permute(0, 3, 1, 2)  # (batch, width, steps, 1), channels-last
        column = F.conv2d(column, weight[..., None], bias, (stride, 1), padding=(kernel // 2, 0), groups=groups)
        return column.permute(0, 2, 3, 1).squeeze(2)
    row = F.conv2d(_as_image(tokens), weight[:, :, None], bias, (1, stride), padding=(0, kernel // 2), groups=groups)
    return _as_tokens(row)


class Convolution(nn.Conv1d):
    """Centred, with an odd kernel: from (batch, steps, inputs) to (batch, steps / stride, outputs)."""

    def __init__(
        self, inputs: int, outputs: int, kernel: int = 3, stride: int = 1, groups: int = 1, bias: bool = False
    ) -> None:
        super().__init__(inputs, outputs, kernel, stride, groups=groups, bias=bias)
        if self.bias is not None:
            nn.init.zeros_(self.bias)

    def forward(self, input: Tensor) -> Tensor:
        return convolve(input, self.weight, self.bias, self.stride[0], self.groups)


class ConvolutionStack(nn.Module):
    """Two rounds of convolution, LayerNorm and ReLU. The stem is one, and every head starts with one."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        first = nn.Sequential(Convolution(inputs, width), nn.LayerNorm(width))
        second = nn.Sequential(Convolution(width, width), nn.LayerNorm(width))
        self.rounds = nn.ModuleList([first, second])

    def forward(self, tokens: Tensor, inside: Tensor) -> Tensor:
        """From (batch, steps, inputs) to (batch, steps, width)."""
        for layers in self.rounds:
            tokens = layers(tokens)
            with torch.no_grad():  # ReLU passes no gradient where its input is 0, so the mask needs none of its own
                tokens *= inside
            tokens = tokens.relu_()
        return tokens


def halve(tokens: Tensor) -> Tensor:
    """Max-pooling with a kernel of 3 and a stride of 2."""
    image = F.max_pool2d(_as_image(tokens), kernel_size=(1, 3), stride=(1, 2), padding=(0, 1))
    return _as_tokens(image)


def feedforward(width: int, hidden: int) -> nn.Module:
    """Linear, GELU and Linear, with biases that start at zero."""
    layers = two_layer_head(width, hidden, width, nn.GELU)
    for name, parameter in layers.named_parameters():
        if name.endswith("bias"):
            nn.init.zeros_(parameter)
    return layers


class PlainSum(nn.Module):
    """skip + branch, for where a `GainedSum` would otherwise stand."""

    def forward(self, skip: Tensor, branch: Tensor) -> Tensor:
        return skip + branch


class GainedSum(nn.Module):
    """skip + gain * branch, with a learned gain per channel. Training drops the branch for some clips."""

    def __init__(self, width: int, initial_gain: float, drop_path: float) -> None:
        super().__init__()
        self.gain = nn.Parameter(torch.full((width,), initial_gain))
        self.keep_probability = 1 - drop_path

    def forward(self, skip: Tensor, branch: Tensor) -> Tensor:
        gain: Tensor = self.gain
        if self.training and self.keep_probability < 1:
            is_kept = gain.new_empty(len(branch), 1, 1).bernoulli_(self.keep_probability)
            gain = gain * (is_kept / self.keep_probability)
        return add_product(skip, gain, branch)
