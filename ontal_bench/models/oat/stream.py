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
        """`propose` is the network's, or a CUDA graph of it."""
        self.network = network
        self.propose = propose
        self.zero_feature = network.queries.new_zeros(network.task.feature_width)
        self.windows = SlidingWindows(network.span_steps, network.projection(self.zero_feature))

    def __call__(self, features: Tensor) -> NDArray[np.floating]:
        """From the next features, (steps, width), to (steps, anchors * classes, [label, start, end, score])."""
        windows = self.windows(self.network.projection(features))
        return self.propose(windows).cpu().numpy()


class OatStream(BatchedStream):
    def __init__(self, proposer: Proposer, osn: SuppressionNetwork, settings: OatDecoding, rate_hz: float) -> None:
        self.proposer = proposer
        self.osn = osn
        self.settings = settings
        self.nms = OnlineNms(settings, rate_hz)
        self.next_step = 0
        self.zero_scores = proposer.zero_feature.new_zeros(proposer.network.task.num_classes)
        self.score_tables = SlidingWindows(osn.table_steps, self.zero_scores)

    def replay(self, features: Tensor) -> list[list[Instance]]:
        return self.decide(self.proposer(features))

    def decide(self, proposals: NDArray[np.floating]) -> list[list[Instance]]:
        """From the `Proposer`'s answers at the next steps to what is emitted at each."""
        first_step = self.next_step
        self.next_step += len(proposals)
        candidates = self.nms.above_threshold(proposals, first_step)
        if self.settings.rule == "online-nms":
            return [self.nms.commit_ended(instances, step) for step, instances in candidates]

        survivors = [self.nms.suppress(instances) for _, instances in candidates]
        if self.settings.rule == "osn":
            survivors = self._let_through_by_osn(survivors)
        return [self.nms.commit(instances, step) for step, instances in enumerate(survivors, first_step)]

    def _let_through_by_osn(self, survivors: list[list[Instance]]) -> list[list[Instance]]:
        """Of each step's survivors, those whose class the OSN finds at its peak."""
        scores = torch.from_numpy(score_rows(survivors, len(self.zero_scores))).to(self.zero_scores)
        logits = self.osn(self.score_tables(scores))  # (steps, classes)
        gates = (logits.sigmoid() > self.settings.osn_threshold).tolist()
        passed = []
        for instances, is_open in zip(survivors, gates, strict=True):
            passed.append([instance for instance in instances if is_open[instance.label]])
        return passed

    def finish(self) -> list[Instance]:
        if self.next_step == 0:
            return []
        return self.flush(self.proposer.zero_feature, self.settings.flush_steps)
