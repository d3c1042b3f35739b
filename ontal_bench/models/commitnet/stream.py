"""CommitNet on a stream: hold a proposal back for as long as waiting is expected to change it."""

import numpy as np
from torch import Tensor

from ontal_bench.methods.interface import BatchedStream, Instance
from ontal_bench.methods.parts.nms import OnlineNms
from ontal_bench.models.commitnet.config import CommitDecoding
from ontal_bench.models.commitnet.network import CommitNetwork, SpanOutputs

MIN_WAIT_TICKS = 4
MAX_WAIT_TICKS = 12
SPARSE_WAIT_S = 1.5
FLUSH_MARGIN_STEPS = 2  # a predicted end may lie a little after the video's


def longest_wait_steps(max_wait_s: float, tick_steps: int, rate_hz: float) -> float:
    """The setting in steps, kept within the waits at which the network has been trained to answer.

    It is at least a few ticks, unless features are so sparse that those would take seconds.
    """
    least_steps = min(MIN_WAIT_TICKS * tick_steps, SPARSE_WAIT_S * rate_hz)
    most_steps = MAX_WAIT_TICKS * tick_steps
    return min(max(max_wait_s * rate_hz, least_steps), most_steps)


class CommitStream(BatchedStream):
    def __init__(self, network: CommitNetwork, settings: CommitDecoding, rate_hz: float) -> None:
        self.network = network
        self.settings = settings
        self.state = network.empty_state(1)
        self.nms = OnlineNms(settings, rate_hz)
        self.next_step = 0
        self.max_wait_steps = longest_wait_steps(settings.max_wait_s, int(network.tick_steps), rate_hz)

    def replay(self, features: Tensor) -> list[list[Instance]]:
        outputs, self.state = self.network(features[None], self.state)
        return self.decide(outputs, 0)

    def decide(self, outputs: SpanOutputs, own_row: int) -> list[list[Instance]]:
        """What is emitted at each of the next steps, given this stream's row in the batch of `outputs`."""
        scores = outputs.score_logits[own_row].sigmoid().cpu().numpy()  # (steps, spans, classes)
        intervals = outputs.intervals[own_row].cpu().numpy()  # (steps, spans, 2)
        change = outputs.change[own_row].cpu().numpy()  # (steps, spans)
        first_step = self.next_step
        self.next_step += len(scores)

        waited_steps = -intervals[..., 1]  # since the predicted end
        is_settled = (waited_steps >= 0) & (change.clip(min=0) < self.settings.tolerance)
        is_ready = is_settled | (waited_steps >= self.max_wait_steps)
        is_passing = ~(scores < self.settings.score_threshold)  # NaN passes, so that the harness can report it
        may_emit = (is_passing.any(-1) & is_ready).any(-1)  # (steps,); most steps need no further work

        emitted: list[list[Instance]] = [[] for _ in scores]
        for row in np.flatnonzero(may_emit).tolist():
            step = first_step + row
            times = (step + intervals[row].astype(float)).tolist()
            span_is_ready = is_ready[row].tolist()
            readiness = {}
            for span, label in np.argwhere(is_passing[row]).tolist():
                start, end = times[span]
                proposal = Instance(label, start, end, float(scores[row, span, label]))
                readiness[proposal] = span_is_ready[span]
            # Suppression comes first, so a better proposal that is still waiting holds back those that overlap it.
            ready = [proposal for proposal in self.nms.suppress(readiness) if readiness[proposal]]
            emitted[row] = self.nms.commit(ready, step, self.settings.outbid_factor)
        return emitted

    def finish(self) -> list[Instance]:
        """Zero features let every proposal wait out its time. What they bring is cut to the video."""
        video_steps = self.next_step
        if video_steps == 0:
            return []
        zero_feature = self.state[0].new_zeros(self.network.task.feature_width)
        instances = self.flush(zero_feature, round(self.max_wait_steps) + FLUSH_MARGIN_STEPS)
        return [
            instance._replace(end_step=min(instance.end_step, video_steps))
            for instance in instances
            if instance.start_step < video_steps
        ]
