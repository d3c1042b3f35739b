"""The stream around `FastNetwork`. It emits the instances that `MatrStream` does."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from ontal_bench.methods.interface import BatchedStream, Instance
from ontal_bench.methods.parts.nms import OnlineNms
from ontal_bench.models.matr.config import MatrDecoding
from ontal_bench.models.matr.fast.network import FastNetwork
from ontal_bench.models.matr.memory import NewQueue


class FastStream(BatchedStream):
    """One video's history: its memory, and the instances that it has emitted."""

    def __init__(self, network: FastNetwork, new_queue: NewQueue, settings: MatrDecoding, rate_hz: float) -> None:
        self.network = network
        self.settings = settings
        self.memory = network.new_memory(new_queue)
        self.nms = OnlineNms(settings, rate_hz)

    def replay(self, features: Tensor) -> list[list[Instance]]:
        _, proposals = self.network([self.memory], features[None])
        return self.emit(proposals.cpu().numpy())

    def emit(self, proposals: NDArray[np.floating]) -> list[list[Instance]]:
        """The instances at each of the newest steps, from their proposals, (steps, N, 4)."""
        first_step = self.memory.next_step - len(proposals)
        by_step = self.nms.above_threshold(proposals, first_step)
        return [self.nms.commit_ended(found, step) if found else [] for step, found in by_step]

    def finish(self) -> list[Instance]:
        if self.memory.next_step == 0:
            return []
        return self.flush(self.network.zero_feature, self.settings.flush_steps)


def push_together(streams: Sequence[FastStream], features: Tensor) -> list[list[Instance]]:
    """Advance streams of one network by a step each, (streams, feature width), in one batch."""
    memories = [stream.memory for stream in streams]
    _, proposals = streams[0].network(memories, features[:, None])
    return [stream.emit(own[None])[0] for stream, own in zip(streams, proposals.cpu().numpy(), strict=True)]
