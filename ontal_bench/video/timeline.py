"""From the time stamps that frames carry to the times at which a player shows them."""

from collections import deque
from collections.abc import Iterable, Iterator
from fractions import Fraction
from typing import Any, NamedTuple

MAX_STEP_BACK_S = Fraction(1, 2)  # stamps that go back further have started again
MAX_GAP_S = 10  # FFmpeg's limit too, for formats whose stamps may jump


class Stamped(NamedTuple):
    frame: Any
    stamp_s: Fraction | None
    duration_s: Fraction | None


class StampChooser:
    """Chooses between a frame's two stamps, since a careless remux leaves presentation stamps out of order."""

    def __init__(self) -> None:
        self._last: dict[str, int] = {}
        self._faults = {"pts": 0, "dts": 0}

    def choose(self, pts: int | None, dts: int | None) -> int | None:
        """The kind of stamp that has less often failed to advance."""
        for kind, stamp in (("pts", pts), ("dts", dts)):
            if stamp is None:
                continue
            if kind in self._last and stamp <= self._last[kind]:
                self._faults[kind] += 1
            self._last[kind] = stamp
        if pts is None or self._faults["pts"] > self._faults["dts"]:
            return dts
        return pts


def without_stray_stamps(frames: Iterable[Stamped]) -> Iterator[Stamped]:
    """Erase a stamp that lies far outside its two neighbours', so that a damaged one does not move the clock."""
    before_s = None
    current = None
    for following in frames:
        if current is not None:
            if _is_stray(before_s, current.stamp_s, following.stamp_s):
                current = current._replace(stamp_s=None)
            yield current
            before_s = current.stamp_s
        current = following
    if current is not None:
        yield current


def _is_stray(before_s: Fraction | None, stamp_s: Fraction | None, after_s: Fraction | None) -> bool:
    if before_s is None or stamp_s is None or after_s is None or after_s <= before_s:
        return False
    return not before_s - MAX_STEP_BACK_S <= stamp_s <= after_s + MAX_STEP_BACK_S


class Timeline:
    """A player's clock. It starts with the first track, be it sound or picture, and never runs backwards."""

    def __init__(self, start_stamp_s: Fraction | None, guessed_duration_s: Fraction, stamps_may_jump: bool) -> None:
        self.shown_at_s = Fraction(0)  # of the latest frame
        self.shown_until_s = Fraction(0)
        self.has_jumped = False
        self._zero_stamp_s = start_stamp_s  # the stamp that stands for time 0; each jump moves it
        self._stamps_may_jump = stamps_may_jump
        self._recent_intervals_s = deque([guessed_duration_s], maxlen=3)  # for frames that state no duration
        self._seconds_with_sound: set[int] = set()

    def hear(self, stamp_s: Fraction) -> None:
        """Note a packet of sound. A gap in the picture is real if the sound goes on through it."""
        self._seconds_with_sound.add(int(stamp_s))

    def place(self, stamped: Stamped, pause_s: float = 0) -> Fraction:
        """The time of the next frame. If the stamps jump, it follows the last one after `pause_s`."""
        time_s = self.shown_until_s
        if stamped.stamp_s is not None:
            if self._zero_stamp_s is None:
                self._zero_stamp_s = stamped.stamp_s - time_s
            if self._is_jump(stamped.stamp_s, stamped.stamp_s - self._zero_stamp_s):
                self.has_jumped = True
                self._zero_stamp_s = stamped.stamp_s - time_s - Fraction(pause_s)
            time_s = max(stamped.stamp_s - self._zero_stamp_s, self.shown_at_s)
        if time_s > self.shown_at_s:
            self._recent_intervals_s.append(time_s - self.shown_at_s)
        self.shown_at_s = time_s
        self.shown_until_s = time_s + (stamped.duration_s or min(self._recent_intervals_s))
        return time_s

    def _is_jump(self, stamp_s: Fraction, time_s: Fraction) -> bool:
        if time_s < self.shown_at_s - MAX_STEP_BACK_S:
            return True
        gap_s = time_s - self.shown_until_s
        if not self._stamps_may_jump or gap_s <= MAX_GAP_S:
            return False
        return int(stamp_s - gap_s / 2) not in self._seconds_with_sound
