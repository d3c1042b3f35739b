"""The fast stream's memory, in which overlapping segments share their steps instead of holding copies."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ontal_bench.methods.training_set import Indices
from ontal_bench.models.matr.config import MatrModel
from ontal_bench.models.matr.memory import EMPTY, NewQueue, sampled_offsets, slot_ages

EMPTY_ROW = 0  # stands for every step of an empty slot
# Making room copies every row that is kept. Leaving space for half as many again makes that rare.
GROWTH = 1.5


class Read(NamedTuple):
    """What some steps find in their queues, followed by their own segments."""

    rows: Indices  # (steps, Lm + 1, sampled steps): where `gather` finds each stored step
    ages: Indices  # (steps, Lm + 1)


class RowMemory:
    """A stream's queues, and one row of precomputed vectors, (parts, D), for each step that they can still reach.

    At most Ls * (Ls * Lm + 1) steps are reachable, and usually about Ls * (Lm + 1).
    """

    def __init__(self, shape: MatrModel, new_queue: NewQueue, empty_row: Tensor, padding_row: Tensor) -> None:
        """The two rows are those of an empty slot, and of the zero feature that precedes a video."""
        self.next_step = 0
        self._shape = shape
        self._sampled_offsets = sampled_offsets(shape)
        self._queues = [new_queue() for _ in range(shape.segment_steps)]
        self._waiting: tuple[range, Tensor] | None = None  # steps and flags that the queues have yet to be offered

        # The rows are in the order of their steps. Those from `_num_rows` on are free.
        padding_rows = [padding_row for _ in range(shape.segment_steps - 1)]
        self._rows = torch.stack([empty_row, *padding_rows])
        self._row_steps = np.arange(-shape.segment_steps, 0)  # the empty row's is before any that a segment covers
        self._num_rows = shape.segment_steps

    def append(self, rows: Tensor) -> Tensor:
        """Store the next steps, (steps, parts, D). Returns them with the Ls - 1 rows before them."""
        count = len(rows)
        if self._num_rows + count > len(self._rows):
            self._make_room(count)
        first = self._num_rows
        stop = first + count
        self._rows[first:stop] = rows
        self._row_steps[first:stop] = np.arange(self.next_step, self.next_step + count)
        self._num_rows = stop
        self.next_step += count
        return self._rows[first - self._shape.segment_steps + 1 : stop]

    def read(self, flags: Tensor) -> Read:
        """Let each of the steps just appended read its queue and then update it, given their flags, (steps,)."""
        segment_steps = self._shape.segment_steps
        new_steps = range(self.next_step - len(flags), self.next_step)
        slot_lists = []
        for first in range(0, len(new_steps), segment_steps):
            block = slice(first, first + segment_steps)  # no two of its steps share a queue
            self._update_queues()
            slot_lists += [self._queues[step % segment_steps].slots() for step in new_steps[block]]
            # The update waits for the next read, so that a live step on a GPU never waits for its own flag.
            self._waiting = (new_steps[block], flags[block].clone())

        steps = np.arange(new_steps.start, new_steps.stop)
        slots = np.array(slot_lists, dtype=np.int64)
        segments = np.column_stack([slots, steps])[..., None]
        newest_rows = self._row_steps[: self._num_rows].searchsorted(segments)
        rows = np.where(segments == EMPTY, EMPTY_ROW, newest_rows + self._sampled_offsets)
        return Read(rows, slot_ages(slots, steps, self._shape))

    def gather(self, rows: Tensor, parts: Tensor) -> Tensor:
        """A copy of the vectors at `rows` and `parts`, which broadcast: (...) -> (..., D)."""
        parts_per_row = self._rows.shape[1]
        return torch.embedding(self._rows.flatten(0, 1), rows * parts_per_row + parts)

    def _update_queues(self) -> None:
        if self._waiting is None:
            return
        steps, flags = self._waiting
        segment_steps = self._shape.segment_steps
        for step, flag in zip(steps, flags.tolist(), strict=True):
            self._queues[step % segment_steps].update(step, flag)
        self._waiting = None

    def _make_room(self, count: int) -> None:
        """Drop the rows that no segment covers any more, and leave space for `count` new ones at least twice."""
        self._update_queues()
        stored = [step for queue in self._queues for step in queue.steps]
        segment_ends = np.sort([*stored, self.next_step])

        # A row is needed if the first segment that ends at or after its step reaches back to it.
        row_steps = self._row_steps[: self._num_rows]
        next_ends = segment_ends[segment_ends.searchsorted(row_steps)]
        is_needed = next_ends - row_steps < self._shape.segment_steps
        is_needed[EMPTY_ROW] = True
        kept = np.flatnonzero(is_needed)

        capacity = int(len(kept) * GROWTH) + 2 * count
        rows = self._rows.new_empty(capacity, *self._rows.shape[1:])
        torch.index_select(self._rows, 0, torch.as_tensor(kept, device=rows.device), out=rows[: len(kept)])
        self._rows = rows
        self._row_steps = np.resize(row_steps[kept], capacity)
        self._num_rows = len(kept)
