"""A long video, piece by piece.

Whole, each layer's output would be fresh memory as long as the video, and far larger than the CPU's caches. In pieces,
only one level's tokens are held, and a step costs the same however many there are.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from ontal_bench.methods.parts.layers import at_least_float32

PIECE_STEPS = 4096  # even, so that a block that halves the rate keeps the same steps of a piece as of the whole
MIN_MARGINS_PER_PIECE = 4

Layer = Callable[[Tensor, Tensor], Tensor]  # from tokens, (1, steps, width), and their `inside` to tokens


class Piece(NamedTuple):
    own: slice  # the steps that it gives outputs for
    read: slice  # those, and a margin on each side as far as there is one

    def trimmed(self, outputs: Tensor, stride: int = 1) -> Tensor:
        """Of the outputs for the steps read, (1, steps / stride, width), those for its own."""
        first = (self.own.start - self.read.start) // stride
        stop = (self.own.stop - self.read.start) // stride
        return outputs[:, first:stop]


def cut(steps: range, margin_steps: int, device: torch.device) -> Iterator[Piece]:
    """Pieces in order, whose own steps are all of `steps`. A GPU is fastest with all in one."""
    piece_steps = max(PIECE_STEPS, MIN_MARGINS_PER_PIECE * margin_steps) if device.type == "cpu" else len(steps)
    for first in steps[::piece_steps]:
        stop = min(first + piece_steps, steps.stop)
        read = slice(max(first - margin_steps, steps.start), min(stop + margin_steps, steps.stop))
        yield Piece(slice(first, stop), read)


class LongTokens:
    """The tokens of one video at one level, (1, steps, width), which each layer overwrites. There is no gradient."""

    def __init__(self, features: Tensor, padded_steps: int, stem: Layer, reach_steps: int, width: int) -> None:
        """Start with what `stem` makes of the features, (steps, feature width), padded with zeros."""
        self.inside = features.new_zeros(1, padded_steps, 1)
        self.inside[:, : len(features)] = 1
        self.tokens = features.new_empty(1, padded_steps, width)
        for piece in self._cut(reach_steps):
            inside = self.inside[:, piece.read]
            inputs = features[None, piece.read]
            if inputs.shape[1] < inside.shape[1]:
                inputs = F.pad(inputs, (0, 0, 0, inside.shape[1] - inputs.shape[1]))
            self.tokens[:, piece.own] = piece.trimmed(stem(inputs, inside))

    def apply(self, layer: Layer, reach_steps: int = 0, stride: int = 1) -> None:
        """Replace the tokens by `layer`'s outputs, which depend on none more than `reach_steps` outputs away."""
        # A piece's outputs are held back until the next piece has read its margin.
        held_outputs = self.tokens[:, :0]
        held_steps = slice(0, 0)
        for piece in self._cut(reach_steps * stride):
            outputs = layer(self.tokens[:, piece.read], self.inside[:, piece.read])
            self.tokens[:, held_steps] = held_outputs
            held_outputs = piece.trimmed(outputs, stride)
            held_steps = slice(piece.own.start // stride, piece.own.stop // stride)
        self.tokens[:, held_steps] = held_outputs
        self.tokens = self.tokens[:, : held_steps.stop]
        self.inside = self.inside[:, ::stride]

    def mean(self, of_tokens: Callable[[Tensor], Tensor]) -> Tensor:
        """The mean over the whole video, without its padding, of a function of each token: (1, 1, width)."""
        video_steps = int(self.inside.count_nonzero())
        total = torch.zeros_like(self.tokens[:, :1], dtype=torch.float64)  # so that late pieces count in full
        for piece in cut(range(video_steps), 0, self.tokens.device):
            values = of_tokens(self.tokens[:, piece.own])
            total += at_least_float32(values).sum(1, keepdim=True)
        return (total / video_steps).to(self.tokens.dtype)

    def _cut(self, margin_steps: int) -> Iterator[Piece]:
        return cut(range(self.tokens.shape[1]), margin_steps, self.tokens.device)
