"""SimOn: Tang, Park, Kim and Sohn, "SimOn: A Simple Framework for Online Temporal Action Localization", 2022.

The newest feature attends to the few before it, each paired with the model's own output at that step.
"""

from typing import Literal, NamedTuple

import numpy as np
import torch
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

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
        layer = LayerShape(width, shape.heads, shape.feedforward_width, shape.dropout, nn.ReLU)
        self.projection = Linear(task.feature_width, width)
        self.start_token = nn.Parameter(torch.randn(1, 1, width))
        self.positions = AddPositions(shape.past_steps + 1, width, shape.dropout)
        self.embed_output = Linear(task.num_classes + 1, width)
        self.fuse = Linear(2 * width, width)
        self.decoder = Decoder(layer, shape.layers)
        self.head = Linear(width, task.num_classes)  # a sigmoid for each class, and no background
        xavier_initialize(self)

    def forward(self, tokens: Tensor, past_outputs: Tensor) -> Tensor:
        """Logits of the newest step, (batch, classes).

        tokens: (batch, n + 1, width) from `projection`, where n is `past_steps`, or less at the start
        past_outputs: (batch, n, classes + 1) from `feedback`
        """
        batch, num_past, num_outputs = past_outputs.shape
        if num_past < self.shape.past_steps:
            # The start is marked by a learned token, whose output is an even guess.
            start = self.start_token.expand(batch, -1, -1) * self.shape.width**0.5
            tokens = torch.cat([start, tokens], dim=1)
            past_outputs = F.pad(past_outputs, (0, 0, 1, 0), value=1 / num_outputs)

        tokens = self.positions(tokens)
        past = torch.cat([tokens[:, :-1], self.embed_output(past_outputs)], dim=-1)
        memory = self.fuse(past)
        newest = self.decoder.read(tokens[:, -1:], memory)
        return at_least_float32(self.head(newest)[:, 0])

    def step(self, tokens: Tensor, past_outputs: Tensor) -> Tensor:
        """`forward` and `feedback` as one function, which a GPU runs as one graph."""
        return feedback(self(tokens, past_outputs))

    def objective(self, data: TrainingSet, batch_size: int) -> FrameObjective:
        return SimonObjective(self, data, batch_size)

    def open_scorer(self, graphed: Graph) -> Scorer:
        return SimonScorer(self, graphed)


def feedback(logits: Tensor) -> Tensor:
    """Probabilities as the model reads them back, (batch, 1, classes + 1). Background is always 0."""
    probabilities = logits.detach().sigmoid()
    return F.pad(probabilities, (0, 1))[:, None]


class Clips(NamedTuple):
    videos: Indices  # (batch,)
    steps: Indices  # (batch, clip_steps)
    features: Tensor  # (batch, clip_steps, feature width)


class SimonObjective(FrameObjective):
    """Focal loss on a batch of clips that advances one step per update. True labels are never fed back."""

    clip_seed: Tensor  # a resumed run draws the same clips again from it
    outputs: Tensor  # the model's latest, (batch, past_steps, classes + 1)

    def __init__(self, model: Simon, data: TrainingSet, batch_size: int) -> None:
        super().__init__(model, data, batch_size)
        own_batch_size = len(data.own_share(np.arange(batch_size)))
        outputs = torch.zeros(own_batch_size, model.shape.past_steps, model.task.num_classes + 1, device=data.device)
        self.register_buffer("clip_seed", torch.tensor(0))
        self.register_buffer("outputs", outputs)
        self._clips: Clips | None = None

    def forward(self, update: int, rng: np.random.Generator) -> Deferred:
        shape = self.model.shape
        position = update % shape.clip_steps
        if position == 0:
            self.clip_seed.fill_(int(rng.integers(2**63)))
        if position == 0 or self._clips is None:
            self._clips = self._draw_clips()
        clips = self._clips

        oldest = max(0, position - shape.past_steps)
        features = clips.features[:, oldest : position + 1]
        steps = clips.steps[:, position]
        class_labels = self.labels(clips.videos, steps[:, None])[:, 0, :-1]
        inside = self.data.tensor(self.data.inside(clips.videos, steps))
        return Deferred(self.losses, [features, class_labels, inside])

    def losses(self, features: Tensor, labels: Tensor, inside: Tensor) -> dict[str, Tensor]:
        shape = self.model.shape
        num_past = features.shape[1] - 1
        past_outputs = self.outputs[:, shape.past_steps - num_past :].clone()  # the buffer is overwritten below
        logits = self.model(self.model.projection(features), past_outputs)
        self.outputs.copy_(torch.cat([self.outputs[:, 1:], feedback(logits)], dim=1))

        per_class = sigmoid_focal(logits, labels, shape.focal_alpha, shape.focal_gamma)
        return {"class": masked_mean(per_class.sum(-1), inside)}

    def _draw_clips(self) -> Clips:
        rng = np.random.default_rng(int(self.clip_seed))
        videos, steps = self.data.draw_clips(self.batch_size, self.model.shape.clip_steps, rng)
        return Clips(videos, steps, self.data.read_augmented(videos, steps, rng))


class SimonScorer:
    """Keeps the latest tokens and outputs. Each step needs the last one's output, so steps cannot be batched."""

    def __init__(self, model: Simon, graphed: Graph) -> None:
        self.model = model
        self.step = graphed(model.step)
        zero = model.zero_feature()
        self.tokens = zero.new_zeros(1, 0, model.shape.width)
        self.outputs = zero.new_zeros(1, 0, model.task.num_classes + 1)

    def __call__(self, features: Tensor) -> Tensor:
        tokens = self.model.projection(features)[:, None, None]
        outputs = torch.cat([self._push(token) for token in tokens])
        classes = outputs[:, 0, :-1]
        actionness = classes.amax(1, keepdim=True)
        return torch.cat([classes, 1 - actionness, actionness], dim=1)

    def _push(self, token: Tensor) -> Tensor:
        """The output, (1, 1, classes + 1), of one more token, (1, 1, width)."""
        past_steps = self.model.shape.past_steps
        self.tokens = torch.cat([self.tokens[:, -past_steps:], token], dim=1)
        output = self.step(self.tokens, self.outputs).clone()  # a graph overwrites its last result
        self.outputs = torch.cat([self.outputs, output.to(token.dtype)], dim=1)[:, -past_steps:]
        return output
