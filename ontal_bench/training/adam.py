"""Adam and AdamW, on torch's fused kernel.

`torch.optim.Adam` runs the same kernel. But it imports torch's compiler, which takes most of a second, and for a small
model its checks in each step take longer than the kernel does.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.optim.adam import adam

EPSILON = 1e-8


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
    def step(self) -> None:
        """Move the weights that have a gradient. The others do not decay either."""
        for group in self.param_groups:
            weights = [weight for weight in group["params"] if weight.grad is not None]
            moments = [self.moments[weight] for weight in weights]
            adam(
                params=weights,
                grads=[weight.grad for weight in weights],
                exp_avgs=[each.mean for each in moments],
                exp_avg_sqs=[each.mean_square for each in moments],
                max_exp_avg_sqs=[],
                state_steps=[each.steps for each in moments],
                fused=True,
                decoupled_weight_decay=self.decoupled_decay,
                amsgrad=False,
                beta1=self.betas[0],
                beta2=self.betas[1],
                lr=group["lr"],
                weight_decay=group["weight_decay"],
                eps=EPSILON,
                maximize=False,
            )

    def state(self) -> list[Tensor]:
        """All that resuming needs."""
        return [tensor for moments in self.moments.values() for tensor in moments]

    def load_state(self, state: list[Tensor]) -> None:
        """The tensors may come from another device."""
        for own, saved in zip(self.state(), state, strict=True):
            own.copy_(saved)
