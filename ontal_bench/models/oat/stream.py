"""OAT on a stream: propose at every step, then decide by one of three rules what to emit."""

from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ontal_bench.methods.interface import BatchedStream, Instance
from ontal_bench.methods.parts.nms import OnlineNms
from ontal_bench.methods.parts.windows import SlidingWindows
from ontal_bench.models.oat.config import OatDecoding
from ontal_bench.models.oat.network import OatNetwork
from ontal_bench.models.oat.suppression import SuppressionNetwork, score_rows


class Proposer:
    """The detector over one video. Each feature is projected once, not once per window."""

    def __init__(self, network: OatNetwork, propose: Callable[[Tensor], Tensor]) -> None:
        self.network, self.propose = network, propose
        self.zero_feature = network.queries.new_zeros(network.task.feature_width)
        self.windows = SlidingWindows(network.span_steps, network.projection(self.zero_feature))

    def __call__(self, features: Tensor) -> NDArray[np.floating]:
        return self.propose(self.windows(self.network.projection(features))).cpu().numpy()


class OatStream(BatchedStream):
    def __init__(self, proposer: Proposer, osn: SuppressionNetwork, settings: OatDecoding, rate_hz: float) -> None:
        self.proposer, self.osn, self.settings = proposer, osn, settings
        self.nms, self.next_step = OnlineNms(settings, rate_hz), 0
        self.no_scores = proposer.zero_feature.new_zeros(proposer.network.task.num_classes)
        self.score_tables = SlidingWindows(proposer.network.span_steps, self.no_scores)

    def replay(self, features: Tensor) -> list[list[Instance]]:
        return self.decide(self.proposer(features))

    def decide(self, steps: NDArray[np.floating]) -> list[list[Instance]]:
        """From the detector's proposals at the next steps to what is emitted at each."""
        first, self.next_step = self.next_step, self.next_step + len(steps)
        proposals = self.nms.above_threshold(steps, first)
        if self.settings.rule == "online-nms":
            return [self.nms.commit_ended(found, step) for step, found in proposals]
        survivors = [self.nms.suppress(found) for _, found in proposals]
        if self.settings.rule == "osn":
            rows = torch.from_numpy(score_rows(survivors, len(self.no_scores))).to(self.no_scores)
            gates = (self.osn(self.score_tables(rows)).sigmoid() > self.settings.osn_threshold).tolist()
            survivors = [[p for p in found if gate[p.label]] for found, gate in zip(survivors, gates, strict=True)]
        return [self.nms.commit(found, step) for step, found in enumerate(survivors, first)]

    def finish(self) -> list[Instance]:
        return self.flush(self.proposer.zero_feature, self.settings.flush_steps) if self.next_step else []
