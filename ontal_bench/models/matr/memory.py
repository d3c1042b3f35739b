"""MATR's flag-gated memory (Section 3.2 and Algorithm 1), for training and streams alike.

A video has Ls queues, one for each value of t mod Ls, so the segments in a queue never overlap. Step t reads its
queue, and then joins it if its flag is set. A segment is named by the number of its newest step.
"""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from ontal_bench.errors import UserError
from ontal_bench.methods.training_set import Indices
from ontal_bench.models.matr.config import MatrModel

EMPTY = -1  # a slot that holds no segment
EMPTY_AGE = 399  # the last row of the released position table; real ages stop one short of it


class MemoryQueue:
    """Algorithm 1: first in, first out, for flagged segments. Override `update` to keep others."""

    def __init__(self, max_segments: int) -> None:
        self.max_segments = max_segments  # Lm
        self.steps: list[int] = []  # the stored segments, oldest first

    def update(self, step: int, flag: bool) -> None:
        """Offer the segment that ends at `step`. Its flag is the true one in training, and predicted in a stream."""
        if flag:
            self.steps.append(step)
        if len(self.steps) > self.max_segments:
            self.steps.pop(0)

    def slots(self) -> list[int]:
        """The Lm slots that the start decoder reads: the empty ones, and then the stored segments."""
        num_empty = self.max_segments - len(self.steps)
        if num_empty < 0:
            raise UserError(
                f"{type(self).__name__}.update kept {len(self.steps)} segments. "
                f"It must drop some, since model.memory_segments is {self.max_segments}."
            )
        return [EMPTY] * num_empty + self.steps


NewQueue = Callable[[], MemoryQueue]


def predicted_flags(flag_logit: Tensor, threshold: float) -> Tensor:
    """Algorithm 1, lines 14 to 18: whether each segment should be stored. (batch,) -> (batch,)."""
    return flag_logit.double().sigmoid() > threshold


def slots_of_video(flags: Sequence[bool], shape: MatrModel, new_queue: NewQueue) -> NDArray[np.int32]:
    """The slots that each step of a video reads, (steps, Lm), given the flag of each step.

    Training knows the true flags beforehand, so it can look a step's memory up here and draw steps in any order.
    """
    queues = [new_queue() for _ in range(shape.segment_steps)]
    slots = np.empty((len(flags), shape.memory_segments), np.int32)
    for step, flag in enumerate(flags):
        queue = queues[step % shape.segment_steps]
        slots[step] = queue.slots()
        queue.update(step, flag)
    return slots


def slot_ages(slots: Indices, steps: Indices, shape: MatrModel) -> Indices:
    """How many segments each slot lies before the step that reads it.

    slots: (batch, Lm)
    steps: (batch,)
    Returns (batch, Lm + 1). The last column is the current segment, whose age is 0.
    """
    ages = (steps[:, None] - slots) // shape.segment_steps
    ages = np.minimum(ages, EMPTY_AGE - 1)
    ages = np.where(slots == EMPTY, EMPTY_AGE, ages)
    return np.column_stack([ages, np.zeros_like(steps)])


def sampled_offsets(shape: MatrModel) -> Indices:
    """Where the stored steps of a segment lie, counted from its newest step. (sampled steps,), oldest first."""
    return np.arange(1 - shape.segment_steps, 1, shape.stored_stride)
