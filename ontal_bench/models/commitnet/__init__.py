"""CommitNet, our own method: a causal network of constant cost that learns when to commit.

Read `config.py`, `network.py`, `targets.py`, `objective.py`, `scene.py`, then `stream.py`.
`methods/commitnet/README.md` explains the design.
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
from ontal_bench.models.commitnet.scene import SceneClassifier, SceneObjective
from ontal_bench.models.commitnet.stream import CommitStream


class CommitNet(Method):
    Config = CommitConfig
    revision = 2

    def __init__(self, config: CommitConfig, task: Task) -> None:
        super().__init__(config, task)
        self.network = CommitNetwork(config.model, task)
        self.scene = None if config.scene_training is None else SceneClassifier(task)

    def stages(self, data: TrainingSet) -> Iterator[Stage]:
        objective = CommitObjective(self.network, self.config, data)
        clips_per_epoch = data.num_steps // objective.clip_steps
        yield Stage("detector", self.network, self.config.training, clips_per_epoch, objective)

        if self.scene is not None:
            training = self.config.scene_training
            scene_objective = SceneObjective(self.scene, data, training.batch_size)
            yield Stage("scene", self.scene, training, len(data.videos), scene_objective)

    def open_stream(self, rate_hz: float) -> CommitStream:
        return CommitStream(self.network, self.scene, self.config.decoding, rate_hz)

    def push_many(self, streams: Sequence[Stream], features: Tensor) -> list[list[Instance]]:
        """The network runs once, on a batch of every stream's state. Each stream then decides for itself."""
        own_streams = cast(Sequence[CommitStream], streams)
        states = [stream.state for stream in own_streams]
        batched_state = [torch.cat(parts) for parts in zip(*states, strict=True)]
        outputs, batched_state = self.network(features[:, None], batched_state)

        emitted = []
        for row, stream in enumerate(own_streams):
            stream.state = [part[row : row + 1] for part in batched_state]
            emitted.append(stream.decide(features[row : row + 1], outputs, row)[0])
        return emitted
