"""Muon (Jordan et al. 2024): a matrix moves along its momentum, with all singular values made about equal.

`torch.optim.Muon` takes one matrix at a time and computes in bfloat16, which is very slow on a CPU without it. This
one takes all matrices of a shape at once, in their own precision.
"""

from collections import defaultdict
from typing import Any, cast

import torch
from torch import Tensor

from ontal_bench.training.adam import Adam

MIN_SIDE = 32  # a narrower matrix is taken for a table of codes or an output layer
MOMENTUM = 0.95
ITERATIONS = 5
POLYNOMIAL = (3.4445, -4.775, 2.0315)  # applied to the singular values, it drives them to between 0.7 and 1.2
ADAM_STEP_RMS = 0.2  # steps get the size that Adam's have, so that one learning rate serves both (Liu et al. 2025)
MIN_NORM = 1e-7


class Muon(Adam):
    """A convolution's kernel counts as a matrix with a row for each output. AdamW moves vectors and narrow matrices."""

    def _move(self, weights: list[Tensor], group: dict[str, Any], divisor: Tensor | None) -> None:
        matrices_by_shape = defaultdict(list)
        others = []
        for weight in weights:
            if weight.ndim >= 2 and min(weight.flatten(1).shape) >= MIN_SIDE:
                matrices_by_shape[weight.shape].append(weight)
            else:
                others.append(weight)
        super()._move(others, group, divisor)

        kept_share = 1 - group["lr"] * group["weight_decay"]
        for matrices in matrices_by_shape.values():
            directions = torch.stack([self._nesterov_direction(matrix, divisor) for matrix in matrices]).flatten(2)
            step_size = group["lr"] * ADAM_STEP_RMS * max(directions.shape[1:]) ** 0.5
            for matrix, step in zip(matrices, step_size * orthogonalized(directions), strict=True):
                matrix.mul_(kept_share).sub_(step.reshape_as(matrix))

    def _nesterov_direction(self, matrix: Tensor, divisor: Tensor | None) -> Tensor:
        gradient = cast(Tensor, matrix.grad)
        if divisor is not None:
            gradient = gradient / divisor
        mean = self.moments[matrix].mean
        mean.lerp_(gradient, 1 - MOMENTUM)
        return gradient.lerp(mean, MOMENTUM)


def orthogonalized(matrices: Tensor) -> Tensor:
    """Newton-Schulz iterations: (count, rows, columns) -> the same, with singular values near 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalized(matrices.mT).mT  # the Gram matrix of the shorter side is cheaper
    linear, cubic, quintic = POLYNOMIAL
    matrices = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=MIN_NORM)
    for _ in range(ITERATIONS):
        gram = matrices @ matrices.mT
        factor = torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic)
        matrices = torch.baddbmm(matrices, factor, matrices, beta=linear)
    return matrices
