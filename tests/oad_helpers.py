"""Builders for the tests of the methods that group step labels."""

import numpy as np
import torch

from ontal_bench.methods.interface import Deferred, Task
from ontal_bench.methods.settings import DataSettings
from ontal_bench.methods.training_set import TrainingSet, TrainingVideo
from ontal_bench.registry.entries import find_method

TASK = Task(feature_width=5, num_classes=3)


def paper_method(name, changes):
    """The `paper` preset, shrunk by `changes`."""
    torch.manual_seed(0)
    entry = find_method(name)
    config = entry.changed(entry.preset_config("paper", "demo"), changes)
    return entry.method(config, TASK).eval()


def training_video(features, instances=(), ambiguous=()):
    """Instances are (start, end, label) and ambiguous spans (start, end), in steps."""
    instances = np.array(instances, float).reshape(-1, 3)
    ambiguous = np.array(ambiguous, float).reshape(-1, 2)
    return TrainingVideo(len(features), 1, instances, features.__getitem__, ambiguous=ambiguous)


def training_set(*videos):
    """With no standardisation or augmentation."""
    return TrainingSet(videos, TASK.feature_width, DataSettings(), torch.from_numpy)


def always_draw(data, steps, video=0):
    """Makes every batch consist of these steps of one video."""
    data.draw = lambda count, rng: (np.full(len(steps), video), np.array(steps))


def loss_terms(objective, update=0):
    with torch.no_grad():
        terms = objective(update, np.random.default_rng(update))
        if isinstance(terms, Deferred):
            terms = terms()
    return {name: float(value) for name, value in terms.items()}
