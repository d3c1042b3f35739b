"""ResNet-50 (He et al. 2016) with random weights. It stands in for a feature extractor in timings."""

from torch import Tensor, nn

FRAME_SIZE = 224
RGB_CHANNELS = 3
FLOW_CHANNELS = 10  # TSN stacks five flow fields
STEM_WIDTH = 64
EXPANSION = 4  # a block's output is this many times as wide as its middle
STAGES = ((64, 3, 1), (128, 4, 2), (256, 6, 2), (512, 3, 2))  # middle width, blocks, and the first block's stride


def _convolution(inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, stride, padding=kernel // 2, bias=False),
        nn.BatchNorm2d(outputs),
    )


class Bottleneck(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int) -> None:
        super().__init__()
        outputs = EXPANSION * width
        self.branch = nn.Sequential(
            _convolution(inputs, width, kernel=1),
            nn.ReLU(inplace=True),
            _convolution(width, width, kernel=3, stride=stride),
            nn.ReLU(inplace=True),
            _convolution(width, outputs, kernel=1),
        )
        self.skip = nn.Identity() if inputs == outputs else _convolution(inputs, outputs, kernel=1, stride=stride)

    def forward(self, images: Tensor) -> Tensor:
        return self.branch(images).add_(self.skip(images)).relu_()


def resnet50(channels: int) -> nn.Module:
    """(frames, channels, 224, 224) -> (frames, 2048)."""
    layers = [
        _convolution(channels, STEM_WIDTH, kernel=7, stride=2),
        nn.ReLU(inplace=True),
        nn.MaxPool2d(kernel_size=3, stride=2, padding=1),
    ]
    inputs = STEM_WIDTH
    for width, blocks, first_stride in STAGES:
        for block in range(blocks):
            layers.append(Bottleneck(inputs, width, stride=first_stride if block == 0 else 1))
            inputs = EXPANSION * width
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten())
