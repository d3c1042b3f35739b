"""TriDet (Shi et al., CVPR 2023): SGP blocks in place of attention, and boundaries as expectations over bins."""

from functools import partial
from typing import Self

import torch
from pydantic import NonNegativeFloat, PositiveInt, model_validator
from torch import Tensor, nn
from torch.nn import functional as F

from ontal_bench.methods.interface import Task
from ontal_bench.models.offline.config import PyramidConfig, PyramidSettings
from ontal_bench.models.offline.grid import Picks
from ontal_bench.models.offline.layers import (
    Convolution,
    GainedSum,
    PlainSum,
    add_product,
    convolve,
    feedforward,
    halve,
)
from ontal_bench.models.offline.method import PyramidMethod
from ontal_bench.models.offline.pieces import LongTokens
from ontal_bench.models.offline.pyramid import Block, BoundaryHead, Head, Pyramid

NORM_GROUPS = 16


class TriDetSettings(PyramidSettings):
    wide_kernel_steps: PositiveInt  # of c2; the other four maps have a kernel of 1
    initial_sigma: NonNegativeFloat  # of the five maps. At 0 they get no gradient, and stay zero.
    bins: PositiveInt  # the farthest boundary, in strides

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if self.width % NORM_GROUPS or not self.wide_kernel_steps % 2:
            raise ValueError(f"width must be a multiple of {NORM_GROUPS}, and wide_kernel_steps must be odd")
        return self


class TriDetConfig(PyramidConfig):
    model: TriDetSettings


def mean_over_time(tokens: Tensor, inside: Tensor) -> Tensor:
    """(clips, 1, width), without the padding."""
    weights = inside / inside.sum(1, keepdim=True)
    return weights.mT @ tokens


class MaskedGroupNorm(nn.GroupNorm):
    """Its statistics span the whole video, without the padding."""

    def forward(self, tokens: Tensor, inside: Tensor) -> Tensor:  # type: ignore[override]
        centered = tokens - self.over_groups(mean_over_time(tokens, inside))
        variance = self.over_groups(mean_over_time(centered * centered, inside))
        return self.scaled(centered, variance)

    def scaled(self, centered: Tensor, variance: Tensor) -> Tensor:
        """The output, from the tokens less their mean, and their variance, (clips, 1, width)."""
        scale = self.weight * (variance + self.eps).rsqrt()
        return add_product(self.bias, centered, scale)

    def over_groups(self, values: Tensor) -> Tensor:
        """For each channel of (clips, 1, width), the mean over its group."""
        groups = values.unflatten(-1, (self.num_groups, -1))
        return groups.mean(-1, keepdim=True).expand_as(groups).flatten(2)


class ChannelMap(Convolution):
    """A depthwise convolution with a kernel of 1 is a product and a sum."""

    def __init__(self, width: int) -> None:
        super().__init__(width, width, kernel=1, groups=width, bias=True)

    def forward(self, input: Tensor) -> Tensor:
        return add_product(self.get_parameter("bias"), input, self.weight.flatten())


class SgpBlock(Block):
    """Scalable-granularity perception. With z = LayerNorm(x):

    y = x + z + f(z) * ReLU(g(mean over time of z)) + psi(z) * (c1(z) + c2(z))
    out = y + MLP(GroupNorm(y))

    The first product is the paper's instant-level branch, and the second its window-level branch.
    """

    add_perception: nn.Module
    add_feedforward: nn.Module

    def __init__(self, settings: TriDetSettings, halves: bool) -> None:
        super().__init__()
        width = settings.width
        self.halves = halves
        self.reach = settings.wide_kernel_steps // 2
        self.norm = nn.LayerNorm(width)
        self.group_norm = MaskedGroupNorm(NORM_GROUPS, width)
        self.f = ChannelMap(width)
        self.g = ChannelMap(width)
        self.psi = ChannelMap(width)
        self.c1 = ChannelMap(width)
        self.c2 = Convolution(width, width, settings.wide_kernel_steps, groups=width, bias=True)
        for layer in (self.f, self.g, self.psi, self.c1, self.c2):
            nn.init.normal_(layer.weight, std=settings.initial_sigma)
        self.feedforward = feedforward(width, settings.feedforward_width)
        # As released, only the halving blocks have gains and drop their branches.
        if halves:
            self.add_perception = GainedSum(width, settings.initial_gain, settings.drop_path)
            self.add_feedforward = GainedSum(width, settings.initial_gain, settings.drop_path)
        else:
            self.add_perception = PlainSum()
            self.add_feedforward = PlainSum()

    def forward(self, tokens: Tensor, inside: Tensor) -> Tensor:
        if self.halves:
            tokens = halve(tokens)
            inside = inside[:, ::2]
        z = self.norm(tokens) * inside
        tokens = self._perceive(tokens, z, mean_over_time(z, inside))
        return self._transform(tokens, self.group_norm(tokens, inside), inside)

    def in_pieces(self, video: LongTokens) -> None:
        """Each statistic of the whole video takes a pass of its own, before the pass that needs it."""
        if self.halves:
            video.apply(lambda tokens, _: halve(tokens), reach_steps=1, stride=2)
        mean_z = video.mean(self.norm)
        video.apply(lambda tokens, inside: self._perceive(tokens, self.norm(tokens) * inside, mean_z), self.reach)

        norm = self.group_norm
        mean = norm.over_groups(video.mean(lambda tokens: tokens))
        variance = norm.over_groups(video.mean(lambda tokens: (tokens - mean).square_()))
        video.apply(lambda tokens, inside: self._transform(tokens, norm.scaled(tokens - mean, variance), inside))

    def _perceive(self, tokens: Tensor, z: Tensor, mean_z: Tensor) -> Tensor:
        """The first line of the formula."""
        video_gate = F.relu(self.g(mean_z))
        perceived = add_product(z, self.f(z), video_gate)
        perceived = add_product(perceived, self.psi(z), self._window(z))
        return self.add_perception(tokens, perceived)

    def _transform(self, tokens: Tensor, normed: Tensor, inside: Tensor) -> Tensor:
        """The second line."""
        return self.add_feedforward(tokens, self.feedforward(normed)) * inside

    def _window(self, z: Tensor) -> Tensor:
        """c1(z) + c2(z), as one convolution."""
        weight = self.c2.weight + F.pad(self.c1.weight, (self.reach, self.reach))
        bias = self.c2.get_parameter("bias") + self.c1.get_parameter("bias")
        return convolve(z, weight, bias, stride=1, groups=self.c2.groups)


class TridentHead(BoundaryHead):
    """The start lies b strides before point t with probability softmax_b(start[t - b] + left[t, b]). The end alike."""

    per_class = True

    def __init__(self, settings: TriDetSettings, num_classes: int) -> None:
        super().__init__(settings, outputs_per_side=settings.bins + 1)
        self.reach_rows += settings.bins
        self.starts = Head(settings.width, num_classes, scores_classes=True)
        self.ends = Head(settings.width, num_classes, scores_classes=True)

    def forward(self, tokens: Tensor, inside: Tensor, picks: Picks) -> Tensor:
        center_logits = self.sides(tokens, inside, picks)  # (count, 2, bins + 1): left[t, b] and right[t, b]
        bins = torch.arange(center_logits.shape[-1], device=center_logits.device)

        # A bin beyond its level reads the gap, whose logit is 0.
        start_rows = picks.row[:, None] - bins.minimum(picks.rows_to_gap_before[:, None])
        end_rows = picks.row[:, None] + bins.minimum(picks.rows_to_gap_after[:, None])
        # As released, these two heads pass no gradient to the pyramid.
        start_logits = _look_up(self.starts(tokens.detach(), inside, start_rows), start_rows, picks.label)
        end_logits = _look_up(self.ends(tokens.detach(), inside, end_rows), end_rows, picks.label)

        probabilities = (center_logits + torch.stack([start_logits, end_logits], dim=1)).softmax(-1)
        return (probabilities * bins).sum(-1)


def _look_up(logits: Tensor, rows: Tensor, labels: Tensor) -> Tensor:
    """`logits[rows, labels[:, None]]` for `rows`, (count, bins + 1), as one `index_select`."""
    cells = rows * logits.shape[1] + labels[:, None]
    return logits.flatten().index_select(0, cells.flatten()).view_as(cells)


class TriDet(PyramidMethod):
    Config = TriDetConfig

    def __init__(self, config: TriDetConfig, task: Task) -> None:
        super().__init__(config, task)
        boundaries = TridentHead(config.model, task.num_classes)
        self.network = Pyramid(config.model, task, partial(SgpBlock, config.model), boundaries)
