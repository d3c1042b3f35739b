"""The state network. At each step it says which of the two switches are on."""

import torch
from torch import Tensor, nn

from ontal_bench.methods.parts.layers import at_least_float32, two_layer_head
from ontal_bench.methods.parts.linear import Linear
from ontal_bench.models.actionswitch.config import SwitchShape

# The switches that are on in each state. Switch i adds 2**i to the state.
SWITCHES_ON: tuple[list[int], ...] = ([], [0], [1], [0, 1])
MIXER_EXPANSION = 4


class NormalizedGru(nn.Module):
    """A GRU whose input and previous state each pass through a LayerNorm."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.input_norm = nn.LayerNorm(width)
        self.state_norm = nn.LayerNorm(width)
        self.cell = nn.GRUCell(width, width)

    def forward(self, inputs: Tensor, hidden: Tensor) -> Tensor:
        """The hidden state after each of `inputs`, (batch, steps, width), starting from `hidden`, (batch, width)."""
        outputs = []
        for step_input in self.input_norm(inputs).unbind(1):
            hidden = self.cell(step_input, self.state_norm(hidden))
            outputs.append(hidden)
        return torch.stack(outputs, dim=1)


class MixerBlock(nn.Module):
    """A block of MLP-Mixer (Tolstikhin et al. 2021)."""

    def __init__(self, tokens: int, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width, elementwise_affine=False)
        self.across_tokens = two_layer_head(tokens, MIXER_EXPANSION * tokens, tokens, nn.GELU)
        self.across_channels = two_layer_head(width, MIXER_EXPANSION * width, width, nn.GELU)

    def forward(self, tokens: Tensor) -> Tensor:
        """(..., tokens, width) to the same shape."""
        tokens = tokens + self.across_tokens(self.norm(tokens).mT).mT
        return tokens + self.across_channels(self.norm(tokens))


class SwitchNetwork(nn.Module):
    """A stack of GRUs. At each step, every GRU's output is one token of a mixer, whose mean is classified."""

    def __init__(self, shape: SwitchShape, feature_width: int) -> None:
        super().__init__()
        self.shape = shape
        self.embed = nn.Sequential(Linear(feature_width, shape.width), nn.LayerNorm(shape.width), nn.GELU())
        self.layers = nn.ModuleList(NormalizedGru(shape.width) for _ in range(shape.layers))
        self.to_token = Linear(shape.width, shape.mixer_width)
        blocks = [MixerBlock(shape.layers, shape.mixer_width) for _ in range(shape.mixer_blocks)]
        self.mixer = nn.Sequential(*blocks, nn.LayerNorm(shape.mixer_width))
        self.head = Linear(shape.mixer_width, len(SWITCHES_ON))

    def forward(self, features: Tensor, hidden: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Logits of the states, (batch, steps, 4), and the hidden state to go on from, (batch, layers, width).

        features: (batch, steps, feature width)
        hidden: None at the start of a video or crop
        """
        sequence = self.embed(features)
        if hidden is None:
            hidden = sequence.new_zeros(len(features), len(self.layers), self.shape.width)

        layer_outputs = []
        for layer, layer_hidden in zip(self.layers, hidden.unbind(1), strict=True):
            sequence = layer(sequence, layer_hidden)
            layer_outputs.append(sequence)
        stacked = torch.stack(layer_outputs, dim=2)  # (batch, steps, layers, width)

        mixed = self.mixer(self.to_token(stacked))
        logits = at_least_float32(self.head(mixed.mean(2)))
        next_hidden = stacked[:, -1].clone()  # a view would keep all the steps in memory
        return logits, next_hidden
