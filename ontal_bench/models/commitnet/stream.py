"""CommitNet on a stream: hold a proposal back for as long as waiting is expected to change it."""

import numpy as np
from torch import Tensor

from ontal_bench.methods.interface import BatchedStream, Instance
from ontal_bench.methods.parts.nms import OnlineNms
from ontal_bench.models.commitnet.config import CommitDecoding
from ontal_bench.models.commitnet.network import CommitNetwork, SpanOutputs
from ontal_bench.models.commitnet.scene import SceneClassifier

MIN_WAIT_TICKS = 4
SPARSE_WAIT_S = 1.5
FLUSH_MARGIN_STEPS = 2  # a predicted end may lie a little after the video's


def wait_range_steps(settings: CommitDecoding, tick_steps: int, rate_hz: float) -> tuple[float, float]:
    """The shortest and the longest wait after a predicted end, kept where the network has been trained to answer.

    The longest is at least a few ticks, unless features are so sparse that those would take seconds.
    """
    few_ticks = min(MIN_WAIT_TICKS * tick_steps, SPARSE_WAIT_S * rate_hz)
    longest = min(max(settings.max_wait_s * rate_hz, few_ticks), settings.max_wait_ticks * tick_steps)
    shortest = settings.min_delay_s * rate_hz - 1  # an emission comes only when its step is over
    return min(max(shortest, 0), longest / 2), longest


class CommitStream(BatchedStream):
    def __init__(
        self, network: CommitNetwork, scene: SceneClassifier | None, settings: CommitDecoding, rate_hz: float
    ) -> None:
        self.network = network
        self.scene = scene
        self.settings = settings
        self.state = network.empty_state(1)
        self.scene_state = None if scene is None else scene.empty_state()
        self.nms = OnlineNms(settings, rate_hz)
        self.next_step = 0
        self.min_wait_steps, self.max_wait_steps = wait_range_steps(settings, int(network.tick_steps), rate_hz)

    def replay(self, features: Tensor) -> list[list[Instance]]:
        outputs, self.state = self.network(features[None], self.state)
        return self.decide(features, outputs, 0)

    def decide(self, features: Tensor, outputs: SpanOutputs, own_row: int) -> list[list[Instance]]:
        """What is emitted at each of the next steps, given their features and this stream's row in `outputs`."""
        scores = self._weighted_by_scene(outputs.score_logits[own_row].sigmoid(), features).cpu().numpy()
        intervals = outputs.intervals[own_row].cpu().numpy()  # (steps, spans, 2)
        change = outputs.change[own_row].cpu().numpy()  # (steps, spans)
        first_step = self.next_step
        self.next_step += len(scores)

        waited_steps = -intervals[..., 1]  # since the predicted end
        is_settled = (waited_steps >= self.min_wait_steps) & (change.clip(min=0) < self.settings.tolerance)
        is_ready = is_settled | (waited_steps >= self.max_wait_steps)
        is_passing = ~(scores < self.settings.score_threshold)  # NaN passes, so that the harness can report it
        is_passing &= (is_passing & is_ready[..., None]).any(1, keepdims=True)  # other classes cannot emit now

        emitted: list[list[Instance]] = [[] for _ in scores]
        for row in np.flatnonzero(is_passing.any((1, 2))).tolist():
            step = first_step + row
            times = (step + intervals[row].astype(float)).tolist()
            span_is_ready = is_ready[row].tolist()
            passing = np.argwhere(is_passing[row]).tolist()
            readiness = {}
            for (span, label), score in zip(passing, scores[row][is_passing[row]].tolist(), strict=True):
                start, end = times[span]
                readiness[Instance(label, start, end, score)] = span_is_ready[span]
            # Suppression comes first, so a better proposal that is still waiting holds back those that overlap it.
            ready = [proposal for proposal in self.nms.suppress(readiness) if readiness[proposal]]
            emitted[row] = self.nms.commit(ready, step, self.settings.outbid_factor)
        return emitted

    def _weighted_by_scene(self, scores: Tensor, features: Tensor) -> Tensor:
        """(steps, spans, classes) -> the same, lower for classes that this video does not seem to hold."""
        if self.scene is None:
            return scores
        likelihoods, self.scene_state = self.scene(features, self.scene_state)
        return scores * likelihoods[:, None] ** self.settings.scene_power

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
