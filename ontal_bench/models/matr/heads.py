"""MATR's prediction heads (Section 3.4), and the two other forms of Table 5."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from ontal_bench.methods.parts.layers import at_least_float32, two_layer_head
from ontal_bench.models.matr.config import MatrConfig


class Outputs(NamedTuple):
    """Offsets count back from the newest step, in segments."""

    class_logits: Tensor  # (batch, N, classes + 1), background last
    region_logits: Tensor  # (batch, N, regions)
    start_offsets: Tensor  # (batch, N, regions)
    end_offset: Tensor  # (batch, N)
    flag_logit: Tensor  # (batch,)
    end_region_logits: Tensor | None = None  # (batch, N, Td + Ta), with `end_regions` only

    def chosen_start(self) -> tuple[Tensor, Tensor]:
        """The most probable region and its offset, each (batch, N)."""
        return _likeliest(self.region_logits, self.start_offsets)

    def intervals(self, segment_steps: int) -> Tensor:
        """Start and end in steps from the newest step, (batch, N, 2). Eq. 1, and Eq. 2 with a minus."""
        region, offset = self.chosen_start()
        return -segment_steps * torch.stack([region + offset, self.end_offset], dim=-1)


def _likeliest(region_logits: Tensor, offsets: Tensor) -> tuple[Tensor, Tensor]:
    region = region_logits.argmax(-1, keepdim=True)
    return region[..., 0], offsets.gather(-1, region)[..., 0]


class Heads(nn.Module):
    start_statistics: Tensor  # mean and deviation of the training targets, without `start_regions` only

    def __init__(self, config: MatrConfig, num_classes: int) -> None:
        super().__init__()
        self.shape, self.anticipation_steps, width = config.model, config.loss.anticipation_steps, config.model.width
        end_regions = config.loss.detection_steps + self.anticipation_steps if self.shape.end_regions else 1
        self.classes = two_layer_head(2 * width, width, num_classes + 1)
        self.start_region = two_layer_head(width, width, self.shape.regions) if self.shape.start_regions else None
        self.start_offset = two_layer_head(width, width, self.shape.regions, nn.Tanh)
        self.end_offset = two_layer_head(width, width, end_regions, nn.Tanh)
        self.end_region = two_layer_head(width, width, end_regions) if self.shape.end_regions else None
        if not self.shape.start_regions:
            self.register_buffer("start_statistics", torch.tensor([0.0, 1.0]))

    def forward(self, ends: Tensor, starts: Tensor, flag_logit: Tensor) -> Outputs:
        """The decoders' outputs hold N class queries and then N boundary queries, or N that serve as both."""
        count = self.shape.queries
        class_logits = at_least_float32(self.classes(torch.cat([ends[:, :count], starts[:, :count]], dim=-1)))
        ends, starts = ends[:, -count:], starts[:, -count:]

        start_offsets = at_least_float32(self.start_offset(starts))
        if self.start_region is None:
            start_offsets = self.start_statistics[0] + self.start_statistics[1] * start_offsets
            region_logits = torch.zeros_like(start_offsets)
        else:
            region_logits = at_least_float32(self.start_region(starts))

        end_offsets = at_least_float32(self.end_offset(ends))
        end_offset, end_region_logits = end_offsets[..., 0], None
        if self.end_region is not None:  # region 0 is Ta steps ahead, and offsets are in steps
            region, offset = _likeliest(end_region_logits := at_least_float32(self.end_region(ends)), end_offsets)
            end_offset = (region + offset - self.anticipation_steps) / self.shape.segment_steps
        return Outputs(
            class_logits, region_logits, start_offsets, end_offset, at_least_float32(flag_logit), end_region_logits
        )
