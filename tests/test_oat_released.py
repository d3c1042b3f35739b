"""OAT and HAT against what their authors' code computed for a tiny model. See the README in each vectors/ folder."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from safetensors.torch import load_file

from ontal_bench.methods.interface import Task
from ontal_bench.methods.training_set import TrainingSet, TrainingVideo
from ontal_bench.models.oat import Oat
from ontal_bench.registry.entries import find_method

VECTORS = Path(__file__).parent / "vectors"
STEPS = np.arange(120)
RATE_HZ = 5
TINY_OAT = {
    "model.width": 8,
    "model.feedforward_width": 12,
    "model.encoder_layers": 2,
    "model.encoder_heads": 2,
    "model.decoder_layers": 2,
    "model.dropout": 0,
    "model.window_steps": 16,
    "model.anchor_steps": [4, 8, 16],
    "training.batch_size": 40,
}
CHANGES = {"oat-osn": TINY_OAT, "hat": TINY_OAT | {"model.history_steps": 8}}


class Case(NamedTuple):
    method: Oat
    data: TrainingSet
    released: dict


def load_case(name):
    entry = find_method(name)
    method = entry.method(entry.changed(entry.preset_config("paper", "thumos14"), CHANGES[name]), Task(6, 3))
    method.load_state_dict(load_file(VECTORS / name / "weights.safetensors"))
    released = dict(np.load(VECTORS / name / "vectors.npz"))
    video = TrainingVideo(len(STEPS), RATE_HZ, released["instances"], released["features"].__getitem__)
    return Case(method, TrainingSet([video], 6, method.config.data, torch.from_numpy), released)


@pytest.fixture(params=CHANGES)
def case(request):
    return load_case(request.param)


def update_on(steps, stage, data, update=0):
    """What a stage gives for an update that happens to draw these steps."""
    data.draw = lambda *_: (np.zeros_like(steps), steps)
    return stage.losses(update, np.random.default_rng(0))


@torch.no_grad()
def test_outputs(case):
    method, data, released = case
    features = update_on(STEPS, method.detector_stage(data), data).inputs[0]
    outputs = method.network(method.network.projection(features))
    for name in outputs._fields & released.keys():
        assert_allclose(getattr(outputs, name), released[name], atol=2e-5)


def test_anchor_targets(case):
    method, data, released = case
    _, classes, offsets, *_ = update_on(STEPS, method.detector_stage(data), data).inputs
    assert_array_equal(classes, released["class_targets"])
    is_matched = released["class_targets"][..., -1] == 0
    assert_allclose(offsets[is_matched], released["offset_targets"][is_matched], atol=1e-6)


def test_hats_auxiliary_targets_differ_by_at_most_a_step_at_each_boundary():
    """The released code counts every step that an instance touches, where we round its boundaries."""
    method, data, released = load_case("hat")
    ours = update_on(STEPS, method.detector_stage(data), data).inputs[-1].numpy()
    theirs = released["auxiliary_targets"]
    changes_next = np.diff([ours, theirs], axis=1).any((0, 2))
    at_boundary = np.append(changes_next, False) | np.append(False, changes_next)
    assert at_boundary.sum() < len(STEPS) / 3
    assert_array_equal(ours[~at_boundary], theirs[~at_boundary])


def test_losses_and_gradients_of_three_updates(case):
    """HAT's focal exponents follow the gradients of earlier updates, and start afresh with the next epoch."""
    method, data, released = case
    stage = method.detector_stage(data)
    for update, batch in enumerate([0, 1, 2, 0]):
        steps = released["batches"][batch]
        deferred = update_on(steps, stage, data, update)
        if "auxiliary_targets" in released:
            deferred.inputs[-1].copy_(torch.from_numpy(released["auxiliary_targets"][steps]))
        terms = deferred()
        method.zero_grad()
        sum(terms.values()).backward()
        for name, term in terms.items():
            assert term.item() == pytest.approx(released[f"{name}_loss"][batch], rel=1e-5)
        assert_allclose(method.network.projection.parts[0].weight.grad, released["gradients"][batch], atol=1e-5)


@torch.no_grad()
def test_the_suppression_networks_examples_and_loss(case):
    method, data, released = case
    stage = method.eval().suppression_stage(data)
    assert_allclose(stage.losses.examples.scores[STEPS], released["osn_scores"], atol=1e-5)
    assert_array_equal(stage.losses.examples.labels[STEPS], released["osn_labels"])
    assert update_on(STEPS, stage, data)["gate"].item() == pytest.approx(released["osn_loss"], rel=1e-4)


@torch.no_grad()
def test_emitted_instances(case):
    method, _, released = case
    stream = method.eval().open_stream(RATE_HZ)
    emitted = []
    for step, instances in enumerate(stream.replay(torch.from_numpy(released["features"]))):
        by_label = sorted(instances, key=lambda instance: instance.label)  # the released order within a step
        emitted += [(*instance, step) for instance in by_label]
    assert_allclose(emitted, released["emitted"], atol=1e-3)
