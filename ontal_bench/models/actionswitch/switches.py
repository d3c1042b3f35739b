"""The state network: it labels each step with switch 1 + 2 * switch 2."""

import numpy as np
import torch
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from ontal_bench.methods.interface import Deferred, Stage
from ontal_bench.methods.parts.layers import at_least_float32, two_layer_head
from ontal_bench.methods.parts.linear import Linear
from ontal_bench.methods.parts.losses import masked_mean
from ontal_bench.methods.parts.step_labels import step_ranges
from ontal_bench.methods.settings import Optimization, Settings
from ontal_bench.methods.training_set import Indices, TrainingSet

STATES = 4
EPOCH_CROPS = 16_384


class SwitchShape(Settings):
    width: PositiveInt
    layers: PositiveInt
    mixer_width: PositiveInt
    mixer_blocks: PositiveInt
    crop_steps: PositiveInt  # in training
    conservativeness: NonNegativeFloat
    gap_steps: NonNegativeInt = 0  # the switch is labelled off for this long between back-to-back actions


class NormalizedGru(nn.Module):
    """A GRU whose input and previous state each pass through a LayerNorm."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.input_norm, self.state_norm, self.cell = nn.LayerNorm(width), nn.LayerNorm(width), nn.GRUCell(width, width)

    def forward(self, inputs: Tensor, state: Tensor) -> Tensor:
        states = []
        for step in self.input_norm(inputs).unbind(1):
            states.append(state := self.cell(step, self.state_norm(state)))
        return torch.stack(states, dim=1)


class MixerBlock(nn.Module):
    def __init__(self, tokens: int, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width, elementwise_affine=False)
        self.across_tokens = two_layer_head(tokens, 4 * tokens, tokens, nn.GELU)
        self.across_channels = two_layer_head(width, 4 * width, width, nn.GELU)

    def forward(self, tokens: Tensor) -> Tensor:
        tokens = tokens + self.across_tokens(self.norm(tokens).mT).mT
        return tokens + self.across_channels(self.norm(tokens))


class SwitchNetwork(nn.Module):
    def __init__(self, shape: SwitchShape, feature_width: int) -> None:
        super().__init__()
        self.shape = shape
        self.embed = nn.Sequential(Linear(feature_width, shape.width), nn.LayerNorm(shape.width), nn.GELU())
        self.layers = nn.ModuleList(NormalizedGru(shape.width) for _ in range(shape.layers))
        self.to_token = Linear(shape.width, shape.mixer_width)
        blocks = (MixerBlock(shape.layers, shape.mixer_width) for _ in range(shape.mixer_blocks))
        self.mixer = nn.Sequential(*blocks, nn.LayerNorm(shape.mixer_width))
        self.head = Linear(shape.mixer_width, STATES)

    def forward(self, features: Tensor, hidden: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Logits, (batch, steps, 4), and the state to go on from, (batch, layers, width)."""
        outputs = [self.embed(features)]
        if hidden is None:
            hidden = outputs[0].new_zeros(len(features), len(self.layers), self.shape.width)
        for layer, state in zip(self.layers, hidden.unbind(1), strict=True):
            outputs.append(layer(outputs[-1], state))
        stacked = torch.stack(outputs[1:], dim=2)  # each layer's output is one token
        return at_least_float32(self.head(self.mixer(self.to_token(stacked)).mean(2))), stacked[:, -1].clone()


def switch_states(ranges: list[tuple[int, int, int]], num_steps: int) -> Indices:
    """An instance takes switch 1 if that was off at the step before, else switch 2. A third is left out."""
    states, stops = np.zeros(num_steps, np.int64), [-1, -1]
    for first, stop, _ in ranges:
        if (switch := next((index for index in (0, 1) if stops[index] < first), None)) is not None:
            states[first:stop] += 2**switch
            stops[switch] = stop
    return states


def conservativeness(logits: Tensor) -> Tensor:
    """Wherever the predicted state changes, the cross-entropy of staying in the previous one."""
    predicted = logits.argmax(-1)
    staying = -logits[:, 1:].log_softmax(-1).gather(-1, predicted[:, :-1, None])[..., 0]
    return masked_mean(staying, predicted[:, 1:] != predicted[:, :-1])


def switch_stage(network: SwitchNetwork, optimization: Optimization, data: TrainingSet) -> Stage:
    shape = network.shape
    states = [switch_states(step_ranges(video.instances, shape.gap_steps), video.num_steps) for video in data.videos]
    table = np.concatenate([*states, [0]])

    def draw(update: int, rng: np.random.Generator) -> Deferred:
        videos, steps = data.draw_clips(optimization.batch_size, shape.crop_steps, rng)
        labels = data.tensor(table[data.rows(videos[:, None], steps)])
        return Deferred(losses, [data.read_augmented(videos, steps, rng), labels])

    def losses(features: Tensor, labels: Tensor) -> dict[str, Tensor]:
        logits, _ = network(features)
        return {
            "state": F.cross_entropy(logits.flatten(0, 1), labels.flatten()),
            "conservativeness": shape.conservativeness * conservativeness(logits),
        }

    return Stage("switches", network, optimization, EPOCH_CROPS, draw)
