"""CAG-QIL's first stage: one LSTM for the classes and a separate one for actionness. `agent.py` has the second."""

from typing import Literal

import numpy as np
import torch
from pydantic import NonNegativeInt, PositiveInt
from torch import Tensor, nn

from ontal_bench.methods.interface import Task
from ontal_bench.methods.parts.linear import Linear
from ontal_bench.methods.parts.losses import masked_mean, soft_cross_entropy
from ontal_bench.methods.parts.step_labels import StepLabels
from ontal_bench.methods.settings import Fraction, Settings
from ontal_bench.methods.training_set import TrainingSet
from ontal_bench.models.oad.frame_model import (
    ACTIONNESS,
    CLASSES_AND_BACKGROUND,
    FrameModel,
    FrameObjective,
    Graph,
    Scorer,
    softmax_scores,
)

LstmState = tuple[Tensor, Tensor] | None  # the hidden and cell states; None at a video's start


class LstmShape(Settings):
    kind: Literal["lstm-pair"]
    width: PositiveInt
    dropout: Fraction
    chunk_steps: PositiveInt  # in training
    gap_steps: NonNegativeInt = 0  # actionness is labelled off for this long between back-to-back actions


class LstmClassifier(nn.Module):
    def __init__(self, feature_width: int, shape: LstmShape, outputs: int) -> None:
        super().__init__()
        self.embed = nn.Sequential(Linear(feature_width, shape.width), nn.ReLU(), nn.Dropout(shape.dropout))
        self.lstm = nn.LSTM(shape.width, shape.width, batch_first=True)
        self.head = nn.Sequential(nn.Dropout(shape.dropout), Linear(shape.width, outputs))

    def forward(self, features: Tensor, state: LstmState = None) -> tuple[Tensor, LstmState]:
        """Logits, (batch, steps, outputs), of features, (batch, steps, feature width), and the state to go on from."""
        hidden, state = self.lstm(self.embed(features), state)
        return self.head(hidden), state


class LstmPair(FrameModel):
    def __init__(self, shape: LstmShape, task: Task) -> None:
        super().__init__(shape, task)
        self.steps_per_sample = shape.chunk_steps
        self.classes = LstmClassifier(task.feature_width, shape, task.num_classes + 1)
        self.actionness = LstmClassifier(task.feature_width, shape, 2)  # action, background

    def objective(self, data: TrainingSet, batch_size: int) -> FrameObjective:
        return LstmObjective(self, data, batch_size)

    def open_scorer(self, graphed: Graph) -> Scorer:
        return LstmScorer(self)


class LstmObjective(FrameObjective):
    """Cross-entropy at every step of a chunk, which both LSTMs start from the zero state."""

    def __init__(self, model: LstmPair, data: TrainingSet, batch_size: int) -> None:
        super().__init__(model, data, batch_size)
        self.spaced_labels = StepLabels(data, model.task.num_classes, model.shape.gap_steps)

    def forward(self, update: int, rng: np.random.Generator) -> dict[str, Tensor]:
        data = self.data
        videos, steps = data.draw_clips(self.batch_size, self.model.shape.chunk_steps, rng)
        features = data.read_augmented(videos, steps, rng)
        inside = data.tensor(data.inside(videos[:, None], steps))

        class_labels = self.labels(videos, steps)
        background = self.spaced_labels(videos, steps)[..., -1:]
        action_labels = torch.cat([1 - background, background], dim=-1)

        class_logits, _ = self.model.classes(features)
        action_logits, _ = self.model.actionness(features)
        return {
            "classes": masked_mean(soft_cross_entropy(class_logits, class_labels), inside),
            "actionness": masked_mean(soft_cross_entropy(action_logits, action_labels), inside),
        }


class LstmScorer:
    """Carries both states through the whole video."""

    def __init__(self, model: LstmPair) -> None:
        self.model = model
        self.class_state: LstmState = None
        self.action_state: LstmState = None

    def __call__(self, features: Tensor) -> Tensor:
        class_logits, self.class_state = self.model.classes(features[None], self.class_state)
        action_logits, self.action_state = self.model.actionness(features[None], self.action_state)
        classes = softmax_scores(class_logits[0])[:, CLASSES_AND_BACKGROUND]
        actionness = softmax_scores(action_logits[0])[:, ACTIONNESS]
        return torch.column_stack([classes, actionness])
