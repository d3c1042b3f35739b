"""ResNet-50 (He et al. 2016) with random weights. It stands in for a feature extractor in timings."""

from torch import Tensor, nn

FRAME_SIZE = 224
RGB_CHANNELS, FLOW_CHANNELS = 3, 10  # TSN stacks five flow fields


def _convolution(inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False), nn.BatchNorm2d(outputs))


class Bottleneck(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int) -> None:
        super().__init__()
        self.branch = nn.Sequential(
            *(_convolution(inputs, width, 1), nn.ReLU(inplace=True)),
            *(_convolution(width, width, 3, stride), nn.ReLU(inplace=True)),
            _convolution(width, 4 * width, 1),
        )
        self.skip = nn.Identity() if inputs == 4 * width else _convolution(inputs, 4 * width, 1, stride)

    def forward(self, images: Tensor) -> Tensor:
        return self.branch(images).add_(self.skip(images)).relu_()


def resnet50(channels: int) -> nn.Module:
    """(frames, channels, 224, 224) -> (frames, 2048)."""
    layers, inputs = [_convolution(channels, 64, 7, 2), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)], 64
    for width, blocks, stride in ((64, 3, 1), (128, 4, 2), (256, 6, 2), (512, 3, 2)):
        for block in range(blocks):
            layers.append(Bottleneck(inputs, width, 1 if block else stride))
            inputs = 4 * width
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten())
