"""From generated clips to live detections, by the tutorial's own commands."""

import csv
import json
import re
import shlex
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
import torch

from ontal_bench import UserError, extract

av, transformers = map(pytest.importorskip, ("av", "transformers"))
sampled_frames = pytest.importorskip("ontal_bench.video.frames").sampled_frames

COLORS = {"red": (200, 30, 30), "blue": (30, 30, 200), None: (90, 90, 90)}


def write_clip(path, times_s, color_at):
    path.parent.mkdir(exist_ok=True)
    with av.open(path, "w") as container:
        stream = container.add_stream("mpeg4", rate=10, width=64, height=48)
        stream.codec_context.time_base = Fraction(1, 1000)
        for time_s in times_s:
            frame = av.VideoFrame.from_ndarray(np.full((48, 64, 3), color_at(time_s), np.uint8), format="rgb24")
            frame.pts = round(1000 * time_s)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


@pytest.fixture
def backbone(tmp_path):
    torch.manual_seed(0)
    config = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[16, 32], depths=[1, 1], layer_type="basic")
    transformers.ResNetModel(config).save_pretrained(folder := tmp_path / "tiny-resnet")
    (folder / "preprocessor_config.json").write_text(json.dumps({"image_mean": [0.5] * 3, "image_std": [0.5] * 3}))
    return str(folder)


def test_the_tutorial(cli, backbone, pytestconfig, capsys):
    text = (pytestconfig.rootpath / "docs" / "tutorial.md").read_text().replace("microsoft/resnet-50", backbone)
    blocks = re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL)
    rows = list(csv.DictReader(next(body for kind, body in blocks if kind == "csv").splitlines()))
    for video in {row["video"] for row in rows}:
        label_at = {
            second: r["label"] for r in rows if r["video"] == video for second in range(int(r["start"]), int(r["end"]))
        }
        write_clip(Path(f"videos/{video}.mp4"), np.arange(160) / 10, lambda s, at=label_at: COLORS[at.get(int(s))])
    for kind, body in blocks:
        if kind == "csv":
            Path("my-dataset/annotations.csv").write_text(body)
        for line in body.splitlines() if kind == "sh" else ():
            shorter = ["--set", "training.updates=150"] * (" run " in line)
            outcome = cli(*shlex.split(line)[1:], *shorter)
            assert outcome.code == 0, outcome.err

    emissions = [json.loads(line) for line in outcome.out.splitlines()]
    tested = json.loads(Path("my-run/test/seed-0/predictions.json").read_text())["results"]["clip-3"]
    assert [e["score"] for e in emissions] == pytest.approx([d["score"] for d in tested], abs=1e-3)
    for label, start, end in (("blue", 3, 6), ("red", 10, 13)):
        best = max((e for e in emissions if e["label"] == label), key=lambda e: e["score"])
        assert (best["start"], best["end"]) == pytest.approx((start, end), abs=1)
    exec(blocks[-1][1], {})
    assert len(capsys.readouterr().out.splitlines()) == len(emissions)


def test_each_step_gets_the_last_frame_before_its_end_at_a_variable_rate(tmp_path):
    times_s = [0, 0.1, 0.4, 0.5, 0.6, 2.2, 2.3, 2.4, 2.5]
    clip = write_clip(tmp_path / "clip.mkv", times_s, lambda time_s: 25 * times_s.index(time_s))
    shown = [times_s[round(image.mean() / 25)] for image, steps in sampled_frames(clip, 2, 8) for _ in range(steps)]
    assert shown == [0.4, 0.6, 0.6, 0.6, 2.4]


def test_extraction_resumes_and_goes_on_past_damaged_videos(cli, backbone):
    noise = np.random.default_rng(0)
    clips = [
        write_clip(Path(f"videos/{name}.mkv"), np.arange(60) / 10, lambda _: noise.integers(255, size=(48, 64, 3)))
        for name in "abc"
    ]
    whole = clips[1].read_bytes()
    clips[0].write_text("not a video")
    clips[1].write_bytes(whole[: len(whole) // 2])
    outcome = cli("extract", "videos", "--out", "data", "--backbone", backbone)
    assert outcome.code == 2 and "a.mkv is not a readable video" in outcome.err and "b.mkv" in outcome.err
    assert [path.name for path in Path("data/features").glob("*.npy")] == ["c.npy"]

    clips[1].write_bytes(whole)
    again = extract(clips[1:], "data", backbone=backbone)
    assert (again["extracted"], again["reused"]) == (["b"], ["c"])
    with pytest.raises(UserError, match="another backbone or rate"):
        extract(clips[1:], "data", backbone=backbone, rate_hz=2)
