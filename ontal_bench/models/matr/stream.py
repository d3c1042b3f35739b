"""MATR on a live video: Algorithm 1 around the network, and then the NMS of Section 3.4.

This is the stream to read and to edit. `fast/` holds a quicker one, which is tested against it.
"""

import numpy as np
import torch
from torch import Tensor

from ontal_bench.methods.interface import BatchedStream, Instance
from ontal_bench.methods.parts.nms import OnlineNms
from ontal_bench.methods.parts.windows import SlidingWindows
from ontal_bench.models.matr.config import MatrDecoding
from ontal_bench.models.matr.heads import Outputs
from ontal_bench.models.matr.memory import EMPTY, MemoryQueue, NewQueue, predicted_flags, slot_ages
from ontal_bench.models.matr.network import MatrNetwork


class MatrStream(BatchedStream):
    """One video's history: its last Ls features, its memory, and the instances that it has emitted."""

    def __init__(self, network: MatrNetwork, new_queue: NewQueue, settings: MatrDecoding, rate_hz: float) -> None:
        self.network = network
        self.shape = network.shape
        self.settings = settings
        self.next_step = 0
        self.windows = SlidingWindows(self.shape.segment_steps, padding=network.zero_feature())
        self.queues = [new_queue() for _ in range(self.shape.segment_steps)]  # lines 20 and 21: a new video
        self.stored: dict[int, Tensor] = {}  # each segment that a queue names, (sampled steps, D)
        self.nms = OnlineNms(settings, rate_hz)

    def replay(self, features: Tensor) -> list[list[Instance]]:
        """The instances at each of the next steps, (steps, feature width). A live video brings one at a time."""
        segment_steps = self.shape.segment_steps
        emitted = []
        # Up to Ls steps in a row each have a queue of their own, so they can share one call of the network.
        for first in range(0, len(features), segment_steps):
            first_step = self.next_step
            with torch.no_grad():
                outputs = self.predict(features[first : first + segment_steps])
            proposals = outputs.proposals(segment_steps).cpu().numpy()
            for step, found in self.nms.above_threshold(proposals, first_step):
                emitted.append(self.nms.commit_ended(found, step))
        return emitted

    def predict(self, features: Tensor) -> Outputs:
        """Advance by at most Ls steps, (steps, feature width), and return the network's outputs at each."""
        steps = np.arange(self.next_step, self.next_step + len(features))
        self.next_step += len(features)
        segments = self.network.projection(self.windows(features))  # (steps, Ls, D)
        sampled = segments[:, :: self.shape.stored_stride]

        # Each step reads its queue.
        queues = [self.queues[step % self.shape.segment_steps] for step in steps]
        slots = np.array([queue.slots() for queue in queues], dtype=np.int64)  # (steps, Lm)
        ages = torch.as_tensor(slot_ages(slots, steps, self.shape), device=features.device)
        stored = sampled.new_zeros(*slots.shape, *sampled.shape[1:])  # (steps, Lm, sampled steps, D)
        for row, slot in np.argwhere(slots != EMPTY).tolist():
            stored[row, slot] = self.stored[slots[row, slot]]

        outputs = self.network(segments, stored, ages)

        # Lines 14 to 23: the predicted flag decides whether the step's segment joins that queue.
        flags = predicted_flags(outputs.flag_logit, self.settings.flag_threshold)
        for queue, step, segment, flag in zip(queues, steps.tolist(), sampled, flags.tolist(), strict=True):
            self.update_memory(queue, step, segment, flag)
        return outputs

    def update_memory(self, queue: MemoryQueue, step: int, segment: Tensor, flag: bool) -> None:
        """Offer a segment, (sampled steps, D), to its queue, and keep the features of those that the queue keeps."""
        self.stored[step] = segment.clone()  # a view would keep its whole batch alive
        candidates = {*queue.steps, step}
        queue.update(step, flag)
        for dropped in candidates - set(queue.steps):
            del self.stored[dropped]

    def finish(self) -> list[Instance]:
        """An instance is emitted only once its end has passed, so zero features follow the video's last one."""
        if self.next_step == 0:
            return []
        return self.flush(self.network.zero_feature(), self.settings.flush_steps)
