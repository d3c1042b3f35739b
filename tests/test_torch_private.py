"""The private parts of torch that we use. A failure here means that this version of torch has changed one."""

import ast
import re
from pathlib import Path

import pytest
import torch
from torch import nn
from torch.nn.modules.module import register_module_forward_hook, register_module_forward_pre_hook

import ontal_bench
from ontal_bench import torch_private


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="this torch has no oneDNN")
def test_torch_still_has_the_onednn_product():
    torch.manual_seed(0)
    arguments = torch.randn(3, 5), torch.randn(4, 5), torch.randn(4)
    torch.testing.assert_close(torch_private.onednn_linear(*arguments), nn.functional.linear(*arguments))


@pytest.mark.skipif(torch.backends.cpu.get_cpu_capability() not in ("AVX2", "AVX512"), reason="needs x86")
def test_torch_still_multiplies_packed_weights():
    torch.manual_seed(0)
    inputs = torch.randn(3, 8)
    weight = torch.randint(-60, 60, (4, 8)).float()
    packed = torch_private.onednn_pack(weight, 64)
    torch.testing.assert_close(torch_private.onednn_linear(inputs, packed, None), inputs @ weight.T)
    assert isinstance(torch_private.onednn_has_bfloat16(), bool)

    codes, steps, minima = torch_private.quantize_rows(inputs)
    torch.testing.assert_close(minima + steps * codes, inputs, atol=0.02, rtol=0)
    packed = torch_private.onednn_pack_int8(weight.to(torch.int8))
    found = torch_private.onednn_int8_linear(codes, packed, torch.ones(4), torch.zeros(4, dtype=torch.int64))
    assert torch.equal(found, codes.float() @ weight.T)


def test_torch_still_knows_what_a_view_is_of():
    tensor = torch.zeros(2, 2)
    with torch.inference_mode():
        assert torch_private.owner_of(tensor.T[0]) is torch_private.owner_of(tensor) is tensor


def test_torch_still_interpolates_a_list_of_tensors():
    tensors = [torch.zeros(2), torch.ones(1)]
    torch_private.lerp_all(tensors, [torch.full((2,), 4.0), torch.full((1,), 5.0)], 0.25)
    assert [tensor.tolist() for tensor in tensors] == [[1, 1], [2]]


def test_torch_still_counts_writes():
    tensor = torch.zeros(2)
    before = torch_private.write_count(tensor)
    with torch.inference_mode():
        tensor.add_(1)
    assert torch_private.write_count(tensor) > before


@pytest.mark.parametrize("kind", ["forward_pre", "forward", "full_backward_pre", "full_backward"])
def test_torch_still_shows_a_modules_hooks(kind):
    module = nn.Identity()
    with getattr(module, f"register_{kind}_hook")(lambda *_: None):
        assert torch_private.call_is_intercepted(module)
    assert not torch_private.call_is_intercepted(module)


def test_torch_still_shows_that_a_module_is_compiled():
    module = nn.Identity()
    module.compile(backend="eager")
    assert torch_private.call_is_intercepted(module)


@pytest.mark.parametrize("register", [register_module_forward_pre_hook, register_module_forward_hook])
def test_torch_still_shows_global_hooks(register):
    with register(lambda *_: None):
        assert torch_private.has_global_forward_hooks()
    assert not torch_private.has_global_forward_hooks()


def test_no_other_module_uses_a_private_part_of_torch():
    of_objects = {name for name in (*dir(nn.Module()), *dir(torch.Tensor)) if re.match(r"_[a-z]", name)}
    through_torch = re.compile(r"\btorch(\.\w+)*\.(_[a-zA-Z]|ops\b)|\bfrom torch[\w.]* import .*\b_[a-zA-Z]")

    def is_private(node):
        if isinstance(node, ast.Attribute) and node.attr in of_objects and ast.unparse(node.value) != "self":
            return True
        return isinstance(node, ast.Attribute | ast.Import | ast.ImportFrom) and through_torch.search(ast.unparse(node))

    sources = {path: path.read_text() for path in Path(ontal_bench.__file__).parent.rglob("*.py")}
    users = [
        path.name
        for path, source in sources.items()
        if "torch" in source and any(map(is_private, ast.walk(ast.parse(source))))
    ]
    assert users == ["torch_private.py"]
