"""SimOn: Tang, Park, Kim and Sohn, "SimOn: A Simple Framework for Online Temporal Action Localization", 2022.

The newest feature attends to the few before it, each paired with the model's own output at that step.
"""

from typing import Literal

import numpy as np
import torch
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor, nn

from ontal_bench.methods.interface import Deferred, Task
from ontal_bench.methods.parts.attention import LayerShape
from ontal_bench.methods.parts.layers import AddPositions, at_least_float32
from ontal_bench.methods.parts.linear import Linear
from ontal_bench.methods.parts.losses import masked_mean, sigmoid_focal
from ontal_bench.methods.parts.transformer import Decoder, xavier_initialize
from ontal_bench.methods.settings import Fraction, TransformerSettings
from ontal_bench.methods.training_set import Indices, TrainingSet
from ontal_bench.models.oad.frame_model import FrameModel, FrameObjective, Graph, Scorer


class SimonShape(TransformerSettings):
    kind: Literal["simon"]
    layers: PositiveInt
    past_steps: PositiveInt
    clip_steps: PositiveInt  # in training
    focal_alpha: Fraction
    focal_gamma: NonNegativeFloat


class Simon(FrameModel):
    def __init__(self, shape: SimonShape, task: Task) -> None:
        super().__init__(shape, task)
        width = shape.width
        self.projection = Linear(task.feature_width, width)
        self.start_token = nn.Parameter(torch.randn(1, 1, width))
        self.positions = AddPositions(shape.past_steps + 1, width, shape.dropout)
        self.embed_output = Linear(task.num_classes + 1, width)
        self.fuse = Linear(2 * width, width)
        self.decoder = Decoder(
            LayerShape(width, shape.heads, shape.feedforward_width, shape.dropout, nn.ReLU), shape.layers
        )
        self.head = Linear(width, task.num_classes)
        xavier_initialize(self)

    def forward(self, tokens: Tensor, past_outputs: Tensor) -> Tensor:
        """Logits of the newest step, (batch, classes).

        tokens: (batch, n + 1, width) projected features, where n is `past_steps`, or less at the start
        past_outputs: (batch, n, classes + 1) from `feedback`
        """
        if past_outputs.shape[1] < self.shape.past_steps:
            start = self.start_token.expand(len(tokens), -1, -1) * self.shape.width**0.5
            tokens = torch.cat([start, tokens], dim=1)
            past_outputs = nn.functional.pad(past_outputs, (0, 0, 1, 0), value=1 / past_outputs.shape[2])
        tokens = self.positions(tokens)
        memory = self.fuse(torch.cat([tokens[:, :-1], self.embed_output(past_outputs)], dim=-1))
        return at_least_float32(self.head(self.decoder.read(tokens[:, -1:], memory))[:, 0])

    def step(self, tokens: Tensor, past_outputs: Tensor) -> Tensor:
        return feedback(self(tokens, past_outputs))

    def objective(self, data: TrainingSet, batch_size: int) -> FrameObjective:
        return SimonObjective(self, data, batch_size)

    def open_scorer(self, graphed: Graph) -> Scorer:
        return SimonScorer(self, graphed)


def feedback(logits: Tensor) -> Tensor:
    """Probabilities as the model reads them back, (batch, 1, classes + 1). Background is always 0."""
    return nn.functional.pad(logits.detach().sigmoid(), (0, 1))[:, None]


class SimonScorer:
    def __init__(self, model: Simon, graphed: Graph) -> None:
        self.model, self.step = model, graphed(model.step)
        self.tokens = model.start_token[:, :0].detach()
        self.outputs = self.tokens.new_zeros(1, 0, model.task.num_classes + 1)

    def __call__(self, features: Tensor) -> Tensor:
        kept, rows = self.model.shape.past_steps, []
        for token in self.model.projection(features)[:, None, None]:
            self.tokens = torch.cat([self.tokens[:, -kept:], token], dim=1)
            rows.append(self.step(self.tokens, self.outputs).clone())
            self.outputs = torch.cat([self.outputs, rows[-1].to(token.dtype)], dim=1)[:, -kept:]
        classes = torch.cat(rows)[:, 0, :-1]
        actionness = classes.amax(1, keepdim=True)
        return torch.cat([classes, 1 - actionness, actionness], dim=1)


class SimonObjective(FrameObjective):
    """A batch of clips advances one step per update. True labels are never fed back."""

    clip_seed: Tensor
    outputs: Tensor

    def __init__(self, model: Simon, data: TrainingSet, batch_size: int) -> None:
        super().__init__(model, data, batch_size)
        self.register_buffer("clip_seed", torch.tensor(0))
        shape = len(data.own_share(np.arange(batch_size))), model.shape.past_steps, model.task.num_classes + 1
        self.register_buffer("outputs", torch.zeros(shape, device=data.device))
        self._clips: tuple[Indices, Indices, Tensor] | None = None  # redrawn from the seed on resume

    def forward(self, update: int, rng: np.random.Generator) -> Deferred:
        shape, data = self.model.shape, self.data
        if (now := update % shape.clip_steps) == 0:
            self.clip_seed.fill_(int(rng.integers(2**63)))
        if now == 0 or self._clips is None:
            rng = np.random.default_rng(int(self.clip_seed))
            videos, steps = data.draw_clips(self.batch_size, shape.clip_steps, rng)
            self._clips = videos, steps, data.read_augmented(videos, steps, rng)
        videos, steps, features = self._clips
        labels, inside = self.labels(videos, steps[:, now, None]), data.tensor(data.inside(videos, steps[:, now]))
        return Deferred(self.losses, [features[:, max(0, now - shape.past_steps) : now + 1], labels[:, 0, :-1], inside])

    def losses(self, features: Tensor, labels: Tensor, inside: Tensor) -> dict[str, Tensor]:
        shape = self.model.shape
        past_outputs = self.outputs[:, shape.past_steps + 1 - features.shape[1] :].clone()
        logits = self.model(self.model.projection(features), past_outputs)
        self.outputs.copy_(torch.cat([self.outputs[:, 1:], feedback(logits)], dim=1))
        return {
            "class": masked_mean(sigmoid_focal(logits, labels, shape.focal_alpha, shape.focal_gamma).sum(-1), inside)
        }
