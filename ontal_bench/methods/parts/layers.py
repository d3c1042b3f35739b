"""Small layers: positions, input projection and prediction heads."""

import math

import torch
from torch import Tensor, nn

from ontal_bench.errors import UserError
from ontal_bench.methods.parts.linear import Linear


def sinusoids(count: int, width: int, device: torch.device | None = None) -> Tensor:
    """Codes of positions 0 to count - 1, (count, width), with sines and cosines interleaved."""
    frequencies = torch.exp(-torch.arange(0, width, 2, device=device) * math.log(10000) / width)
    angles = torch.arange(count, device=device)[:, None] * frequencies
    return torch.stack([angles.sin(), angles.cos()], dim=-1).flatten(1)


def two_layer_head(inputs: int, hidden: int, outputs: int, activation: type[nn.Module] = nn.ReLU) -> nn.Module:
    """Linear, activation, Linear: (..., inputs) -> (..., outputs)."""
    return nn.Sequential(Linear(inputs, hidden), activation(), Linear(hidden, outputs))


def at_least_float32(tensor: Tensor) -> Tensor:
    """Outputs leave a network in float32 even if it computes in bfloat16. float64 stays as it is."""
    return tensor.to(torch.promote_types(tensor.dtype, torch.float32))


class AddPositions(nn.Module):
    """Adds sinusoidal positions from 0, then applies dropout."""

    codes: Tensor

    def __init__(self, count: int, width: int, dropout: float) -> None:
        super().__init__()
        self.register_buffer("codes", sinusoids(count, width), persistent=False)
        self.dropout = nn.Dropout(dropout)

    def forward(self, tokens: Tensor) -> Tensor:
        """(batch, at most `count`, width) -> the same."""
        return self.dropout(tokens + self.codes[: tokens.shape[1]])


class FeatureProjection(nn.Module):
    """One Linear for each part of a feature, such as RGB and flow. Parts are equal unless `rgb_width` gives two."""

    def __init__(self, feature_width: int, width: int, modalities: int, rgb_width: int | None = None) -> None:
        super().__init__()
        self.part_widths = (feature_width // modalities,) * modalities
        if rgb_width is not None and modalities == 2:
            self.part_widths = (rgb_width, feature_width - rgb_width)
        if sum(self.part_widths) != feature_width or min(self.part_widths) < 1 or width % modalities:
            raise UserError(
                f"Features of width {feature_width} and a model of width {width} cannot both be cut into "
                f"these {modalities} parts. Use --set model.modalities=1."
            )
        self.feature_width = feature_width
        self.parts = nn.ModuleList(Linear(part_width, width // modalities) for part_width in self.part_widths)

    def forward(self, features: Tensor) -> Tensor:
        """(..., feature_width) -> (..., width)."""
        pieces = features.split(self.part_widths, dim=-1)
        projected = [linear(piece) for linear, piece in zip(self.parts, pieces, strict=True)]
        return torch.cat(projected, dim=-1)
