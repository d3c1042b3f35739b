"""OAT: Kim, Kang and Kim, "A Sliding Window Scheme for Online Temporal Action Localization", ECCV 2022.

Read `network.py`, `objective.py`, `suppression.py`, then `stream.py`. HAT extends it in `../hat.py`.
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
from ontal_bench.models.oat.suppression import SuppressionNetwork, suppression_stage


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
        yield suppression_stage(self.osn, self.proposer, self.config, data, self.task.num_classes)

    def detector_stage(self, data: TrainingSet) -> Stage:
        objective = AnchorObjective(self.network, self.config, data)
        return Stage("detector", objective, self.config.training, data.num_steps, objective)

    @property
    def window_steps(self) -> int:
        return self.network.span_steps

    def proposer(self) -> Proposer:
        return Proposer(self.network, self.graphed(self.network.propose))

    def open_stream(self, rate_hz: float) -> OatStream:
        return OatStream(self.proposer(), self.osn, self.config.decoding, rate_hz)

    def push_many(self, streams: Sequence[Stream], features: Tensor) -> list[list[Instance]]:
        own, projected = cast(Sequence[OatStream], streams), self.network.projection(features)[:, None]
        windows = torch.cat([stream.proposer.windows(step) for stream, step in zip(own, projected, strict=True)])
        proposals = own[0].proposer.propose(windows).cpu().numpy()[:, None]
        return [stream.decide(step)[0] for stream, step in zip(own, proposals, strict=True)]
