"""Non-maximum suppression for streams."""

from collections import defaultdict, deque
from collections.abc import Iterable
from operator import attrgetter

import numpy as np
from numpy.typing import NDArray
from pydantic import NonNegativeFloat, PositiveInt

from ontal_bench.methods.interface import Instance
from ontal_bench.methods.settings import Fraction, Settings

STRETCH_STEPS = 128
COPY_IOU = 0.7


class NmsSettings(Settings):
    score_threshold: Fraction = 0.1
    nms_iou: Fraction = 0.3
    min_union_s: NonNegativeFloat = 1  # the released NMS of MATR and OAT floors the union at one second
    horizon_steps: PositiveInt = 4096  # an emitted instance is forgotten this long after its end


class OnlineNms:
    """Per-class suppression within a step, and against what the stream has emitted."""

    def __init__(self, settings: NmsSettings, rate_hz: float) -> None:
        self._max_iou, self._horizon_steps = settings.nms_iou, settings.horizon_steps
        self._min_score = settings.score_threshold
        self._min_union_steps = settings.min_union_s * rate_hz
        # By class: each instance, after the latest end of it and of all before it.
        self._emitted: defaultdict[int, deque[tuple[float, Instance]]] = defaultdict(deque)

    def above_threshold(self, proposals: NDArray[np.floating], first_step: int) -> Iterable[tuple[int, list[Instance]]]:
        """Each step with its proposals that score high enough.

        proposals: (steps, count, [label, start, end, score]), with times counted from their own step
        """
        found: list[list[Instance]] = [[] for _ in proposals]
        passing = ~(proposals[..., 3] < self._min_score)  # NaN passes, so that the harness can report it
        for row, (label, start, end, score) in zip(
            passing.nonzero()[0].tolist(), proposals[passing].tolist(), strict=True
        ):
            step = first_step + row
            found[row].append(Instance(int(label), step + start, step + end, score))
        return enumerate(found, first_step)

    def _overlaps(self, proposal: Instance, others: Iterable[Instance], max_iou: float | None = None) -> bool:
        max_iou = self._max_iou if max_iou is None else max_iou
        label, start, end, _ = proposal
        for other_label, other_start, other_end, _ in others:
            if other_label == label and other_start < end and start < other_end:
                union = max(max(end, other_end) - min(start, other_start), self._min_union_steps)
                if min(end, other_end) - max(start, other_start) > max_iou * union:
                    return True
        return False

    def suppress(self, proposals: Iterable[Instance]) -> list[Instance]:
        """Greedy NMS among `proposals` alone. The survivors come best first."""
        kept: list[Instance] = []
        for proposal in sorted(proposals, key=attrgetter("score"), reverse=True):
            if not self._overlaps(proposal, kept):
                kept.append(proposal)
        return kept

    def suppress_video(self, proposals: Iterable[Instance]) -> list[Instance]:
        """Offline NMS over a whole training video. Only proposals that share a stretch of time are compared."""
        kept, by_stretch = [], defaultdict[int, list[Instance]](list)
        for proposal in sorted(proposals, key=attrgetter("score"), reverse=True):
            start = max(proposal.start_step, proposal.end_step - self._horizon_steps)
            stretches = range(int(start // STRETCH_STEPS), int(proposal.end_step // STRETCH_STEPS) + 1)
            if not any(self._overlaps(proposal, by_stretch[stretch]) for stretch in stretches):
                kept.append(proposal)
                for stretch in stretches:
                    by_stretch[stretch].append(proposal)
        return kept

    def commit(self, proposals: Iterable[Instance], step: int, outbid_factor: float | None = None) -> list[Instance]:
        """Remember and return the proposals that overlap no emitted instance of their class.

        With `outbid_factor`, an instance that scored that many times lower blocks only near copies of itself.
        """
        fresh = []
        for proposal in proposals:
            emitted = self._emitted[proposal.label]
            while emitted and emitted[0][1].end_step < step - self._horizon_steps:
                emitted.popleft()
            rivals = _reaching(emitted, proposal.start_step)
            if outbid_factor is not None:
                if self._overlaps(proposal, _reaching(emitted, proposal.start_step), COPY_IOU):
                    continue
                rivals = (other for other in rivals if other.score * outbid_factor > proposal.score)
            if not self._overlaps(proposal, rivals):
                emitted.append((max(emitted[-1][0], proposal.end_step) if emitted else proposal.end_step, proposal))
                fresh.append(proposal)
        return fresh

    def commit_ended(self, proposals: Iterable[Instance], step: int) -> list[Instance]:
        """MATR's rule: a proposal that ends in the future waits, so that a better one can replace it."""
        return self.commit((p for p in self.suppress(proposals) if not p.end_step > step), step)


def _reaching(emitted: deque[tuple[float, Instance]], start_step: float) -> Iterable[Instance]:
    """Newest first, until no earlier one ends after `start_step`. A step's cost then does not grow with the history."""
    for latest_end_step, instance in reversed(emitted):
        if latest_end_step <= start_step:
            return
        yield instance
