"""The plainest frame model: a two-layer classifier of the newest feature alone."""

from typing import Literal

import numpy as np
from pydantic import PositiveInt
from torch import Tensor, nn

from ontal_bench.methods.interface import Task
from ontal_bench.methods.parts.linear import Linear
from ontal_bench.methods.parts.losses import soft_cross_entropy
from ontal_bench.methods.settings import Fraction, Settings
from ontal_bench.methods.training_set import TrainingSet
from ontal_bench.models.oad.frame_model import FrameModel, FrameObjective, Graph, Scorer, softmax_scores


class MlpShape(Settings):
    kind: Literal["mlp"]
    width: PositiveInt
    dropout: Fraction


class Mlp(FrameModel):
    def __init__(self, shape: MlpShape, task: Task) -> None:
        super().__init__(shape, task)
        self.layers = nn.Sequential(
            Linear(task.feature_width, shape.width),
            nn.ReLU(),
            nn.Dropout(shape.dropout),
            Linear(shape.width, task.num_classes + 1),
        )

    def forward(self, features: Tensor) -> Tensor:
        """Logits, (..., classes + 1), of features, (..., feature width)."""
        return self.layers(features)

    def objective(self, data: TrainingSet, batch_size: int) -> FrameObjective:
        return MlpObjective(self, data, batch_size)

    def open_scorer(self, graphed: Graph) -> Scorer:
        return lambda features: softmax_scores(self(features))  # there is no history to keep


class MlpObjective(FrameObjective):
    """Cross-entropy on single steps."""

    def forward(self, update: int, rng: np.random.Generator) -> dict[str, Tensor]:
        videos, steps = self.data.draw(self.batch_size, rng)
        windows = steps[:, None]  # of one step each
        logits = self.model(self.data.read_augmented(videos, windows, rng))
        return {"class": soft_cross_entropy(logits, self.labels(videos, windows)).mean()}
