"""Decoding a source into frames with their times on a player's clock."""

import time
from collections.abc import Callable, Iterator
from fractions import Fraction
from itertools import islice
from typing import Any

import av

from ontal_bench.errors import UserError
from ontal_bench.video.sources import Source
from ontal_bench.video.timeline import StampChooser, Stamped, Timeline, without_stray_stamps

MAX_DURATION_S = 48 * 3600
MAX_PIXELS = 8192 * 8192
MISSING_TAIL_S = 1  # a video that stops this long before its stated end was cut short
STAMP_ROUNDING_S = Fraction(2, 1000)  # stamps in whole milliseconds must not cost a video its last step
SILENCE_TIMEOUT_S = 10
PROBE_MICROSECONDS = 500_000  # FFmpeg would study a live source for 5 s before its first frame
FALLBACK_FRAME_RATE_HZ = 25

Warn = Callable[[str], None]


class _DamageUnderThreads(Exception):
    """A decoder that works on several frames at once loses good ones together with a damaged one."""


def timed_frames(source: Source, warn: Warn) -> Iterator[tuple[Any, Fraction]]:
    """Each frame, with the time at which the next one replaces it."""
    frames_done = 0
    try:
        # Threads would also hold back the frames of a live source.
        for timed in _read(source, warn, threaded=source.kind == "file"):
            yield timed
            frames_done += 1
    except _DamageUnderThreads:
        yield from islice(_read(source, warn, threaded=False), frames_done, None)


def _read(source: Source, warn: Warn, threaded: bool) -> Iterator[tuple[Any, Fraction]]:
    try:
        with _open(source) as container:
            yield from _Reader(container, source, warn, threaded).timed_frames()
    except av.FFmpegError as error:
        raise _unreadable(source, error.strerror) from None  # FFmpeg's own message may hold a password


def _open(source: Source) -> Any:
    options = {
        "protocol_whitelist": source.protocols,
        "merge_pmt_versions": "1",  # follow the picture through joined MPEG-TS parts that number their tracks apart
    }
    settings: dict[str, Any] = {}
    if source.kind != "file":
        options["analyzeduration"] = str(PROBE_MICROSECONDS)
    if source.is_remote:
        options["overrun_nonfatal"] = "1"  # lost UDP packets cost frames, and do not end the stream
        settings["timeout"] = SILENCE_TIMEOUT_S
    if hasattr(av.container.Container, "metadata_errors"):  # PyAV 18 fails on a title that is not UTF-8
        settings["metadata_errors"] = "replace"
    try:
        return av.open(source.url, format=source.driver, options=options, **settings)
    except av.ExitError:
        raise _unreadable(source, f"nothing came for {SILENCE_TIMEOUT_S} s") from None
    except ValueError as error:
        if isinstance(error, av.FFmpegError):
            raise
        raise _unreadable(source, str(error)) from None  # such as a camera driver of another system


def _unreadable(source: Source, cause: str | None) -> UserError:
    if source.kind == "file":
        fix = "Copy or encode it again."
    elif source.kind == "live" or source.is_remote:
        fix = "Check its name, and that it is sending video."
    else:
        fix = "A pipe needs a format that can be read from front to back, such as MPEG-TS or Matroska."
    return UserError(f"{source.name} is not a readable video ({cause}). {fix}")


def _fraction(rational: Any) -> Fraction:
    return Fraction(rational.numerator, rational.denominator)


def _picture_track(container: Any, source: Source) -> Any:
    """The track that a player shows. Cover art is a video track too."""
    disposition = av.stream.Disposition
    tracks = [track for track in container.streams.video if not track.disposition & disposition.attached_pic]
    if not tracks:
        raise UserError(f"{source.name} has no video track.")
    track = next((track for track in tracks if track.disposition & disposition.default), tracks[0])
    if track.codec_context is None:
        raise _unreadable(source, "FFmpeg has no decoder for it")
    return track


class _Reader:
    """One pass over an open container."""

    def __init__(self, container: Any, source: Source, warn: Warn, threaded: bool) -> None:
        self._container = container
        self._source = source
        self._warn = warn
        self._threaded = threaded
        self._track = _picture_track(container, source)
        self._decoder = self._track.codec_context
        self._decoder.thread_type = "AUTO" if threaded else "SLICE"
        self._tick_s = _fraction(self._track.time_base)
        guessed_duration_s = 1 / _fraction(self._track.guessed_rate or FALLBACK_FRAME_RATE_HZ)

        start_s = None if container.start_time is None else Fraction(container.start_time, av.time_base)
        self._start_stamp_s = start_s or Fraction(0)
        self._stamps_may_jump = bool(container.format.flags & av.format.Flags.ts_discont.value)
        self._timeline = Timeline(start_s, guessed_duration_s, self._stamps_may_jump or source.kind == "live")

        self._good_frames = 0
        self._damaged_frames = 0
        self._picture_end_s = Fraction(0)  # how far the packets reach, whether they decode or not
        self._other_tracks_end_s = Fraction(0)

    def timed_frames(self) -> Iterator[tuple[Any, Fraction]]:
        frames = self._stamped_frames()
        if self._source.kind != "live":  # it waits for one more frame
            frames = without_stray_stamps(frames)
        self._check_limits(self._stated_end_s(), self._decoder.width * self._decoder.height)

        previous = None
        asked_at = time.monotonic()
        for stamped in frames:
            waited_s = time.monotonic() - asked_at
            shown_at_s = self._timeline.place(stamped, pause_s=waited_s if self._source.kind == "live" else 0)
            self._check_limits(shown_at_s, stamped.frame.width * stamped.frame.height)
            if previous is not None:
                yield previous, shown_at_s
            previous = stamped.frame
            asked_at = time.monotonic()

        if previous is None:
            raise _unreadable(self._source, "none of its frames can be decoded")
        end_s = self._end_s()
        self._check_limits(end_s, pixels=0)
        self._check_whole(end_s)
        yield previous, end_s + STAMP_ROUNDING_S

    def _stamped_frames(self) -> Iterator[Stamped]:
        chooser = StampChooser()
        has_pts = self._container.format.name != "avi"  # FFmpeg invents them, out of order if there are B-frames
        # A web camera's JPEG stream has no stamps, and FFmpeg would number it at 25 frames a second.
        stamp_on_arrival = self._source.is_remote and self._container.format.name == "mpjpeg"
        for packet in self._packets():
            for frame in self._decode(packet):
                stamp = chooser.choose(frame.pts if has_pts else None, frame.dts)
                stamp_s = None if stamp is None else stamp * self._tick_s
                if stamp_on_arrival:
                    stamp_s = Fraction(time.monotonic())
                duration_s = frame.duration * self._tick_s if frame.duration > 0 else None
                yield Stamped(frame, stamp_s, duration_s)

    def _packets(self) -> Iterator[Any]:
        """The picture's packets, and then None, which empties the decoder."""
        try:
            for packet in self._container.demux():
                if not packet.size:
                    continue
                self._note_extent(packet)
                if packet.stream.index == self._track.index:
                    yield packet
        except av.FFmpegError as error:
            if self._source.kind == "file" or not self._good_frames:
                raise
            cause = f"nothing came for {SILENCE_TIMEOUT_S} s" if isinstance(error, av.ExitError) else error.strerror
            self._warn(f"{self._source.name} has stopped ({cause}).")
        yield None

    def _note_extent(self, packet: Any) -> None:
        if packet.pts is None or packet.is_discard or self._source.kind == "live":
            return
        tick_s = _fraction(packet.time_base)
        end_s = (packet.pts + (packet.duration or 0)) * tick_s - self._start_stamp_s
        if packet.stream.index == self._track.index:
            self._picture_end_s = max(self._picture_end_s, end_s)
            return
        self._other_tracks_end_s = max(self._other_tracks_end_s, end_s)
        if packet.stream.type == "audio":
            self._timeline.hear(packet.pts * tick_s)

    def _decode(self, packet: Any) -> list[Any]:
        """A packet that does not decode gives no frame, so the frame before it stays on show."""
        try:
            frames = self._decoder.decode(packet)
            damaged = sum(frame.is_corrupt for frame in frames)
        except av.FFmpegError:
            frames = []
            damaged = 1
        if damaged and self._threaded:
            raise _DamageUnderThreads
        self._good_frames += len(frames)
        self._damaged_frames += damaged
        return list(frames)

    def _end_s(self) -> Fraction:
        """Damaged frames at the very end still take their time."""
        end_s = self._timeline.shown_until_s
        frame_s = end_s - self._timeline.shown_at_s
        lacks_last_frames = not self._timeline.has_jumped and self._picture_end_s - end_s > frame_s * 3 / 4
        if not lacks_last_frames:
            return end_s
        if self._threaded:  # then the decoder may not have reported the damage
            raise _DamageUnderThreads
        return min(self._picture_end_s, end_s + self._damaged_frames * frame_s)

    def _stated_end_s(self) -> Fraction:
        """Where the header says that the picture ends, or else the whole file; 0 if it does not say."""
        if self._stamps_may_jump or self._source.kind != "file":  # their lengths are only FFmpeg's guesses
            return Fraction(0)
        if self._track.duration:
            return ((self._track.start_time or 0) + self._track.duration) * self._tick_s - self._start_stamp_s
        # Some formats count their duration from stamp 0, and others from their start. This is the earlier end.
        return Fraction(self._container.duration or 0, av.time_base) - max(self._start_stamp_s, Fraction(0))

    def _check_limits(self, duration_s: Fraction, pixels: int) -> None:
        is_too_long = self._source.kind == "file" and duration_s > MAX_DURATION_S
        if is_too_long or pixels > MAX_PIXELS:
            raise UserError(
                f"{self._source.name} is past the limit of 48 hours at 8192 x 8192 pixels. Cut or shrink it."
            )

    def _check_whole(self, end_s: Fraction) -> None:
        name = self._source.name
        stated_s = self._stated_end_s()
        reached_s = max(end_s, self._picture_end_s)
        if not self._track.duration:
            reached_s = max(reached_s, self._other_tracks_end_s)
        if reached_s < stated_s - MISSING_TAIL_S:
            raise UserError(f"{name} stops at {float(reached_s):.1f} s of {float(stated_s):.1f} s. Copy it again.")
        if self._source.kind == "file" and self._damaged_frames > self._good_frames:
            raise _unreadable(self._source, "most of its frames are damaged")
        if self._damaged_frames:
            count = "1 damaged frame" if self._damaged_frames == 1 else f"{self._damaged_frames} damaged frames"
            self._warn(f"{name} has {count}. Where a frame cannot be decoded, the one before it stands in.")
