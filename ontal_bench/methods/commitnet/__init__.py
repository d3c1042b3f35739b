"""CommitNet, our own method: a causal network of constant cost that learns when to commit.

Read `network.py`, `objective.py`, then `stream.py`. `methods/commitnet/README.md` explains the design.
"""

from collections.abc import Iterator

from ontal_bench.methods.commitnet.config import CommitConfig
from ontal_bench.methods.commitnet.network import CommitNetwork
from ontal_bench.methods.commitnet.objective import CommitObjective
from ontal_bench.methods.commitnet.stream import CommitStream
from ontal_bench.methods.interface import Method, Stage, Task
from ontal_bench.methods.training_set import TrainingSet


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
