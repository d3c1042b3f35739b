"""One optimiser step of a stage, and the seeding that makes it repeat."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ontal_bench.methods.interface import Deferred, Stage
from ontal_bench.methods.parts.cuda_graphs import Graphed
from ontal_bench.training import processes
from ontal_bench.training.schedule import learning_rate


def seed_everything(*key: int) -> np.random.Generator:
    """Seed torch from `key`, and return a NumPy generator seeded from it too."""
    rng = np.random.default_rng(key)
    torch.default_generator.manual_seed(torch_seed := int(rng.integers(2**63)))
    if torch.cuda.is_initialized():
        torch.cuda.manual_seed_all(torch_seed)
    return rng


@contextmanager
def repeatable(device: torch.device) -> Iterator[None]:
    """Some CUDA kernels add in any order unless told not to. The CPU's kernels here never do."""
    if device.type != "cuda" or torch.are_deterministic_algorithms_enabled():
        yield
        return
    torch.use_deterministic_algorithms(True)
    torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(False)
        torch.utils.deterministic.fill_uninitialized_memory = True  # type: ignore[attr-defined]


class Updater:
    def __init__(self, stage: Stage, bfloat16: bool = False) -> None:
        self.stage, self.bfloat16, settings = stage, bfloat16, stage.optimization
        self.parameters: list[Tensor] = [weight for weight in stage.module.parameters() if weight.requires_grad]
        scales = {
            id(weight): scale for part, scale in stage.learning_rate_scales.items() for weight in part.parameters()
        }
        by_setting = defaultdict[tuple[float, float], list[Tensor]](list)
        for weight in self.parameters:
            decay = settings.weight_decay if settings.decay_vectors or weight.ndim > 1 else 0
            by_setting[scales.get(id(weight), 1), decay].append(weight)
        groups = [
            {"params": by_setting[scale, decay], "scale": scale, "weight_decay": decay}
            for scale, decay in sorted({(1, settings.weight_decay), *by_setting})
        ]
        optimizer = torch.optim.AdamW if settings.optimizer == "adamw" else torch.optim.Adam
        self.on_gpu = self.parameters[0].is_cuda
        self.optimizer = optimizer(groups, betas=settings.betas, fused=True, capturable=self.on_gpu)
        self._fit_groups_to_device()
        self._step: Graphed | None = None
        self.averages = [weight.detach().clone() for weight in self.parameters] if settings.average_decay else []

    def __call__(self, update: int, rng: np.random.Generator) -> dict[str, Tensor]:
        """Returns the loss and its terms, still on the device."""
        for group in self.optimizer.param_groups:
            rate = group["scale"] * learning_rate(self.stage, update)
            group["lr"] = group["lr"].fill_(rate) if self.on_gpu else rate
        with self._autocast():
            terms = self.stage.losses(update, rng)
        if not isinstance(terms, Deferred):
            return self._descend(terms)
        if self._step is None:
            graphable = self.on_gpu and processes.count() == 1
            self._step = Graphed(partial(self._compute_and_descend, terms.function), lambda _: graphable)
        return {name: value.clone() for name, value in self._step(*terms.inputs).items()}

    def _fit_groups_to_device(self) -> None:
        """A graph reads the learning rate from a tensor. A run may also be resumed on another device."""
        for group in self.optimizer.param_groups:
            group.update(capturable=self.on_gpu, lr=self.parameters[0].new_zeros(()) if self.on_gpu else 0.0)

    def _autocast(self) -> torch.autocast:
        return torch.autocast(self.parameters[0].device.type, torch.bfloat16, self.bfloat16, cache_enabled=False)

    def _compute_and_descend(self, function: Callable[..., dict[str, Tensor]], *inputs: Tensor) -> dict[str, Tensor]:
        with self._autocast():
            terms = function(*inputs)
        return self._descend(terms)

    def _descend(self, terms: dict[str, Tensor]) -> dict[str, Tensor]:
        settings = self.stage.optimization
        (total := torch.stack(list(terms.values())).sum()).backward()
        processes.average([weight.grad for weight in self.parameters if weight.grad is not None])
        if settings.clip_norm is not None:
            torch.nn.utils.clip_grad_norm_(self.parameters, settings.clip_norm, foreach=True)
        self.optimizer.step()
        for weight in self.parameters:
            weight.grad = None
        if settings.average_decay:
            with torch.no_grad():
                torch._foreach_lerp_(self.averages, self.parameters, 1 - settings.average_decay)
        return {name: value.detach() for name, value in ({"loss": total} | terms).items()}

    @torch.no_grad()
    def finish(self) -> None:
        if self.averages:
            torch._foreach_copy_(self.parameters, self.averages)

    def state_dict(self) -> dict[str, Any]:
        """Weights are the same in all processes, but each has its own buffers."""
        module = self.stage.module
        buffers = processes.from_each({name: buffer.cpu() for name, buffer in module.named_buffers()})
        return {
            "module": module.state_dict(),
            "buffers": buffers,
            "optimizer": self.optimizer.state_dict(),
            "averages": self.averages,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.stage.module.load_state_dict(state["module"] | state["buffers"][processes.rank()], strict=False)
        self.optimizer.load_state_dict(state["optimizer"])
        self._fit_groups_to_device()
        self.averages = [average.to(self.parameters[0].device) for average in state["averages"]]
