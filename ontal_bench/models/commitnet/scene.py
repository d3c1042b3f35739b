"""Which classes a video holds, judged from a fading mean of all that it has shown.

The classifier is linear and trained on its own. Given to the detector as an input, the same memory does not help: with
it the detector recognises its training videos.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional as F

from ontal_bench.methods.interface import Deferred, Task
from ontal_bench.methods.parts.layers import at_least_float32
from ontal_bench.methods.parts.linear import Linear
from ontal_bench.methods.training_set import Indices, TrainingSet

FADE_STEPS = 500  # over this many, a step's weight in the mean falls by a factor of e
MAX_STEPS_AT_ONCE = 16 * FADE_STEPS  # keeps the factors in `_faded_sums` far from overflowing
PAST_SAMPLES = 64  # in training, these stand for all earlier steps


class SceneClassifier(nn.Module):
    """Its state is (classes + 1,): the weighted sum of the steps' logits, and then that of their weights."""

    def __init__(self, task: Task) -> None:
        super().__init__()
        self.linear = Linear(task.feature_width, task.num_classes)
        nn.init.zeros_(self.linear.weight)

    def empty_state(self) -> Tensor:
        return at_least_float32(self.linear.bias.new_zeros(self.linear.out_features + 1))

    def forward(self, features: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """features: (steps, width). Returns each class's probability over the likeliest one's, and the next state."""
        entries = F.pad(at_least_float32(self.linear(features)), (0, 1), value=1)  # (steps, classes + 1)
        logits = []
        for part in entries.split(MAX_STEPS_AT_ONCE):
            sums = _faded_sums(part, before=state)
            logits.append(sums[:, :-1] / sums[:, -1:])
            state = sums[-1]
        log_probabilities = F.logsigmoid(torch.cat(logits))
        return (log_probabilities - log_probabilities.amax(-1, keepdim=True)).exp(), state


def _faded_sums(entries: Tensor, before: Tensor) -> Tensor:
    """sums[t] = sums[t - 1] / e^(1 / FADE_STEPS) + entries[t], for all steps at once: (steps, width)."""
    steps = torch.arange(1, len(entries) + 1, device=entries.device, dtype=entries.dtype)
    factors = (steps / FADE_STEPS).exp()[:, None]
    return (before + (entries * factors).cumsum(0)) / factors


class SceneObjective:
    """At the end of an instance, name every class of its video. If all videos hold all classes, none is lowered."""

    def __init__(self, classifier: SceneClassifier, data: TrainingSet, batch_size: int) -> None:
        self.classifier = classifier
        self.data = data
        self.batch_size = batch_size
        labels = data.instances[..., 2]  # (videos, most instances), padded with NaN
        self.instance_counts = np.isfinite(labels).sum(1)
        classes = np.arange(classifier.linear.out_features)
        self.holds_class = np.array([np.isin(classes, own) for own in labels], np.float32)  # (videos, classes)

    def __call__(self, update: int, rng: np.random.Generator) -> Deferred:
        data = self.data
        videos = data.own_share(rng.choice(np.flatnonzero(self.instance_counts), self.batch_size))
        ends = data.instances[videos, rng.integers(self.instance_counts[videos]), 1]
        steps = sample_past(ends.clip(0, data.lengths[videos]), rng)
        scenes = data.read(videos[:, None], steps).mean(1)  # (batch, width)
        return Deferred(self.losses, [scenes, data.tensor(self.holds_class[videos])])

    def losses(self, scenes: Tensor, holds_class: Tensor) -> dict[str, Tensor]:
        logits = at_least_float32(self.classifier.linear(scenes))
        return {"classes": F.binary_cross_entropy_with_logits(logits, holds_class, reduction="sum") / len(scenes)}


def sample_past(positions: NDArray[np.float64], rng: np.random.Generator) -> Indices:
    """Steps before each of `positions`, drawn by their weights in the fading mean: (positions, PAST_SAMPLES)."""
    filled_share = 1 - np.exp(-positions[:, None] / FADE_STEPS)
    quantiles = (np.arange(PAST_SAMPLES) + rng.random((len(positions), PAST_SAMPLES))) / PAST_SAMPLES
    ages = -FADE_STEPS * np.log1p(-filled_share * quantiles)
    return (positions[:, None] - ages).astype(np.int64)
