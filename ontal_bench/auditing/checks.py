"""The rules of the streaming protocol, as checks. Each returns what is wrong, or None."""

import gc
import math
import sys
import time
from collections.abc import Callable, Sequence
from statistics import median
from types import FunctionType, ModuleType

import numpy as np
import torch
from numpy.typing import NDArray

from ontal_bench.harness.model import Model
from ontal_bench.harness.stream import ClockedStream, Emission, push_many
from ontal_bench.harness.wrapper import Detection

Features = NDArray[np.float32]
TOLERANCE = 1e-6  # float64 sums in another order differ far less
MAX_STATE_GROWTH, STATE_SLACK_BYTES = 1.25, 4096
MAX_TIME_GROWTH = 2
LONG_STREAM_BLOCKS = 16


class Checks:
    """`model` must compute in float64, where rounding cannot flip a threshold."""

    def __init__(self, model: Model, videos: list[Features], rate_hz: float, long_steps: int) -> None:
        self.model, self.videos, self.rate_hz, self.long_steps = model, videos, rate_hz, long_steps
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
        video, log = self.videos[0], self.open().replay(self.videos[0])
        emitting_steps = sorted({round(emission.emitted_at * self.rate_hz) for emission in log})
        for cut in sorted({len(video) // 3, *emitting_steps[:: max(1, len(emitting_steps) // 4)]}):
            for future in (video[:0], self.videos[1][::-1]):
                changed = self.open().replay(np.concatenate([video[:cut], future]))
                past, other = ([e for e in one if e.emitted_at * self.rate_hz < cut + 0.5] for one in (log, changed))
                if problem := difference(past, other, f"a change after step {cut}"):
                    return problem
        return None

    def replay_equals_stepping(self) -> str | None:
        for video, log in zip(self.videos, self.logs, strict=True):
            for cuts in ([], [1, 8, 9, 80]):
                stream = self.open()
                replayed = [emission for chunk in np.split(video, cuts) for emission in stream.replay(chunk)]
                if problem := difference(log, replayed + stream.finish(), "replay"):
                    return problem
        return None

    def streams_are_independent(self) -> str | None:
        ways = {
            "interleaving": lambda streams, features: [s.push(f) for s, f in zip(streams, features, strict=True)],
            "a batched push": push_many,
        }
        for way, push in ways.items():
            streams, logs = [self.open() for _ in self.videos], [list[Emission]() for _ in self.videos]
            for tick in range(max(map(len, self.videos)) + 7 * len(self.videos)):  # each starts 7 steps later
                live = [(i, tick - 7 * i) for i, video in enumerate(self.videos) if 0 <= tick - 7 * i < len(video)]
                found = push([streams[i] for i, _ in live], [self.videos[i][step] for i, step in live])
                for (index, _), emissions in zip(live, found, strict=True):
                    logs[index] += emissions
            for stream, log, alone in zip(streams, logs, self.logs, strict=True):
                if problem := difference(alone, log + stream.finish(), way):
                    return problem
        return None

    def short_streams_work(self) -> str | None:
        if emissions := self.open().finish():
            return f"a stream without features emitted {emissions[0]}"
        stream, first = self.open(), self.videos[0][:1]
        return difference(self.stepped(first), stream.replay(first) + stream.finish(), "replay of one step")

    def stays_flat(self) -> str | None:
        """State may fill up during the first half of the stream. Time is compared with a young stream's."""
        source, block = np.concatenate(self.videos), max(1, self.long_steps // LONG_STREAM_BLOCKS)
        stream, sizes, idle_bytes = self.open(), [], _reachable_bytes(self.model)  # state hidden in the model counts
        for first in range(0, block * LONG_STREAM_BLOCKS, block):
            stream.replay(source.take(np.arange(first, first + block), axis=0, mode="wrap"))
            sizes.append(_reachable_bytes(stream) - idle_bytes)
        early, late = max(sizes[: len(sizes) // 2]), max(sizes[len(sizes) // 2 :])
        if late > MAX_STATE_GROWTH * early + STATE_SLACK_BYTES:
            return f"state grew from {early:,} to {late:,} bytes in the second half of {stream.steps_seen:,} steps"

        young, ratios = self.open(), []
        young.replay(source.take(np.arange(block), axis=0, mode="wrap"))
        for feature in source[:200]:  # side by side, so that a busy machine slows both alike
            old_s, young_s = (_seconds(one, feature) for one in (stream, young))
            ratios.append(old_s / young_s)
        if median(ratios) > MAX_TIME_GROWTH:
            return (
                f"a step takes {median(ratios):.1f} times as long after {stream.steps_seen:,} steps as after {block:,}"
            )
        return None


def _seconds(stream: ClockedStream, feature: Features) -> float:
    started = time.perf_counter_ns()
    stream.push(feature)
    return (time.perf_counter_ns() - started + 1) / 1e9


def difference(
    expected: Sequence[Emission | Detection], found: Sequence[Emission | Detection], cause: str
) -> str | None:
    for ours, theirs in zip(expected, found, strict=False):
        close = (
            math.isclose(a, b, rel_tol=TOLERANCE, abs_tol=TOLERANCE) for a, b in zip(ours[1:], theirs[1:], strict=True)
        )
        if ours.label != theirs.label or not all(close):
            return f"{cause} turned {ours} into {theirs}"
    return None if len(expected) == len(found) else f"{cause} gave {len(found)} instances instead of {len(expected)}"


def _reachable_bytes(root: object) -> int:
    """Of the objects and arrays reachable from `root`, stopping at code."""
    seen, storages, total, pending = set[int](), dict[int, int](), 0, [root]
    while pending:
        item = pending.pop()
        if id(item) in seen or isinstance(item, type | ModuleType):
            continue
        seen.add(id(item))
        total += sys.getsizeof(item)
        if isinstance(item, torch.Tensor):
            storages[item.untyped_storage().data_ptr()] = item.untyped_storage().nbytes()
        elif isinstance(item, np.ndarray):
            pending.append(item.base)
        else:
            pending += (item.__closure__ or ()) if isinstance(item, FunctionType) else gc.get_referents(item)
    return total + sum(storages.values())
