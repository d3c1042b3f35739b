"""Step scores from a stream and from other people's files, through to their metrics."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import write_predictions

from ontal_bench import Method, UserError, evaluate, register, run
from ontal_bench.datasets.dataset import Clock
from ontal_bench.harness.model import Model
from ontal_bench.harness.pooling import Pooling
from ontal_bench.harness.stream import ClockedStream
from ontal_bench.methods.interface import BatchedStream, Task
from ontal_bench.methods.settings import MethodConfig

KEYS = ("frame_map", "calibrated_map", "start_map", "average_start_map")


class Echo(BatchedStream):
    """Its scores are its first features. It emits nothing, and its `finish` appends steps."""

    def __init__(self, num_classes):
        self.num_classes = num_classes

    def scores(self, features):
        return features[:, : self.num_classes].sigmoid()

    def replay(self, features):
        self.last = features[-1]
        self.report_scores(self.scores(features))
        return [[] for _ in features]

    def finish(self):
        return self.flush(self.last, 3)


class Silent(Echo):
    def report_scores(self, probabilities):
        pass


class Peeks(Echo):
    def scores(self, features):
        return super().scores(features.roll(-1, 0))


class Late(Echo):
    def scores(self, features):
        return super().scores(features[1:])


class TooWide(Echo):
    def scores(self, features):
        return torch.zeros(len(features), self.num_classes + 1)


def method_with(stream):
    class Untrained(Method):
        def stages(self, data):
            yield from ()

        def open_stream(self, rate_hz):
            return stream(self.task.num_classes)

    return Untrained


@pytest.mark.parametrize("live", [True, False])
def test_a_step_gets_the_latest_complete_tick(live):
    model = Model(method_with(Echo)(MethodConfig(), Task(1, 1)), ["jump"], pooling=Pooling(3))
    stream = ClockedStream(model, Clock(1), keep_scores=True)
    features = np.arange(8, dtype=np.float32)[:, None]
    for part in features[:, None] if live else [features]:
        stream.push(part[0]) if live else stream.replay(part)
    stream.finish()
    first, second = torch.tensor([1.0, 4.0]).sigmoid().tolist()  # the means of steps 0 to 2 and 3 to 5
    assert stream.step_scores()[:, 0] == pytest.approx([0, 0, first, first, first, second, second, second])


def test_a_run_reports_the_metrics_or_null(registry, cli, own_dataset):
    register("echo")(method_with(Echo))
    register("silent")(method_with(Silent))
    summary = run("echo", own_dataset, seeds=[0, 1])
    assert all(summary[key] is not None and summary[key] == summary["folds"][0][key] for key in KEYS)
    printed = cli("run", "--method", "echo", "--dataset", own_dataset).out
    assert "per-frame mAP" in printed and f"{summary['frame_map']:.2f}" in printed
    without = run("silent", own_dataset)
    assert all(without[key] is None and without["folds"][0][key] is None for key in KEYS)


@pytest.mark.parametrize(("stream", "cause"), [(Peeks, "looks ahead"), (Late, "one row for each"), (TooWide, "shape")])
def test_false_step_scores_get_no_result(registry, own_dataset, stream, cause):
    register("suspect")(method_with(stream))
    with pytest.raises(UserError, match=cause):
        run("suspect", own_dataset)


@pytest.fixture
def arrays():
    """Two videos of 10 s at 2 Hz, in truth.json. Columns are jump and sit, and one background step outscores a jump."""
    labels = [{"label": "jump", "segment": [2, 4]}, {"label": "sit", "segment": [6, 7]}]
    database = {video: {"duration": 10, "annotations": labels} for video in "ab"}
    Path("truth.json").write_text(json.dumps({"database": database}))
    scores = np.zeros((20, 2))
    scores[4:8, 0] = 0.8
    scores[12:14, 1] = 0.9
    with_error = scores.copy()
    with_error[18, 0] = 0.9
    return {"a": scores, "b": with_error}


def test_step_scores_from_elsewhere_by_hand(cli, arrays, tmp_path):
    np.savez("scores.npz", **arrays)
    result = evaluate("truth.json", step_scores="scores.npz", step_rate_hz=2)
    assert result["frame_map"] == pytest.approx((100 * 8 / 9 + 100) / 2)
    assert result["start_map"]["1"] == pytest.approx((100 * 2 / 3 + 100) / 2)
    assert "sorted order" in result["warnings"][0]

    Path("folder").mkdir()
    for video, scores in arrays.items():  # logits, in another order, with background first
        logits = np.log(np.column_stack([1 - scores.sum(1), scores[:, ::-1]]) + 1e-9)
        np.save(f"folder/{video}.mp4.npy", logits)
    command = ["eval", "--annotations", "truth.json", "--step-scores", "folder"]
    stated = cli(*command, "--step-rate", 2, "--step-classes", "Sit,jump", "--background-column", 0, "--json").json
    Path("folder/classes.txt").write_text("background\nsit\njump\n")
    Path("folder/clock.json").write_text('{"rate_hz": 2}')
    found = write_predictions(tmp_path / "found.json", [(video, "jump", 2, 4, 1) for video in "ab"])
    both = cli(*command, "--predictions", found, "--json").json
    assert all(stated[key] == both[key] == result[key] for key in KEYS) and both["average_map"] == 50
    assert f"{result['frame_map']:.2f}" in cli(*command).out


def test_logits_without_background_get_no_starts(arrays):
    np.savez("scores.npz", **{video: 10 * scores - 5 for video, scores in arrays.items()})
    result = evaluate("truth.json", step_scores="scores.npz", step_rate_hz=2)
    assert result["frame_map"] > 90 and result["start_map"] is None and "not probabilities" in result["warnings"][-1]


@pytest.mark.parametrize(
    ("change", "options", "cause"),
    [
        (None, {"step_rate_hz": None}, "suggest 2"),
        (None, {"step_rate_hz": 30}, "do not fit the length"),
        (None, {"step_classes": ["jump", "run"]}, "no column for the classes sit"),
        (None, {"step_classes": ["jump", "Jump"]}, "distinct"),
        (None, {"background_column": 0}, "no column for the classes jump"),
        (None, {"background_column": 2}, "from 0 to 1"),
        (np.transpose, {}, "20 columns"),
        (np.ravel, {}, "shape"),
        (lambda scores: scores * np.nan, {}, "step 0, column 0"),
        (lambda scores: scores.astype(object), {}, "plain arrays"),
    ],
)
def test_bad_step_scores_are_refused(arrays, change, options, cause):
    np.savez("scores.npz", **{video: change(scores) if change else scores for video, scores in arrays.items()})
    with pytest.raises(UserError, match=cause):
        evaluate("truth.json", step_scores="scores.npz", **{"step_rate_hz": 2} | options)


def test_a_missing_video_is_refused(arrays):
    np.savez("scores.npz", a=arrays["a"])
    with pytest.raises(UserError, match="1 of the 2 scored videos: b"):
        evaluate("truth.json", step_scores="scores.npz", step_rate_hz=2)
