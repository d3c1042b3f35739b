"""Adam and AdamW, on torch's fused kernel.

`torch.optim.Adam` runs the same kernel. But it imports torch's compiler, which takes most of a second, and for a small
model its checks in each step take longer than the kernel does.
"""

from typing import Any, NamedTuple, cast

import torch
from torch import Tensor
from torch.nn.utils import clip_grads_with_norm_, get_total_norm
from torch.optim.adam import adam

EPSILON = 1e-8
NORM_EPSILON = 1e-6  # as in torch's own clipping


class Moments(NamedTuple):
    """What Adam remembers about one weight."""

    mean: Tensor  # of its gradient
    mean_square: Tensor
    steps: Tensor  # a scalar: the updates in which it had a gradient


class Adam:
    """Each of `param_groups` holds "params", "lr" and "weight_decay", as in torch's optimisers."""

    def __init__(self, param_groups: list[dict[str, Any]], betas: tuple[float, float], decoupled_decay: bool) -> None:
        """`decoupled_decay` makes it AdamW."""
        self.param_groups = param_groups
        self.betas = betas
        self.decoupled_decay = decoupled_decay
        self.moments: dict[Tensor, Moments] = {}
        for group in param_groups:
            for weight in group["params"]:
                steps = torch.zeros((), dtype=torch.float32, device=weight.device)
                self.moments[weight] = Moments(torch.zeros_like(weight), torch.zeros_like(weight), steps)

    @torch.no_grad()
    def step(self, clip_norm: float | None = None) -> None:
        """Move the weights that have a gradient. The others do not decay either.

        Gradients whose joint norm exceeds `clip_norm` are first scaled down to it.
        """
        divisor = None if clip_norm is None else self._clip(clip_norm)
        for group in self.param_groups:
            weights = [weight for weight in group["params"] if weight.grad is not None]
            self._move(weights, group, divisor)

    def _move(self, weights: list[Tensor], group: dict[str, Any], divisor: Tensor | None) -> None:
        """One step for some weights of a group. Their gradients are still to be divided by `divisor`."""
        moments = [self.moments[weight] for weight in weights]
        adam(
            params=weights,
            grads=[cast(Tensor, weight.grad) for weight in weights],
            exp_avgs=[each.mean for each in moments],
            exp_avg_sqs=[each.mean_square for each in moments],
            max_exp_avg_sqs=[],
            state_steps=[each.steps for each in moments],
            fused=True,
            grad_scale=divisor,
            decoupled_weight_decay=self.decoupled_decay,
            amsgrad=False,
            beta1=self.betas[0],
            beta2=self.betas[1],
            lr=group["lr"],
            weight_decay=group["weight_decay"],
            eps=EPSILON,
            maximize=False,
        )

    def _clip(self, clip_norm: float) -> Tensor | None:
        """Clip the gradients, or return the divisor by which the kernel does so. That saves a CPU a call for each."""
        weights = list(self.moments)
        norm = get_total_norm([weight.grad for weight in weights if weight.grad is not None], foreach=True)
        if norm.is_cuda or norm.dtype is not torch.float32:
            clip_grads_with_norm_(weights, clip_norm, norm, foreach=True)
            return None
        return ((norm + NORM_EPSILON) / clip_norm).clamp(min=1)

    def state(self) -> list[Tensor]:
        """All that resuming needs."""
        return [tensor for moments in self.moments.values() for tensor in moments]

    def load_state(self, state: list[Tensor]) -> None:
        """The tensors may come from another device."""
        for own, saved in zip(self.state(), state, strict=True):
            own.copy_(saved)
