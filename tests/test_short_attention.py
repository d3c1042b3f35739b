"""The attention that trains on one thread, against torch's."""

import pytest
import torch
from torch.nn import functional as F

from ontal_bench.methods.parts import attention
from ontal_bench.methods.parts.attention import Context, CrossAttention, LayerShape, causal_bias
from ontal_bench.methods.parts.short_attention import short_attention

BIASES = {
    "none": None,
    "causal": causal_bias(5, before=2),
    "a query sees no key": causal_bias(7)[:5].index_fill(0, torch.tensor(1), -torch.inf),
    "all logits are low": torch.full((5, 7), -150.0),
}


@pytest.mark.parametrize("bias", BIASES.values(), ids=BIASES)
@pytest.mark.parametrize("scale", [0.3, 30])  # at 30, powers overflow unless the largest logit is subtracted
def test_outputs_and_gradients_equal_torchs(bias, scale):
    torch.manual_seed(0)
    tokens = [torch.randn(3, count, 2, 4, dtype=torch.float32, requires_grad=True) for count in (5, 7, 7)]
    heads = [each.transpose(1, 2) for each in tokens]
    ours = short_attention(*heads, bias, scale)
    plain = F.scaled_dot_product_attention(*heads, bias, scale=scale)
    gradient = torch.randn_like(plain)

    def with_gradients(output):
        return [output, *torch.autograd.grad(output, tokens, gradient, retain_graph=True)]

    torch.testing.assert_close(with_gradients(ours), with_gradients(plain), atol=2e-4, rtol=1e-3)


@pytest.mark.parametrize("num_keys", [3, 40], ids=["usual", "folded"])
def test_a_layer_with_shared_queries_learns_the_same_with_and_without_it(num_keys, monkeypatch):
    torch.manual_seed(0)
    layer = CrossAttention(LayerShape(width=16, heads=2, feedforward_width=8, dropout=0))
    queries = torch.randn(1, 4, 16, requires_grad=True)
    memory = torch.randn(3, num_keys, 16, requires_grad=True)

    def gradients(is_short):
        monkeypatch.setattr(attention, "suits_short_attention", lambda *_, **__: is_short)
        loss = layer(queries, Context(memory + 1, memory)).square().sum()
        return torch.autograd.grad(loss, [queries, memory, layer.key.weight, layer.value.bias])

    torch.testing.assert_close(gradients(True), gradients(False))
