"""G-TAD's network. Nodes are (batch, nodes, width)."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ontal_bench.models.offline.layers import Convolution
from ontal_bench.models.two_stage.common import take_rows
from ontal_bench.models.two_stage.g_tad.alignment import AlignedLinear
from ontal_bench.models.two_stage.g_tad.config import GTadSettings

REGRESSION, CLASSIFICATION = range(2)  # the map's two outputs


def nearest_nodes(nodes: Tensor, count: int) -> Tensor:
    """The features of each node's nearest nodes in its window, itself among them, (batch, nodes, count, width)."""
    batch, length, _ = nodes.shape
    points = nodes.detach().float()
    nearest = torch.cdist(points, points).topk(count, largest=False).indices
    window_firsts = length * torch.arange(batch, device=nodes.device)
    return take_rows(nodes.flatten(0, 1), nearest + window_firsts[:, None, None])


class GCNeXt(nn.Module):
    """Adds what a node gets from its neighbours in time, and from its neighbours in feature space."""

    def __init__(self, settings: GTadSettings) -> None:
        super().__init__()
        self.neighbours = settings.neighbours
        self.temporal = self._branch(settings.width, 3, settings)
        self.semantic = self._branch(2 * settings.width, 1, settings)

    @staticmethod
    def _branch(inputs: int, kernel: int, settings: GTadSettings) -> nn.Module:
        width = settings.branch_width
        return nn.Sequential(
            nn.Linear(inputs, width),
            nn.ReLU(),
            Convolution(width, width, kernel, groups=settings.branch_groups, bias=True),
            nn.ReLU(),
            nn.Linear(width, settings.width),
        )

    def forward(self, nodes: Tensor) -> Tensor:
        neighbours = nearest_nodes(nodes, self.neighbours)
        edges = torch.cat([neighbours, nodes[:, :, None].expand_as(neighbours)], dim=3)
        messages = self.semantic(edges.flatten(1, 2)).view_as(neighbours)
        return F.relu(nodes + self.temporal(nodes) + messages.amax(2))


class GTadNetwork(nn.Module):
    def __init__(self, feature_width: int, settings: GTadSettings) -> None:
        super().__init__()
        self.settings = settings
        width, map_width = settings.width, settings.map_width
        groups = math.gcd(settings.input_groups, feature_width)
        self.stem = Convolution(feature_width, width, 3, groups=groups, bias=True)
        self.first_block = GCNeXt(settings)
        self.second_block = GCNeXt(settings)
        self.start_head = nn.Sequential(GCNeXt(settings), nn.Linear(width, 1))
        self.end_head = nn.Sequential(GCNeXt(settings), nn.Linear(width, 1))
        self.align = AlignedLinear(2 * width, settings.aligned_width, settings.max_length_nodes, settings.bins)
        # The map head. Its 1 x 1 convolutions are linear layers on each cell.
        self.map_input = nn.Sequential(nn.ReLU(), nn.Linear(settings.aligned_width, map_width), nn.ReLU())
        self.map_convolutions = nn.Sequential(
            nn.Conv2d(map_width, map_width, 3, padding=1),
            nn.ReLU(),
            nn.Conv2d(map_width, map_width, 3, padding=1),
            nn.ReLU(),
        )
        self.map_output = nn.Linear(map_width, 2)

    def encode(self, windows: Tensor) -> Tensor:
        """Windows of features, (batch, steps, feature width), as nodes after the first block."""
        averaged = F.adaptive_avg_pool1d(windows.transpose(1, 2), self.settings.nodes).transpose(1, 2)
        return self.first_block(F.relu(self.stem(averaged.contiguous())))

    def boundary_logits(self, nodes: Tensor) -> tuple[Tensor, Tensor]:
        """Of a start and of an end at each node, (batch, nodes). They serve only the training."""
        return self.start_head(nodes)[..., 0], self.end_head(nodes)[..., 0]

    def map_logits(self, nodes: Tensor) -> Tensor:
        """(batch, cells, [REGRESSION, CLASSIFICATION]), with the cells in the order of `cell_intervals`."""
        nodes = self.second_block(nodes)
        semantic_context = nearest_nodes(nodes, self.settings.neighbours).mean(2)
        cells = self.align(torch.cat([nodes, semantic_context], dim=2))  # (batch, starts, lengths, width)
        image = self.map_input(cells).permute(0, 3, 1, 2)
        cells = self.map_convolutions(image).permute(0, 2, 3, 1)
        return self.map_output(cells).flatten(1, 2).float()
