"""What the frame models have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ontal_bench.methods.interface import Deferred, Task
from ontal_bench.methods.parts.step_labels import StepLabels
from ontal_bench.methods.training_set import TrainingSet

# Takes the next features of one video, (steps, width). Returns (steps, classes + 2): the probability of each
# class, that of background, and last the actionness.
Scorer = Callable[[Tensor], Tensor]
Graph = Callable[[Callable[..., Tensor]], Callable[..., Tensor]]  # see `Method.graphed`


class FrameModel(nn.Module, ABC):
    steps_per_sample = 1  # labelled steps in a training sample, which sets the length of an epoch

    def __init__(self, shape: Any, task: Task) -> None:
        super().__init__()
        self.shape, self.task = shape, task

    @abstractmethod
    def objective(self, data: TrainingSet, batch_size: int) -> "FrameObjective": ...

    @abstractmethod
    def open_scorer(self, graphed: Graph) -> Scorer: ...

    def zero_feature(self) -> Tensor:
        return next(self.parameters()).new_zeros(self.task.feature_width)


class FrameObjective(nn.Module, ABC):
    def __init__(self, model: FrameModel, data: TrainingSet, batch_size: int) -> None:
        super().__init__()
        self.model: Any = model
        self.data, self.batch_size = data, batch_size
        self.labels = StepLabels(data, model.task.num_classes)

    @abstractmethod
    def forward(self, update: int, rng: np.random.Generator) -> dict[str, Tensor] | Deferred: ...


def softmax_scores(logits: Tensor) -> Tensor:
    """A scorer's output for a softmax over the classes and background."""
    probabilities = logits.softmax(-1, dtype=torch.promote_types(logits.dtype, torch.float32))
    return torch.cat([probabilities, 1 - probabilities[..., -1:]], dim=-1)
