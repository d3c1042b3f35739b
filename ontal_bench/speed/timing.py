"""Timing a piece of work, and counting its operations and memory."""

import sys
import time
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from ontal_bench.harness.model import Model

VIDEO_STEPS = 2048
COUNTED_STEPS = 32
CALLS_TO_WARM_A_GPU = 20  # by then the CUDA graphs are recorded
WARM_UP_SHARE = 0.2


def timed(work: Callable[[], object], seconds: float, device: torch.device, min_calls: int = 2) -> NDArray[np.float64]:
    """The duration in seconds of each call of `work`, after calls that warm it up for a fifth as long."""
    warm_up_calls = CALLS_TO_WARM_A_GPU if device.type == "cuda" else 1
    _repeat(work, WARM_UP_SHARE * seconds, device, warm_up_calls)
    return _repeat(work, seconds, device, min_calls)


def _repeat(work: Callable[[], object], seconds: float, device: torch.device, min_calls: int) -> NDArray[np.float64]:
    times = [time.perf_counter()]
    while len(times) <= min_calls or times[-1] - times[0] < seconds:
        work()
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        times.append(time.perf_counter())
    return np.diff(times)


def replayer(model: Model, rate_hz: float) -> Callable[[np.ndarray], object]:
    """What takes recorded features: the next batch of a stream or, offline, a whole video."""
    return partial(model.localize, rate_hz=rate_hz) if model.offline else model.open_stream(rate_hz).replay


def count_gflop_per_step(model: Model, rate_hz: float) -> float:
    """Of the matrix products in replay. Fused kernels are switched off, since the counter cannot see into them."""
    ticks = VIDEO_STEPS if model.offline else COUNTED_STEPS
    steps = ticks * model.pooling_at(rate_hz).steps
    features = np.random.default_rng(0).standard_normal((steps, model.feature_width))
    replay = replayer(model.requires_grad_(False), rate_hz)
    was_enabled = torch.backends.mkldnn.enabled
    torch.backends.mkldnn.enabled = False  # type: ignore[assignment]
    try:
        with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
            replay(features)
    finally:
        torch.backends.mkldnn.enabled = was_enabled
    return counter.get_total_flops() / steps / 1e9


def peak_memory_mib(device: torch.device) -> float | None:
    """Since the process began: tensors on a GPU, or the whole process on a CPU."""
    if device.type == "cuda":
        return torch.cuda.max_memory_allocated(device) / 2**20
    if sys.platform == "win32":
        return None
    import resource

    unit_bytes = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit_bytes / 2**20
