"""Every use of a private part of torch. Each has no public equivalent, and any release of torch may drop it.

`tests/test_torch_private.py` calls each of them, and checks that no other module has one.
"""

import torch
from torch import Tensor, nn
from torch.nn.modules import module as torch_module


def onednn_linear(inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """`F.linear` through oneDNN, on ordinary CPU tensors. It has no gradient."""
    return torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")


def lerp_all(tensors: list[Tensor], targets: list[Tensor], weight: float) -> None:
    """Move each tensor towards its target, in place. On a GPU, this takes a few kernels for the whole list."""
    torch._foreach_lerp_(tensors, targets, weight)


def write_count(tensor: Tensor) -> int:
    """A number that rises with each change in place. A tensor made under `torch.inference_mode` has none."""
    return tensor._version


def call_is_intercepted(module: nn.Module) -> bool:
    """Whether calling this module does more than run its `forward`: it has a hook, or was compiled in place."""
    return bool(
        module._forward_pre_hooks
        or module._forward_hooks
        or module._backward_pre_hooks
        or module._backward_hooks
        or module._compiled_call_impl is not None
    )


def has_global_forward_hooks() -> bool:
    """Whether a hook is registered for all modules at once, as some profilers do."""
    return bool(torch_module._global_forward_pre_hooks or torch_module._global_forward_hooks)
