"""Fast paths against the plain ones that they replace."""

import pytest
import torch
from torch.nn import functional as F

from ontal_bench.methods.parts.assignment import assign_by_subsets, best_assignment
from ontal_bench.methods.parts.linear import linear, linear_per_head
from ontal_bench.runner.backbone import resnet50


@pytest.mark.parametrize("size", [1, 2, 4, 10])
def test_the_search_over_subsets_equals_the_hungarian_method(size):
    worth = torch.randn(20, size, size, generator=torch.manual_seed(size))
    assert assign_by_subsets(worth).tolist() == best_assignment(worth).tolist()


@pytest.mark.parametrize("per_head", [False, True])
def test_large_products_and_their_gradients_equal_torchs(per_head):
    torch.manual_seed(0)
    inputs = torch.randn(9, 50, 2, 300, requires_grad=True)[..., :256]  # not contiguous
    weight, bias = torch.randn(2, 256, 64, requires_grad=True).mT, torch.randn(64, requires_grad=True)
    if per_head:
        outputs = linear_per_head(inputs, weight) + bias, torch.einsum("...hi,hoi->...ho", inputs, weight) + bias
    else:
        outputs = linear(inputs, weight[0], bias), F.linear(inputs, weight[0], bias)
    gradient = torch.randn_like(outputs[0])
    ours, plain = ([output, *torch.autograd.grad(output, [inputs, weight, bias], gradient)] for output in outputs)
    torch.testing.assert_close(ours, plain, atol=1e-3, rtol=1e-4)


def test_the_backbone_has_the_size_of_resnet50_without_its_classifier():
    assert sum(parameter.numel() for parameter in resnet50(3).parameters()) == 23_508_032
