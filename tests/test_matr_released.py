"""Our MATR against the outputs of its authors' code."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch

from ontal_bench import load_model
from ontal_bench.files.class_ids import THUMOS14_CLASSES
from ontal_bench.methods.parts.nms import OnlineNms
from ontal_bench.methods.training_set import TrainingSet, TrainingVideo
from ontal_bench.models.matr.heads import Outputs
from ontal_bench.models.matr.objective import Objective, loss_terms
from ontal_bench.models.matr.stream import propose

VECTORS = Path(__file__).parent / "matr_vectors"
FEATURES = np.load(VECTORS / "features.npy")
CLASSES = list(THUMOS14_CLASSES)
RATE_HZ = 5
TERMS = {
    "class": "loss_cls",
    "flag": "loss_flag",
    "offset": "loss_reg_l1",
    "diou": "loss_reg_diou",
    "region": "loss_reg_stcls",
}


@pytest.fixture
def model(device):
    return load_model(VECTORS / "checkpoint.pth", "matr", device=device)


def stored_outputs(folder):
    arrays = {name: torch.from_numpy(array) for name, array in np.load(folder / "outputs.npz").items()}
    flag_logit = arrays.pop("flag_probability").flatten().logit()
    arrays["end_offset"] = arrays["end_offset"].flatten(1)
    return Outputs(**arrays, flag_logit=flag_logit)


def objective_for(model, folder):
    stored = json.loads((folder / "losses.json").read_text())
    instances = np.array([[i["start"], i["end"], CLASSES.index(i["label"])] for i in stored["instances_in_steps"]])
    video = TrainingVideo(len(FEATURES), RATE_HZ, instances, FEATURES.__getitem__)
    data = TrainingSet([video], FEATURES.shape[1], model.method.config.data, model.prepare)
    return Objective(model.method.network, model.method.config, data, len(CLASSES)), stored["losses_per_64_steps"]


def assert_terms_match(terms, expected):
    assert {TERMS[name]: float(value) for name, value in terms.items()} == pytest.approx(expected, abs=1e-4)


def assert_instances_match(steps, folder):
    ours = [(step, instance) for step, instances in enumerate(steps) for instance in instances]
    expected = json.loads((folder / "instances.json").read_text())
    assert [CLASSES[instance.label] for _, instance in ours] == [item["label"] for item in expected]
    np.testing.assert_allclose(
        [[step / RATE_HZ, i.start_step / RATE_HZ, i.end_step / RATE_HZ, i.score] for step, i in ours],
        [[item["gentime"], *item["segment"], item["score"]] for item in expected],
        atol=1e-3,
        rtol=0,
    )


@pytest.mark.parametrize("chunk_steps", [1, 37, 64, 512])
@torch.inference_mode()
def test_raw_outputs_match_in_stepping_and_replay(model, chunk_steps):
    stream, chunks = model.method.open_stream(RATE_HZ), []
    for features in model.prepare(FEATURES).split(chunk_steps):
        outputs, _ = stream.network([stream.memory], features[None])
        chunks.append([output.cpu() for output in outputs[:5]])
    ours, expected = Outputs(*map(torch.cat, zip(*chunks, strict=True))), stored_outputs(VECTORS)
    torch.testing.assert_close(ours[:4], expected[:4], atol=1e-4, rtol=0)
    torch.testing.assert_close(ours.flag_logit.sigmoid(), expected.flag_logit.sigmoid(), atol=1e-4, rtol=0)


@pytest.mark.parametrize("live", [True, False])
@torch.inference_mode()
def test_instances_match(model, live):
    stream, features = model.method.open_stream(RATE_HZ), model.prepare(FEATURES)
    assert_instances_match(list(map(stream.push, features)) if live else stream.replay(features), VECTORS)


def test_harness_clips_starts_and_stamps_one_step_after_gentime(model):
    emissions = model.open_stream(RATE_HZ).replay(FEATURES)
    expected = json.loads((VECTORS / "instances.json").read_text())
    assert len(emissions) == 29
    assert [e.emitted_at for e in emissions] == pytest.approx([item["gentime"] + 0.2 for item in expected])
    assert [e.start for e in emissions] == pytest.approx([max(0, item["segment"][0]) for item in expected], abs=1e-3)


@torch.no_grad()
def test_every_loss_term_matches(model):
    objective, batches = objective_for(model, VECTORS)
    assert len(batches) == 32
    for update, expected in enumerate(batches):
        assert_terms_match(objective(update, np.random.default_rng(0))(), expected)


def test_crowded_losses_match(model):
    objective, batches = objective_for(model, VECTORS / "crowded")
    outputs = stored_outputs(VECTORS / "crowded")
    for update, expected in enumerate(batches):
        videos, steps = objective.draw(update, np.random.default_rng(0))
        batch = Outputs(*(output[steps].to(model.device) for output in outputs[:5]))
        assert_terms_match(loss_terms(batch, objective.targets(videos, steps), model.method.config), expected)


def test_crowded_instances_match(model):
    nms = OnlineNms(model.method.config.decoding, RATE_HZ)
    proposals = propose(stored_outputs(VECTORS / "crowded"), segment_steps=64).numpy()
    steps = [nms.commit_ended(found, step) for step, found in nms.above_threshold(proposals, first_step=0)]
    assert_instances_match(steps, VECTORS / "crowded")
