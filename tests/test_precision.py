"""Packed weights and `--precision int8`."""

import copy
import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
import torch
from helpers import TINY_MATR, as_options, write_dataset
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional as F

from ontal_bench import UserError, audit, from_step_scores, load_model, register, run
from ontal_bench.auditing.checks import Checks
from ontal_bench.experiments.fitting import new_model
from ontal_bench.hardware import check_precision, choose_dtype
from ontal_bench.harness import precision
from ontal_bench.harness.stream import ClockedStream
from ontal_bench.methods.parts import int8_calls, packing
from ontal_bench.methods.parts.int8 import Int8Product, weight_levels
from ontal_bench.methods.parts.linear import linear
from ontal_bench.registry.entries import find_method

pytestmark = pytest.mark.skipif(weight_levels() is None, reason="this machine has no fast int8 product")

FEATURES = np.random.default_rng(0).standard_normal((40, 6), dtype=np.float32)
EMITTING_MATR = TINY_MATR | {"decoding.score_threshold": 0, "decoding.flush_steps": 2}


@pytest.fixture
def tiny_layers_are_packed(monkeypatch):
    for limit in ("MIN_INT8_VALUES", "MIN_INT8_SIDE", "MIN_REORDERED_VALUES"):
        monkeypatch.setattr(packing, limit, 8)


def relative_error(found, expected):
    return float((found - expected).norm() / expected.norm())


@settings(max_examples=20)
@given(rows=st.integers(2, 40), width=st.integers(30, 140), has_bias=st.booleans())
def test_an_int8_row_is_close_and_owes_nothing_to_other_rows(rows, width, has_bias):
    torch.manual_seed(0)
    weight = torch.randn(24, width) * torch.logspace(-2, 2, 24)[:, None]
    weight[0] = 0
    bias = torch.randn(24) if has_bias else None
    inputs = (torch.randn(rows, width) + 1) * torch.logspace(-3, 3, rows)[:, None]
    inputs[-1] = 0
    product = Int8Product(weight, weight_levels())
    together = product(inputs, bias)
    for row, found in zip(inputs, together, strict=True):
        expected = F.linear(row, weight, bias)
        assert (found - expected).norm() <= 0.06 * expected.norm()
        assert torch.equal(product(row, bias), found)


def test_int8_is_right_on_a_processor_whose_products_saturate():
    script = """
import torch
from ontal_bench.methods.parts.int8 import Int8Product, weight_levels
weight, inputs = torch.randn(64, 256).sign(), torch.randn(20, 256).sign()
print(weight_levels(), float((Int8Product(weight, weight_levels())(inputs, None) - inputs @ weight.T).abs().max()))
"""
    environment = os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"}
    levels, error = subprocess.check_output([sys.executable, "-c", script], env=environment).split()
    assert int(levels) == 63 and float(error) < 1e-2


TORCH_LAYERS = {
    "linear": (lambda: nn.Linear(18, 12), (5, 3, 18)),
    "gru cell": (lambda: nn.GRUCell(18, 12), (5, 18)),
    "strided": (lambda: nn.Conv1d(18, 12, 3, stride=2, padding=2, dilation=2), (2, 18, 31)),
    "same": (lambda: nn.Conv1d(18, 12, 4, padding="same", bias=False), (18, 31)),
    "image": (lambda: nn.Conv2d(18, 12, (2, 3), stride=(1, 2), padding=(0, 1)), (2, 18, 5, 9)),
}


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("name", TORCH_LAYERS)
@torch.no_grad()
def test_torchs_own_layers_compute_in_int8(name, tiny_layers_are_packed, monkeypatch):
    monkeypatch.setattr(int8_calls, "WINDOW_VALUES_AT_ONCE", 500)
    torch.manual_seed(0)
    build, shape = TORCH_LAYERS[name]
    layer = build()
    inputs = [torch.randn(shape), torch.randn(5, 12)] if name == "gru cell" else [torch.randn(shape)]
    packed = packing.PackedWeights(int8=True)
    packed.follow(layer.parameters())
    with packed.in_use(), int8_calls.Int8Calls():
        found = layer(*inputs)
    expected = layer(*inputs)
    assert found.shape == expected.shape and found.is_contiguous()
    assert 1e-4 < relative_error(found, expected) < 0.03


@pytest.mark.parametrize("int8", [False, True])
def test_a_product_follows_its_weight_and_leaves_training_alone(int8, tiny_layers_are_packed):
    torch.manual_seed(0)
    weight = nn.Parameter(torch.randn(32, 16))
    inputs = torch.randn(3, 16)
    packed = packing.PackedWeights(int8)
    packed.follow([weight])
    with packed.in_use():
        assert linear(inputs, weight).requires_grad
        with torch.inference_mode():
            assert packing.packed_product(inputs, weight[:16].T) is not None
            assert packing.packed_product(inputs, 2 * weight) is None
            for _ in range(2):
                for view in (weight, weight[:16], weight[16:], weight[:16].T):
                    assert relative_error(linear(inputs, view), F.linear(inputs, view)) < (0.03 if int8 else 1e-6)
                weight.neg_()


def tiny_model(name="matr", changes=EMITTING_MATR):
    torch.manual_seed(0)
    entry = find_method(name)
    return new_model(entry, entry.changed(entry.preset_config("small", "demo"), changes), 6, ["a", "b"]).eval()


def log_of(model):
    stream = model.open_stream(4)
    return [emission for feature in FEATURES[:12] for emission in stream.push(feature)] + stream.finish()


def step_with_a_fused_optimiser(model):
    for parameter in model.parameters():
        parameter.grad = torch.randn_like(parameter)
    torch.optim.Adam(model.parameters(), 0.05, fused=True).step()


WEIGHT_CHANGES = {
    "loaded": lambda model: model.load_state_dict({key: 1.5 * value for key, value in model.state_dict().items()}),
    "written through data": lambda model: [parameter.data.mul_(1.5) for parameter in model.parameters()],
    "reordered through data": lambda model: [p.data.copy_(p.data.flip(-1)) for p in model.parameters()],
    "fused optimiser": step_with_a_fused_optimiser,
    "cast and back": lambda model: model.method.bfloat16().float(),
}


@pytest.mark.parametrize("change", WEIGHT_CHANGES)
@pytest.mark.parametrize("mode", ["fp32", "int8"])
def test_weights_that_change_after_packing_are_used(mode, change, tiny_layers_are_packed):
    model = tiny_model().compute_in(choose_dtype(mode))
    before = log_of(model)
    WEIGHT_CHANGES[change](model)
    never_packed = tiny_model().compute_in(choose_dtype(mode))
    never_packed.load_state_dict(model.state_dict())
    for ours, theirs in zip(model.buffers(), never_packed.buffers(), strict=True):
        theirs.copy_(ours)
    assert log_of(model) == log_of(never_packed) != before


@pytest.mark.parametrize("mode", ["fp32", "int8"])
def test_a_packed_model_can_be_copied_and_saved(mode, tiny_layers_are_packed):
    model = tiny_model().compute_in(choose_dtype(mode))
    log = log_of(model)
    assert log and log_of(copy.deepcopy(model)) == log_of(pickle.loads(pickle.dumps(model))) == log
    torch.testing.assert_close(model.state_dict(), tiny_model().state_dict(), atol=0, rtol=0)


def test_int8_keeps_the_streaming_protocol(tiny_layers_are_packed):
    model = tiny_model().compute_in(torch.float64, int8_layers=True)
    checks = Checks(model, [FEATURES[:24], FEATURES[24:]], rate_hz=4, long_steps=0)
    assert checks.logs[0] != Checks(tiny_model().compute_in(torch.float64), [FEATURES[:24]], 4, 0).logs[0]
    for check in (checks.emits, checks.is_causal, checks.replay_equals_stepping, checks.streams_are_independent):
        assert check() is None


def test_the_audit_passes_in_int8(tiny_layers_are_packed, tmp_path):
    own_dataset = write_dataset(tmp_path / "wide", width=16)
    [result] = run("oad-threshold", own_dataset, changes={"training.updates": 60}, precision="int8")["folds"]
    assert result["streaming"]["int8_share"] > 0
    assert audit(checkpoint=result["folder"], dataset=own_dataset, long_steps=1024, precision="int8")["passed"]


def test_an_int8_run_trains_in_fp32_and_shares_those_weights(cli, own_dataset):
    changes = {"model.width": 256, "training.updates": 3}
    command = ["run", "--method", "commitnet", "--dataset", own_dataset, *as_options(changes), "--json"]
    [rounded] = cli(*command, "--precision", "int8").json["folds"]
    assert rounded["training"]["precision"] == "fp32"
    assert rounded["streaming"]["precision"] == "int8" and rounded["streaming"]["int8_share"] > 0.5
    outcome = cli(*command)
    [exact] = outcome.json["folds"]
    assert "Training" not in outcome.err and exact["training"] == rounded["training"]
    assert exact["folder"] != rounded["folder"] and "int8_share" not in exact["streaming"]


def test_a_wrapped_model_is_rounded_and_the_users_own_stays(registry, own_dataset):
    torch.manual_seed(0)
    theirs = nn.Sequential(nn.Linear(6, 256), nn.Linear(256, 256), nn.Linear(256, 2), nn.Sigmoid())
    register("theirs")(from_step_scores(theirs, ["jump", "run"]))
    [result] = run("theirs", own_dataset, precision="int8")["folds"]

    def scores(mode):
        model = load_model(result["folder"], precision=mode)
        stream = ClockedStream(model, model.open_stream().clock, keep_scores=True)
        stream.replay(FEATURES)
        return torch.tensor(stream.step_scores())

    assert 1e-5 < relative_error(scores("int8"), scores("fp32")) < 0.01
    torch.testing.assert_close(theirs(torch.tensor(FEATURES)), scores("fp32"), check_dtype=False)


def test_the_user_hears_when_a_mode_cannot_gain(capsys, monkeypatch):
    def warning(width, mode):
        precision.warn_if_no_gain(nn.Linear(width, width), mode, torch.device("cpu"))
        return capsys.readouterr().err

    monkeypatch.setattr(precision, "weight_levels", lambda: 127)
    assert "changes nothing" in warning(64, "int8")
    assert "too small" in warning(256, "int8")
    assert warning(512, "int8") == warning(64, "fp32") == ""
    monkeypatch.setattr(precision, "weight_levels", lambda: 63)
    assert "VNNI" in warning(512, "int8")
    monkeypatch.setattr(precision, "has_fast_bf16", lambda: False)
    assert "no bf16 instructions" in warning(512, "bf16")


def test_int8_is_refused_on_a_gpu():
    with pytest.raises(UserError, match="--device cpu"):
        check_precision("int8", torch.device("cuda"))


def test_speed_times_every_stage(cli):
    command = ["speed", "--method", "oat-osn", "--dataset", "demo", "--seconds", 0.01, "--streams", 1]
    outcome = cli(*command, "--precision", "int8", "--json")
    training = outcome.json["training"]
    assert [stage["stage"] for stage in training["stages"]] == ["detector", "osn"] and training["precision"] == "fp32"
    assert outcome.json["int8_share"] == 0 and "changes nothing" in outcome.err
