"""P-GCN (Zeng et al., ICCV 2019): graph convolutions over proposals that overlap or lie near one another."""

from typing import Annotated, ClassVar

import numpy as np
import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from ontal_bench.methods.settings import Share
from ontal_bench.methods.training_set import Indices
from ontal_bench.models.two_stage.common import Array, take_rows
from ontal_bench.models.two_stage.refiners.config import RefinerConfig, RefinerSettings
from ontal_bench.models.two_stage.refiners.method import RefinerMethod
from ontal_bench.models.two_stage.refiners.neighbours import CANDIDATES
from ontal_bench.models.two_stage.refiners.refiner import Graph, Heads, Outputs, Refiner, extend, range_max

SEGMENTS = 3  # the left extension, the proposal and the right extension
PROPOSAL = 1


class GraphSettings(RefinerSettings):
    graph_width: PositiveInt
    graph_dropout: Share
    children: Annotated[int, Field(ge=1, le=CANDIDATES)]


class PGcnConfig(RefinerConfig):
    model: GraphSettings


def segment_steps(intervals: Array, num_steps: int) -> tuple[Indices, Indices]:
    """The first and the stop step of each segment, (intervals, SEGMENTS). Each has at least one step."""
    extended = extend(intervals, num_steps)
    edges = np.column_stack([extended[:, 0], intervals, extended[:, 1]]).round().astype(np.int64)
    firsts = edges[:, :-1].clip(max=num_steps - 1)
    return firsts, np.maximum(edges[:, 1:], firsts + 1)


def graph_linear(inputs: int, outputs: int) -> nn.Linear:
    """The released layers scale their first weights by the width of the output, not of the input."""
    layer = nn.Linear(inputs, outputs)
    for parameter in layer.parameters():
        nn.init.uniform_(parameter, -(outputs**-0.5), outputs**-0.5)
    return layer


class GraphNetwork(nn.Module):
    """Two layers of (x_i + mean_j max(0, cos_ij) x_j) W + b, over the children j of each node i."""

    def __init__(self, width: int, settings: GraphSettings) -> None:
        super().__init__()
        self.first = graph_linear(width, settings.graph_width)
        self.dropout = nn.Dropout(settings.graph_dropout)
        self.second = graph_linear(settings.graph_width, width)

    def forward(self, nodes: Tensor, graph: Graph) -> Tensor:
        """Each root's output and its input side by side, (roots, 2 width), for nodes (proposals, width)."""
        directions = F.normalize(nodes, dim=1)
        cosines = (directions[:, None] * take_rows(directions, graph.children)).sum(2)
        edge_weights = F.relu(cosines)[..., None]  # both layers use those of the input

        def add_children(values: Tensor) -> Tensor:
            return values + (edge_weights * take_rows(values, graph.children)).mean(1)

        # The sum commutes with W, so it is taken where the values are narrow.
        hidden = add_children(F.linear(nodes, self.first.weight)) + self.first.bias
        hidden = add_children(self.dropout(F.relu(hidden)))
        return torch.cat([self.second(take_rows(hidden, graph.roots)), take_rows(nodes, graph.roots)], dim=1)


class GraphRefiner(Refiner):
    def __init__(self, width: int, num_classes: int, settings: GraphSettings) -> None:
        """`width` is that of one pooled segment."""
        super().__init__()
        self.inner_graph = GraphNetwork(width, settings)
        self.extended_graph = GraphNetwork(SEGMENTS * width, settings)
        self.heads = Heads(2 * width, 2 * SEGMENTS * width, num_classes, settings.class_dropout)

    def pool(self, features: Tensor, intervals: Array) -> Tensor:
        """Each segment's maximum, (proposals, SEGMENTS, width)."""
        return range_max(features, *segment_steps(intervals, len(features)))

    def forward(self, pooled: Tensor, graph: Graph) -> Outputs:
        return self.relate(pooled[:, PROPOSAL], pooled.flatten(1), graph)

    def relate(self, inner: Tensor, extended: Tensor, graph: Graph) -> Outputs:
        return self.heads(self.inner_graph(inner, graph), self.extended_graph(extended, graph))


class PGcn(RefinerMethod):
    Config: ClassVar[type[PGcnConfig]] = PGcnConfig
    config: PGcnConfig

    def build_refiner(self, feature_width: int) -> Refiner:
        return GraphRefiner(feature_width, self.task.num_classes, self.config.model)

    @property
    def children_per_node(self) -> int:
        return self.config.model.children
