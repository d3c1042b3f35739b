"""What a fast precision does for a model on this machine, so that users hear when it cannot pay."""

from collections.abc import Sequence
from statistics import fmean

import torch
from torch import Tensor, nn

from ontal_bench import torch_private
from ontal_bench.methods.parts.int8 import FULL_LEVELS, weight_levels
from ontal_bench.methods.parts.int8_calls import rounded_weights
from ontal_bench.methods.parts.packing import suits_int8
from ontal_bench.progress import note
from ontal_bench.video.fast_cpu import has_fast_bf16

LARGE_LAYER_VALUES = 512 * 512  # in a smaller layer, converting the numbers takes much of what the product saves
MIN_SHARE_TO_GAIN = 0.5  # of the parameters
FIRST_BF16_GPU_GENERATION = 8  # Ampere


def int8_share(method: nn.Module) -> float:
    """The share of the method's parameters that int8 rounds on this machine, from 0 to 1."""
    if weight_levels() is None:
        return 0
    return _share([weight for _, weight in rounded_weights(method)], method)


def warn_if_no_gain(method: nn.Module, precision: str, device: torch.device) -> None:
    if precision == "fp32":
        return
    cause = _int8_obstacle(method) if precision == "int8" else _bf16_obstacle(method, device)
    if cause is not None:
        note(f"Warning: --precision {precision} {cause}.")


def _int8_obstacle(method: nn.Module) -> str | None:
    if weight_levels() is None:
        return "changes nothing here, and the model computes in fp32: it needs an x86 processor with AVX2"
    weights = [weight for _, weight in rounded_weights(method)]
    if not weights:
        return (
            "changes nothing for this model, which computes in fp32: its layers are too small, or of another kind. "
            "int8 is for linear layers, convolutions and GRU cells with 256 x 256 weights or more"
        )
    if weight_levels() != FULL_LEVELS:
        return "gains little on this processor, which has no VNNI instructions. Its weights are rounded to 7 bits"
    if not _are_large_and_most(weights, method):
        return (
            "may gain little for this model, and slow its live steps: most of its layers are too small, or of another "
            f"kind. It rounds {_share(weights, method):.0%} of the parameters"
        )
    return None


def _bf16_obstacle(method: nn.Module, device: torch.device) -> str | None:
    if device.type == "cuda":
        generation, _ = torch.cuda.get_device_capability(device)
        is_supported = generation >= FIRST_BF16_GPU_GENERATION
        return None if is_supported else "is probably slower than fp32 on this GPU, which has no bf16 instructions"
    if not (has_fast_bf16() and torch_private.onednn_has_bfloat16()):
        return "is probably slower than fp32 on this processor, which has no bf16 instructions"
    if not _are_large_and_most(list(filter(suits_int8, method.parameters())), method):
        return "gains little for this model, and may be slower than fp32: most of its layers are too small"
    return None


def _are_large_and_most(weights: Sequence[Tensor], method: nn.Module) -> bool:
    """Whether these hold most of the method's parameters, and are large on average."""
    if _share(weights, method) < MIN_SHARE_TO_GAIN:
        return False
    return fmean(weight.numel() for weight in weights) >= LARGE_LAYER_VALUES


def _share(weights: Sequence[Tensor], method: nn.Module) -> float:
    total = sum(parameter.numel() for parameter in method.parameters())
    return sum(weight.numel() for weight in set(weights)) / max(total, 1)
