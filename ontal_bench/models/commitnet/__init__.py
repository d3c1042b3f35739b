"""CommitNet, our own method: a causal network of constant cost that learns when to commit.

Read `config.py`, `scene.py`, `network.py`, `targets.py`, `objective.py`, then `stream.py`.
`methods/commitnet/README.md` explains the design.
"""

from collections.abc import Iterator, Sequence
from typing import cast

from torch import Tensor

from ontal_bench.methods.interface import Instance, Method, Stage, Stream, Task
from ontal_bench.methods.training_set import TrainingSet
from ontal_bench.models.commitnet.config import CommitConfig
from ontal_bench.models.commitnet.network import CommitNetwork, State
from ontal_bench.models.commitnet.objective import CommitObjective
from ontal_bench.models.commitnet.stream import CommitStream


class CommitNet(Method):
    Config = CommitConfig
    revision = 2

    def __init__(self, config: CommitConfig, task: Task) -> None:
        super().__init__(config, task)
        self.network = CommitNetwork(config.model, task)

    def stages(self, data: TrainingSet) -> Iterator[Stage]:
        objective = CommitObjective(self.network, self.config, data)
        clips_per_epoch = data.num_steps // objective.clip_steps
        yield Stage("detector", self.network, self.config.training, clips_per_epoch, objective)

    def open_stream(self, rate_hz: float) -> CommitStream:
        return CommitStream(self.network, self.config.decoding, rate_hz)

    def push_many(self, streams: Sequence[Stream], features: Tensor) -> list[list[Instance]]:
        """The network runs once, on a batch of every stream's state. Each stream then decides for itself."""
        own_streams = cast(Sequence[CommitStream], streams)
        batched_state = State.joined([stream.state for stream in own_streams])
        outputs, batched_state = self.network(features[:, None], batched_state)

        emitted = []
        for row, stream in enumerate(own_streams):
            stream.state = batched_state.of_row(row)
            emitted.append(stream.decide(outputs, row)[0])
        return emitted
