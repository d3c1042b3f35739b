"""ContextLoc (Zhu et al., ICCV 2021): P-GCN on segments that are enriched with local and global context."""

import numpy as np
import torch
from pydantic import PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from ontal_bench.methods.training_set import Indices
from ontal_bench.models.two_stage.common import Array, take_rows
from ontal_bench.models.two_stage.refiners.p_gcn import (
    PROPOSAL,
    SEGMENTS,
    GraphRefiner,
    GraphSettings,
    PGcn,
    PGcnConfig,
    graph_linear,
    segment_steps,
)
from ontal_bench.models.two_stage.refiners.refiner import Graph, Outputs, Refiner, range_max

SEGMENTS_PER_BLOCK = 256  # neighbouring segments share one matrix product with the steps that they span
MIN_WEIGHT_SUM = 1e-6


class ContextSettings(GraphSettings):
    context_width: PositiveInt  # of the local half of a segment's feature, and of the global half


class ContextLocConfig(PGcnConfig):
    model: ContextSettings


def attend(queries: Tensor, extras: Tensor, features: Tensor, inside: Tensor) -> Tensor:
    """For each segment, the mean of its steps and one extra vector, weighted by max(0, their cosine with the query).

    queries and extras: (segments, width), or (1, width) where all segments share one
    features: (steps, width); inside: (segments, steps), which of them lie in each segment
    """
    directions = F.normalize(queries, dim=1)
    # A segment of one step has only the extra vector, whose weight the released code does not scale to 1.
    has_steps = inside.sum(1, keepdim=True) > 1
    step_weights = F.relu(directions @ F.normalize(features, dim=1).T) * (inside & has_steps)
    extra_weights = F.relu((directions * F.normalize(extras, dim=1)).sum(1, keepdim=True))
    sums = (step_weights.sum(1, keepdim=True) + extra_weights).clamp(min=MIN_WEIGHT_SUM)
    return (step_weights @ features + extra_weights * extras) / torch.where(has_steps, sums, 1)


class ContextRefiner(GraphRefiner):
    def __init__(self, feature_width: int, num_classes: int, settings: ContextSettings) -> None:
        width = 2 * settings.context_width
        super().__init__(width, num_classes, settings)
        # Each reads a query and what it attends to, side by side.
        self.local_net = graph_linear(2 * feature_width, settings.context_width)
        self.global_net = graph_linear(2 * feature_width, settings.context_width)
        self.inner_norm = nn.BatchNorm1d(width)
        self.extended_norm = nn.BatchNorm1d(SEGMENTS * width)

    def pool(self, features: Tensor, intervals: Array) -> Tensor:
        """Each segment's local and global feature side by side, (proposals, SEGMENTS, 2 context_width)."""
        firsts, stops = segment_steps(intervals, len(features))
        # Proposals share many segments. Each is enriched once, in order of their first steps.
        _, distinct, places = np.unique(firsts * (len(features) + 1) + stops, return_index=True, return_inverse=True)
        enriched = self._enrich(features, firsts.flat[distinct], stops.flat[distinct])
        return take_rows(enriched, places.reshape(firsts.shape))

    def _enrich(self, features: Tensor, firsts: Indices, stops: Indices) -> Tensor:
        segment_maxima = range_max(features, firsts, stops)
        video_maximum = features.amax(0, keepdim=True)
        blocks = []
        for first in range(0, len(firsts), SEGMENTS_PER_BLOCK):
            block = slice(first, first + SEGMENTS_PER_BLOCK)
            steps = np.arange(firsts[block].min(), stops[block].max())
            inside = (firsts[block, None] <= steps) & (steps < stops[block, None])
            mask = torch.from_numpy(inside).to(features.device)
            spanned = features[steps[0] : steps[-1] + 1]

            maxima = segment_maxima[block]
            local_inputs = torch.cat([maxima, attend(maxima, video_maximum, spanned, mask)], dim=1)
            global_context = attend(video_maximum, maxima, spanned, mask)
            global_inputs = torch.cat([video_maximum.expand_as(maxima), global_context], dim=1)
            blocks.append(torch.cat([self.local_net(local_inputs), self.global_net(global_inputs)], dim=1))
        return F.relu(torch.cat(blocks))

    def forward(self, pooled: Tensor, graph: Graph) -> Outputs:
        if self.training and len(pooled) == 1:
            pooled = pooled.expand(2, -1, -1)  # BatchNorm refuses a single row, which a one-step video can give
            graph = Graph(graph.roots, graph.children.repeat(2, axis=0))
        return self.relate(self.inner_norm(pooled[:, PROPOSAL]), self.extended_norm(pooled.flatten(1)), graph)


class ContextLoc(PGcn):
    Config = ContextLocConfig
    config: ContextLocConfig

    def build_refiner(self, feature_width: int) -> Refiner:
        return ContextRefiner(feature_width, self.task.num_classes, self.config.model)
