"""From generated clips to live detections, by the tutorial's own commands."""

import csv
import json
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from video_helpers import BLUE, GREY, RED, TINY_BACKBONE, write_clip

from ontal_bench import UserError, extract

COLORS = {"red": RED, "blue": BLUE}


def write_labelled_clip(video, rows):
    """A clip of 16 s that takes each instance's colour."""

    def color_at(time_s):
        for row in rows:
            if row["video"] == video and float(row["start"]) <= time_s < float(row["end"]):
                return COLORS[row["label"]]
        return GREY

    write_clip(f"videos/{video}.mp4", np.arange(160) / 10, color_at)


def test_the_tutorial(cli, pytestconfig, capsys):
    text = (pytestconfig.rootpath / "docs" / "tutorial.md").read_text()
    blocks = re.findall(r"```(\w+)\n(.*?)```", text.replace("microsoft/resnet-50", TINY_BACKBONE), re.DOTALL)
    [annotations] = [body for kind, body in blocks if kind == "csv"]
    rows = list(csv.DictReader(annotations.splitlines()))
    for video in {row["video"] for row in rows}:
        write_labelled_clip(video, rows)

    for kind, body in blocks:
        if kind == "csv":
            Path("my-dataset/annotations.csv").write_text(body)
        if kind != "sh":
            continue
        for line in body.splitlines():
            arguments = shlex.split(line)[1:]
            if arguments[0] == "run":
                arguments += ["--set", "training.updates=150"]
            outcome = cli(*arguments)
            assert outcome.code == 0, outcome.err

    emissions = [json.loads(line) for line in outcome.out.splitlines()]
    tested = json.loads(Path("my-run/test/seed-0/predictions.json").read_text())["results"]["clip-3"]
    assert [e["score"] for e in emissions] == pytest.approx([d["score"] for d in tested], abs=1e-3)
    for label, start, end in (("blue", 3, 6), ("red", 10, 13)):
        best = max((e for e in emissions if e["label"] == label), key=lambda e: e["score"])
        assert (best["start"], best["end"]) == pytest.approx((start, end), abs=1)
    exec(blocks[-1][1], {})
    assert len(capsys.readouterr().out.splitlines()) == len(emissions)


def test_extraction_resumes_and_goes_on_past_damaged_videos(cli):
    noise = np.random.default_rng(0)
    clips = [
        write_clip(Path(f"videos/{name}.mkv"), np.arange(60) / 10, lambda _: noise.integers(255, size=(48, 64, 3)))
        for name in "abc"
    ]
    whole = clips[1].read_bytes()
    clips[0].write_text("not a video")
    clips[1].write_bytes(whole[: len(whole) // 2])
    outcome = cli("extract", "videos", "--out", "data", "--backbone", TINY_BACKBONE)
    assert outcome.code == 2 and "a.mkv is not a readable video" in outcome.err and "b.mkv" in outcome.err
    assert [path.name for path in Path("data/features").glob("*.npy")] == ["c.npy"]

    clips[1].write_bytes(whole)
    again = extract(clips[1:], "data", backbone=TINY_BACKBONE)
    assert (again["extracted"], again["reused"]) == (["b"], ["c"])
    with pytest.raises(UserError, match="another backbone or rate"):
        extract(clips[1:], "data", backbone=TINY_BACKBONE, rate_hz=2)
