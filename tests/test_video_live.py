"""`stream --video` on live sources: a pipe, and senders on loopback."""

import hashlib
import os
import socket
import threading
import time
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from video_helpers import TINY_BACKBONE, av, features_of, red_then_blue

from ontal_bench import UserError, extract, stream_video
from ontal_bench.datasets.dataset import BackboneRecord
from ontal_bench.harness import video as harness_video
from ontal_bench.harness.stream import Emission
from ontal_bench.video import decoding, live
from ontal_bench.video.backbone import Backbone
from ontal_bench.video.extraction import load_backbone

RATE_HZ = 10


class ChangeDetector:
    """Stands in for a model and its stream. It emits each stretch of like features, and keeps what it saw."""

    rate_hz = RATE_HZ
    device = torch.device("cpu")

    def __init__(self, backbone, step_s=0):
        self.backbone = backbone
        self.step_s = step_s
        self.seen = []
        self.began = 0

    def require_online(self):
        pass

    def open_stream(self, rate_hz):
        return self

    def push(self, feature):
        time.sleep(self.step_s)
        has_changed = bool(self.seen) and abs(feature - self.seen[-1]).max() > 0.05
        self.seen.append(feature)
        return self.emit(len(self.seen) - 1) if has_changed else []

    def replay(self, features):
        return [emission for feature in features for emission in self.push(feature)]

    def finish(self):
        return self.emit(len(self.seen))

    def emit(self, end_step):
        emission = Emission("stretch", self.began / RATE_HZ, end_step / RATE_HZ, 1.0, len(self.seen) / RATE_HZ)
        self.began = end_step
        return [emission]


@pytest.fixture(scope="module")
def record():
    return load_backbone(TINY_BACKBONE, torch.device("cpu")).record


@pytest.fixture
def clip():
    return red_then_blue("clip.ts", seconds=2, change_s=1, codec="libx264", codec_options={"tune": "zerolatency"})


@contextmanager
def in_background(function):
    thread = threading.Thread(target=function, daemon=True)
    thread.start()
    yield
    thread.join(10)


@contextmanager
def as_standard_input(descriptor):
    saved = os.dup(0)
    os.dup2(descriptor, 0)
    try:
        yield
    finally:
        os.dup2(saved, 0)
        os.close(saved)
        os.close(descriptor)


def broadcast(clip, address):
    """Send a clip at a camera's pace."""
    with av.open(clip) as source, av.open(address, "w", "mpegts", options={"flush_packets": "1"}) as sink:
        track = sink.add_stream_from_template(source.streams.video[0])
        for packet in source.demux():
            if packet.size:
                time.sleep(0.1)
                packet.stream = track
                sink.mux(packet)


def free_udp_address():
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        return f"udp://127.0.0.1:{probe.getsockname()[1]}"


def test_a_piped_recording_loses_no_step_however_slow_the_model(record, clip, monkeypatch):
    monkeypatch.setattr(live, "MAX_BACKLOG_S", 0)
    monkeypatch.setattr(live, "MAX_WAITING_CLIPS", 4)
    reading, writing = os.pipe()
    os.write(writing, clip.read_bytes())
    os.close(writing)
    model = ChangeDetector(record, step_s=0.01)
    with as_standard_input(reading):
        emissions = list(stream_video(model, "-"))

    extract([clip], "data", backbone=TINY_BACKBONE, rate_hz=RATE_HZ)
    np.testing.assert_allclose(model.seen, features_of("clip"), atol=1e-5)
    assert [(e.start, e.end, e.emitted_at) for e in emissions] == [(0, 1, 1.1), (1, 2, 2)]


def test_a_udp_source_is_followed_until_it_falls_silent(record, clip, monkeypatch, capsys):
    address = free_udp_address()
    listening = threading.Event()
    monkeypatch.setattr(decoding, "SILENCE_TIMEOUT_S", 3)
    monkeypatch.setattr(harness_video, "note", lambda _: listening.set())

    def send():
        listening.wait()
        time.sleep(0.5)
        broadcast(clip, address)

    with in_background(send):
        emissions = list(stream_video(ChangeDetector(record), f"{address}?localaddr=127.0.0.1"))
    assert [e.end for e in emissions] == pytest.approx([1, 2], abs=0.5)
    assert [e.delay for e in emissions] == pytest.approx([e.emitted_at + e.lag - e.end for e in emissions])
    assert "has stopped" in capsys.readouterr().err


@pytest.mark.parametrize("slow_part", ["backbone", "method"])
def test_a_slow_model_keeps_to_the_clock_of_a_live_pipe(record, slow_part, monkeypatch, capsys):
    """Each step takes four steps' time, so working through all 40 would end 12 s late."""
    clip = red_then_blue("clip.ts", codec="libx264", codec_options={"tune": "zerolatency"})
    backbone = load_backbone(TINY_BACKBONE, torch.device("cpu"))
    monkeypatch.setattr(harness_video, "load_backbone", lambda *_: backbone)
    encoded = []

    def encode(clips):
        time.sleep(0.4 if slow_part == "backbone" else 0)
        encoded.extend(clips)
        return Backbone.encode(backbone, clips)

    backbone.encode = encode
    model = ChangeDetector(record, step_s=0.4 if slow_part == "method" else 0)
    os.mkfifo("camera")
    with in_background(lambda: broadcast(clip, "camera")):
        red, blue = stream_video(model, "camera")

    assert len(encoded) < 25
    if slow_part == "backbone":  # the method still gets every step
        assert len(model.seen) == 40
    else:
        assert len(model.seen) < 25
    assert red.end <= blue.start
    assert blue.start >= 2  # a later frame never stands in for an earlier one
    assert blue.end == blue.emitted_at == pytest.approx(4)
    assert blue.lag >= 0.4
    assert "skipped to keep to the clock" in capsys.readouterr().err


def test_an_interrupt_lets_out_what_is_still_open(record):
    def encode(clips):
        if len(model.seen) == 5:
            raise KeyboardInterrupt
        return np.zeros((1, 4), np.float32)

    model = ChangeDetector(record)
    frames = SimpleNamespace(images=(), steps=1)
    backbone = SimpleNamespace(encode=encode, clips=lambda *_: iter([frames] * 9))
    source = SimpleNamespace(name="camera", kind="feed")
    emissions = harness_video._LiveRun(model, backbone, source, RATE_HZ).emissions()
    assert next(emissions).end == 0.5
    with pytest.raises(KeyboardInterrupt):
        next(emissions)


def test_a_source_that_cannot_be_read_gets_a_message_without_its_password(record):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        place = f"127.0.0.1:{closed.getsockname()[1]}/camera"
        with pytest.raises(UserError, match=f"rtsp://{place} is not a readable video") as refusal:
            list(stream_video(ChangeDetector(record), f"rtsp://user:secret@{place}"))
    assert "secret" not in str(refusal.value)
    with pytest.raises(UserError, match="not a video file, a camera"):
        list(stream_video(ChangeDetector(record), "absent.mp4"))


def test_a_model_knows_its_backbone_also_by_the_hash_of_release_0_1_0(clip):
    first_layer = load_file(Path(TINY_BACKBONE) / "model.safetensors")["embedder.embedder.convolution.weight"]
    old_hash = hashlib.sha256(first_layer.numpy().tobytes()).hexdigest()[:16]
    emissions = stream_video(ChangeDetector(BackboneRecord(TINY_BACKBONE, old_hash)), clip)
    assert [emission.end for emission in emissions] == [1, 2]
    for other_hash in ("0" * 16, f"fp32:{old_hash}"):
        with pytest.raises(UserError, match="changed since training"):
            list(stream_video(ChangeDetector(BackboneRecord(TINY_BACKBONE, other_hash)), clip))
