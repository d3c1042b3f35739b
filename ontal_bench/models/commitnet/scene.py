"""A memory of the scene: a fading mean of what the video has shown, far beyond the reach of the convolutions."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional as F

from ontal_bench.methods.parts.layers import at_least_float32
from ontal_bench.methods.parts.linear import Linear

FADE_STEPS = 500  # over this many, a step's weight in the memory falls by a factor of e
MAX_STEPS_AT_ONCE = 16 * FADE_STEPS  # keeps the factors in `_faded_sums` far from overflowing
PAST_SAMPLES = 48  # stand for all that came before a training clip


class SceneMemory(nn.Module):
    """Its state is (batch, 1, width + 1): the weighted sum of the steps' embeddings, and then that of their weights."""

    def __init__(self, feature_width: int, width: int) -> None:
        super().__init__()
        self.embedding = Linear(feature_width, width)
        self.norm = nn.LayerNorm(width)

    def forward(self, features: Tensor, sums: Tensor) -> tuple[Tensor, Tensor]:
        """(batch, steps, feature width) -> the scene at each step, (batch, steps, width), and the next `sums`."""
        scenes = []
        for entries in self._entries(features).split(MAX_STEPS_AT_ONCE, dim=1):
            sums = _faded_sums(entries, before=sums[:, -1:])
            scenes.append(sums[..., :-1] / sums[..., -1:])
        scene = torch.cat(scenes, dim=1).to(self.norm.weight.dtype)
        return self.norm(scene), sums[:, -1:]

    def estimate_sums(self, past_features: Tensor, past_weights: Tensor) -> Tensor:
        """The state before a training clip, from `sample_past`: (clips, PAST_SAMPLES, feature width) and (clips, 1)."""
        return past_weights[..., None] * self._entries(past_features).mean(1, keepdim=True)

    def _entries(self, features: Tensor) -> Tensor:
        embeddings = at_least_float32(self.embedding(features).relu())
        return F.pad(embeddings, (0, 1), value=1)


def _faded_sums(entries: Tensor, before: Tensor) -> Tensor:
    """sums[t] = sums[t - 1] / e^(1 / FADE_STEPS) + entries[t], for all steps at once: (batch, steps, width)."""
    steps = torch.arange(1, entries.shape[1] + 1, device=entries.device, dtype=entries.dtype)
    factors = (steps / FADE_STEPS).exp()[:, None]
    return (before + (entries * factors).cumsum(1)) / factors


def sample_past(firsts: NDArray[np.float64], rng: np.random.Generator) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """Steps before clips that begin at `firsts`, (clips, 1), each as likely as its weight in the memory is large.

    Returns the steps, (clips, PAST_SAMPLES), and the total weight of the past, (clips, 1).
    """
    filled_share = 1 - np.exp(-firsts / FADE_STEPS)
    quantiles = (np.arange(PAST_SAMPLES) + rng.random((len(firsts), PAST_SAMPLES))) / PAST_SAMPLES
    ages = -FADE_STEPS * np.log1p(-filled_share * quantiles)
    return (firsts - ages).astype(np.int64), FADE_STEPS * filled_share
