"""Sliding windows over a stream."""

import torch
from torch import Tensor


class SlidingWindows:
    """Keeps what is needed to give every new step the `length` steps that end with it."""

    def __init__(self, length: int, padding: Tensor) -> None:
        """`padding` has the shape of one step, and stands for each step before the start."""
        self._length = length
        self._recent = padding.expand(length - 1, *padding.shape)

    def __call__(self, steps: Tensor) -> Tensor:
        """(steps, ...) -> (steps, length, ...), oldest first. The windows are views of one tensor."""
        joined = torch.cat([self._recent, steps])
        self._recent = joined[len(steps) :]
        return joined.unfold(0, self._length, 1).movedim(-1, 1)
