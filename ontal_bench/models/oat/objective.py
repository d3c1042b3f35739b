"""OAT's training: anchors matched to instances by overlap, with cross-entropy and L1."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from torch import Tensor, nn

from ontal_bench.methods.interface import Deferred
from ontal_bench.methods.parts.losses import masked_mean, soft_cross_entropy
from ontal_bench.methods.training_set import Indices, TrainingSet
from ontal_bench.models.oat.config import OatConfig
from ontal_bench.models.oat.network import AnchorOutputs, OatNetwork
from ontal_bench.overlap import signed_iou

MATCH_IOU = 0.5


def match_anchors(starts: NDArray[np.float64], ends: NDArray[np.float64], anchor_steps: Indices) -> NDArray[np.bool_]:
    """Which anchors answer for which instances, (batch, anchors, instances).

    starts, ends: (batch, instances), counted from the newest step. An anchor of length a covers [-a, 0].
    """
    starts = starts[:, None]
    ends = ends[:, None]
    lengths = anchor_steps[:, None]
    overlapping = signed_iou(starts, ends, -lengths, 0, min_union=1) >= MATCH_IOU
    # Without these two rules, an instance much longer or shorter than all anchors would never be learned.
    longest_lies_inside = (lengths == lengths.max()) & (starts < -lengths) & (ends > 0)
    shortest_lies_around = (lengths == lengths.min()) & (starts > -lengths) & (ends < 0)
    return overlapping | longest_lies_inside | shortest_lies_around


def anchor_targets(
    instances: NDArray[np.float64], steps: Indices, anchor_steps: Indices, num_classes: int
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Multi-hot classes, (batch, anchors, classes + 1), and offsets, (batch, anchors, 2), as in `AnchorOutputs`.

    instances: (batch, any, [start, end, label]), sorted by start and padded with NaN
    steps: (batch,), the newest step of each window
    """
    starts = instances[..., 0] - steps[:, None]
    ends = instances[..., 1] - steps[:, None]
    sample, anchor, instance = match_anchors(starts, ends, anchor_steps).nonzero()  # each (matches,)

    classes = np.zeros((len(steps), len(anchor_steps), num_classes + 1))
    labels = instances[sample, instance, 2].astype(int)
    classes[sample, anchor, labels] = 1
    classes[..., -1] = ~classes.any(-1)  # an anchor without a match is background

    # An anchor with several matches is written several times, so the instance that starts last stays.
    offsets = np.zeros((len(steps), len(anchor_steps), 2))
    lengths = (ends - starts)[sample, instance].clip(min=1)
    offsets[sample, anchor, 0] = ends[sample, instance] / anchor_steps[anchor]
    offsets[sample, anchor, 1] = np.log(lengths / anchor_steps[anchor])
    return classes, offsets


def offset_loss(outputs: AnchorOutputs, classes: Tensor, offsets: Tensor) -> Tensor:
    """The mean L1 error of the anchors that match an instance."""
    errors = (outputs.offsets - offsets).abs().mean(-1)  # (batch, anchors)
    is_matched = 1 - classes[..., -1]
    return masked_mean(errors, is_matched)


class AnchorObjective(nn.Module):
    """The loss terms of one update. Every step of every training video ends one window."""

    def __init__(self, network: OatNetwork, config: OatConfig, data: TrainingSet) -> None:
        super().__init__()
        self.network = network
        self.config = config
        self.data = data

    def forward(self, update: int, rng: np.random.Generator) -> Deferred:
        videos, newest_steps = self.data.draw(self.config.training.batch_size, rng, self.config.loss.tail_steps)
        window_steps = newest_steps[:, None] + np.arange(1 - self.network.span_steps, 1)
        features = self.data.read_augmented(videos, window_steps, rng)
        return Deferred(self.losses, [features, *self.targets(videos, newest_steps)])

    def targets(self, videos: Indices, steps: Indices) -> list[Tensor]:
        """The `anchor_targets` of the windows that end at `steps`, (batch,), of `videos`, (batch,)."""
        anchor_steps = np.array(self.config.model.anchor_steps)
        instances = self.data.instances[videos]
        classes, offsets = anchor_targets(instances, steps, anchor_steps, self.network.task.num_classes)
        return [self.data.tensor(classes), self.data.tensor(offsets)]

    def losses(self, features: Tensor, *targets: Tensor) -> dict[str, Tensor]:
        """features: (batch, span_steps, feature width)."""
        outputs = self.network(self.network.projection(features))
        return self.terms(outputs, targets)

    def terms(self, outputs: AnchorOutputs, targets: Sequence[Tensor]) -> dict[str, Tensor]:
        classes, offsets = targets
        cross_entropy = soft_cross_entropy(outputs.class_logits, classes).mean()
        return {
            "class": self.config.loss.class_weight * cross_entropy,
            "offset": offset_loss(outputs, classes, offsets),
        }
