"""`small` presets fit the data: pooling, rules, and standardisation."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import as_options, write_dataset
from hypothesis import given
from hypothesis import strategies as st

from ontal_bench import Instance, Method, Stream, UserError, load_model, push_many, register, run
from ontal_bench.datasets.catalog import find_dataset
from ontal_bench.datasets.splits import load_split
from ontal_bench.experiments.fitting import training_set, untrained_model
from ontal_bench.harness.model import Model
from ontal_bench.harness.pooling import Pooling
from ontal_bench.methods.interface import Task
from ontal_bench.methods.settings import DataSettings, MethodConfig
from ontal_bench.registry.catalog import listings
from ontal_bench.registry.entries import find_method
from ontal_bench.registry.rules import USUAL_MEASURES, Measures

QUICK = {"training.updates": 60, "model.width": 32, "training.learning_rate": 0.02}


class Sums(Stream):
    """Emits each tick, scored by the sum of its values."""

    def __init__(self):
        self.tick = 0

    def push(self, feature):
        self.tick += 1
        return [Instance(0, self.tick - 1, self.tick, float(feature.sum()))]

    def finish(self):
        return []


class Summing(Method):
    def stages(self, data):
        yield from ()

    def open_stream(self, rate_hz):
        return Sums()


def denser(folder, factor):
    for file in (folder / "features").iterdir():
        np.save(file, np.load(file).repeat(factor, axis=0))
    return folder


def detections(result):
    return json.loads((Path(result["folds"][0]["folder"]) / "predictions.json").read_text())["results"]


def test_a_tick_is_stamped_when_its_last_step_has_arrived():
    stream = Model(Summing(None, Task(2, 1)), ["a"], pooling=Pooling(4, with_deviation=True)).open_stream(rate_hz=8)
    logs = [stream.push([value]) for value in (1, 1, 3, 3, 7)]
    assert logs == [[], [], [], [("a", 0, 0.5, 2 + 1, 0.5)], []]
    assert stream.finish() == [("a", 0.5, 1, 7, 5 / 8)]


@given(st.integers(1, 5), st.booleans(), st.lists(st.integers(0, 9), max_size=6))
def test_pooling_gives_one_log_however_the_steps_arrive(steps, with_deviation, chunk_sizes):
    pooling = Pooling(steps, with_deviation)
    model = Model(Summing(None, Task(pooling.width(2), 1)), ["a"], pooling=pooling)
    features = np.random.default_rng(0).standard_normal((sum(chunk_sizes), 2))
    stepped, replayed, batched, neighbour = (model.open_stream(10) for _ in range(4))
    neighbour.push([0, 0])  # so that its ticks end at other steps
    expected = [emission for feature in features for emission in stepped.push(feature)] + stepped.finish()
    in_chunks = [
        one for chunk in np.split(features, np.cumsum(chunk_sizes, dtype=int)) for one in replayed.replay(chunk)
    ]
    together = [one for feature in features for one in push_many([neighbour, batched], [-feature, feature])[1]]
    assert in_chunks + replayed.finish() == together + batched.finish() == expected
    assert len(expected) == pooling.ticks_in(len(features))


def test_training_sees_the_ticks_of_a_stream_with_their_instances(own_dataset):
    entry, split = find_method("oad-threshold"), load_split(find_dataset(own_dataset))
    changes = {"data.pool_steps": 8, "data.pool_deviation": True, "data.standardize": False}
    model = untrained_model(entry, entry.changed(entry.preset_config("small", ""), changes), split, seed=0)
    data = training_set(model, split)
    assert data.videos[0].instances.tolist() == [[10 / 8, 20 / 8, 0], [5, 7.5, 1]]
    assert (data.videos[0].num_steps, data.videos[0].rate_hz) == (8, 2 / 8)
    np.testing.assert_array_equal(data.read(0, np.arange(8)), model.pooling(split.train[0].read(slice(None))))


def test_dense_features_give_the_detections_of_sparse_ones(cli, tmp_path):
    sparse = denser(write_dataset(tmp_path / "sparse", width=101), 3)  # 6 Hz
    dense = denser(write_dataset(tmp_path / "dense", width=101), 12)
    outcome = cli("run", "--method", "oad-threshold", "--dataset", dense, *as_options(QUICK), "--out", "run", "--json")
    [line] = [line for line in outcome.err.splitlines() if line.startswith("Fitted")]
    assert "data.pool_steps=8 " in line and outcome.json["folds"][0]["fitted"]["data.pool_steps"] == 8
    assert not outcome.json["folds"][0]["fitted"]["data.pool_deviation"]
    expected = detections(run("oad-threshold", sparse, changes=QUICK))
    assert expected["v7"] and detections(outcome.json) == expected

    streamed = cli("stream", "--checkpoint", "run", "--features", dense / "features" / "v7.npy").out.splitlines()
    assert [json.loads(line)["emitted_at"] for line in streamed] == [one["gentime"] for one in expected["v7"]]


def test_a_stream_at_another_rate_is_pooled_or_refused(own_dataset):
    model = load_model(run("oad-threshold", own_dataset, changes=QUICK)["folds"][0]["folder"])
    features = np.load(own_dataset / "features" / "v7.npy")
    expected = model.open_stream().replay(features)
    assert expected and model.open_stream(rate_hz=20).replay(features.repeat(10, axis=0)) == expected
    with pytest.raises(UserError, match=r"0\.5 features a second.*trained at 2"):
        model.open_stream(rate_hz=0.5)


def test_a_setting_that_is_given_is_not_fitted_and_the_rest_adapt_to_it():
    at_50_hz = USUAL_MEASURES.model_copy(update={"rate_hz": 50, "feature_width": 6})
    preset = find_method("matr").preset("small", "")
    assert preset.fitted(at_50_hz).data.pool_steps == 9 and preset.fitted(at_50_hz).data.pool_deviation
    chosen = preset.changed({"data.pool_steps": 50, "model.segment_steps": 10}).fitted(at_50_hz)
    assert (chosen.data.pool_steps, chosen.model.segment_steps, chosen.loss.detection_steps) == (50, 10, 5)
    assert find_method("matr-no-memory").preset("small", "").fitted(at_50_hz).model.memory_segments == 0


@pytest.mark.parametrize("method", [listing.name for listing in listings()])
def test_small_is_valid_on_any_data_and_paper_never_adapts(method):
    small, paper = (find_method(method).preset(name, "") for name in ("small", "paper"))
    for rate_hz, typical_s in [(0.1, 3), (1, 0.1), (30, 4), (25, 600), (16_000, 0.5)]:
        lengths = {"short_s": typical_s / 3, "typical_s": typical_s, "long_s": typical_s * 3}
        measures = Measures(rate_hz=rate_hz, feature_width=6, classes=2, instances=3, deadline_s=5, **lengths)
        pool_steps = small.fitted(measures).data.pool_steps
        assert pool_steps == 1 or pool_steps / rate_hz < 5 / 3
        assert paper.fitted(measures) == paper.config and paper.config.data.pool_steps == 1


def test_a_plugin_is_pooled_unless_it_says_otherwise(registry, own_dataset):
    class Unpooled(Summing):
        class Config(MethodConfig):
            data: DataSettings = DataSettings(pool_steps=1)

    register("summing")(Summing)
    register("unpooled")(Unpooled)
    denser(own_dataset, 12)
    for method, preset, ticks in [("summing", "small", 90), ("summing", "paper", 720), ("unpooled", "small", 720)]:
        assert len(detections(run(method, own_dataset, preset=preset))["v7"]) == ticks


def test_standardisation_survives_constant_columns_and_an_outlier(own_dataset):
    def model():
        entry = find_method("oad-threshold")
        return untrained_model(entry, entry.preset_config("small", ""), load_split(find_dataset(own_dataset)), seed=0)

    features = np.load(own_dataset / "features" / "v7.npy")
    clean = model().prepare(features)
    for file in (own_dataset / "features").iterdir():
        np.save(file, np.pad(np.load(file), [(0, 0), (0, 20)], constant_values=0.1))
    glitched = np.load(own_dataset / "features" / "v0.npy")
    glitched[30, :6] = 1e30
    np.save(own_dataset / "features" / "v0.npy", glitched)

    robust = model()
    prepared = robust.prepare(np.pad(features, [(0, 0), (0, 20)], constant_values=1000))  # the constants have moved
    torch.testing.assert_close(prepared[:, 6:], torch.zeros(60, 20))
    assert (prepared[:, :6].std(0) > 0.7 * clean.std(0)).all() and robust.prepare(glitched).abs().max() == 10


def test_a_rare_event_is_no_outlier(own_dataset):
    for file in (own_dataset / "features").iterdir():
        np.save(file, np.column_stack([np.load(file), np.arange(60) == (5 if file.stem in ("v0", "v1") else -1)]))
    entry = find_method("oad-threshold")
    model = untrained_model(entry, entry.preset_config("small", ""), load_split(find_dataset(own_dataset)), seed=0)
    assert model.feature_mean[6] == pytest.approx(2 / 360) and model.prepare(np.ones(7))[6] == 10
