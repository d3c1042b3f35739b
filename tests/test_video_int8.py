"""`extract --precision int8`, on small random ResNets."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from torch import nn
from video_helpers import TINY_BACKBONE, features_of, red_then_blue, transformers

from ontal_bench import UserError, extract
from ontal_bench.video.extraction import load_backbone
from ontal_bench.video.frames import Clip

pytestmark = pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="this torch has no oneDNN")
CPU = torch.device("cpu")

# The largest inputs and weights, whose sums are the first to overflow.
FULL_SCALE = """
import torch, types
from ontal_bench.video.int8 import Int8Convolution, _rounded
convolution = torch.nn.Conv2d(64, 16, 1, bias=False).eval()
torch.nn.init.ones_(convolution.weight)
layer = types.SimpleNamespace(convolution=convolution, normalization=torch.nn.BatchNorm2d(16).eval())
print(Int8Convolution(layer)(_rounded(torch.ones(1, 64, 8, 8))).mean().item())
"""


def save_resnet(**settings):
    torch.manual_seed(0)
    config = transformers.ResNetConfig(embedding_size=16, hidden_sizes=[32, 64], depths=[2, 2], **settings)
    model = transformers.ResNetModel(config)
    for module in model.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.weight.data.uniform_(0.5, 1.5)
            module.bias.data.uniform_(-0.5, 0.5)
    model.save_pretrained("resnet")
    shutil.copy(Path(TINY_BACKBONE, "preprocessor_config.json"), "resnet")
    return "resnet"


def noise_clips():
    """From black to bright, so that each needs other scales."""
    rng = np.random.default_rng(0)
    return [Clip((rng.integers(top, size=(224, 224, 3), dtype=np.uint8),), steps=1) for top in (1, 60, 256)]


@pytest.mark.parametrize("layer_type", ["bottleneck", "basic"])
def test_features_are_near_those_of_fp32_and_depend_on_their_frame_alone(layer_type):
    name, clips = save_resnet(layer_type=layer_type), noise_clips()
    exact = load_backbone(name, CPU).encode(clips)
    backbone = load_backbone(name, CPU, "int8")
    rounded = backbone.encode(clips)
    errors = np.linalg.norm(rounded - exact, axis=1) / np.linalg.norm(exact, axis=1)
    assert errors.min() > 1e-4 and errors.max() < 0.05
    np.testing.assert_array_equal(np.concatenate([backbone.encode([clip]) for clip in clips]), rounded)


def test_nothing_overflows_without_vnni():
    environment = os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"}
    root = Path(__file__).parent.parent
    printed = subprocess.check_output([sys.executable, "-c", FULL_SCALE], env=environment, cwd=root)
    assert float(printed) == pytest.approx(64, rel=1e-4)


def test_a_folder_keeps_to_int8(cli):
    name, clip = save_resnet(), red_then_blue("clip.mp4")
    command = ["extract", clip, "--out", "data", "--backbone", name, "--json"]
    assert cli(*command, "--precision", "int8").json["extracted"] == ["clip"]
    assert features_of("clip").shape == (16, 64)
    assert cli(*command, "--precision", "int8").json["reused"] == ["clip"]
    with pytest.raises(UserError, match="--precision"):
        extract([clip], "data", backbone=name)


def test_a_network_with_negative_activations_is_refused():
    with pytest.raises(UserError, match="ResNet with ReLU"):
        load_backbone(save_resnet(hidden_act="gelu"), CPU, "int8")


@pytest.mark.parametrize("part", ["embedder.embedder", "encoder.stages.1.layers.1.layer.0"])
def test_rounding_does_not_hide_a_missing_weight(part):
    file = Path(save_resnet(), "model.safetensors")
    weights = {name: weight.clone() for name, weight in load_file(file).items()}
    del weights[f"{part}.convolution.weight"]
    save_file(weights, file, metadata={"format": "pt"})
    with pytest.raises(UserError, match="weights"):
        load_backbone("resnet", CPU, "int8")
