"""Choosing a device and a precision, and naming the hardware in results."""

import platform
import re
from pathlib import Path
from typing import Any

import torch

from ontal_bench.errors import UserError, unknown

PRECISIONS = {"fp32": torch.float32, "bf16": torch.bfloat16}


def choose_device(name: str) -> torch.device:
    """`auto` is the GPU if there is one."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if not (match := re.fullmatch(r"cpu|cuda(?::(\d+))?", name)):
        raise unknown("device", name, ["auto", "cpu", "cuda", "cuda:N"])
    if name != "cpu" and int(match[1] or 0) >= torch.cuda.device_count():
        raise UserError(f"There is no {name}: torch sees {torch.cuda.device_count()} GPUs. Use --device cpu.")
    return torch.device(name)


def choose_dtype(precision: str) -> torch.dtype:
    if precision not in PRECISIONS:
        raise unknown("precision", precision, PRECISIONS)
    return PRECISIONS[precision]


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
