"""OAT: Kim, Kang and Kim, "A Sliding Window Scheme for Online Temporal Action Localization", ECCV 2022.

A transformer reads the newest window of features, and one query per anchor length proposes an instance. A second,
small network decides when a proposal is emitted. Read `config.py`, `network.py`, `objective.py`, `suppression.py`,
then `stream.py`. HAT, in `../hat/`, extends it.
"""

from collections.abc import Iterator, Sequence
from typing import ClassVar, cast

import torch
from torch import Tensor

from ontal_bench.methods.interface import Instance, Method, Stage, Stream, Task
from ontal_bench.methods.parts.transformer import xavier_initialize
from ontal_bench.methods.training_set import TrainingSet
from ontal_bench.models.oat.config import OatConfig
from ontal_bench.models.oat.network import OatNetwork
from ontal_bench.models.oat.objective import AnchorObjective
from ontal_bench.models.oat.stream import OatStream, Proposer
from ontal_bench.models.oat.suppression import SuppressionNetwork, SuppressionObjective, label_training_videos


class Oat(Method):
    Config: ClassVar[type[OatConfig]] = OatConfig
    Network: ClassVar[type[OatNetwork]] = OatNetwork

    def __init__(self, config: OatConfig, task: Task) -> None:
        super().__init__(config, task)
        self.network = self.Network(config.model, task)
        if config.model.xavier:
            xavier_initialize(self.network)
        self.osn = SuppressionNetwork(self.network.span_steps)

    def stages(self, data: TrainingSet) -> Iterator[Stage]:
        yield self.detector_stage(data)
        yield self.suppression_stage(data)

    def detector_stage(self, data: TrainingSet) -> Stage:
        objective = AnchorObjective(self.network, self.config, data)
        return Stage("detector", objective, self.config.training, data.num_steps, objective)

    def suppression_stage(self, data: TrainingSet) -> Stage:
        """The OSN learns from what the trained detector proposes in the training videos."""
        optimization = self.config.osn_training
        examples = label_training_videos(self.proposer, data, self.task.num_classes)
        objective = SuppressionObjective(self.osn, examples, data, optimization.batch_size)
        return Stage("osn", self.osn, optimization, data.num_steps, objective)

    @property
    def window_steps(self) -> int:
        return self.network.span_steps

    def proposer(self) -> Proposer:
        """The detector at the start of a video."""
        return Proposer(self.network, self.graphed(self.network.propose))

    def open_stream(self, rate_hz: float) -> OatStream:
        return OatStream(self.proposer(), self.osn, self.config.decoding, rate_hz)

    def push_many(self, streams: Sequence[Stream], features: Tensor) -> list[list[Instance]]:
        """The detector runs once, on a batch of every stream's window. Each stream then decides for itself."""
        own_streams = cast(Sequence[OatStream], streams)
        projected = self.network.projection(features)[:, None]  # (streams, 1 step, width)
        windows = [stream.proposer.windows(step) for stream, step in zip(own_streams, projected, strict=True)]
        proposals = own_streams[0].proposer.propose(torch.cat(windows)).cpu().numpy()
        return [stream.decide(step[None])[0] for stream, step in zip(own_streams, proposals, strict=True)]
