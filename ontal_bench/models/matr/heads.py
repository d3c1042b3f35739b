"""MATR's prediction heads (Section 3.4), and the two other forms of Table 5."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from ontal_bench.methods.parts.layers import at_least_float32, two_layer_head
from ontal_bench.models.matr.config import MatrConfig


class Outputs(NamedTuple):
    """What the network predicts at each step of a batch. Offsets count back from that step, in segments."""

    class_logits: Tensor  # (batch, N, classes + 1), background last
    region_logits: Tensor  # (batch, N, regions): r, the region in which the action starts
    start_offsets: Tensor  # (batch, N, regions): v, where it starts within each region
    end_offset: Tensor  # (batch, N): u
    flag_logit: Tensor  # (batch,): g
    end_region_logits: Tensor | None = None  # (batch, N, Td + Ta), with `end_regions` only

    def chosen_start(self) -> tuple[Tensor, Tensor]:
        """The most probable region and its offset, each (batch, N)."""
        return _likeliest(self.region_logits, self.start_offsets)

    def intervals(self, segment_steps: int) -> Tensor:
        """(batch, N, [start, end]), in steps from the newest step, so that the past is negative."""
        region, offset = self.chosen_start()
        segments_back = torch.stack([region + offset, self.end_offset], dim=-1)
        return -segment_steps * segments_back  # Eq. 1, and Eq. 2 with the minus of the released code

    def proposals(self, segment_steps: int) -> Tensor:
        """(batch, N, [label, start, end, score]): each query's best action class, even if background is likelier."""
        action_probabilities = self.class_logits.softmax(-1)[..., :-1]
        score, label = action_probabilities.max(-1, keepdim=True)  # Eq. 3
        return torch.cat([label, self.intervals(segment_steps), score], dim=-1)


def _likeliest(region_logits: Tensor, offsets: Tensor) -> tuple[Tensor, Tensor]:
    region = region_logits.argmax(-1, keepdim=True)
    offset = offsets.gather(-1, region)
    return region[..., 0], offset[..., 0]


class Heads(nn.Module):
    """From the decoders' embeddings to a class, a start and an end for each of the N queries."""

    start_statistics: Tensor  # mean and deviation of the training targets, without `start_regions` only

    def __init__(self, config: MatrConfig, num_classes: int) -> None:
        super().__init__()
        shape = config.model
        width = shape.width
        self.shape = shape
        self.anticipation_steps = config.loss.anticipation_steps
        end_regions = config.loss.detection_steps + self.anticipation_steps if shape.end_regions else 1

        self.classes = two_layer_head(2 * width, width, num_classes + 1)
        self.start_region = two_layer_head(width, width, shape.regions) if shape.start_regions else None
        self.start_offset = two_layer_head(width, width, shape.regions, nn.Tanh)
        self.end_offset = two_layer_head(width, width, end_regions, nn.Tanh)
        self.end_region = two_layer_head(width, width, end_regions) if shape.end_regions else None
        if not shape.start_regions:
            self.register_buffer("start_statistics", torch.tensor([0.0, 1.0]))

    def forward(self, ends: Tensor, starts: Tensor, flag_logit: Tensor) -> Outputs:
        """Predict from the outputs of the end decoder and of the start decoder.

        ends, starts: (batch, 2N, D), N class queries and then N boundary queries; or (batch, N, D), serving as both
        flag_logit: (batch,), which is passed on
        """
        class_queries = slice(None, self.shape.queries)
        boundary_queries = slice(-self.shape.queries, None)

        class_embeddings = torch.cat([ends[:, class_queries], starts[:, class_queries]], dim=-1)
        class_logits = at_least_float32(self.classes(class_embeddings))
        region_logits, start_offsets = self.predict_start(starts[:, boundary_queries])
        end_region_logits, end_offset = self.predict_end(ends[:, boundary_queries])
        flag_logit = at_least_float32(flag_logit)
        return Outputs(class_logits, region_logits, start_offsets, end_offset, flag_logit, end_region_logits)

    def predict_start(self, embeddings: Tensor) -> tuple[Tensor, Tensor]:
        """(batch, N, D) -> a logit and an offset for each region, both (batch, N, regions)."""
        offsets = at_least_float32(self.start_offset(embeddings))
        if self.start_region is not None:
            return at_least_float32(self.start_region(embeddings)), offsets

        # Table 5, start by regression: there is one region, and the head predicts a standardised offset.
        mean, deviation = self.start_statistics.unbind()
        return torch.zeros_like(offsets), mean + deviation * offsets

    def predict_end(self, embeddings: Tensor) -> tuple[Tensor | None, Tensor]:
        """(batch, N, D) -> the logits of the end's regions, if it has any, and the end offset, (batch, N)."""
        offsets = at_least_float32(self.end_offset(embeddings))
        if self.end_region is None:
            return None, offsets[..., 0]

        # Table 5, end by region and offset: each region is one step, and region 0 lies Ta steps ahead.
        region_logits = at_least_float32(self.end_region(embeddings))
        region, offset_steps = _likeliest(region_logits, offsets)
        steps_back = region + offset_steps - self.anticipation_steps
        return region_logits, steps_back / self.shape.segment_steps
