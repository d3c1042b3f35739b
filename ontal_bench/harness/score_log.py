"""The scores that a stream reports for each tick, and which of them each step gets."""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from ontal_bench.errors import UserError

Scores = NDArray[np.float32]  # (steps or ticks, classes)


class ScoreLog:
    """Of one video. A stream reports every tick's scores as soon as it has taken that tick, or reports none."""

    def __init__(self, num_classes: int) -> None:
        self.num_classes = num_classes
        self._batches: list[Scores] = []
        self._reported_ticks = 0
        self._has_skipped = False

    def add(self, reported: ArrayLike) -> None:
        """A stream's `score_sink`."""
        if isinstance(reported, Tensor):
            reported = reported.detach().float().cpu().numpy()
        scores = np.array(reported, dtype=np.float32)  # a copy, since the stream may use its array again
        if scores.ndim != 2 or scores.shape[1] != self.num_classes:
            raise UserError(
                f"The method reported step scores of shape {scores.shape}. `report_scores` takes "
                f"(steps, {self.num_classes}): a column for each class, and none for background."
            )
        if not np.isfinite(scores).all():
            raise UserError(
                "The method reported step scores that are not finite numbers. "
                "Are these the kind of features that it was trained on?"
            )
        self._batches.append(scores)
        self._reported_ticks += len(scores)

    def require_in_time(self, ticks_seen: int) -> None:
        """Scores that come late could have been made from later features."""
        if not self._reported_ticks:
            self._has_skipped = ticks_seen > 0
        elif self._has_skipped or self._reported_ticks != ticks_seen:
            raise UserError(
                f"The method's step scores are out of step after {ticks_seen} steps. "
                "Each `push` or `replay` must pass `report_scores` one row for each of its own steps."
            )

    def by_step(self, num_steps: int, steps_per_tick: int) -> Scores | None:
        """Each step gets the scores of the latest tick that was complete by then, and zeros before the first.

        A tick's own earlier steps cannot have its scores, which depend on its last step. None if nothing was reported.
        """
        if not self._reported_ticks:
            return None
        before_first_tick = np.zeros((1, self.num_classes), np.float32)
        complete_ticks = np.arange(1, num_steps + 1) // steps_per_tick  # (steps,)
        return np.concatenate([before_first_tick, *self._batches])[complete_ticks]
