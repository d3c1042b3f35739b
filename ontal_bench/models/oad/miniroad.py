"""MiniROAD: An, Kang, Han, Yang and Kim, "MiniROAD: Minimal RNN Framework for Online Action Detection", ICCV 2023.

One GRU. It is trained only on the last step of each window, where its state is as settled as it is in a stream.
"""

from typing import Literal

import numpy as np
from pydantic import PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from ontal_bench.methods.interface import Task
from ontal_bench.methods.parts.linear import Linear
from ontal_bench.methods.parts.losses import masked_mean, soft_cross_entropy
from ontal_bench.methods.settings import Fraction, Settings
from ontal_bench.methods.training_set import TrainingSet
from ontal_bench.models.oad.frame_model import (
    FrameModel,
    FrameObjective,
    Graph,
    Scorer,
    ambiguous_rows,
    softmax_scores,
)

STEPS_PER_WINDOW = 4  # a released epoch has a window for every fourth step


class MiniRoadShape(Settings):
    kind: Literal["miniroad"]
    embedding_width: PositiveInt
    width: PositiveInt  # of the GRU
    dropout: Fraction
    window_steps: PositiveInt  # in training


class MiniRoad(FrameModel):
    steps_per_sample = STEPS_PER_WINDOW

    def __init__(self, shape: MiniRoadShape, task: Task) -> None:
        super().__init__(shape, task)
        self.embed = nn.Sequential(
            Linear(task.feature_width, shape.embedding_width),
            nn.LayerNorm(shape.embedding_width),
            nn.ReLU(),
            nn.Dropout(shape.dropout),
        )
        self.gru = nn.GRU(shape.embedding_width, shape.width, batch_first=True)
        self.head = nn.Sequential(nn.ReLU(), Linear(shape.width, task.num_classes + 1))

    def forward(self, features: Tensor, state: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Logits, (batch, steps, classes + 1), and the state to go on from, (1, batch, width).

        features: (batch, steps, feature width)
        state: None at the start of a video or window
        """
        hidden, next_state = self.gru(self.embed(features), state)
        return self.head(hidden), next_state

    def objective(self, data: TrainingSet, batch_size: int) -> FrameObjective:
        return MiniRoadObjective(self, data, batch_size)

    def open_scorer(self, graphed: Graph) -> Scorer:
        return MiniRoadScorer(self)


class MiniRoadObjective(FrameObjective):
    """The paper's non-uniform loss: cross-entropy at a window's last step, with the gradient through all its steps."""

    def __init__(self, model: MiniRoad, data: TrainingSet, batch_size: int) -> None:
        super().__init__(model, data, batch_size)
        self.is_ambiguous = ambiguous_rows(data)

    def forward(self, update: int, rng: np.random.Generator) -> dict[str, Tensor]:
        data = self.data
        videos, last_steps = data.draw(self.batch_size, rng)
        steps = last_steps[:, None] + np.arange(1 - self.model.shape.window_steps, 1)
        logits, _ = self.model(data.read_augmented(videos, steps, rng))

        # The released loss scales labels to a Euclidean length of 1, so two at once weigh 0.707 each.
        labels = self.labels(videos, last_steps[:, None])[:, 0]
        losses = soft_cross_entropy(logits[:, -1], F.normalize(labels, dim=-1), normalize=False)

        # The release has an output for Ambiguous. We have none, and such a step is not background either.
        has_loss = ~self.is_ambiguous[data.rows(videos, last_steps)]
        return {"class": masked_mean(losses, data.tensor(has_loss))}


class MiniRoadScorer:
    """Carries the state through the whole video."""

    def __init__(self, model: MiniRoad) -> None:
        self.model = model
        self.state: Tensor | None = None

    def __call__(self, features: Tensor) -> Tensor:
        logits, self.state = self.model(features[None], self.state)
        return softmax_scores(logits[0])
