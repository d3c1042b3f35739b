"""Our MATR against the outputs of its authors' code."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from matr_helpers import fast_outputs, joined, plain_outputs

from ontal_bench import UserError, load_model
from ontal_bench.files.class_ids import THUMOS14_CLASSES
from ontal_bench.methods.parts.nms import OnlineNms
from ontal_bench.methods.training_set import TrainingSet, TrainingVideo
from ontal_bench.models.matr import Matr, Outputs
from ontal_bench.models.matr.objective import Objective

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
    method = model.method
    objective = Objective(method.network, method.new_queue, method.loss_terms, method.config, data)
    return objective, stored["losses_per_64_steps"]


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


def assert_outputs_match(ours):
    expected = stored_outputs(VECTORS)
    steps = len(ours.flag_logit)
    torch.testing.assert_close(ours[:4], [output[:steps] for output in expected[:4]], atol=1e-4, rtol=0)
    torch.testing.assert_close(ours.flag_logit.sigmoid(), expected.flag_logit[:steps].sigmoid(), atol=1e-4, rtol=0)


@pytest.mark.parametrize("chunk_steps", [37, 64, 512])
def test_raw_outputs_of_the_fast_stream_match(model, chunk_steps):
    assert_outputs_match(fast_outputs(model.method, model.prepare(FEATURES), chunk_steps))


def test_raw_outputs_of_the_plain_stream_match(model):
    assert_outputs_match(plain_outputs(model.method, model.prepare(FEATURES)))
    assert_outputs_match(plain_outputs(model.method, model.prepare(FEATURES[:200]), chunk_steps=1))


@pytest.mark.parametrize("opener", ["open_stream", "open_plain_stream"])
@torch.inference_mode()
def test_instances_match_in_replay(model, opener):
    stream = getattr(model.method, opener)(RATE_HZ)
    assert_instances_match(stream.replay(model.prepare(FEATURES)), VECTORS)


@torch.inference_mode()
def test_raw_outputs_and_instances_match_in_stepping(model):
    stream = model.method.open_stream(RATE_HZ)
    outputs = []
    instances = []
    for feature in model.prepare(FEATURES):
        step_outputs, proposals = stream.network([stream.memory], feature[None, None])
        outputs.append(joined([step_outputs]))  # a copy, since a CUDA graph reuses its outputs
        instances += stream.emit(proposals.cpu().numpy())
    assert_outputs_match(joined(outputs))
    assert_instances_match(instances, VECTORS)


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
        assert_terms_match(model.method.loss_terms(batch, objective.targets(videos, steps)), expected)


def test_crowded_instances_match(model):
    nms = OnlineNms(model.method.config.decoding, RATE_HZ)
    proposals = stored_outputs(VECTORS / "crowded").proposals(segment_steps=64).numpy()
    steps = [nms.commit_ended(found, step) for step, found in nms.above_threshold(proposals, first_step=0)]
    assert_instances_match(steps, VECTORS / "crowded")


def released_state():
    state = torch.load(VECTORS / "checkpoint.pth", weights_only=True)["state_dict"]
    return {key.removeprefix("module."): value for key, value in state.items()}


def test_unknown_keys_are_ignored_with_a_note(capsys):
    expected = load_model(VECTORS / "checkpoint.pth", "matr", device="cpu")
    assert not capsys.readouterr().err
    unknown = [
        "extra_head.0.weight",
        "queries",  # our own name for something else
        "segment_encoder_2.layers.0.linear1.weight",
        "segment_encoder.layers.0.norm3.weight",
        "segment_encoder.layers.0.multihead_attn.in_proj_weight",
        "segment_encoder.layers.0.self_attn.in_proj_gain",
        "segment_encoder.layers.9.linear1.weight",
        "segment_decoder.layers.0.self_attn.out_proj.lora.a.weight",
        "memory_decoder.layers.7.gate",
        "classification_head.4.weight",
        "segment_flag_head.scale",
    ]
    extra = {key: torch.full((5,), torch.nan) for key in unknown} | {"steps_trained": 7}
    torch.save({"state_dict": released_state() | extra}, "extra.pth")
    model = load_model("extra.pth", "matr", device="cpu")
    message = capsys.readouterr().err
    assert "12 in all" in message and "extra_head.0.weight" in message
    assert model.method.config == expected.method.config
    torch.testing.assert_close(model.state_dict(), expected.state_dict(), atol=0, rtol=0)


def test_each_key_that_the_network_needs_is_missed_by_name():
    state = released_state()
    unused = ("memory_encoder.", "edcls_head.", "segment_pos_encoding.", "memory_pos_encoding.")
    for key in state:
        if not key.startswith(unused):
            with pytest.raises(UserError, match=key):
                Matr.import_released({"state_dict": {other: state[other] for other in state if other != key}})


@pytest.mark.parametrize("part", ["segment_flag_head.", "segment_decoder.layers.1.", "segment_encoder.layers.0."])
def test_a_missing_module_is_refused(part):
    state = released_state()
    torch.save({"state_dict": {key: value for key, value in state.items() if not key.startswith(part)}}, "cut.pth")
    with pytest.raises(UserError, match=f"cut.pth.*lacks '?{part}"):
        load_model("cut.pth", "matr")
