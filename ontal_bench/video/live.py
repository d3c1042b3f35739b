"""Receiving a live source in a thread of its own, so that a slow model never holds up the camera."""

import threading
import time
from collections import deque
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from ontal_bench.video.frames import Clip

MAX_WAITING_CLIPS = 512
MAX_BACKLOG_S = 0.5  # of work; a burst that the model can clear in this time costs no step
PACE_WINDOW_S = 1.0
MAX_LIVE_PACE = 1.5  # seconds of video in a second; a feed that comes faster is a recording
CLOCK_DRIFT = 2e-4  # a camera's clock may run this much slower than ours without counting as lag
CLOSE_TIMEOUT_S = 1.0


class Arrival(NamedTuple):
    clip: "Clip"
    first_step: int
    arrived_at: float  # by time.monotonic


class Receiver:
    """The clips of a source, in order. When a live source gets ahead of the model, the older ones are passed over.

    A pipe may carry a camera or a recording. It counts as live once it has delivered at a camera's pace. Until then
    it waits for the model, so a recording loses no step.
    """

    def __init__(self, clips: Iterator["Clip"], rate_hz: float, is_live: bool) -> None:
        self.is_live = is_live
        self._rate_hz = rate_hz
        self._waiting: deque[Arrival] = deque(maxlen=MAX_WAITING_CLIPS)
        self._changed = threading.Condition()
        self._has_ended = False
        self._is_closed = False
        self._error: Exception | None = None
        self._started_at = float("inf")  # when the source's clock stood at 0, by time.monotonic
        self._window_start: tuple[float, float] | None = None  # our time and the source's, for measuring its pace
        self._thread = threading.Thread(target=self._receive, args=(clips,), name="video receiver", daemon=True)
        self._thread.start()

    def take(self, clip_cost_s: float) -> Arrival | None:
        """The next clip to compute, or None at the end. `clip_cost_s` is how long the model takes over one."""
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self._has_ended)
            if not self._waiting:
                if self._error is not None:
                    raise self._error
                return None
            if self.is_live and len(self._waiting) * clip_cost_s > MAX_BACKLOG_S:
                arrival = self._waiting.pop()
                self._waiting.clear()
            else:
                arrival = self._waiting.popleft()
            self._changed.notify_all()
            return arrival

    def lag_s(self, source_time_s: float, arrival: Arrival) -> float:
        """How long ago the source's clock passed a time. A recording has no clock, so it counts from `arrival`."""
        due_at = self._started_at + source_time_s if self.is_live else arrival.arrived_at
        return max(0.0, time.monotonic() - due_at)

    def close(self) -> None:
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()
        self._thread.join(CLOSE_TIMEOUT_S)  # a read from a silent source cannot be interrupted

    def _receive(self, clips: Iterator["Clip"]) -> None:
        steps = 0
        try:
            for clip in clips:
                with self._changed:
                    self._wait_for_room()
                    if self._is_closed:
                        return
                    now = time.monotonic()
                    self._waiting.append(Arrival(clip, steps, now))
                    steps += clip.steps
                    self._follow_clock(now, steps / self._rate_hz, clip.steps / self._rate_hz)
                    self._changed.notify_all()
        except Exception as error:  # `take` raises it in the caller's thread
            self._error = error
        finally:
            with self._changed:
                self._has_ended = True
                self._changed.notify_all()

    def _wait_for_room(self) -> None:
        while not self.is_live and not self._is_closed and len(self._waiting) == MAX_WAITING_CLIPS:
            self._window_start = None  # this pace would be the model's, not the source's
            self._changed.wait()

    def _follow_clock(self, now: float, source_time_s: float, clip_s: float) -> None:
        # The clip that came soonest after its time tells when the source's clock started.
        self._started_at = min(self._started_at + CLOCK_DRIFT * clip_s, now - source_time_s)

        if self._window_start is None:
            self._window_start = (now, source_time_s)
        window_began_at, window_began_s = self._window_start
        elapsed_s = now - window_began_at
        if elapsed_s >= PACE_WINDOW_S:
            pace = (source_time_s - window_began_s) / elapsed_s
            self.is_live = self.is_live or pace <= MAX_LIVE_PACE
            self._window_start = (now, source_time_s)
