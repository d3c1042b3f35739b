"""Training in several processes under torchrun. They split each batch and average their gradients."""

import atexit
import os
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as distributed
from torch import Tensor

# The others wait while the first process streams the test videos, which can take hours.
TIMEOUT = timedelta(days=1)


def rank() -> int:
    """The number of this process, from 0."""
    return int(os.environ.get("RANK", 0)) if count() > 1 else 0


def count() -> int:
    """How many processes train together: 1, unless torchrun started them."""
    return int(os.environ.get("WORLD_SIZE", 1)) if "TORCHELASTIC_RUN_ID" in os.environ else 1


def join(device: torch.device) -> torch.device:
    """Connect to the other processes, if there are any. Returns this process's own device."""
    if count() == 1:
        return device
    on_gpu = device.type == "cuda"
    if on_gpu:
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
    if not distributed.is_initialized():
        distributed.init_process_group("nccl" if on_gpu else "gloo", timeout=TIMEOUT)
        atexit.register(distributed.destroy_process_group)
    return device


def from_each(value: Any) -> list[Any]:
    """Every process's `value`, in order of rank."""
    values = [value for _ in range(count())]
    if count() > 1:
        distributed.all_gather_object(values, value)
    return values


def average(tensors: Sequence[Tensor]) -> None:
    """Replace each tensor by its mean over the processes, in place and in one exchange."""
    if count() <= 1:
        return
    flat = torch.cat([tensor.flatten() for tensor in tensors]) / count()
    distributed.all_reduce(flat)
    parts = flat.split([tensor.numel() for tensor in tensors])
    for tensor, part in zip(tensors, parts, strict=True):
        tensor.copy_(part.view_as(tensor))
