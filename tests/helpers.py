"""Builders for the files that tests need, and the command line run in this process."""

import json
import sys
from typing import NamedTuple
from unittest.mock import patch

import numpy as np

from ontal_bench.cli import main
from ontal_bench.registry.entries import find_method
from ontal_bench.storage import flatten

TINY_MATR = {
    "model.width": 16,
    "model.feedforward_width": 16,
    "model.encoder_layers": 1,
    "model.decoder_layers": 1,
    "model.segment_steps": 8,
    "model.memory_segments": 2,
    "training.updates": 3,
    "training.batch_size": 8,
}


class Outcome(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)

    def assert_refused(self, *words):
        assert self.code == 2 and not self.out
        for word in words:
            assert str(word) in self.err


def call_cli(capsys, *arguments):
    capsys.readouterr()
    with patch.object(sys, "argv", ["ontal-bench", *map(str, arguments)]):
        try:
            main()
        except SystemExit as stop:
            return Outcome(stop.code or 0, *capsys.readouterr())


def as_options(changes):
    return [part for key, value in changes.items() for part in ("--set", f"{key}={json.dumps(value)}")]


def shortened(method, updates):
    """Changes that cut every stage of the small preset to `updates`."""
    config = flatten(find_method(method).preset_config("small", "demo").model_dump())
    return {key: updates for key in config if key.endswith(".updates")}


def write_annotations(path, rows, **facts):
    """rows: (video, label, start, end)."""
    database = {}
    for video, label, start, end in rows:
        entry = database.setdefault(video, {"subset": "test", **facts, "annotations": []})
        entry["annotations"].append({"label": label, "segment": [start, end]})
    path.write_text(json.dumps({"database": database}))
    return path


def write_predictions(path, rows):
    """rows: (video, label, start, end, score), and optionally the emission time."""
    results = {}
    for video, label, start, end, score, *emitted in rows:
        online = {"gentime": emitted[0]} if emitted else {}
        results.setdefault(video, []).append({"label": label, "segment": [start, end], "score": score, **online})
    path.write_text(json.dumps({"results": results}))
    return path


def write_dataset(folder, width=6, labels=("jump", "run"), videos=8):
    """Videos of 60 steps and 30 s. The last two are for testing."""
    (folder / "features").mkdir(parents=True)
    rng, database = np.random.default_rng(0), {}
    for index in range(videos):
        features = rng.standard_normal((60, width)).astype(np.float32)
        features[10:20, 0] += 3
        features[40:60, 1] += 3
        np.save(folder / "features" / f"v{index}.npy", features)
        database[f"v{index}"] = {
            "subset": "train" if index < videos - 2 else "test",
            "duration": 30,
            "annotations": [{"label": labels[0], "segment": [5, 10]}, {"label": labels[1], "segment": [20, 30]}],
        }
    (folder / "annotations.json").write_text(json.dumps({"database": database}))
    return folder
