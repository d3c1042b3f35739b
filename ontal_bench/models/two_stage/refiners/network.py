"""Runs one refiner for each stream of the features, on the proposals of any number of sections."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ontal_bench.methods.training_set import Indices
from ontal_bench.models.two_stage.common import Array
from ontal_bench.models.two_stage.refiners.neighbours import draw_graph, find_candidates
from ontal_bench.models.two_stage.refiners.refiner import Graph, Outputs, Refiner


class Scene(NamedTuple):
    """One section's input."""

    features: Tensor  # (steps, width)
    intervals: Array
    candidates: Indices  # (intervals, any): the possible children of each
    roots: Indices  # the intervals to answer for


class RefinerNetwork(nn.Module):
    offset_mean: Tensor
    offset_deviation: Tensor

    def __init__(self, refiners: Sequence[Refiner], children_per_node: int) -> None:
        super().__init__()
        self.streams = nn.ModuleList(refiners)
        self.children_per_node = children_per_node
        # The heads predict offsets that are standardised with these.
        self.register_buffer("offset_mean", torch.zeros(2))
        self.register_buffer("offset_deviation", torch.ones(2))

    def find_candidates(self, intervals: Array, num_proposals: int) -> Indices:
        if not self.children_per_node:
            return np.empty((len(intervals), 0), np.int64)
        return find_candidates(intervals, num_proposals)

    def forward(self, scenes: Sequence[Scene], rng: np.random.Generator) -> list[Outputs]:
        """Each stream's outputs for the roots of all scenes. The scenes form one graph, with no edge between them."""
        intervals, roots, children = [], [], []
        num_nodes = 0
        for scene in scenes:
            nodes, graph = draw_graph(scene.candidates, scene.roots, self.children_per_node, rng)
            intervals.append(scene.intervals[nodes])
            roots.append(num_nodes + graph.roots)
            children.append(num_nodes + graph.children)
            num_nodes += len(nodes)
        graph = Graph(np.concatenate(roots), np.concatenate(children))

        outputs = []
        for stream, refiner in enumerate(self.streams):
            assert isinstance(refiner, Refiner)
            features = [scene.features.tensor_split(len(self.streams), dim=1)[stream] for scene in scenes]
            pooled = torch.cat(list(map(refiner.pool, features, intervals)))
            outputs.append(refiner(pooled, graph))
        return outputs
