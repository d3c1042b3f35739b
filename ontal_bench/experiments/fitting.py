"""Turns a split's training videos into what a method trains on."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ontal_bench.datasets.dataset import Split, Video
from ontal_bench.harness.model import Model
from ontal_bench.methods.interface import Task
from ontal_bench.methods.settings import MethodConfig
from ontal_bench.methods.training_set import TrainingSet, TrainingVideo
from ontal_bench.registry.entries import Entry
from ontal_bench.training import processes
from ontal_bench.training.loop import train
from ontal_bench.training.updater import seed_everything

STATISTICS_STEPS = 4096


def untrained_model(entry: Entry, config: MethodConfig, split: Split, seed: int) -> Model:
    seed_everything(seed, 0)
    classes = split.annotations.classes
    model = Model(
        entry.method(config, Task(split.feature_width, len(classes))),
        classes,
        split.train[0].clock.clip_steps,
    )
    if config.data.standardize:
        model.feature_mean, model.feature_scale = _mean_and_deviation(split.train)
    return model


def training_set(model: Model, split: Split) -> TrainingSet:
    """Holds the training videos alone: no test feature or annotation can reach a method."""
    label_of = {name: index for index, name in enumerate(model.classes)}
    rows: dict[str, list[tuple[float, float, int]]] = {video.name: [] for video in split.train}
    for name, label, start_s, end_s in sorted(split.annotations.instances.in_videos(rows).rows()):
        rows[name].append((start_s, end_s, label_of[label]))
    videos = []
    for video in split.train:
        instances = np.array(sorted(rows[video.name]), dtype=float).reshape(-1, 3)
        instances[:, :2] = video.clock.position(instances[:, :2]).round(9)  # a whole step stays whole
        inside = (instances[:, 0] < video.num_steps) & (instances[:, 1] > instances[:, 0])
        videos.append(TrainingVideo(video.num_steps, video.clock.rate_hz, instances[inside], video.read))
    return TrainingSet(
        videos, split.feature_width, model.method.config.data, model.prepare, (processes.rank(), processes.count())
    )


def _mean_and_deviation(videos: list[Video]) -> tuple[torch.Tensor, torch.Tensor]:
    origin = videos[0].read(slice(1))[0].astype(float)  # subtracting it keeps the squares from cancelling
    sums = np.zeros((2, len(origin)))
    for video in videos:
        for first in range(0, video.num_steps, STATISTICS_STEPS):
            features = video.read(slice(first, first + STATISTICS_STEPS)) - origin
            sums += features.sum(0), np.einsum("tf,tf->f", features, features)
    mean, square = sums / sum(video.num_steps for video in videos)
    deviation = np.sqrt((square - mean**2).clip(0))
    # A value that hardly varies in training must not explode when it does vary in a test video.
    deviation = np.maximum(deviation, 0.01 * np.median(deviation))
    return torch.tensor(origin + mean).float(), torch.tensor(np.where(deviation > 0, deviation, 1)).float()


def briefly_trained(entry: Entry, config: Any, split: Split, device: torch.device, max_updates: int) -> Model:
    model = untrained_model(entry, config, split, seed=0).to(device)
    with tempfile.TemporaryDirectory() as folder:
        train(model.method, training_set(model, split), Path(folder), seed=0, max_updates=max_updates)
    return model.eval()
