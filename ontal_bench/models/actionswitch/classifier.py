"""The classifier of finished intervals. It says background for one that fits no instance well."""

from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional as F

from ontal_bench.methods.interface import Task
from ontal_bench.methods.parts.attention import LayerShape
from ontal_bench.methods.parts.layers import at_least_float32
from ontal_bench.methods.parts.transformer import Encoder
from ontal_bench.methods.training_set import Indices
from ontal_bench.models.actionswitch.config import ClassifierSettings

KERNEL_STEPS = 5
TanhGelu = partial(nn.GELU, approximate="tanh")


class IntervalClassifier(nn.Module):
    """Reads `input_steps` samples of an interval. A sample that falls between two steps is a blend of both."""

    def __init__(self, shape: ClassifierSettings, task: Task) -> None:
        super().__init__()
        self.shape = shape
        self.background = task.num_classes  # the last output
        width = shape.width
        self.convolutions = nn.Sequential(
            nn.Conv1d(task.feature_width, width, KERNEL_STEPS, padding=KERNEL_STEPS // 2),
            TanhGelu(),
            nn.Conv1d(width, width, KERNEL_STEPS, padding=KERNEL_STEPS // 2),
            TanhGelu(),
        )
        self.encoder = Encoder(LayerShape(width, shape.heads, shape.feedforward_width, shape.dropout), shape.layers)
        self.encoder.norm = nn.Identity()  # the released stack has no final LayerNorm
        self.head = nn.Sequential(nn.Linear(width, width), TanhGelu(), nn.Linear(width, task.num_classes + 1))

    def sample_steps(self, lengths: Indices) -> tuple[Indices, NDArray[np.float64]]:
        """Where to read intervals of `lengths` steps, (batch,), counted from their first steps.

        Returns the step before and the step after each sample, interleaved, (batch, 2 * input_steps), and the weight
        of the one after, (batch, input_steps). A short interval is not stretched: its last step repeats.
        """
        count = self.shape.input_steps
        covered_steps = np.maximum(lengths, count)
        if self.shape.sample_ends:
            positions = np.linspace(0, covered_steps - 1, count, axis=1)
        else:
            part_steps = covered_steps[:, None] / count
            positions = (np.arange(count) + 0.5) * part_steps - 0.5
        positions = positions.clip(0, lengths[:, None] - 1)
        neighbours = np.stack([np.floor(positions), np.ceil(positions)], axis=-1)
        return neighbours.reshape(len(lengths), -1).astype(np.int64), positions % 1

    def forward(self, neighbours: Tensor, later_weights: NDArray[np.float64], lengths: Indices) -> Tensor:
        """Logits, (batch, classes + 1), with background last.

        neighbours: (batch, 2 * input_steps, feature width), the features at `sample_steps(lengths)`
        later_weights: the weights that came with those steps
        """
        is_sample = np.arange(self.shape.input_steps) < lengths[:, None]  # the rest is padding
        mask = torch.as_tensor(is_sample, device=neighbours.device)[..., None]  # (batch, input_steps, 1)
        earlier = neighbours[:, 0::2]
        later = neighbours[:, 1::2]
        samples = earlier.lerp(later, neighbours.new_tensor(later_weights[..., None])) * mask

        tokens = F.normalize(self.convolutions(samples.mT).mT, dim=-1)
        padding_bias = mask.to(tokens.dtype).log().mT[:, None]  # 0 or -inf, (batch, 1, 1, input_steps)
        tokens = self.encoder(tokens, bias=padding_bias)
        mean_token = (tokens * mask).sum(1) / mask.sum(1)
        return at_least_float32(self.head(mean_token))

    def classify(self, features: Tensor) -> Tensor:
        """The probabilities, (classes + 1,), of one interval, given its features, (steps, feature width)."""
        lengths = np.array([len(features)])
        steps, later_weights = self.sample_steps(lengths)
        neighbours = features[torch.as_tensor(steps, device=features.device)]
        return self(neighbours, later_weights, lengths)[0].softmax(-1)
