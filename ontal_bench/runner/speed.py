"""`ontal-bench speed`: what a method costs, measured on random weights and generated features."""

import os
import sys
import time
from collections.abc import Callable, Mapping
from itertools import count
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from ontal_bench.datasets.catalog import find_dataset
from ontal_bench.datasets.splits import load_split
from ontal_bench.errors import UserError
from ontal_bench.harness.model import Model
from ontal_bench.methods.interface import Task
from ontal_bench.methods.registry import find_method
from ontal_bench.methods.training_set import TrainingSet, TrainingVideo
from ontal_bench.runner.hardware import choose_device, choose_dtype, describe_hardware
from ontal_bench.training.updater import Updater, repeatable, seed_everything

FORMAT_VERSION = 1
VIDEO_STEPS = 2048
ACTION_EVERY_STEPS = 64


def measure_speed(
    method: str,
    dataset: str | os.PathLike[str],
    *,
    preset: str | None = None,
    changes: Mapping[str, Any] | None = None,
    device: str = "auto",
    precision: str = "fp32",
    seconds: float = 3,
    training: bool = True,
) -> dict[str, Any]:
    """Each timing runs for about `seconds`, after a warm-up, and includes post-processing."""
    if not 0 < seconds <= 3600:
        raise UserError("--seconds must be above 0 and at most 3600.")
    entry, definition = find_method(method), find_dataset(dataset)
    chosen_device, dtype, preset = (
        choose_device(device),
        choose_dtype(precision),
        preset or definition.default_preset,
    )
    plain = entry.preset_config(preset, definition.name)
    config = entry.changed(plain, changes or {})
    if definition.feature_width and definition.num_classes and definition.rate_hz:
        task, rate_hz = Task(definition.feature_width, definition.num_classes), definition.rate_hz
    else:
        split = load_split(definition)
        task, rate_hz = (
            Task(split.feature_width, len(split.annotations.classes)),
            split.train[0].clock.rate_hz,
        )

    def new_model() -> Model:
        seed_everything(0)
        return Model(entry.method(config, task), list(map(str, range(task.num_classes)))).to(chosen_device)

    features = np.random.default_rng(0).standard_normal((VIDEO_STEPS, task.feature_width), dtype=np.float32)
    model = new_model().compute_in(dtype).eval()
    report = {
        "format_version": FORMAT_VERSION,
        "method": method,
        "dataset": definition.name,
        "preset": preset,
        "modified": config != plain,
        "inputs": "random weights, synthetic features",
        "precision": precision,
        "hardware": describe_hardware(chosen_device),
        "parameters": sum(parameter.numel() for parameter in model.parameters()),
        "parameters_by_module": _parameters_by_module(model.method),
        **_streaming(model, features, rate_hz, seconds),
    }
    del model
    report["training"] = _training(new_model(), features, rate_hz, seconds, precision) if training else None
    return report


def timed(work: Callable[[], object], seconds: float, device: torch.device, min_calls: int = 2) -> np.ndarray:
    """The duration in seconds of each call of `work`, after calls that warm it up for a fifth as long."""
    for budget_s, least in ((seconds / 5, 1), (seconds, min_calls)):
        times = [time.perf_counter()]
        while len(times) <= least or times[-1] - times[0] < budget_s:
            work()
            if device.type == "cuda":
                torch.cuda.synchronize(device)
            times.append(time.perf_counter())
    return np.diff(times)


def _streaming(model: Model, features: np.ndarray, rate_hz: float, seconds: float) -> dict[str, Any]:
    batch, steps = model.replay_steps, count()
    stream = model.open_stream(rate_hz)

    def replay() -> None:
        first = next(steps) * batch % len(features)
        stream.replay(features[first : first + batch])

    replay_s = timed(replay, seconds, model.device)
    stream.push(features[0])
    live_ms = 1000 * timed(lambda: stream.push(features[next(steps) % len(features)]), seconds, model.device, 20)
    peak_mib = _peak_memory_mib(model.device)
    with (
        sdpa_kernel(SDPBackend.MATH),
        FlopCounterMode(display=False) as counter,
    ):  # it cannot see into fused kernels
        replay()
    return {
        "gflop_per_step": counter.get_total_flops() / batch / 1e9,
        "live_step_ms": {
            "median": float(np.median(live_ms)),
            "p99": float(np.percentile(live_ms, 99)),
            "steps": len(live_ms),
        },
        "replay_steps_per_s": batch / float(replay_s.mean()),
        "peak_memory_mib": peak_mib,
    }


def _training(model: Model, features: np.ndarray, rate_hz: float, seconds: float, precision: str) -> dict[str, Any]:
    """Of the first stage, which is the costly one."""
    starts = np.arange(0, len(features), ACTION_EVERY_STEPS)
    labels = np.arange(len(starts)) % len(model.classes)
    instances = np.column_stack([starts, starts + ACTION_EVERY_STEPS / 3, labels])
    video = TrainingVideo(len(features), rate_hz, instances, features.__getitem__)
    data = TrainingSet([video], features.shape[1], model.method.config.data, model.prepare)
    with repeatable(model.device):
        stage, updates = next(model.method.stages(data)), count()
        updater = Updater(stage, bfloat16=precision == "bf16")
        stage.module.train()
        update_s = timed(lambda: updater(update := next(updates), seed_everything(update)), seconds, model.device)
    return {
        "stage": stage.name,
        "batch_size": stage.optimization.batch_size,
        "samples_per_s": stage.optimization.batch_size / float(np.median(update_s)),
        "peak_memory_mib": _peak_memory_mib(model.device),
    }


def _parameters_by_module(method: nn.Module) -> dict[str, int]:
    counts: dict[str, int] = {}
    for name, parameter in method.named_parameters():
        module = ".".join(name.split(".")[:2]).removesuffix(".weight").removesuffix(".bias")
        counts[module] = counts.get(module, 0) + parameter.numel()
    return counts


def _peak_memory_mib(device: torch.device) -> float | None:
    """Since the process began: tensors on a GPU, or the whole process on a CPU."""
    if device.type == "cuda":
        return torch.cuda.max_memory_allocated(device) / 2**20
    if sys.platform == "win32":
        return None
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
