"""CommitNet, our own method: a causal network of constant cost that learns when to commit.

Read `network.py`, `objective.py`, then `stream.py`. `methods/commitnet/README.md` explains the design.
"""

from collections.abc import Iterator, Sequence
from typing import cast

import torch
from torch import Tensor

from ontal_bench.methods.interface import Instance, Method, Stage, Stream, Task
from ontal_bench.methods.training_set import TrainingSet
from ontal_bench.models.commitnet.config import CommitConfig
from ontal_bench.models.commitnet.network import CommitNetwork
from ontal_bench.models.commitnet.objective import CommitObjective
from ontal_bench.models.commitnet.stream import CommitStream


class CommitNet(Method):
    Config = CommitConfig

    def __init__(self, config: CommitConfig, task: Task) -> None:
        super().__init__(config, task)
        self.network = CommitNetwork(config.model, task)

    def stages(self, data: TrainingSet) -> Iterator[Stage]:
        objective = CommitObjective(self.network, self.config, data)
        yield Stage("detector", self.network, self.config.training, data.num_steps // objective.clip_steps, objective)

    def open_stream(self, rate_hz: float) -> CommitStream:
        return CommitStream(self.network, self.config.decoding, rate_hz)

    def push_many(self, streams: Sequence[Stream], features: Tensor) -> list[list[Instance]]:
        own = cast(Sequence[CommitStream], streams)
        outputs, state = self.network(
            features[:, None], list(map(torch.cat, zip(*(s.state for s in own), strict=True)))
        )
        for row, stream in enumerate(own):
            stream.state = [part[row : row + 1] for part in state]
        return [stream.decide(outputs, row)[0] for row, stream in enumerate(own)]
