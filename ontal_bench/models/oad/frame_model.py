"""What the frame models have in common. A frame model gives every step a probability for each class."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from ontal_bench.methods.interface import Deferred, Task
from ontal_bench.methods.parts.step_labels import StepLabels
from ontal_bench.methods.training_set import TrainingSet

# A scorer holds the history of one video. It takes the next features, (steps, feature width), and returns their
# scores, (steps, classes + 2), which have these columns:
Scorer = Callable[[Tensor], Tensor]
CLASSES = slice(None, -2)
CLASSES_AND_BACKGROUND = slice(None, -1)
ACTIONNESS = -1  # the probability that any action is on

Graph = Callable[[Callable[..., Tensor]], Callable[..., Tensor]]  # see `Method.graphed`


class FrameModel(nn.Module, ABC):
    """Holds the weights. `shape` is the `model` section of the config."""

    steps_per_sample = 1  # an epoch has one training sample for this many steps

    def __init__(self, shape: Any, task: Task) -> None:
        super().__init__()
        self.shape = shape
        self.task = task

    @abstractmethod
    def objective(self, data: TrainingSet, batch_size: int) -> "FrameObjective":
        """What trains this model on `data`."""

    @abstractmethod
    def open_scorer(self, graphed: Graph) -> Scorer:
        """Start a video."""

    def zero_feature(self) -> Tensor:
        """What stands for a step before a video's start, (feature width,)."""
        return next(self.parameters()).new_zeros(self.task.feature_width)


class FrameObjective(nn.Module, ABC):
    """Draws batches and computes their loss. It is a module so that its buffers are restored when a run resumes."""

    def __init__(self, model: FrameModel, data: TrainingSet, batch_size: int) -> None:
        super().__init__()
        self.model: Any = model
        self.data = data
        self.batch_size = batch_size
        self.labels = StepLabels(data, model.task.num_classes)

    @abstractmethod
    def forward(self, update: int, rng: np.random.Generator) -> dict[str, Tensor] | Deferred:
        """The weighted loss terms of one update."""


def ambiguous_rows(data: TrainingSet) -> NDArray[np.bool_]:
    """Whether each of `data.rows` lies in a span marked Ambiguous. Spans are rounded to steps as instances are."""
    is_ambiguous = np.zeros(data.num_steps + 1, bool)
    for index, video in enumerate(data.videos):
        spans = video.ambiguous.round().clip(0, video.num_steps).astype(np.int64)
        for first, stop in spans:
            is_ambiguous[data.rows(index, np.arange(first, stop))] = True
    return is_ambiguous


def softmax_scores(logits: Tensor) -> Tensor:
    """A scorer's output, (..., classes + 2), from logits, (..., classes + 1), that have background last."""
    probabilities = logits.softmax(-1, dtype=torch.promote_types(logits.dtype, torch.float32))
    actionness = 1 - probabilities[..., -1:]
    return torch.cat([probabilities, actionness], dim=-1)
