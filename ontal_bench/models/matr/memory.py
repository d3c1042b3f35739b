"""MATR's flag-gated memory (Section 3.2 and Algorithm 1).

There are Ls queues, one for each value of t mod Ls, so the segments in a queue never overlap. Step t reads
its queue and then joins it if its flag is set. A slot is just the number of its segment's newest step.
"""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ontal_bench.methods.training_set import Indices
from ontal_bench.models.matr.config import MatrModel

EMPTY = -1
EMPTY_AGE = 399  # the last row of the released position table; real ages stop one short of it


def slot_ages(slots: Indices, steps: Indices, shape: MatrModel) -> Indices:
    """Ages in segments of the slots (batch, Lm), followed by 0 for the current segment."""
    ages = np.minimum((steps[:, None] - slots) // shape.segment_steps, EMPTY_AGE - 1)
    return np.column_stack([np.where(slots == EMPTY, EMPTY_AGE, ages), np.zeros_like(steps)])


def sampled_offsets(shape: MatrModel) -> Indices:
    """Where the steps that serve as keys lie, counted from their segment's newest step."""
    return np.arange(1 - shape.segment_steps, 1, shape.stored_stride)


class TrainingQueues:
    """With true flags, the queue that any step reads is known beforehand, so steps can come in any order."""

    def __init__(self, flags: Sequence[NDArray[np.bool_]], shape: MatrModel) -> None:
        self._shape = shape
        self._span = max(map(len, flags))
        keys = [self._key(video, np.flatnonzero(flagged)) for video, flagged in enumerate(flags)]
        self._keys = np.sort(np.concatenate([np.full(shape.memory_segments, -1), *keys]))

    def _key(self, videos: Indices | int, steps: Indices) -> Indices:
        """Sorts by video, then queue, then step."""
        return (videos * self._shape.segment_steps + steps % self._shape.segment_steps) * self._span + steps

    def slots(self, videos: Indices, steps: Indices) -> Indices:
        """(batch, Lm), oldest first."""
        keys = self._key(videos, steps)[:, None]
        earlier = self._keys[np.searchsorted(self._keys, keys) + np.arange(-self._shape.memory_segments, 0)]
        return np.where(earlier // self._span == keys // self._span, earlier % self._span, EMPTY)


class StreamMemory:
    """A stream's queues, and one row of precomputed vectors for each step that they can still reach.

    Neighbouring segments share rows. At most Ls * (Ls * Lm + 1) steps are reachable, and usually about
    Ls * (Lm + 1).
    """

    def __init__(self, shape: MatrModel, empty_row: Tensor, padding_row: Tensor) -> None:
        """Rows are (parts, D): of an empty slot, and of the zero feature that precedes a video."""
        self._shape = shape
        self._queues = np.full((shape.segment_steps, shape.memory_segments), EMPTY)
        self._unpushed: tuple[Indices, Tensor] | None = None
        self._row_steps = np.arange(-shape.segment_steps, 0)  # row 0 stands for empty slots, not for a step
        self._rows = torch.stack([empty_row] + [padding_row] * (shape.segment_steps - 1))
        self._used = shape.segment_steps
        self.next_step = 0

    def append(self, rows: Tensor) -> Tensor:
        """Store the next steps, (steps, parts, D). Returns them with the Ls - 1 rows before them."""
        count = len(rows)
        if self._used + count > len(self._rows):
            self._make_room(count)
        new = slice(self._used, self._used + count)
        self._rows[new] = rows
        self._row_steps[new] = np.arange(self.next_step, self.next_step + count)
        self._used, self.next_step = new.stop, self.next_step + count
        return self._rows[new.start - self._shape.segment_steps + 1 : new.stop]

    def read(self, flags: Tensor) -> tuple[Indices, Indices]:
        """For the steps just appended: the rows of their keys, (steps, Lm + 1, sampled), and their ages."""
        length = self._shape.segment_steps
        steps = np.arange(self.next_step - len(flags), self.next_step)
        blocks = []
        for first in range(0, len(steps), length):  # within a block, no two steps share a queue
            self._push()
            blocks.append(self._queues[steps[first : first + length] % length])
            # Pushing waits for the next read, so that a live step never waits for its own flag on a GPU.
            self._unpushed = steps[first : first + length], flags[first : first + length].clone()
        slots = np.concatenate(blocks)
        segments = np.column_stack([slots, steps])[..., None]
        rows = np.searchsorted(self._row_steps[: self._used], segments) + sampled_offsets(self._shape)
        return np.where(segments == EMPTY, 0, rows), slot_ages(slots, steps, self._shape)

    def gather(self, rows: Tensor, parts: Tensor) -> Tensor:
        """The vectors at `rows` and `parts`, which broadcast."""
        return torch.embedding(self._rows.flatten(0, 1), rows * self._rows.shape[1] + parts)

    def _push(self) -> None:
        if self._unpushed is not None:
            steps, flags = self._unpushed
            steps = steps[flags.cpu().numpy()]
            queues = steps % self._shape.segment_steps
            self._queues[queues] = np.column_stack([self._queues[queues], steps])[:, 1:]
            self._unpushed = None

    def _make_room(self, count: int) -> None:
        """Drop the rows that no segment covers any more, and leave space for at least `count` new ones."""
        self._push()
        steps = self._row_steps[: self._used]
        newest = np.unique(np.append(self._queues[self._queues != EMPTY], self.next_step))
        needed = newest[np.searchsorted(newest, steps)] - steps < self._shape.segment_steps
        needed[0] = True
        kept = np.flatnonzero(needed)
        self._used, capacity = len(kept), len(kept) * 3 // 2 + 2 * count
        rows = self._rows.new_empty(capacity, *self._rows.shape[1:])
        torch.index_select(self._rows, 0, torch.as_tensor(kept, device=rows.device), out=rows[: len(kept)])
        self._rows, self._row_steps = rows, np.resize(steps[kept], capacity)
