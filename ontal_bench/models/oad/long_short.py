"""What TeSTra, MAT and CMeRT share, all three being built on the code of LSTR (Xu et al., NeurIPS 2021).

They read a dense work memory of the latest steps, and a long memory of sparse samples from the time before it.
"""

import math

import numpy as np
import torch
from pydantic import PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from ontal_bench.errors import UserError
from ontal_bench.methods.parts.attention import Attention
from ontal_bench.methods.parts.linear import Linear
from ontal_bench.methods.parts.losses import masked_mean, soft_cross_entropy
from ontal_bench.methods.parts.transformer import EncoderLayer, xavier_initialize
from ontal_bench.methods.settings import TransformerSettings
from ontal_bench.methods.training_set import Indices, TrainingSet
from ontal_bench.models.oad.frame_model import FrameModel, FrameObjective, ambiguous_rows


class LongShortShape(TransformerSettings):
    work_steps: PositiveInt
    long_samples: PositiveInt
    long_stride: PositiveInt  # steps from one sample to the next
    xavier: bool  # see `initialize`; this one takes precedence
    kaiming: bool = False
    skip_ambiguous: bool = False  # steps marked Ambiguous have no loss; otherwise they count as their other labels

    @property
    def work_offsets(self) -> Indices:
        """The steps of the work memory, counted from the newest step, which is 0."""
        return np.arange(1 - self.work_steps, 1)

    @property
    def long_offsets(self) -> Indices:
        """The steps of the long memory, oldest first. The last is one stride before the work memory."""
        return 1 - self.work_steps + self.long_stride * np.arange(-self.long_samples, 0)

    @property
    def offsets(self) -> Indices:
        """All the steps that the network reads."""
        return np.concatenate([self.long_offsets, self.work_offsets])


class InputHead(nn.Module):
    """MAT's and CMeRT's embedding. It projects a feature's RGB and flow parts separately, and then fuses them."""

    def __init__(self, feature_width: int, width: int, rgb_width: int | None) -> None:
        """The flow part begins at column `rgb_width`. With None, the feature is a single stream."""
        super().__init__()
        if rgb_width is None:
            self.widths = [feature_width]
        elif rgb_width < feature_width:
            self.widths = [rgb_width, feature_width - rgb_width]
        else:
            raise UserError(f"Features of width {feature_width} have no flow part. Use --set model.rgb_width=null.")
        streams = [_projection(stream_width, width) for stream_width in self.widths]
        self.fuse = _projection(len(streams) * width, width)
        self.streams = nn.ModuleList(streams)

    def forward(self, features: Tensor) -> Tensor:
        """(..., feature width) to (..., width)."""
        parts = features.split(self.widths, dim=-1)
        projected = [stream(part) for stream, part in zip(self.streams, parts, strict=True)]
        return self.fuse(torch.cat(projected, dim=-1))


def _projection(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(Linear(inputs, outputs), nn.LayerNorm(outputs), nn.ReLU())


def initialize(model: nn.Module, shape: LongShortShape) -> None:
    """The layers of a stack are built as copies of one another. Either setting draws their weights afresh."""
    if shape.xavier:
        xavier_initialize(model)
    elif shape.kaiming:
        _kaiming_initialize(model)


def _kaiming_initialize(model: nn.Module) -> None:
    """As released: the weight of each Linear is drawn again, uniformly within 1 / sqrt(inputs).

    The released query, key and value projections are not Linears, so they stay Xavier copies, and no bias is redrawn.
    Linears outside the stacks have a draw of their own from this distribution already, as it is torch's default.
    """
    linears: list[nn.Linear] = []
    for module in model.modules():
        if isinstance(module, Attention):
            linears.append(module.output)
        elif isinstance(module, EncoderLayer):  # which a decoder layer is too
            linears += [layer for layer in module.feedforward if isinstance(layer, nn.Linear)]
    for linear in linears:
        nn.init.kaiming_uniform_(linear.weight, a=math.sqrt(5))


class LongShortObjective(FrameObjective):
    """Gives the three objectives their targets."""

    def __init__(self, model: FrameModel, data: TrainingSet, batch_size: int) -> None:
        super().__init__(model, data, batch_size)
        self.is_ambiguous = ambiguous_rows(data)

    def targets(self, videos: Indices, newest_steps: Indices, offsets: Indices) -> Tensor:
        """Multi-hot labels, (batch, offsets, classes + 1), which are all zero at a step that has no loss.

        Steps before a video's start have none. After its end, its last step repeats.
        """
        data = self.data
        last_steps = data.lengths[videos, None] - 1
        steps = np.minimum(newest_steps[:, None] + offsets, last_steps)
        has_loss = steps >= 0
        if self.model.shape.skip_ambiguous:
            has_loss &= ~self.is_ambiguous[data.rows(videos[:, None], steps)]
        return self.labels(videos, steps) * data.tensor(has_loss)[..., None]


def step_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """The mean cross-entropy of the steps that have a loss. A step with two labels counts both in full.

    logits: (batch, tokens, classes + 1). With fewer tokens than steps, each stands for its nearest steps.
    targets: (batch, steps, classes + 1), from `LongShortObjective.targets`
    """
    num_steps = targets.shape[1]
    if logits.shape[1] != num_steps:
        logits = F.interpolate(logits.mT, num_steps, mode="nearest").mT
    has_loss = targets.amax(-1)
    return masked_mean(soft_cross_entropy(logits, targets, normalize=False), has_loss)
