"""The rules of the streaming protocol, as checks. Each returns what is wrong, or None."""

import gc
import math
import sys
import time
from collections.abc import Callable, Sequence
from types import FunctionType, ModuleType

import numpy as np
import torch

from ontal_bench.harness.model import Model
from ontal_bench.harness.pooling import Features
from ontal_bench.harness.replay_check import steps_complete
from ontal_bench.harness.stream import ClockedStream, Emission, push_many
from ontal_bench.harness.wrapper import Detection

TOLERANCE = 1e-6  # float64 sums in another order differ far less
MAX_STATE_GROWTH = 1.25
STATE_SLACK_BYTES = 4096
MAX_TIME_GROWTH = 2
LONG_STREAM_BLOCKS = 16
TIMED_STEPS = 200
QUICK_QUANTILE = 0.1
STAGGER_STEPS = 7  # each stream starts this much later than the one before


class Checks:
    """`model` must compute in float64, where rounding cannot flip a threshold."""

    def __init__(self, model: Model, videos: list[Features], rate_hz: float, long_steps: int) -> None:
        self.model = model
        self.videos = videos
        self.rate_hz = rate_hz
        self.long_steps = long_steps
        self.logs = [self.stepped(video) for video in videos]

    def all(self) -> dict[str, Callable[[], str | None]]:
        return {
            "emits instances": self.emits,
            "a stream repeats": self.repeats,
            "the future does not change the past": self.is_causal,
            "replay equals stepping": self.replay_equals_stepping,
            "streams are independent": self.streams_are_independent,
            "empty and one-step streams work": self.short_streams_work,
            "state and time stay flat": self.stays_flat,
        }

    def open(self) -> ClockedStream:
        return self.model.open_stream(self.rate_hz)

    def stepped(self, video: Features) -> list[Emission]:
        stream = self.open()
        return [emission for feature in video for emission in stream.push(feature)] + stream.finish()

    def emits(self) -> str | None:
        return None if any(self.logs) else "nothing was emitted, so no other check can show anything"

    def repeats(self) -> str | None:
        return difference(self.logs[0], self.stepped(self.videos[0]), "a second stream of the same video")

    def is_causal(self) -> str | None:
        """Stepping cannot see the future, so this concerns replay: other features, and another length."""
        video = self.videos[0]
        log = self.open().replay(video)
        clock = self.open().clock
        emitting_steps = sorted({steps_complete(clock, emission.emitted_at) for emission in log})
        some_emitting_steps = emitting_steps[:: max(1, len(emitting_steps) // 4)]
        for cut in sorted({len(video) // 3, *some_emitting_steps}):
            until_s = clock.complete_s(cut - 1)
            past = [emission for emission in log if emission.emitted_at <= until_s]
            for future in (video[:0], self.videos[1][::-1]):
                changed = self.open().replay(np.concatenate([video[:cut], future]))
                changed_past = [emission for emission in changed if emission.emitted_at <= until_s]
                problem = difference(past, changed_past, f"a change after step {cut}")
                if problem:
                    return problem
        return None

    def replay_equals_stepping(self) -> str | None:
        for video, log in zip(self.videos, self.logs, strict=True):
            for cuts in ([], [1, 8, 9, 80]):
                stream = self.open()
                replayed = [emission for chunk in np.split(video, cuts) for emission in stream.replay(chunk)]
                problem = difference(log, replayed + stream.finish(), "replay")
                if problem:
                    return problem
        return None

    def streams_are_independent(self) -> str | None:
        for way, push in (("interleaving", _push_in_turn), ("a batched push", push_many)):
            for alone, together in zip(self.logs, self._side_by_side(push), strict=True):
                problem = difference(alone, together, way)
                if problem:
                    return problem
        return None

    def _side_by_side(self, push: Callable[..., list[list[Emission]]]) -> list[list[Emission]]:
        streams = [self.open() for _ in self.videos]
        logs: list[list[Emission]] = [[] for _ in self.videos]
        for now in range(max(map(len, self.videos)) + STAGGER_STEPS * len(self.videos)):
            own_steps = [now - STAGGER_STEPS * index for index in range(len(self.videos))]
            live = [index for index, step in enumerate(own_steps) if 0 <= step < len(self.videos[index])]
            features = [self.videos[index][own_steps[index]] for index in live]
            for index, emissions in zip(live, push([streams[index] for index in live], features), strict=True):
                logs[index] += emissions
        return [log + stream.finish() for log, stream in zip(logs, streams, strict=True)]

    def short_streams_work(self) -> str | None:
        emissions = self.open().finish()
        if emissions:
            return f"a stream without features emitted {emissions[0]}"
        stream = self.open()
        first_step = self.videos[0][:1]
        return difference(self.stepped(first_step), stream.replay(first_step) + stream.finish(), "replay of one step")

    def stays_flat(self) -> str | None:
        """State may fill up during the first half of the stream. Time is compared with a young stream's."""
        source = np.concatenate(self.videos)
        block_steps = max(1, self.long_steps // LONG_STREAM_BLOCKS)

        def block(number: int) -> Features:
            return source.take(number * block_steps + np.arange(block_steps), axis=0, mode="wrap")

        old = self.open()
        idle_bytes = _reachable_bytes(self.model)  # so that state hidden in the model counts too
        sizes = []
        for number in range(LONG_STREAM_BLOCKS):
            old.replay(block(number))
            sizes.append(_reachable_bytes(old) - idle_bytes)
        early = max(sizes[: len(sizes) // 2])
        late = max(sizes[len(sizes) // 2 :])
        if late > MAX_STATE_GROWTH * early + STATE_SLACK_BYTES:
            return f"state grew from {early:,} to {late:,} bytes in the second half of {old.steps_seen:,} steps"

        young = self.open()
        young.replay(block(0))
        tick_steps = old.pooling.steps
        ticks = np.array_split(source, range(tick_steps, len(source), tick_steps))[:TIMED_STEPS]
        # Side by side, and by the quicker steps: a busy machine may interrupt one of the two every time.
        seconds = [(_seconds(old, tick), _seconds(young, tick)) for tick in ticks]
        old_s, young_s = np.quantile(seconds, QUICK_QUANTILE, axis=0)
        growth = old_s / young_s
        if growth > MAX_TIME_GROWTH:
            return f"a step takes {growth:.1f} times as long after {old.steps_seen:,} steps as after {block_steps:,}"
        return None


def difference(
    expected: Sequence[Emission | Detection], found: Sequence[Emission | Detection], cause: str
) -> str | None:
    """The first way in which two logs differ by more than float64's rounding, as a message."""
    for ours, theirs in zip(expected, found, strict=False):
        numbers = zip(ours[1:], theirs[1:], strict=True)
        are_close = all(math.isclose(a, b, rel_tol=TOLERANCE, abs_tol=TOLERANCE) for a, b in numbers)
        if ours.label != theirs.label or not are_close:
            return f"{cause} turned {ours} into {theirs}"
    return None if len(expected) == len(found) else f"{cause} gave {len(found)} instances instead of {len(expected)}"


def _push_in_turn(streams: Sequence[ClockedStream], features: Sequence[Features]) -> list[list[Emission]]:
    return [stream.push(feature) for stream, feature in zip(streams, features, strict=True)]


def _seconds(stream: ClockedStream, features: Features) -> float:
    started = time.perf_counter_ns()
    for feature in features:
        stream.push(feature)
    return (time.perf_counter_ns() - started + 1) / 1e9


def _reachable_bytes(root: object) -> int:
    """Of the objects and arrays reachable from `root`, stopping at code."""
    seen: set[int] = set()
    object_bytes = 0
    storage_bytes: dict[int, int] = {}  # by address, since tensors may share one
    pending = [root]
    while pending:
        item = pending.pop()
        if id(item) in seen or isinstance(item, type | ModuleType):
            continue
        seen.add(id(item))
        object_bytes += sys.getsizeof(item)
        if isinstance(item, torch.Tensor) and item.layout is not torch.strided:  # such as a packed weight
            object_bytes += item.numel() * item.element_size()
        elif isinstance(item, torch.Tensor):
            storage_bytes[item.untyped_storage().data_ptr()] = item.untyped_storage().nbytes()
        elif isinstance(item, np.ndarray):
            pending.append(item.base)
        elif isinstance(item, FunctionType):
            pending += item.__closure__ or ()
        else:
            pending += gc.get_referents(item)
    return object_bytes + sum(storage_bytes.values())
