"""HAT: Reza et al., "HAT: History-Augmented Anchor Transformer for Online Temporal Action Localization", ECCV 2024.

It is OAT with a compressed history that the anchors also read, and an adaptive focal loss.
"""

from typing import Any

import numpy as np
import torch
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor, nn

from ontal_bench.methods.interface import Deferred, Stage, Task
from ontal_bench.methods.parts.layers import AddPositions, at_least_float32, two_layer_head
from ontal_bench.methods.parts.linear import Linear
from ontal_bench.methods.parts.step_labels import StepLabels
from ontal_bench.methods.parts.transformer import Decoder
from ontal_bench.methods.training_set import Indices, TrainingSet
from ontal_bench.models.oat import Oat
from ontal_bench.models.oat.config import OatConfig, OatLoss, OatModel
from ontal_bench.models.oat.network import AnchorOutputs, OatNetwork, new_queries
from ontal_bench.models.oat.objective import AnchorObjective


class HatModel(OatModel):
    history_steps: PositiveInt  # Lh, before the window
    history_queries: PositiveInt
    compression_layers: PositiveInt
    refinement_layers: PositiveInt
    fusion_layers: PositiveInt


class HatLoss(OatLoss):
    auxiliary_weight: NonNegativeFloat = 0.2
    base_focus: NonNegativeFloat = 0.025
    adaptive_focus: NonNegativeFloat = 0.05
    history_learning_rate_scale: NonNegativeFloat


class HatConfig(OatConfig):
    model: HatModel
    loss: HatLoss


class History(nn.Module):
    def __init__(self, shape: HatModel, network: OatNetwork) -> None:
        super().__init__()
        self.positions = AddPositions(shape.history_steps, shape.width, shape.dropout)
        self.queries = new_queries(shape.history_queries, shape)
        self.compression = Decoder(network.decoder_layer, shape.compression_layers)
        self.refinement = Decoder(network.decoder_layer, shape.refinement_layers)
        self.skip_dropout, self.norm = nn.Dropout(shape.dropout / 3), nn.LayerNorm(shape.width)
        flat_width = shape.history_queries * (shape.width // 4)
        self.auxiliary_head = nn.Sequential(  # anticipates the window's classes from the history alone
            Linear(shape.width, shape.width // 4),
            nn.ReLU(),
            nn.Flatten(),
            two_layer_head(flat_width, max(1, flat_width // 4), network.task.num_classes + 1),
        )

    def forward(self, history: Tensor, encoded: Tensor) -> tuple[Tensor, Tensor | None]:
        compressed = self.compression.read(self.queries, self.positions(history))
        refined = self.norm(self.refinement.read(compressed, encoded) + self.skip_dropout(compressed))
        return refined, at_least_float32(self.auxiliary_head(compressed)) if self.training else None


class HatNetwork(OatNetwork):
    def __init__(self, shape: HatModel, task: Task) -> None:
        super().__init__(shape, task)
        self.history_steps, self.span_steps = shape.history_steps, shape.history_steps + shape.window_steps
        self.history = History(shape, self)
        self.fusion = Decoder(self.decoder_layer, shape.fusion_layers)
        self.skip_dropout, self.fusion_norm = nn.Dropout(shape.dropout / 3), nn.LayerNorm(shape.width)

    def forward(self, windows: Tensor) -> AnchorOutputs:
        encoded = self.encoder(self.positions(windows[:, self.history_steps :]))
        anchors = self.decoder.read(self.queries, encoded)
        history, auxiliary_logits = self.history(windows[:, : self.history_steps], encoded)
        anchors = self.fusion_norm(self.fusion.read(anchors, history) + self.skip_dropout(anchors))
        return self.heads(anchors)._replace(auxiliary_logits=auxiliary_logits)


class AdaptiveFocalLoss(nn.Module):
    """A class is focused on more, the less of its gradient has come from its own samples this epoch."""

    gradient_sums: Tensor  # (2, classes): from positive samples, and from negative ones

    def __init__(self, num_classes: int, settings: HatLoss, device: torch.device) -> None:
        super().__init__()
        self.settings = settings
        self.register_buffer("gradient_sums", torch.zeros(2, num_classes, device=device))

    def forward(self, logits: Tensor, multi_hot: Tensor) -> Tensor:
        logits, multi_hot = logits.flatten(0, -2), multi_hot.flatten(0, -2)
        positive, negative = self.gradient_sums
        ratio = (positive / (negative + 1e-10)).clamp(0, 1)
        scaled = (ratio - ratio.min()) / (ratio.max() - ratio.min()).clamp(min=1e-10)
        balance = torch.where(self.gradient_sums.any(), (scaled - ratio.mean()).sigmoid(), 1)
        focus = self.settings.base_focus + self.settings.adaptive_focus * nn.functional.pad(1 - balance, (0, 1))

        def accumulate(gradient: Tensor) -> None:
            self.gradient_sums += (gradient.abs() * torch.stack([multi_hot, 1 - multi_hot])).sum(1)[:, :-1]

        if logits.requires_grad:
            logits.register_hook(accumulate)
        log_probability = logits.log_softmax(-1)
        focal = (1 - log_probability.exp()).clamp(min=1e-6) ** focus * -log_probability
        return ((multi_hot * focal).sum(-1) / multi_hot.sum(-1)).mean()


class HatObjective(AnchorObjective):
    config: Any

    def __init__(self, network: OatNetwork, config: HatConfig, data: TrainingSet) -> None:
        super().__init__(network, config, data)
        self.labels = StepLabels(data, network.task.num_classes)
        self.anchor_loss = AdaptiveFocalLoss(network.task.num_classes, config.loss, data.device)
        self.auxiliary_loss = AdaptiveFocalLoss(network.task.num_classes, config.loss, data.device)

    def forward(self, update: int, rng: np.random.Generator) -> Deferred:
        if update % self.config.training.updates_per_epoch(self.data.num_steps) == 0:
            self.anchor_loss.gradient_sums.zero_()
            self.auxiliary_loss.gradient_sums.zero_()
        return super().forward(update, rng)

    def targets(self, videos: Indices, steps: Indices) -> list[Tensor]:
        present = self.labels(videos, steps[:, None] - np.arange(max(self.config.model.anchor_steps))).amax(1)
        present[:, -1] = 1 - present[:, :-1].amax(1)
        return [*super().targets(videos, steps), present]

    def class_terms(self, outputs: AnchorOutputs, classes: Tensor, *more: Tensor) -> dict[str, Tensor]:
        [present] = more
        return {
            "class": self.config.loss.class_weight * self.anchor_loss(outputs.class_logits, classes),
            "auxiliary": self.config.loss.auxiliary_weight * self.auxiliary_loss(outputs.auxiliary_logits, present),
        }


class Hat(Oat):
    Config = HatConfig
    Network = HatNetwork
    network: HatNetwork

    def detector_stage(self, data: TrainingSet) -> Stage:
        objective = HatObjective(self.network, self.config, data)
        slower: dict[nn.Module, float] = {self.network.history: self.config.loss.history_learning_rate_scale}
        return Stage("detector", objective, self.config.training, data.num_steps, objective, slower)
