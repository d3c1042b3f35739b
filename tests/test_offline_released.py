"""ActionFormer and TriDet against what their authors' code computed for a tiny model. See vectors/*/README.md."""

from pathlib import Path

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from safetensors.torch import load_file

from ontal_bench.methods.interface import Task
from ontal_bench.methods.training_set import TrainingSet, TrainingVideo
from ontal_bench.models.offline.grid import Grid
from ontal_bench.models.offline.objective import PyramidObjective
from ontal_bench.models.offline.targets import find_positives
from ontal_bench.registry.entries import find_method

VECTORS = Path(__file__).parent / "vectors"
STEPS = 96
GRID = Grid(STEPS, levels=4)
# The rows of a clip that are points. The released code has no gaps between the levels.
POINT_ROWS = np.concatenate(
    [first + np.arange(count) for first, count in zip(GRID.first_rows, GRID.points, strict=True)]
)
SHARED = {"model.levels": 4, "model.drop_path": 0, "crops.noise_sigma": 0}
CHANGES = {
    "actionformer": {"model.width": 16, "model.feedforward_width": 64, "model.heads": 2, "model.window_steps": 5},
    "tridet": {"model.width": 32, "model.feedforward_width": 8, "model.bins": 6},
}
pytestmark = pytest.mark.parametrize("name", CHANGES)


def load_method(name, changes=()):
    entry = find_method(name)
    config = entry.changed(entry.preset_config("paper", "demo"), SHARED | CHANGES[name] | dict(changes))
    method = entry.method(config, Task(6, 3))
    method.load_state_dict(load_file(VECTORS / name / "weights.safetensors"))
    return method.eval()


def load_released(name):
    return dict(np.load(VECTORS / name / "vectors.npz"))


@torch.no_grad()
def test_class_logits(name):
    network = load_method(name).network
    released = load_released(name)
    points = network(torch.from_numpy(released["features"]), torch.ones(2, STEPS, 1))
    logits = network.classes(*points).unflatten(0, (2, GRID.rows))
    assert_allclose(logits[:, POINT_ROWS], released["class_logits"], atol=5e-5)


def test_targets(name):
    released = load_released(name)
    positives = find_positives(released["instances"], GRID, load_method(name).config.loss.center_radius)
    clips, rows = np.divmod(positives.picks[0], GRID.rows)
    classes = np.zeros((2, GRID.rows, 3))
    classes[clips, rows, positives.picks[2]] = 1
    distances = np.zeros((2, GRID.rows, 2))
    distances[clips, rows] = positives.distances
    assert_array_equal(classes[:, POINT_ROWS], released["class_targets"])
    assert_allclose(distances[:, POINT_ROWS], released["distance_targets"], atol=1e-5)


def test_losses_and_gradient_of_two_updates(name):
    """The second update differs by the running count of positives."""
    method = load_method(name).train()
    released = load_released(name)
    video = TrainingVideo(STEPS, 1, released["instances"][0], released["features"][0].__getitem__)
    data = TrainingSet([video], 6, method.config.data, torch.from_numpy)
    objective = PyramidObjective(method.network, method.config, data)
    targets = objective.targets(released["instances"], GRID)
    for update in range(2):
        terms = objective.losses(torch.from_numpy(released["features"]), torch.ones(2, STEPS, 1), *targets)
        method.zero_grad()
        sum(terms.values()).backward()
        assert terms["class"].item() == pytest.approx(released["class_loss"][update], rel=1e-5)
        assert terms["boundary"].item() == pytest.approx(released["boundary_loss"][update], rel=1e-5)
    assert_allclose(method.network.stem.rounds[0][0].weight.grad, released["gradient"], atol=1e-5)


@pytest.mark.parametrize("picks_per_batch", [50, 10**6])
@pytest.mark.parametrize(
    ("stored", "caps"),
    [("detections", {}), ("capped_detections", {"decoding.candidates_per_level": 12, "decoding.max_detections": 30})],
)
@torch.no_grad()
def test_detections(name, stored, caps, picks_per_batch, monkeypatch):
    monkeypatch.setattr("ontal_bench.models.offline.method.PICKS_PER_BATCH", picks_per_batch)
    released = load_released(name)
    found = np.array(load_method(name, caps).localize(torch.from_numpy(released["features"][0]), rate_hz=1))
    expected = released[stored]
    assert_array_equal(found[:, 0], expected[:, 0])
    assert_allclose(found[:, 1:3].clip(0, STEPS), expected[:, 1:3], atol=1e-3)  # the harness clips ours
    assert_allclose(found[:, 3], expected[:, 3], rtol=1e-3)
