"""MATR: Song, Kim, Cho and Kwak, "Online Temporal Action Localization with Memory-Augmented Transformer".

The files follow the paper:

    network.py   Sections 3.1 to 3.3: the segment encoder and the two decoders
    memory.py    Section 3.2 and Algorithm 1: the memory queue
    heads.py     Section 3.4: the prediction heads
    targets.py   Section 3.5: what each step should predict
    loss.py      Section 3.5: matching and losses, on the batches that objective.py draws
    stream.py    All of it on a live video

You can edit any of them without reading `fast/`, which speeds streams up and steps aside once the model is changed.
Where the paper and its released code differ we follow the code; `methods/matr/README.md` lists the places.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from torch import Tensor

from ontal_bench.methods.interface import Deferred, ImportedWeights, Instance, Method, Stage, Stream, Task
from ontal_bench.methods.training_set import TrainingSet
from ontal_bench.models.matr import loss, released
from ontal_bench.models.matr.config import MatrConfig
from ontal_bench.models.matr.fast import guard
from ontal_bench.models.matr.fast.network import FastNetwork
from ontal_bench.models.matr.fast.stream import FastStream, push_together
from ontal_bench.models.matr.heads import Outputs
from ontal_bench.models.matr.memory import MemoryQueue
from ontal_bench.models.matr.network import MatrNetwork
from ontal_bench.models.matr.objective import Objective
from ontal_bench.models.matr.stream import MatrStream
from ontal_bench.models.matr.targets import Targets
from ontal_bench.progress import note

__all__ = ["Matr", "MatrConfig", "MatrNetwork", "MatrStream", "MemoryQueue", "Outputs", "Targets"]


class Matr(Method):
    """The method. To change one part, subclass it; training and streaming both use what you put in.

    - How the memory is read: set `self.network.memory_module` in `__init__`.
    - Which segments the memory keeps: override `new_queue`.
    - A head: set `self.network.heads`, or one of its parts, in `__init__`. So too for any other module.
    - The loss: override `loss_terms`.

    `docs/change-one-part.md` has an example of each.
    """

    Config = MatrConfig

    def __init__(self, config: MatrConfig, task: Task) -> None:
        super().__init__(config, task)
        self.network = MatrNetwork(config, task)
        self._as_built = guard.describe(self.network)

    def new_queue(self) -> MemoryQueue:
        """An empty memory queue. Each video, in training or in a stream, gets Ls of them."""
        return MemoryQueue(self.config.model.memory_segments)

    def loss_terms(self, outputs: Outputs, targets: Targets) -> dict[str, Tensor]:
        """The weighted loss terms of a batch by name, each a scalar. Training minimises their sum."""
        if self.config.model.start_regions:
            return loss.loss_terms(outputs, targets, self.config)
        _, deviation = self.network.heads.start_statistics  # Table 5: the one start offset is standardised
        return loss.loss_terms(outputs, targets, self.config, start_scale=deviation)

    def stages(self, data: TrainingSet) -> Iterator[Stage]:
        objective = Objective(self.network, self.new_queue, self.loss_terms, self.config, data)
        # A CUDA graph runs no Python, so it would pass over a hook or a counter in a user's code.
        changed = self._overrides("loss_terms") or guard.find_change(self.network, self._as_built) is not None

        def losses(update: int, rng: np.random.Generator) -> dict[str, Tensor] | Deferred:
            deferred = objective(update, rng)
            return deferred() if changed else deferred

        yield Stage("detector", self, self.config.training, objective.windows_per_epoch, losses)

    def open_stream(self, rate_hz: float) -> Stream:
        """The fast stream where it is known to equal the plain one, and otherwise the plain one."""
        if self._overrides("open_plain_stream"):
            return self.open_plain_stream(rate_hz)
        change = guard.find_change(self.network, self._as_built)
        if change is not None:
            self.derived(change, lambda: note(f"MATR uses its plain stream, not the fast one, because {change}."))
            return self.open_plain_stream(rate_hz)
        threshold = self.config.decoding.flag_threshold
        fast_network = self.derived((FastNetwork, threshold), lambda: FastNetwork(self.network, threshold))
        return FastStream(fast_network, self.new_queue, self.config.decoding, rate_hz)

    def open_plain_stream(self, rate_hz: float) -> MatrStream:
        """The stream that calls the network just as training does."""
        return MatrStream(self.network, self.new_queue, self.config.decoding, rate_hz)

    @property
    def window_steps(self) -> int:
        return self.config.model.segment_steps

    def push_many(self, streams: Sequence[Stream], features: Tensor) -> list[list[Instance]]:
        fast_streams = [stream for stream in streams if type(stream) is FastStream]
        if len(fast_streams) == len(streams) and len({stream.network for stream in fast_streams}) == 1:
            return push_together(fast_streams, features)
        return super().push_many(streams, features)

    @classmethod
    def import_released(cls, checkpoint: Mapping[str, Any]) -> ImportedWeights:
        return released.translate(checkpoint)

    def _overrides(self, method_name: str) -> bool:
        return getattr(getattr(self, method_name), "__func__", None) is not getattr(Matr, method_name)
