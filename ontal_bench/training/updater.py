"""One optimiser step of a stage, and the seeding that makes it repeat."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from inspect import ismethod
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ontal_bench import torch_private
from ontal_bench.methods.interface import Deferred, Stage
from ontal_bench.methods.parts.cuda_graphs import Graphed
from ontal_bench.training import processes
from ontal_bench.training.adam import Adam
from ontal_bench.training.allocator import keep_freed_memory
from ontal_bench.training.muon import Muon
from ontal_bench.training.schedule import learning_rate

LossFunction = Callable[..., dict[str, Tensor]]


def seed_everything(*key: int) -> np.random.Generator:
    """Seed torch from `key`, and return a NumPy generator seeded from it too."""
    rng = np.random.default_rng(key)
    torch_seed = int(rng.integers(2**63))
    torch.default_generator.manual_seed(torch_seed)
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
    """Holds a stage's optimiser. Each call computes an update's losses and takes one step down their gradient."""

    def __init__(self, stage: Stage, bfloat16: bool = False) -> None:
        settings = stage.optimization
        self.stage = stage
        self.bfloat16 = bfloat16
        self.parameters: list[Tensor] = [weight for weight in stage.module.parameters() if weight.requires_grad]
        self.on_gpu = self.parameters[0].is_cuda
        if not self.on_gpu:
            keep_freed_memory()

        optimizer = Muon if settings.optimizer == "muon" else Adam
        decoupled_decay = settings.optimizer != "adam"
        self.optimizer = optimizer(self._parameter_groups(), settings.betas, decoupled_decay)
        for group in self.optimizer.param_groups:  # a CUDA graph reads the learning rate from a tensor
            group["lr"] = self.parameters[0].new_zeros(()) if self.on_gpu else 0.0

        self.averages: list[Tensor] = []  # the moving average of each parameter, if the stage asks for one
        if settings.average_decay:
            self.averages = [weight.detach().clone() for weight in self.parameters]

        self._last_function: LossFunction | None = None  # of a `Deferred`
        self._last_step: Graphed | None = None

    def __call__(self, update: int, rng: np.random.Generator) -> dict[str, Tensor]:
        """Returns the total as "loss", and then its terms, all still on the device."""
        self._set_learning_rate(learning_rate(self.stage, update))
        with self._autocast():
            terms = self.stage.losses(update, rng)
        if not isinstance(terms, Deferred):
            return self._descend(terms)
        step = self._step_for(terms.function)
        # A graph overwrites its outputs in the next update.
        return {name: value.clone() for name, value in step(*terms.inputs).items()}

    @torch.no_grad()
    def finish(self) -> None:
        """End the stage: the weights take the values of their moving averages, if there are any."""
        for weight, average in zip(self.parameters, self.averages, strict=False):
            weight.copy_(average)

    def state_dict(self) -> dict[str, Any]:
        """All that resuming needs. Weights are the same in all processes, but each has its own buffers."""
        module = self.stage.module
        own_buffers = {name: buffer.cpu() for name, buffer in module.named_buffers()}
        return {
            "module": module.state_dict(),
            "buffers": processes.from_each(own_buffers),
            "optimizer": self.optimizer.state(),
            "averages": self.averages,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        own_buffers = state["buffers"][processes.rank()]
        self.stage.module.load_state_dict(state["module"] | own_buffers, strict=False)
        self.optimizer.load_state(state["optimizer"])
        self.averages = [average.to(self.parameters[0].device) for average in state["averages"]]

    def _parameter_groups(self) -> list[dict[str, Any]]:
        """One group for each pair of a factor on the learning rate and a weight decay."""
        settings = self.stage.optimization
        scales = {}
        for part, scale in self.stage.learning_rate_scales.items():
            scales.update({id(weight): scale for weight in part.parameters()})

        groups: defaultdict[tuple[float, float], list[Tensor]] = defaultdict(list)
        for weight in self.parameters:
            decays = settings.decay_vectors or weight.ndim > 1
            decay = settings.weight_decay if decays else 0
            groups[scales.get(id(weight), 1), decay].append(weight)
        return [
            {"params": groups[scale, decay], "scale": scale, "weight_decay": decay} for scale, decay in sorted(groups)
        ]

    def _set_learning_rate(self, rate: float) -> None:
        for group in self.optimizer.param_groups:
            if self.on_gpu:
                group["lr"].fill_(group["scale"] * rate)
            else:
                group["lr"] = group["scale"] * rate

    def _autocast(self) -> torch.autocast:
        return torch.autocast(self.parameters[0].device.type, torch.bfloat16, self.bfloat16, cache_enabled=False)

    def _step_for(self, function: LossFunction) -> Graphed:
        """The whole update for this function. A CUDA graph holds for one function, so another starts afresh."""
        # Python makes a new bound method at each access, but two of the same object and name are equal.
        same_function = function == self._last_function if ismethod(function) else function is self._last_function
        if self._last_step is None or not same_function:
            graphable = self.on_gpu and processes.count() == 1
            self._last_function = function
            self._last_step = Graphed(partial(self._compute_and_descend, function), applies=lambda _: graphable)
        return self._last_step

    def _compute_and_descend(self, function: LossFunction, *inputs: Tensor) -> dict[str, Tensor]:
        with self._autocast():
            terms = function(*inputs)
        return self._descend(terms)

    def _descend(self, terms: dict[str, Tensor]) -> dict[str, Tensor]:
        settings = self.stage.optimization
        total = torch.stack(list(terms.values())).sum()
        total.backward()
        processes.average([weight.grad for weight in self.parameters if weight.grad is not None])
        self.optimizer.step(settings.clip_norm)
        for weight in self.parameters:
            weight.grad = None
        if settings.average_decay:
            with torch.no_grad():
                torch_private.lerp_all(self.averages, self.parameters, 1 - settings.average_decay)
        return {name: value.detach() for name, value in {"loss": total, **terms}.items()}
