"""HAT's training: OAT's targets, an auxiliary target for the history, and the adaptive focal loss on both."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ontal_bench.methods.interface import Deferred
from ontal_bench.methods.parts.step_labels import StepLabels
from ontal_bench.methods.training_set import Indices, TrainingSet
from ontal_bench.models.hat.config import HatConfig, HatLoss
from ontal_bench.models.oat.network import AnchorOutputs, OatNetwork
from ontal_bench.models.oat.objective import AnchorObjective, offset_loss


class AdaptiveFocalLoss(nn.Module):
    """A class is focused on more, the less of its gradient has come from its own samples this epoch."""

    gradient_sums: Tensor  # (2, classes): from positive samples, and from negative ones

    def __init__(self, num_classes: int, settings: HatLoss, device: torch.device) -> None:
        super().__init__()
        self.settings = settings
        self.register_buffer("gradient_sums", torch.zeros(2, num_classes, device=device))

    def forward(self, logits: Tensor, multi_hot: Tensor) -> Tensor:
        """The mean loss. Both arguments are (..., classes + 1), and the labels of a sample share one unit of weight."""
        logits = logits.flatten(0, -2)
        multi_hot = multi_hot.flatten(0, -2)
        if logits.requires_grad:
            logits.register_hook(partial(self._add_gradient, multi_hot))

        log_probability = logits.log_softmax(-1)
        # The floor keeps the gradient finite when a prediction is certain, since the exponents are below 1.
        doubt = (1 - log_probability.exp()).clamp(min=1e-6)
        focal = doubt ** self.exponents() * -log_probability
        return ((multi_hot * focal).sum(-1) / multi_hot.sum(-1)).mean()

    def exponents(self) -> Tensor:
        """The focal exponent of each class, (classes + 1,). That of the background is never raised."""
        positive, negative = self.gradient_sums
        ratio = (positive / (negative + 1e-10)).clamp(0, 1)
        spread = (ratio.max() - ratio.min()).clamp(min=1e-10)  # the released code divides by zero on equal ratios
        scaled = (ratio - ratio.min()) / spread
        balance = (scaled - ratio.mean()).sigmoid()  # as released, the mean is that of the unscaled ratios
        balance = torch.where(self.gradient_sums.any(), balance, 1)  # an epoch starts with all classes in balance
        neglect = F.pad(1 - balance, (0, 1))
        return self.settings.base_focus + self.settings.adaptive_focus * neglect

    def _add_gradient(self, multi_hot: Tensor, gradient: Tensor) -> None:
        """Called in the backward pass. Both arguments are (samples, classes + 1)."""
        masks = torch.stack([multi_hot, 1 - multi_hot])
        sums = (gradient.abs() * masks).sum(1)
        self.gradient_sums += sums[:, :-1]


class HatObjective(AnchorObjective):
    config: HatConfig

    def __init__(self, network: OatNetwork, config: HatConfig, data: TrainingSet) -> None:
        super().__init__(network, config, data)
        num_classes = network.task.num_classes
        self.labels = StepLabels(data, num_classes)
        self.anchor_loss = AdaptiveFocalLoss(num_classes, config.loss, data.device)
        self.auxiliary_loss = AdaptiveFocalLoss(num_classes, config.loss, data.device)

    def forward(self, update: int, rng: np.random.Generator) -> Deferred:
        starts_epoch = update % self.config.training.updates_per_epoch(self.data.num_steps) == 0
        if starts_epoch:
            self.anchor_loss.gradient_sums.zero_()
            self.auxiliary_loss.gradient_sums.zero_()
        return super().forward(update, rng)

    def targets(self, videos: Indices, steps: Indices) -> list[Tensor]:
        """OAT's, then the classes that are present under the longest anchor, (batch, classes + 1)."""
        covered_steps = steps[:, None] - np.arange(max(self.config.model.anchor_steps))
        present = self.labels(videos, covered_steps).amax(1)
        present[:, -1] = 1 - present[:, :-1].amax(1)  # background only if no action is present
        return [*super().targets(videos, steps), present]

    def terms(self, outputs: AnchorOutputs, targets: Sequence[Tensor]) -> dict[str, Tensor]:
        classes, offsets, present = targets
        settings = self.config.loss
        return {
            "class": settings.class_weight * self.anchor_loss(outputs.class_logits, classes),
            "auxiliary": settings.auxiliary_weight * self.auxiliary_loss(outputs.auxiliary_logits, present),
            "offset": offset_loss(outputs, classes, offsets),
        }
