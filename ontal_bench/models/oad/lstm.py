"""CAG-QIL's first stage: one LSTM for the classes and a separate one for actionness."""

from typing import Any, Literal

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
from ontal_bench.models.oad.frame_model import FrameModel, FrameObjective, Graph, Scorer, softmax_scores


class LstmShape(Settings):
    kind: Literal["lstm-pair"]
    width: PositiveInt
    dropout: Fraction
    chunk_steps: PositiveInt
    gap_steps: NonNegativeInt = 0  # actionness is labelled off for this long between back-to-back actions


class LstmClassifier(nn.Module):
    def __init__(self, feature_width: int, shape: LstmShape, outputs: int) -> None:
        super().__init__()
        self.embed = nn.Sequential(Linear(feature_width, shape.width), nn.ReLU(), nn.Dropout(shape.dropout))
        self.lstm = nn.LSTM(shape.width, shape.width, batch_first=True)
        self.head = nn.Sequential(nn.Dropout(shape.dropout), Linear(shape.width, outputs))

    def forward(self, features: Tensor, state: Any = None) -> tuple[Tensor, Any]:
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


class LstmScorer:
    def __init__(self, model: LstmPair) -> None:
        self.model, self.class_state, self.action_state = model, None, None

    def __call__(self, features: Tensor) -> Tensor:
        class_logits, self.class_state = self.model.classes(features[None], self.class_state)
        action_logits, self.action_state = self.model.actionness(features[None], self.action_state)
        return torch.cat([softmax_scores(class_logits[0])[:, :-1], softmax_scores(action_logits[0])[:, -1:]], dim=1)


class LstmObjective(FrameObjective):
    def __init__(self, model: LstmPair, data: TrainingSet, batch_size: int) -> None:
        super().__init__(model, data, batch_size)
        self.spaced_labels = StepLabels(data, model.task.num_classes, model.shape.gap_steps)

    def forward(self, update: int, rng: np.random.Generator) -> dict[str, Tensor]:
        videos, steps = self.data.draw_clips(self.batch_size, self.model.shape.chunk_steps, rng)
        features, inside = self.data.read_augmented(videos, steps, rng), self.data.inside(videos[:, None], steps)
        background = self.spaced_labels(videos, steps)[..., -1:]
        targets = {"classes": self.labels(videos, steps), "actionness": torch.cat([1 - background, background], -1)}
        return {
            name: masked_mean(
                soft_cross_entropy(getattr(self.model, name)(features)[0], target), self.data.tensor(inside)
            )
            for name, target in targets.items()
        }
