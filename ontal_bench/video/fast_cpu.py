"""The same ResNet, in about half the time on a CPU."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval


class OneDnnConvolution(nn.Module):
    """A convolution that always runs in oneDNN. On one thread, torch would send the 1 x 1 ones down a slower path."""

    def __init__(self, convolution: Any) -> None:
        super().__init__()
        self.convolution = convolution.to(memory_format=torch.channels_last)

    def forward(self, images: Tensor) -> Tensor:
        layer = self.convolution
        return torch.mkldnn_convolution(
            images, layer.weight, layer.bias, layer.padding, layer.stride, layer.dilation, layer.groups
        )


def speed_up_resnet(network: nn.Module, dtype: torch.dtype) -> None:
    """Change a Hugging Face ResNet in place. Its outputs stay the same up to rounding."""
    has_kernels = torch.backends.mkldnn.is_available() and (dtype == torch.float32 or has_fast_bf16())
    layers: list[Any] = list(network.modules())
    for layer in layers:
        if isinstance(layer, nn.ReLU):
            layer.inplace = True
        if isinstance(getattr(layer, "normalization", None), nn.BatchNorm2d):
            # Outside training, a batch norm is a scale and a shift, which the convolution's weights can absorb.
            fused = fuse_conv_bn_eval(layer.convolution, layer.normalization)
            layer.convolution = OneDnnConvolution(fused) if has_kernels else fused
            layer.normalization = nn.Identity()


def has_fast_bf16() -> bool:
    """Whether the processor computes in bf16 itself. On others, bf16 is slower than fp32."""
    capabilities = torch.cpu.get_capabilities()
    return any(capabilities.get(name) for name in ("avx512_bf16", "amx_bf16", "bf16"))
