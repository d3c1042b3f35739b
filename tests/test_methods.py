"""The contract that every registered method keeps.

Each method is trained once on a tiny task, and the tests of learning, of bfloat16 streaming and of the streaming
protocol share that run. A new method needs no entry here unless it learns slowly: see `OWN_CHANGES`.
"""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import shortened
from safetensors.torch import load_file

from ontal_bench import UserError, load_model, run
from ontal_bench.auditing.checks import Checks
from ontal_bench.datasets.catalog import dataset_names, find_dataset
from ontal_bench.methods.interface import Task
from ontal_bench.registry.catalog import BUILT_IN, listings
from ontal_bench.registry.entries import find_method
from ontal_bench.storage import flatten
from ontal_bench.training import loop

METHODS = [listing.name for listing in listings() if listing.package == BUILT_IN]
DISTINCT = [name for name in METHODS if not name.startswith(("matr-", "oat-naive", "oat-online"))]
# Method, THUMOS14 feature release, module, parameters. The cards explain each difference from its source.
PAPER_SIZES = [
    ("matr", "thumos14", "network", 159_677_481),
    ("oat-osn", "thumos14", "network", 92_432_407),
    ("oat-osn", "thumos14", "osn", 8_449),
    ("hat", "thumos14", "network", 248_142_124),
    ("simon", "thumos14", "frames", 3_829_524),
    ("cag-qil", "thumos14", "agent", 8_110),
    ("testra", "thumos14-testra", "frames", 58_881_045),
    ("mat", "thumos14-testra", "frames", 107_258_901),
    ("actionswitch", "thumos14", "switches", 114_391_852),
    ("actionformer", "thumos14-actionformer", "network", 29_251_612),
    ("tridet", "thumos14-actionformer", "network", 15_989_604),
]

RATE_HZ = 4
MIN_AVERAGE_MAP = 75
UPDATES = 150  # of each stage
# Settings of the `small` presets that are cut down to the tiny task, by the last part of their key.
TINY_SIZES = {"width": 32, "feedforward_width": 32, "horizon_steps": 512}
SHORT_ANCHORS = {
    "model.window_steps": 32,
    "model.anchor_steps": [8, 16, 32],
    "training.learning_rate": 5e-3,
    "training.updates": 300,
    "osn_training.updates": 300,
}
# What a method needs beyond that to pass the bar quickly and with room to spare.
OWN_CHANGES = {
    "oat-osn": SHORT_ANCHORS,
    "oat-naive": SHORT_ANCHORS | {"decoding.score_threshold": 0.5},
    "oat-online-nms": SHORT_ANCHORS,
    "hat": SHORT_ANCHORS | {"model.history_steps": 16},
    "cag-qil": {"grouping.training.updates": 600, "grouping.epsilon_drop_per_update": 4e-3},
    "commitnet": {"training.batch_size": 2},
    "actionswitch": {"training.batch_size": 8, "training.updates": 100},
    "actionformer": {"model.levels": 4, "training.updates": 100},
    "tridet": {"model.levels": 4, "training.updates": 100},
}


def write_tiny_task(folder):
    """Actions of two classes, at random places and of 8 to 24 steps, each of which raises its class's features."""
    (folder / "features").mkdir()
    rng = np.random.default_rng(0)
    database = {}
    for index in range(15):
        steps = 300 - 20 * (index % 3)
        features = 0.3 * rng.standard_normal((steps, 6), np.float32)
        annotations = []
        start = int(rng.integers(4, 20))
        while start < steps - 40:
            end = start + int(rng.integers(8, 25))
            label = int(rng.integers(2))
            features[start:end, 3 * label : 3 * label + 3] += 2
            annotations.append({"label": ("jump", "run")[label], "segment": [start / RATE_HZ, end / RATE_HZ]})
            start = end + int(rng.integers(10, 30))
        np.save(folder / "features" / f"v{index}.npy", features)
        subset = "test" if index < 3 else "train"
        database[f"v{index}"] = {"subset": subset, "duration": steps / RATE_HZ, "annotations": annotations}
    (folder / "annotations.json").write_text(json.dumps({"database": database}))
    return folder


def tiny(method, updates):
    """Changes that narrow the `small` preset and cut every stage to `updates`."""
    changes = shortened(method, updates)
    for key, value in flatten(find_method(method).preset_config("small", "demo").model_dump()).items():
        size = TINY_SIZES.get(key.rpartition(".")[2])
        if size is not None and value is not None:
            changes[key] = min(value, size)
    return changes


@pytest.fixture(scope="session")
def tiny_task(tmp_path_factory):
    return write_tiny_task(tmp_path_factory.mktemp("tiny-task"))


@pytest.fixture(scope="session")
def shared_runs(tmp_path_factory):
    return tmp_path_factory.mktemp("runs")


@pytest.fixture(scope="module", params=METHODS)
def any_method(request):
    """Its scope keeps the tests of one method together, and so on one worker."""
    return request.param


@pytest.fixture
def trained(any_method, tiny_task, shared_runs, device):
    """The method's result on the tiny task. `run` trains the first time, and later finds its own folder."""
    changes = tiny(any_method, UPDATES) | OWN_CHANGES.get(any_method, {})
    out = shared_runs / device / find_method(any_method).weights_of
    [result] = run(any_method, tiny_task, changes=changes, device=device, out=out)["folds"]
    return result


def build(method, preset, dataset):
    entry = find_method(method)
    sizes = find_dataset(dataset)
    with torch.device("meta"):
        return entry.method(entry.preset_config(preset, dataset), Task(sizes.feature_width, sizes.num_classes))


@pytest.mark.parametrize(("method", "dataset", "module", "parameters"), PAPER_SIZES)
def test_paper_sizes(method, dataset, module, parameters):
    assert sum(p.numel() for p in build(method, "paper", dataset).get_submodule(module).parameters()) == parameters


@pytest.mark.parametrize("method", METHODS)
def test_every_preset_is_valid_on_every_dataset_and_has_a_card(method):
    entry = find_method(method)
    assert entry.presets == ["paper", "small"] and (entry.preset_folder / "README.md").is_file()
    for dataset in dataset_names():
        assert entry.preset_config(find_dataset(dataset).default_preset, dataset).training.batch_size > 0


def test_learns_a_tiny_task(trained):
    """The mean over IoU thresholds 0.3 to 0.7, on unseen videos, takes the right classes and the right boundaries."""
    assert trained["average_map"] > MIN_AVERAGE_MAP


def test_scores_alike_in_bfloat16(any_method, trained, tiny_task, device):
    [result] = run(any_method, tiny_task, checkpoint=trained["folder"], precision="bf16", device=device)["folds"]
    assert result["streaming"]["precision"] == "bf16"
    assert result["average_map"] > MIN_AVERAGE_MAP
    assert result["average_map"] == pytest.approx(trained["average_map"], abs=10)  # one instance in 20 is 5 points


def test_keeps_the_streaming_protocol(trained, tiny_task, device):
    """The checks of `audit`. An offline method has no stream to check, and must refuse to open one."""
    model = load_model(trained["folder"], device=device).compute_in(torch.float64)
    if model.offline:
        with pytest.raises(UserError, match="offline"):
            model.open_stream()
        return
    videos = [np.load(tiny_task / "features" / f"v{index}.npy")[: 200 - 20 * index] for index in range(3)]
    checks = Checks(model, videos, RATE_HZ, long_steps=4 * TINY_SIZES["horizon_steps"])  # the NMS fills, and forgets
    problems = {name: check() for name, check in checks.all().items()}
    assert not any(problems.values()), problems


def logged_losses(folder):
    """Each stage's total loss in every row of its log."""
    losses = {}
    for path in Path(folder).rglob("losses-*.csv"):
        rows = csv.DictReader(path.read_text().splitlines())
        losses[path.stem] = [float(row["loss"]) for row in rows]
    return losses


@pytest.mark.parametrize("method", DISTINCT)
def test_training_in_bfloat16_follows_float32(method, own_dataset, monkeypatch, device):
    """From the same seed, the losses of every stage differ by rounding: a little, but not by nothing."""
    monkeypatch.setattr(loop, "LOG_EVERY_UPDATES", 4)
    options = {"changes": tiny(method, updates=8), "device": device}
    run(method, own_dataset, out="fp32", **options)
    [result] = run(method, own_dataset, out="bf16", precision="bf16", **options)["folds"]
    assert result["training"]["precision"] == result["streaming"]["precision"] == "bf16"
    exact = logged_losses("fp32")
    rounded = logged_losses("bf16")
    assert rounded != exact
    assert rounded == {stage: pytest.approx(losses, rel=0.1) for stage, losses in exact.items()}


@pytest.mark.parametrize("method", DISTINCT)
def test_cuda_graphs_change_no_result(method, own_dataset, monkeypatch):
    if not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    for graphs in "01":
        monkeypatch.setenv("ONTAL_CUDA_GRAPHS", graphs)
        run(method, own_dataset, changes=shortened(method, updates=40), device="cuda", out=graphs)
    torch.testing.assert_close(*(load_file(f"{graphs}/test/seed-0/weights.safetensors") for graphs in "01"))


@pytest.mark.parametrize("method", DISTINCT)
def test_training_resumes_exactly_from_any_stage(method, own_dataset, monkeypatch, device):
    """Interrupted after every few updates, a run ends with the weights and losses of one left alone."""
    options = {"changes": tiny(method, updates=6), "device": device}
    stages = len(shortened(method, updates=6))
    monkeypatch.setattr(loop, "LOG_EVERY_UPDATES", 2)
    run(method, own_dataset, out="alone", **options)

    write = loop.LossLog.write
    interrupted = set()

    def interrupting(log, updates_done, learning_rate):
        write(log, updates_done, learning_rate)
        if (log.path, updates_done) not in interrupted:
            interrupted.add((log.path, updates_done))
            raise KeyboardInterrupt

    monkeypatch.setattr(loop.LossLog, "write", interrupting)
    monkeypatch.setattr(loop, "MIN_SAVE_INTERVAL_S", 0)
    monkeypatch.setattr(loop, "MAX_SHARE_SPENT_SAVING", float("inf"))
    for _ in range(3 * stages):
        with pytest.raises(KeyboardInterrupt):
            run(method, own_dataset, out="interrupted", **options)
    run(method, own_dataset, out="interrupted", **options)
    for path in [*Path("alone").rglob("losses-*.csv"), *Path("alone").rglob("predictions.json")]:
        assert path.read_text() == ("interrupted" / path.relative_to("alone")).read_text()
