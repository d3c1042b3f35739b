"""`ontal-bench speed`: what a method costs, measured on random weights and generated features."""

import gc
import sys
import time
from collections.abc import Callable, Mapping
from functools import partial
from itertools import count, cycle, islice
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from ontal_bench.datasets.catalog import find_dataset
from ontal_bench.datasets.splits import load_split
from ontal_bench.errors import UserError
from ontal_bench.hardware import choose_device, choose_dtype, describe_hardware
from ontal_bench.harness.model import Model
from ontal_bench.harness.stream import push_many
from ontal_bench.methods.interface import Stage, Task
from ontal_bench.methods.parts.cuda_graphs import Graphed
from ontal_bench.methods.training_set import TrainingSet, TrainingVideo
from ontal_bench.registry.entries import find_method
from ontal_bench.storage import PathLike
from ontal_bench.training.updater import Updater, repeatable, seed_everything
from ontal_bench.video.resnet import FLOW_CHANNELS, FRAME_SIZE, RGB_CHANNELS, resnet50

FORMAT_VERSION = 1
VIDEO_STEPS = 2048
ACTION_EVERY_STEPS = 64
COUNTED_STEPS = 32
CALLS_TO_WARM_A_GPU = 20  # by then the CUDA graphs are recorded


def measure_speed(
    method: str,
    dataset: PathLike,
    *,
    preset: str | None = None,
    changes: Mapping[str, Any] | None = None,
    device: str = "auto",
    precision: str = "fp32",
    seconds: float = 3,
    training: bool = True,
    streams: int = 16,
    with_backbone: bool = False,
) -> dict[str, Any]:
    """Each timing runs for about `seconds`, after a warm-up, and includes post-processing."""
    if not (0 < seconds <= 3600 and 1 <= streams <= 4096):
        raise UserError("--seconds must be above 0 and at most 3600, and --streams from 1 to 4096.")
    entry, definition = find_method(method), find_dataset(dataset)
    if with_backbone and entry.offline:
        raise UserError(f"--with-backbone times a live step, and {method} is offline. Leave it out.")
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
        return Model(entry.method(config, task), list(map(str, range(task.num_classes))))

    features = np.random.default_rng(0).standard_normal((VIDEO_STEPS, task.feature_width), dtype=np.float32)
    model = new_model().eval()
    gflop_per_step = count_gflop_per_step(model, rate_hz)
    if chosen_device.type == "cuda":
        torch.cuda.init()
        torch.cuda.reset_peak_memory_stats(chosen_device)
    model.compute_in(dtype).to(chosen_device)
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
        "gflop_per_step": gflop_per_step,
    }
    if model.offline:
        report |= _offline(model, features, rate_hz, seconds)
    else:
        report |= _streaming(model, features, rate_hz, seconds, streams)
    if with_backbone:
        modalities = 2 if definition.name.startswith("thumos14") and task.feature_width > 2048 else 1
        report["with_backbone_ms"] = _with_backbone(model, features, rate_hz, seconds, modalities, dtype)
    del model
    gc.collect()
    report["training"] = (
        _training(new_model().to(chosen_device), features, rate_hz, seconds, precision) if training else None
    )
    return report


def timed(work: Callable[[], object], seconds: float, device: torch.device, min_calls: int = 2) -> np.ndarray:
    """The duration in seconds of each call of `work`, after calls that warm it up for a fifth as long."""
    for budget_s, least in ((seconds / 5, CALLS_TO_WARM_A_GPU if device.type == "cuda" else 1), (seconds, min_calls)):
        times = [time.perf_counter()]
        while len(times) <= least or times[-1] - times[0] < budget_s:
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
    steps = VIDEO_STEPS if model.offline else COUNTED_STEPS
    steps *= model.pooling_at(rate_hz).steps
    features = np.random.default_rng(0).standard_normal((steps, model.feature_width))
    replay, was_enabled = replayer(model.requires_grad_(False), rate_hz), torch.backends.mkldnn.enabled
    torch.backends.mkldnn.enabled = False  # type: ignore[assignment]
    try:
        with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
            replay(features)
    finally:
        torch.backends.mkldnn.enabled = was_enabled
    return counter.get_total_flops() / steps / 1e9


def _offline(model: Model, features: np.ndarray, rate_hz: float, seconds: float) -> dict[str, Any]:
    video_s = timed(lambda: model.localize(features, rate_hz), seconds, model.device)
    return {
        "live_step_ms": None,
        "many_streams": None,
        "replay_steps_per_s": len(features) / float(video_s.mean()),
        "peak_memory_mib": _peak_memory_mib(model.device),
    }


def _streaming(model: Model, features: np.ndarray, rate_hz: float, seconds: float, streams: int) -> dict[str, Any]:
    batch, stream = model.replay_steps, model.open_stream(rate_hz)
    batches, steps = cycle(np.split(features, len(features) // batch)), cycle(features)
    replay_s = timed(lambda: stream.replay(next(batches)), seconds, model.device)
    live_ms = 1000 * timed(lambda: stream.push(next(steps)), seconds, model.device, min_calls=20)
    peak_mib = _peak_memory_mib(model.device)
    many = [model.open_stream(rate_hz) for _ in range(streams)]
    many_s = timed(lambda: push_many(many, [next(steps) for _ in many]), seconds, model.device)
    return {
        "live_step_ms": {
            "median": float(np.median(live_ms)),
            "p99": float(np.percentile(live_ms, 99)),
            "steps": len(live_ms),
        },
        "many_streams": {"streams": streams, "median_ms": 1000 * float(np.median(many_s))},
        "replay_steps_per_s": batch / float(replay_s.mean()),
        "peak_memory_mib": peak_mib,
    }


@torch.inference_mode()
def _with_backbone(
    model: Model, features: np.ndarray, rate_hz: float, seconds: float, modalities: int, dtype: torch.dtype
) -> dict[str, Any]:
    """A live step after a ResNet-50 per modality, which reads the method's whole window or the new frame alone."""
    channels = (RGB_CHANNELS, FLOW_CHANNELS)[:modalities]
    backbones = [Graphed(resnet50(count).to(model.device, dtype).eval()) for count in channels]
    stream, steps = model.open_stream(rate_hz), cycle(features)

    def median_ms(count: int) -> float:
        frames = [torch.randn(count, c, FRAME_SIZE, FRAME_SIZE, device=model.device, dtype=dtype) for c in channels]

        def step() -> None:
            for backbone, images in zip(backbones, frames, strict=True):
                backbone(images)
            stream.push(next(steps))

        return 1000 * float(np.median(timed(step, seconds, model.device)))

    frames = model.require_online().window_steps
    return {
        "backbones": modalities,
        "segment_frames": frames,
        "whole_segment": median_ms(frames),
        "new_frame": median_ms(1),
    }


def _training(model: Model, features: np.ndarray, rate_hz: float, seconds: float, precision: str) -> dict[str, Any]:
    """Of the first stage, which is the costly one."""
    starts = np.arange(0, len(features), ACTION_EVERY_STEPS)
    labels = np.arange(len(starts)) % len(model.classes)
    instances = np.column_stack([starts, starts + ACTION_EVERY_STEPS / 3, labels])
    video = TrainingVideo(len(features), rate_hz, instances, features.__getitem__)
    data = TrainingSet([video], features.shape[1], model.method.config.data, model.prepare)
    stage, update_s = seconds_per_update(model, data, seconds, precision)
    return {
        "stage": stage.name,
        "batch_size": stage.optimization.batch_size,
        "samples_per_s": stage.optimization.batch_size / update_s,
        "peak_memory_mib": _peak_memory_mib(model.device),
    }


def seconds_per_update(model: Model, data: TrainingSet, seconds: float, precision: str) -> tuple[Stage, float]:
    with repeatable(model.device):
        stage, updates = next(model.method.stages(data)), count()
        updater, together = Updater(stage, bfloat16=precision == "bf16"), 4 if model.device.type == "cuda" else 1

        def several_updates() -> None:  # as in training, the host runs ahead of a GPU
            for update in islice(updates, together):
                updater(update, seed_everything(update))

        stage.module.train()
        return stage, float(timed(several_updates, seconds, model.device).mean()) / together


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
