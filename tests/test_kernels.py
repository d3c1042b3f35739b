"""Fast paths against the plain ones that they replace."""

import json
from pathlib import Path

import pytest
import torch
from torch.nn import functional as F

from ontal_bench.methods.parts.assignment import assign_by_subsets, best_assignment
from ontal_bench.methods.parts.linear import linear, linear_per_head
from ontal_bench.speed import gpu_check
from ontal_bench.video.resnet import resnet50


@pytest.mark.parametrize("size", [1, 2, 4, 10])
def test_the_search_over_subsets_equals_the_hungarian_method(size):
    worth = torch.randn(20, size, size, generator=torch.manual_seed(size))
    assert assign_by_subsets(worth).tolist() == best_assignment(worth).tolist()


@pytest.mark.parametrize("per_head", [False, True])
def test_large_products_and_their_gradients_equal_torchs(per_head):
    torch.manual_seed(0)
    inputs = torch.randn(9, 50, 2, 300, requires_grad=True)[..., :256]  # not contiguous
    weight = torch.randn(2, 256, 64, requires_grad=True).mT
    bias = torch.randn(64, requires_grad=True)
    if per_head:
        ours = linear_per_head(inputs, weight) + bias
        plain = torch.einsum("...hi,hoi->...ho", inputs, weight) + bias
    else:
        ours = linear(inputs, weight[0], bias)
        plain = F.linear(inputs, weight[0], bias)
    gradient = torch.randn_like(plain)

    def with_gradients(output):
        return [output, *torch.autograd.grad(output, [inputs, weight, bias], gradient)]

    torch.testing.assert_close(with_gradients(ours), with_gradients(plain), atol=1e-3, rtol=1e-4)


def test_the_backbone_has_the_size_of_resnet50_without_its_classifier():
    assert sum(parameter.numel() for parameter in resnet50(3).parameters()) == 23_508_032


def test_the_gpu_check_itself_runs(cli, monkeypatch):
    """Against the CPU, so that the command is known to work before it meets a GPU."""
    monkeypatch.setattr(gpu_check, "UPDATES", 100)
    outcome = cli("gpu-check", "--device", "cpu", "--method", "oad-threshold", "--seconds", 0.01, "--json").json
    maps = outcome["checks"]["oad-threshold"]["demo_map"]
    assert outcome["passed"] and maps["gpu_fp32"] == maps["cpu_fp32"] > 0
    assert [json.loads(path.read_text()) for path in Path().glob("*.json")] == [outcome]
    assert outcome["timings"]["oad-threshold"]["live_step_ms"]["median"] > 0
