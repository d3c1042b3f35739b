"""Choosing a device and a precision, naming the hardware in results, and staying within its memory."""

import os
import platform
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import nn

from ontal_bench.errors import UserError, unknown

PRECISIONS = {"fp32": torch.float32, "bf16": torch.bfloat16, "int8": torch.int8}
SMALLER = "Choose smaller values with --set, such as a narrower model, shorter windows or a smaller batch."
# How torch and NumPy say that an array cannot be had. On a CPU they have no exception type for it.
ALLOCATION_FAILURE = re.compile(r"can't allocate memory|out of memory|size calculation overflowed|array is too big")
COPIES_IN_TRAINING = 4  # the weights, their gradients and Adam's two moments


def choose_device(name: str) -> torch.device:
    """`auto` is the GPU if there is one."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    match = re.fullmatch(r"cpu|cuda(?::(\d+))?", name)
    if match is None:
        raise unknown("device", name, ["auto", "cpu", "cuda", "cuda:N"])
    if name != "cpu" and int(match[1] or 0) >= torch.cuda.device_count():
        raise UserError(f"There is no {name}: torch sees {torch.cuda.device_count()} GPUs. Use --device cpu.")
    return torch.device(name)


def choose_dtype(precision: str) -> torch.dtype:
    if precision not in PRECISIONS:
        raise unknown("precision", precision, PRECISIONS)
    return PRECISIONS[precision]


def check_precision(precision: str, device: torch.device) -> None:
    choose_dtype(precision)
    if precision == "int8" and device.type != "cpu":
        raise UserError("--precision int8 is for the CPU. On a GPU use --precision bf16, or else add --device cpu.")


def training_precision(precision: str) -> str:
    """int8 rounds weights that were trained in fp32."""
    return "fp32" if precision == "int8" else precision


def describe_hardware(device: torch.device) -> dict[str, Any]:
    cpuinfo = Path("/proc/cpuinfo")
    cpu = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    return {
        "cpu": cpu[1] if cpu else platform.processor() or platform.machine(),
        "threads": torch.get_num_threads(),
        "gpu": torch.cuda.get_device_name(device) if device.type == "cuda" else None,
        "torch": torch.__version__,
        "python": platform.python_version(),
    }


@contextmanager
def explaining_lack_of_memory() -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError, ValueError) as error:
        if not isinstance(error, MemoryError) and not ALLOCATION_FAILURE.search(str(error)):
            raise
        raise UserError(f"These settings need more memory than this machine has. {SMALLER}") from error


@contextmanager
def weights_must_fit() -> Iterator[None]:
    """Refuse an oversized model while it is built. A layer registers its weights before it fills their memory."""
    can_ask = hasattr(os, "sysconf")  # not on Windows
    memory_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if can_ask else float("inf")
    total_bytes = 0

    def count(module: nn.Module, name: str, weight: nn.Parameter) -> None:
        nonlocal total_bytes
        total_bytes += weight.nbytes
        if total_bytes * COPIES_IN_TRAINING > memory_bytes and not weight.is_meta:
            raise UserError(
                f"These settings give a model of over {total_bytes / 2**30:,.0f} GiB, which is too large for the "
                f"{memory_bytes / 2**30:,.0f} GiB of this machine. {SMALLER}"
            )

    with nn.modules.module.register_module_parameter_registration_hook(count), explaining_lack_of_memory():
        yield
