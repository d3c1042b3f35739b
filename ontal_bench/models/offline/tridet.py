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
from ontal_bench.models.offline.layers import Convolution, GainedSum, feedforward, halve
from ontal_bench.models.offline.method import PyramidMethod
from ontal_bench.models.offline.pyramid import BoundaryHead, Head, Pyramid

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
    return (inside / inside.sum(1, keepdim=True)).mT @ tokens


class MaskedGroupNorm(nn.GroupNorm):
    """Its statistics span the whole video, without the padding."""

    def forward(self, tokens: Tensor, inside: Tensor) -> Tensor:  # type: ignore[override]
        def group_mean(values: Tensor) -> Tensor:
            groups = mean_over_time(values, inside).unflatten(-1, (self.num_groups, -1))
            return groups.mean(-1, keepdim=True).expand_as(groups).flatten(2)

        centered = tokens - group_mean(tokens)
        return torch.addcmul(self.bias, centered, self.weight * (group_mean(centered * centered) + self.eps).rsqrt())


class ChannelMap(Convolution):
    """A depthwise convolution with a kernel of 1 is a product and a sum."""

    def __init__(self, width: int) -> None:
        super().__init__(width, width, kernel=1, groups=width, bias=True)

    def forward(self, input: Tensor) -> Tensor:
        return torch.addcmul(self.get_parameter("bias"), input, self.weight.flatten())


class SgpBlock(nn.Module):
    """Scalable-granularity perception. With z = LayerNorm(x):

    y = x + z + f(z) * ReLU(g(mean over time of z)) + psi(z) * (c1(z) + c2(z))
    out = y + MLP(GroupNorm(y))
    """

    def __init__(self, settings: TriDetSettings, halves: bool) -> None:
        super().__init__()
        width, self.halves = settings.width, halves
        self.norm, self.group_norm = nn.LayerNorm(width), MaskedGroupNorm(NORM_GROUPS, width)
        self.f, self.g, self.psi, self.c1 = (ChannelMap(width) for _ in range(4))
        self.c2 = Convolution(width, width, settings.wide_kernel_steps, groups=width, bias=True)
        for layer in (self.f, self.g, self.psi, self.c1, self.c2):
            nn.init.normal_(layer.weight, std=settings.initial_sigma)
        self.feedforward = feedforward(width, settings.feedforward_width)
        # As released, only the halving blocks have gains and drop their branches.
        self.add_perception, self.add_feedforward = (
            GainedSum(width, settings.initial_gain, settings.drop_path) if halves else torch.add for _ in range(2)
        )

    def forward(self, tokens: Tensor, inside: Tensor) -> Tensor:
        if self.halves:
            tokens, inside = halve(tokens), inside[:, ::2]
        z = self.norm(tokens) * inside
        with_instant = torch.addcmul(z, self.f(z), F.relu(self.g(mean_over_time(z, inside))))
        tokens = self.add_perception(tokens, torch.addcmul(with_instant, self.psi(z), self.c1(z) + self.c2(z)))
        return self.add_feedforward(tokens, self.feedforward(self.group_norm(tokens, inside))) * inside


class TridentHead(BoundaryHead):
    """The start lies b strides before point t with probability softmax_b(start[t - b] + left[t, b]). The end alike."""

    per_class = True

    def __init__(self, settings: TriDetSettings, num_classes: int) -> None:
        super().__init__(settings, settings.bins + 1)
        self.reach_rows += settings.bins
        self.starts, self.ends = (Head(settings.width, num_classes, scores_classes=True) for _ in range(2))

    def forward(self, tokens: Tensor, inside: Tensor, picks: Picks) -> Tensor:
        sides = self.sides(tokens, inside, picks)  # (count, 2, bins + 1)
        bins = torch.arange(sides.shape[-1], device=sides.device)

        def at_neighbours(head: Head, direction: int, rows_to_gap: Tensor) -> Tensor:
            """A bin beyond its level reads the gap, whose logit is 0."""
            logits, rows = head(tokens.detach(), inside), picks.row[:, None] + direction * bins.minimum(rows_to_gap)
            cells = rows * logits.shape[1] + picks.label[:, None]
            return logits.flatten().index_select(0, cells.flatten()).view_as(cells)

        starts = at_neighbours(self.starts, -1, picks.rows_to_gap_before[:, None])
        ends = at_neighbours(self.ends, 1, picks.rows_to_gap_after[:, None])
        return ((sides + torch.stack([starts, ends], dim=1)).softmax(-1) * bins).sum(-1)


class TriDet(PyramidMethod):
    Config = TriDetConfig

    def __init__(self, config: TriDetConfig, task: Task) -> None:
        super().__init__(config, task)
        settings = config.model
        self.network = Pyramid(settings, task, partial(SgpBlock, settings), TridentHead(settings, task.num_classes))
