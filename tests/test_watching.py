"""Validation during training, keeping the best weights, and TensorBoard."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from ontal_bench import Instance, Method, Stage, Stream, UserError, register, run
from ontal_bench.experiments import watching
from ontal_bench.training import loop

QUICK = {"training.updates": 60, "model.width": 16}


class Drifting(Method, Stream):
    """Its end moves on with each update, and is right for `own_dataset` after 40."""

    def __init__(self, config, task):
        super().__init__(config, task)
        self.weight = torch.nn.Parameter(torch.zeros(1))
        self.register_buffer("updates", torch.tensor(0))

    def stages(self, data):
        def losses(update, rng):
            self.updates += 1
            return {"nothing": self.weight.sum()}

        yield Stage("drift", self, self.config.training, 1, losses)

    def open_stream(self, rate_hz):
        self.step = 0
        return self

    def push(self, feature):
        self.step += 1
        return [Instance(0, 10, int(self.updates) / 2, 1)] if self.step == 20 else []

    def finish(self):
        return []


def weights(out):
    return load_file(next(Path(out).rglob("weights.safetensors")))


def test_watching_changes_no_weight_and_writes_for_tensorboard(own_dataset):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    options = {"changes": QUICK | {"model.dropout": 0.2}, "split": "validation"}
    run("oad-threshold", own_dataset, out="plain", **options)
    result = run("oad-threshold", own_dataset, out="watched", validate_every=20, tensorboard=True, **options)
    torch.testing.assert_close(weights("watched"), weights("plain"), rtol=0, atol=0)

    folder = Path(result["folds"][0]["folder"])
    rows = list(csv.DictReader((folder / "validation-frames.csv").read_text().splitlines()))
    assert [row["update"] for row in rows] == ["20", "40", "60"]
    assert float(rows[-1]["average_map"]) == result["average_map"]
    board = events.EventAccumulator(str(folder / "tensorboard")).Reload()
    assert board.Scalars("frames/validation_average_map")[-1].value == pytest.approx(result["average_map"])
    assert [event.step for event in board.Scalars("frames/loss")] == [20, 40, 60]


def test_validation_sees_no_test_video_and_training_no_validation_video(own_dataset, monkeypatch):
    validated, detect = set(), watching.detect
    monkeypatch.setattr(watching, "detect", lambda m, vs: validated.update(v.name for v in vs) or detect(m, vs))
    run("oad-threshold", own_dataset, changes=QUICK, validate_every=20, out="watched")
    run("oad-threshold", own_dataset, changes=QUICK, split="validation", out="held-out")
    assert validated == {"v4"}
    torch.testing.assert_close(weights("watched"), weights("held-out"), rtol=0, atol=0)


def test_a_datasets_own_validation_videos_cost_no_training_video(own_dataset, capsys):
    document = json.loads((own_dataset / "annotations.json").read_text())
    document["database"]["v0"]["subset"] = "validation"
    (own_dataset / "annotations.json").write_text(json.dumps(document))
    run("oad-threshold", own_dataset, changes=QUICK, out="plain")
    run("oad-threshold", own_dataset, changes=QUICK, validate_every=20, out="watched")
    assert "Validation after 20" in capsys.readouterr().err
    torch.testing.assert_close(weights("watched"), weights("plain"), rtol=0, atol=0)


def test_the_best_weights_are_kept_on_request_even_across_an_interruption(registry, own_dataset, monkeypatch):
    def interrupt_at_80(watcher, stage, updates_done, losses):
        if updates_done == 80:
            raise KeyboardInterrupt
        after_updates(watcher, stage, updates_done, losses)

    register("drifting")(Drifting)
    options = {"changes": {"training.updates": 100}, "validate_every": 20}
    assert run("drifting", own_dataset, out="last", **options)["average_map"] == 0
    after_updates = watching.Watcher.after_updates
    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(loop, "MIN_SAVE_INTERVAL_S", 0)
        patched.setattr(loop, "MAX_SHARE_SPENT_SAVING", np.inf)
        patched.setattr(watching.Watcher, "after_updates", interrupt_at_80)
        run("drifting", own_dataset, keep_best=True, out="best", **options)
    assert run("drifting", own_dataset, keep_best=True, out="best", **options)["average_map"] == 50
    assert weights("best")["method.updates"] == 40
    with pytest.raises(UserError, match="was trained on v4"):
        run("drifting", own_dataset, checkpoint="best", split="validation")
