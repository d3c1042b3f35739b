"""Training in several processes under torchrun. They split each batch and average their gradients."""

import atexit
import os
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as distributed
from torch import Tensor


def rank() -> int:
    return int(os.environ.get("RANK", 0)) if count() > 1 else 0


def count() -> int:
    return int(os.environ.get("WORLD_SIZE", 1)) if "TORCHELASTIC_RUN_ID" in os.environ else 1


def join(device: torch.device) -> torch.device:
    """Connect to the other processes, if there are any. Returns this process's own device."""
    if count() > 1 and device.type == "cuda":
        torch.cuda.set_device(device := torch.device("cuda", int(os.environ["LOCAL_RANK"])))
    if count() > 1 and not distributed.is_initialized():
        # The others wait while the first process streams the test videos, which can take hours.
        distributed.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=timedelta(days=1))
        atexit.register(distributed.destroy_process_group)
    return device


def from_each(value: Any) -> list[Any]:
    """Every process's `value`, in order of rank."""
    values = [value] * count()
    if count() > 1:
        distributed.all_gather_object(values, value)
    return values


def average(tensors: Sequence[Tensor]) -> None:
    """In place, in one exchange."""
    if count() > 1:
        distributed.all_reduce(flat := torch.cat([tensor.flatten() for tensor in tensors]) / count())
        for tensor, part in zip(tensors, flat.split([tensor.numel() for tensor in tensors]), strict=True):
            tensor.copy_(part.view_as(tensor))
