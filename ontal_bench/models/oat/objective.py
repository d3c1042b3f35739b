"""OAT's training: anchors matched to instances by overlap, with cross-entropy and L1."""

import numpy as np
from numpy.typing import NDArray
from torch import Tensor, nn

from ontal_bench.methods.interface import Deferred
from ontal_bench.methods.parts.losses import masked_mean, soft_cross_entropy
from ontal_bench.methods.training_set import Indices, TrainingSet
from ontal_bench.models.oat.config import OatConfig
from ontal_bench.models.oat.network import AnchorOutputs, OatNetwork

MATCH_IOU = 0.5


def anchor_targets(
    instances: NDArray[np.float64], steps: Indices, anchor_steps: Indices, num_classes: int
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Multi-hot classes, (batch, anchors, classes + 1), and offsets, (batch, anchors, 2).

    instances: (batch, any, 3), padded with NaN. An anchor of length a covers [t - a, t].
    """
    start, end = (instances[:, None, :, side] - steps[:, None, None] for side in (0, 1))  # (batch, 1, instances)
    length = anchor_steps[:, None]
    iou = (np.minimum(end, 0) - np.maximum(start, -length)) / (np.maximum(end, 0) - np.minimum(start, -length)).clip(1)
    inside_longer = (length == length.max()) & (start < -length) & (end > 0)
    around_shorter = (length == length.min()) & (start > -length) & (end < 0)
    sample, anchor, instance = ((iou >= MATCH_IOU) | inside_longer | around_shorter).nonzero()

    classes = np.zeros((len(steps), len(anchor_steps), num_classes + 1))
    classes[sample, anchor, instances[sample, instance, 2].astype(int)] = 1
    classes[..., -1] = ~classes.any(-1)
    offsets = np.zeros((*classes.shape[:2], 2))  # of several matches, the one that starts last is kept
    start, end, length = start[sample, 0, instance], end[sample, 0, instance], anchor_steps[anchor]
    offsets[sample, anchor] = np.column_stack([end / length, np.log((end - start).clip(1) / length)])
    return classes, offsets


class AnchorObjective(nn.Module):
    def __init__(self, network: OatNetwork, config: OatConfig, data: TrainingSet) -> None:
        super().__init__()
        self.network, self.config, self.data = network, config, data

    def forward(self, update: int, rng: np.random.Generator) -> Deferred:
        videos, steps = self.data.draw(self.config.training.batch_size, rng, self.config.loss.tail_steps)
        features = self.data.read_augmented(videos, steps[:, None] + np.arange(1 - self.network.span_steps, 1), rng)
        return Deferred(self.losses, [features, *self.targets(videos, steps)])

    def targets(self, videos: Indices, steps: Indices) -> list[Tensor]:
        anchor_steps, num_classes = np.array(self.config.model.anchor_steps), self.network.task.num_classes
        return list(
            map(self.data.tensor, anchor_targets(self.data.instances[videos], steps, anchor_steps, num_classes))
        )

    def losses(self, features: Tensor, classes: Tensor, offsets: Tensor, *more: Tensor) -> dict[str, Tensor]:
        outputs = self.network(self.network.projection(features))
        offset_l1 = masked_mean((outputs.offsets - offsets).abs().mean(-1), mask=1 - classes[..., -1])
        return self.class_terms(outputs, classes, *more) | {"offset": offset_l1}

    def class_terms(self, outputs: AnchorOutputs, classes: Tensor, *more: Tensor) -> dict[str, Tensor]:
        return {"class": self.config.loss.class_weight * soft_cross_entropy(outputs.class_logits, classes).mean()}
