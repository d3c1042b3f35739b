"""`ontal-bench speed`: what a method costs, measured on random weights and generated features."""

import gc
from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any

import numpy as np
import torch
from torch import nn

from ontal_bench.datasets.catalog import Definition, find_dataset
from ontal_bench.datasets.splits import load_split
from ontal_bench.errors import UserError
from ontal_bench.experiments.fitting import measure, new_model
from ontal_bench.experiments.scoring import protocol_of
from ontal_bench.hardware import check_precision, choose_device, choose_dtype, describe_hardware, training_precision
from ontal_bench.harness.model import Model
from ontal_bench.harness.precision import int8_share, warn_if_no_gain
from ontal_bench.harness.stream import push_many
from ontal_bench.methods.parts.cuda_graphs import Graphed
from ontal_bench.methods.settings import MethodConfig
from ontal_bench.methods.training_set import TrainingSet, TrainingVideo
from ontal_bench.registry.entries import find_method
from ontal_bench.registry.presets import Preset
from ontal_bench.registry.rules import USUAL_MEASURES
from ontal_bench.speed.stages import stage_costs
from ontal_bench.speed.timing import VIDEO_STEPS, count_gflop_per_step, peak_memory_mib, timed
from ontal_bench.storage import PathLike
from ontal_bench.training.updater import seed_everything
from ontal_bench.video.resnet import FLOW_CHANNELS, FRAME_SIZE, RGB_CHANNELS, resnet50

FORMAT_VERSION = 1
RGB_WIDTH = 2048  # wider THUMOS14 features have a flow part
ACTION_EVERY_STEPS = 64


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
    entry = find_method(method)
    definition = find_dataset(dataset)
    if with_backbone and entry.offline:
        raise UserError(f"--with-backbone times a live step, and {method} is offline. Leave it out.")
    chosen_device = choose_device(device)
    check_precision(precision, chosen_device)
    plain = entry.preset(preset or definition.default_preset, definition.name)
    settings = plain.changed(changes or {})
    config, feature_width, classes, rate_hz = _sizes(settings, definition)

    def seeded_model() -> Model:
        seed_everything(0)
        return new_model(entry, config, feature_width, classes)

    features = np.random.default_rng(0).standard_normal((VIDEO_STEPS, feature_width), dtype=np.float32)
    model = seeded_model().eval()
    gflop_per_step = count_gflop_per_step(model, rate_hz)
    if chosen_device.type == "cuda":
        torch.cuda.init()
        torch.cuda.reset_peak_memory_stats(chosen_device)
    model.compute_in(choose_dtype(precision)).to(chosen_device)
    warn_if_no_gain(model.method, precision, chosen_device)
    report = {
        "format_version": FORMAT_VERSION,
        "method": method,
        "dataset": definition.name,
        "preset": plain.name,
        "modified": settings != plain,
        "inputs": "random weights, synthetic features",
        "precision": precision,
        "hardware": describe_hardware(chosen_device),
        "parameters": sum(parameter.numel() for parameter in model.parameters()),
        "parameters_by_module": _parameters_by_module(model.method),
        "gflop_per_step": gflop_per_step,
    }
    if precision == "int8":
        report["int8_share"] = int8_share(model.method)
    if model.offline:
        report |= _offline(model, features, rate_hz, seconds)
    else:
        report |= _streaming(model, features, rate_hz, seconds, streams)
    if with_backbone:
        has_flow = definition.name.startswith("thumos14") and feature_width > RGB_WIDTH
        report["with_backbone_ms"] = _with_backbone(model, features, rate_hz, seconds, 2 if has_flow else 1)

    report["training"] = None
    if training:
        del model  # so that it is no part of training's peak
        gc.collect()
        fresh_model = seeded_model().to(chosen_device)
        report["training"] = _training(fresh_model, features, rate_hz, seconds, training_precision(precision))
    return report


def _sizes(settings: Preset, dataset: Definition) -> tuple[MethodConfig, int, Sequence[str], float]:
    """The config, feature width, classes and rate. A step here is one of the method's: a tick, after any pooling."""
    if dataset.feature_width and dataset.num_classes and dataset.rate_hz:
        sizes = {"rate_hz": dataset.rate_hz, "feature_width": dataset.feature_width, "classes": dataset.num_classes}
        measures = USUAL_MEASURES.model_copy(update=sizes)
        classes: Sequence[str] = list(map(str, range(dataset.num_classes)))
    else:
        split = load_split(dataset)
        measures = measure(split, protocol_of(split).ranking_deadline_s)
        classes = split.annotations.classes
    config = settings.fitted(measures)
    tick_rate_hz = measures.rate_hz / config.data.pool_steps
    data = config.data.model_copy(update={"pool_steps": 1})
    return config.model_copy(update={"data": data}), measures.feature_width, classes, tick_rate_hz


def _offline(model: Model, features: np.ndarray, rate_hz: float, seconds: float) -> dict[str, Any]:
    video_s = timed(lambda: model.localize(features, rate_hz), seconds, model.device)
    return {
        "live_step_ms": None,
        "many_streams": None,
        "replay_steps_per_s": len(features) / float(video_s.mean()),
        "peak_memory_mib": peak_memory_mib(model.device),
    }


def _streaming(model: Model, features: np.ndarray, rate_hz: float, seconds: float, streams: int) -> dict[str, Any]:
    stream = model.open_stream(rate_hz)
    batch = model.replay_steps
    batches = cycle(np.split(features, len(features) // batch))
    steps = cycle(features)
    replay_s = timed(lambda: stream.replay(next(batches)), seconds, model.device)
    live_ms = 1000 * timed(lambda: stream.push(next(steps)), seconds, model.device, min_calls=20)
    peak_mib = peak_memory_mib(model.device)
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
    model: Model, features: np.ndarray, rate_hz: float, seconds: float, modalities: int
) -> dict[str, Any]:
    """A live step after a ResNet-50 per modality, which reads the method's whole window or the new frame alone."""
    dtype = model.compute_dtype
    channels = (RGB_CHANNELS, FLOW_CHANNELS)[:modalities]
    backbones = [Graphed(resnet50(count).to(model.device, dtype).eval()) for count in channels]
    stream = model.open_stream(rate_hz)
    steps = cycle(features)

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


def _training(
    model: Model, features: np.ndarray, rate_hz: float, seconds: float, precision: str
) -> dict[str, Any] | None:
    """The rate of each stage, under `stages`. That of the first is repeated beside them."""
    starts = np.arange(0, len(features), ACTION_EVERY_STEPS)
    labels = np.arange(len(starts)) % len(model.classes)
    instances = np.column_stack([starts, starts + ACTION_EVERY_STEPS / 3, labels])
    ticks = model.pooling(features)
    video = TrainingVideo(len(ticks), rate_hz, instances, ticks.__getitem__)
    data = TrainingSet([video], ticks.shape[1], model.method.config.data, model.prepare)
    stages = [
        {"stage": cost.name, "batch_size": cost.batch_size, "samples_per_s": cost.batch_size / cost.update_s}
        for cost in stage_costs(model, data, seconds, precision)
    ]
    if not stages:
        return None
    return stages[0] | {"stages": stages, "precision": precision, "peak_memory_mib": peak_memory_mib(model.device)}


def _parameters_by_module(method: nn.Module) -> dict[str, int]:
    counts: dict[str, int] = {}
    for name, parameter in method.named_parameters():
        module = ".".join(name.split(".")[:2]).removesuffix(".weight").removesuffix(".bias")
        counts[module] = counts.get(module, 0) + parameter.numel()
    return counts
