"""Turns a split's training videos into what a method trains on. No test feature or annotation passes through here."""

import tempfile
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
import torch
from numpy.typing import NDArray

from ontal_bench.datasets.dataset import Split, Video
from ontal_bench.errors import UserError
from ontal_bench.files.segments import Segments
from ontal_bench.hardware import weights_must_fit
from ontal_bench.harness.model import Model
from ontal_bench.harness.pooling import Features, Pooling
from ontal_bench.harness.standardization import FEATURE_LIMIT, mean_and_scale
from ontal_bench.harness.wrapper import TrainingRates
from ontal_bench.methods.interface import Task
from ontal_bench.methods.settings import MethodConfig
from ontal_bench.methods.training_set import Indices, TrainingSet, TrainingVideo
from ontal_bench.registry.entries import Entry
from ontal_bench.registry.rules import Measures
from ontal_bench.training import processes
from ontal_bench.training.loop import train
from ontal_bench.training.updater import seed_everything

POOLED_VALUES_AT_ONCE = 2**22


def measure(split: Split, deadline_s: float) -> Measures:
    instances = split.annotations.instances.in_videos(video.name for video in split.train)
    lengths_s = instances.end_s - instances.start_s
    lengths_s = lengths_s[lengths_s > 0]
    if not len(lengths_s):
        raise UserError(f"{split.annotations.path}: every training instance ends where it starts, or before.")
    short_s, typical_s, long_s = np.quantile(lengths_s, [0.1, 0.5, 0.9]).round(6).tolist()
    return Measures(
        rate_hz=training_rates(split).median_hz,
        feature_width=split.feature_width,
        classes=len(split.annotations.classes),
        instances=len(lengths_s),
        short_s=short_s,
        typical_s=typical_s,
        long_s=long_s,
        deadline_s=deadline_s,
    )


def training_rates(split: Split) -> TrainingRates:
    rates_hz = [video.clock.rate_hz for video in split.train]
    return TrainingRates(min(rates_hz), median(rates_hz), max(rates_hz))


def new_model(
    entry: Entry, config: MethodConfig, feature_width: int, classes: Sequence[str], clip_steps: float = 1
) -> Model:
    """With random weights, for raw features of `feature_width`."""
    pooling = Pooling(config.data.pool_steps, config.data.pool_deviation)
    with weights_must_fit():
        method = entry.method(config, Task(pooling.width(feature_width), len(classes), tuple(classes)))
    return Model(method, classes, clip_steps, pooling)


def untrained_model(entry: Entry, config: MethodConfig, split: Split, seed: int) -> Model:
    seed_everything(seed, 0)
    model = new_model(entry, config, split.feature_width, split.annotations.classes, split.train[0].clock.clip_steps)
    model.training_rates = training_rates(split)
    model.backbone = split.backbone
    if config.data.standardize:
        mean, scale = mean_and_scale(training_videos(model, split), model.method.task.feature_width)
        model.feature_mean = torch.tensor(mean).float()
        model.feature_scale = torch.tensor(scale).float()
        model.feature_limit = FEATURE_LIMIT
    return model


def training_set(model: Model, split: Split) -> TrainingSet:
    return TrainingSet(
        training_videos(model, split),
        model.method.task.feature_width,
        model.method.config.data,
        model.prepare,
        (processes.rank(), processes.count()),
    )


def briefly_trained(entry: Entry, config: MethodConfig, split: Split, device: torch.device, max_updates: int) -> Model:
    model = untrained_model(entry, config, split, seed=0).to(device)
    with tempfile.TemporaryDirectory() as folder:
        train(model.method, training_set(model, split), Path(folder), seed=0, max_updates=max_updates)
    return model.eval()


def training_videos(model: Model, split: Split) -> list[TrainingVideo]:
    """In ticks, which the method takes for steps."""
    instances = _rows_by_video(split.annotations.instances, model.classes)
    ambiguous = _rows_by_video(split.annotations.ambiguous, ())
    videos = []
    for video in split.train:
        pooling = model.pooling_at(video.clock.rate_hz, f"Video {video.name!r}")
        videos.append(
            TrainingVideo(
                num_steps=pooling.ticks_in(video.num_steps),
                rate_hz=video.clock.rate_hz / pooling.steps,
                instances=_in_ticks(instances[video.name], video, pooling),
                read=partial(_read_ticks, video, pooling, split.feature_width),
                ambiguous=_in_ticks(ambiguous[video.name], video, pooling)[:, :2],
            )
        )
    return videos


def _rows_by_video(segments: Segments, classes: Sequence[str]) -> dict[str, list[tuple[float, float, int]]]:
    """Start and end in seconds, and the class's index, or -1 for a label that is no class."""
    index_of = {name: index for index, name in enumerate(classes)}
    rows = defaultdict(list)
    for video, label, start_s, end_s in segments.rows():
        rows[video].append((start_s, end_s, index_of.get(label, -1)))
    return rows


def _in_ticks(rows: list[tuple[float, float, int]], video: Video, pooling: Pooling) -> NDArray[np.float64]:
    """(count, [start, end, label]) of the rows that have a length and begin within the features."""
    table = np.array(sorted(rows), dtype=float).reshape(-1, 3)
    positions = video.clock.position(table[:, :2])
    table[:, :2] = (positions / pooling.steps).round(9)  # a whole step stays whole
    is_usable = (table[:, 0] < video.num_steps / pooling.steps) & (table[:, 1] > table[:, 0])
    return table[is_usable]


def _read_ticks(video: Video, pooling: Pooling, feature_width: int, ticks: Indices) -> Features:
    """(ticks, pooled width), as a stream pools them."""
    if pooling.steps == 1:
        return pooling(video.read(ticks))
    parts = 1 + len(ticks) * pooling.steps * feature_width // POOLED_VALUES_AT_ONCE
    pooled = []
    for part in np.array_split(ticks, parts):
        steps = part[:, None] * pooling.steps + np.arange(pooling.steps)
        pooled.append(pooling(video.read(steps.ravel().clip(max=video.num_steps - 1))))
    return np.concatenate(pooled)
