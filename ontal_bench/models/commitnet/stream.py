"""CommitNet on a stream: hold a proposal back for as long as waiting is expected to change it."""

import numpy as np
from torch import Tensor

from ontal_bench.methods.interface import BatchedStream, Instance
from ontal_bench.methods.parts.nms import OnlineNms
from ontal_bench.models.commitnet.config import CommitDecoding
from ontal_bench.models.commitnet.network import CommitNetwork, SpanOutputs

# The longest wait stays where the network has been trained to answer. It is at least a few ticks, unless features
# are so sparse that those would take seconds.
MIN_WAIT_TICKS, MAX_WAIT_TICKS, SPARSE_WAIT_S = 4, 12, 1.5


class CommitStream(BatchedStream):
    def __init__(self, network: CommitNetwork, settings: CommitDecoding, rate_hz: float) -> None:
        self.network, self.settings, self.state = network, settings, network.empty_state(1)
        self.nms, self.next_step = OnlineNms(settings, rate_hz), 0
        tick = int(network.tick_steps)
        least_steps, most_steps = min(MIN_WAIT_TICKS * tick, SPARSE_WAIT_S * rate_hz), MAX_WAIT_TICKS * tick
        self.max_wait_steps = min(max(settings.max_wait_s * rate_hz, least_steps), most_steps)

    def replay(self, features: Tensor) -> list[list[Instance]]:
        outputs, self.state = self.network(features[None], self.state)
        return self.decide(outputs, 0)

    def decide(self, outputs: SpanOutputs, own_row: int) -> list[list[Instance]]:
        scores, intervals, change = (
            tensor[own_row].cpu().numpy()
            for tensor in (outputs.score_logits.sigmoid(), outputs.intervals, outputs.change)
        )
        first, self.next_step = self.next_step, self.next_step + len(scores)
        waited = -intervals[..., 1]
        ready = (waited >= self.max_wait_steps) | ((waited >= 0) & (change.clip(0) < self.settings.tolerance))

        steps: list[list[Instance]] = [[] for _ in scores]
        passing = ~(scores < self.settings.score_threshold)
        for row in np.flatnonzero((passing.any(-1) & ready).any(-1)).tolist():
            times, is_ready = (first + row + intervals[row].astype(float)).tolist(), ready[row].tolist()
            proposals = {
                Instance(label, times[span][0], times[span][1], float(scores[row, span, label])): is_ready[span]
                for span, label in np.argwhere(passing[row]).tolist()
            }
            # A better proposal that is still waiting holds back the weaker ones that overlap it.
            steps[row] = self.nms.commit(
                filter(proposals.__getitem__, self.nms.suppress(proposals)), first + row, self.settings.outbid_factor
            )
        return steps

    def finish(self) -> list[Instance]:
        length, zero = self.next_step, self.state[0].new_zeros(self.network.task.feature_width)
        found = self.flush(zero, round(self.max_wait_steps) + 2) if length else []
        return [
            instance._replace(end_step=min(instance.end_step, length))
            for instance in found
            if instance.start_step < length
        ]
