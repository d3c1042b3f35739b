"""Non-maximum suppression (NMS) for streams: of several proposals for one action, only one is emitted."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import NonNegativeFloat, PositiveInt

from ontal_bench.methods.interface import Instance
from ontal_bench.methods.settings import Fraction, Settings
from ontal_bench.overlap import signed_iou

STRETCH_STEPS = 128  # `suppress_video` files what it keeps under stretches of this length
COPY_IOU = 0.7  # above this, a proposal is a near copy of an instance

_SCORE = attrgetter("score")


class NmsSettings(Settings):
    score_threshold: Fraction = 0.1
    nms_iou: Fraction = 0.3
    min_union_s: NonNegativeFloat = 1  # the released NMS of MATR and OAT floors the union at one second
    horizon_steps: PositiveInt = 4096  # an emitted instance is forgotten this long after its end


class OnlineNms:
    """Per-class suppression within a step, and against what the stream has emitted. Each stream needs its own."""

    def __init__(self, settings: NmsSettings, rate_hz: float) -> None:
        self._min_score = settings.score_threshold
        self._max_iou = settings.nms_iou
        self._min_union_steps = settings.min_union_s * rate_hz
        self._horizon_steps = settings.horizon_steps
        self._emitted: defaultdict[int, _History] = defaultdict(_History)  # by class

    def above_threshold(self, proposals: NDArray[np.floating], first_step: int) -> Iterable[tuple[int, list[Instance]]]:
        """The number of each step, with those of its proposals that score high enough.

        proposals: (steps, count, [label, start, end, score]), with times counted from their own step
        The instances' times count from the start of the video.
        """
        passing = ~(proposals[..., 3] < self._min_score)  # NaN passes, so that the harness can report it
        rows = passing.nonzero()[0].tolist()
        found: list[list[Instance]] = [[] for _ in proposals]
        for row, (label, start, end, score) in zip(rows, proposals[passing].tolist(), strict=True):
            step = first_step + row
            found[row].append(Instance(int(label), step + start, step + end, score))
        return enumerate(found, first_step)

    def suppress(self, proposals: Iterable[Instance]) -> list[Instance]:
        """Greedy NMS among `proposals` alone. The survivors come best first."""
        kept: list[Instance] = []
        for proposal in _best_first(proposals):
            if not kept or not self._overlaps(proposal, kept, self._max_iou):
                kept.append(proposal)
        return kept

    def suppress_video(self, proposals: Iterable[Instance]) -> list[Instance]:
        """`suppress` for a whole training video. Only proposals that share a stretch of time are compared."""
        kept = []
        by_stretch: defaultdict[int, list[Instance]] = defaultdict(list)
        for proposal in _best_first(proposals):
            start_step = max(proposal.start_step, proposal.end_step - self._horizon_steps)
            stretches = range(int(start_step // STRETCH_STEPS), int(proposal.end_step // STRETCH_STEPS) + 1)
            if any(self._overlaps(proposal, by_stretch[stretch], self._max_iou) for stretch in stretches):
                continue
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
            history = self._emitted[proposal.label]
            history.forget_before(step - self._horizon_steps)
            rivals = history.reaching(proposal.start_step)
            if outbid_factor is not None:
                if self._overlaps(proposal, history.reaching(proposal.start_step), COPY_IOU):
                    continue
                rivals = (other for other in rivals if other.score * outbid_factor > proposal.score)
            if not self._overlaps(proposal, rivals, self._max_iou):
                history.add(proposal)
                fresh.append(proposal)
        return fresh

    def commit_ended(self, proposals: Iterable[Instance], step: int) -> list[Instance]:
        """MATR's rule: `suppress`, then `commit` those that have ended by `step`.

        A proposal that ends in the future waits, so that a better one can replace it.
        """
        # An end that is NaN counts as ended, so that the harness can report it.
        ended = [proposal for proposal in self.suppress(proposals) if not proposal.end_step > step]
        return self.commit(ended, step)

    def _overlaps(self, proposal: Instance, others: Iterable[Instance], max_iou: float) -> bool:
        """Whether the IoU with any other of the same class is above `max_iou`."""
        label, start, end, _ = proposal
        for other_label, other_start, other_end, _ in others:
            if other_label != label or other_start >= end or start >= other_end:
                continue  # most pairs end here, which keeps NMS quick
            if signed_iou(start, end, other_start, other_end, self._min_union_steps) > max_iou:
                return True
        return False


def _best_first(proposals: Iterable[Instance]) -> list[Instance]:
    return sorted(proposals, key=_SCORE, reverse=True)


class _Entry(NamedTuple):
    instance: Instance
    latest_end_step: float  # of this instance and of all that were emitted before it


class _History:
    """The emitted instances of one class, oldest first."""

    def __init__(self) -> None:
        self._entries: deque[_Entry] = deque()

    def add(self, instance: Instance) -> None:
        latest_end_step = instance.end_step
        if self._entries:
            latest_end_step = max(self._entries[-1].latest_end_step, latest_end_step)
        self._entries.append(_Entry(instance, latest_end_step))

    def forget_before(self, step: int) -> None:
        while self._entries and self._entries[0].instance.end_step < step:
            self._entries.popleft()

    def reaching(self, start_step: float) -> Iterator[Instance]:
        """Newest first, until no earlier one ends after `start_step`, so that the cost does not grow with time."""
        for instance, latest_end_step in reversed(self._entries):
            if latest_end_step <= start_step:
                return
            yield instance
