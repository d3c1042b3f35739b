"""G-TAD's targets and losses."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ontal_bench.methods.parts.losses import masked_mean
from ontal_bench.methods.training_set import TrainingSet
from ontal_bench.models.two_stage.common import Array, balanced_cross_entropy, best_iou, instances_between
from ontal_bench.models.two_stage.g_tad.alignment import cell_intervals
from ontal_bench.models.two_stage.g_tad.config import GTadConfig, GTadLoss
from ontal_bench.models.two_stage.g_tad.network import CLASSIFICATION, REGRESSION, GTadNetwork

BOUNDARY_RADIUS_NODES = 1.5
HIGH_IOU = 0.7
LOW_IOU = 0.3
ADDED_COUNT = 10  # the released loss adds it to the numbers of positive and of negative cells


class WindowTargets(NamedTuple):
    iou: Array  # (cells,): zero for a cell that runs past the window
    starts: NDArray[np.bool_]  # (nodes,)
    ends: NDArray[np.bool_]


def window_targets(instances: Array, cells: Array, nodes: int) -> WindowTargets:
    """instances: (count, [start, end]) in nodes. The map is trained on them as the window cuts them."""
    iou = best_iou(cells, instances.clip(0, nodes)) * (cells[:, 1] <= nodes)
    centres = np.arange(nodes) + 0.5
    distances = abs(instances[..., None] - centres).min(0, initial=np.inf)  # to the nearest ([start, end], nodes)
    starts, ends = distances <= BOUNDARY_RADIUS_NODES
    return WindowTargets(iou, starts, ends)


def draw_regressed_cells(iou: Tensor) -> Tensor:
    """A mask of all cells with a high IoU, about as many with a middling one, and as many with a low one above 0."""
    high = iou > HIGH_IOU
    middling = ~high & (iou > LOW_IOU)
    low = (iou > 0) & (iou <= LOW_IOU)
    chosen = high
    luck = torch.rand_like(iou)
    for pool in (middling, low):
        chosen = chosen | (pool & (luck * pool.sum() < high.sum()))
    return chosen


def map_losses(logits: Tensor, iou: Tensor, fits: Tensor, settings: GTadLoss) -> dict[str, Tensor]:
    """logits: (batch, cells, 2); iou: (batch, cells); fits: (cells,), which of them lie inside the window."""
    squared_errors = (logits[..., REGRESSION].sigmoid() - iou) ** 2
    classification = balanced_cross_entropy(logits[..., CLASSIFICATION], iou > settings.positive_iou, fits, ADDED_COUNT)
    return {
        "regression": 0.5 * masked_mean(squared_errors, draw_regressed_cells(iou)),
        "classification": settings.classification_weight * classification,
    }


class GTadObjective:
    def __init__(self, network: GTadNetwork, config: GTadConfig, data: TrainingSet) -> None:
        self.network = network
        self.config = config
        self.data = data
        self.cells = cell_intervals(config.model.nodes, config.model.max_length_nodes)
        self.fits = data.tensor(self.cells[:, 1] <= config.model.nodes)

    def __call__(self, update: int, rng: np.random.Generator) -> dict[str, Tensor]:
        data, model = self.data, self.config.model
        videos, steps = data.draw_clips(self.config.training.batch_size, model.window_steps, rng)
        targets = []
        for video, first in zip(videos, steps[:, 0], strict=True):
            instances = instances_between(data, video, first, first + model.window_steps)
            targets.append(window_targets(instances[:, :2] / model.steps_per_node, self.cells, model.nodes))
        iou, starts, ends = (data.tensor(np.stack(parts)) for parts in zip(*targets, strict=True))

        nodes = self.network.encode(data.read_augmented(videos, steps, rng))
        start_logits, end_logits = self.network.boundary_logits(nodes)
        every_node = torch.ones_like(starts)
        return map_losses(self.network.map_logits(nodes), iou, self.fits, self.config.loss) | {
            "start": balanced_cross_entropy(start_logits, starts, every_node),
            "end": balanced_cross_entropy(end_logits, ends, every_node),
        }
