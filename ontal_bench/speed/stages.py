"""What each stage of a training costs, from a few of its updates."""

import time
from collections.abc import Iterator
from dataclasses import replace
from itertools import count, islice
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from ontal_bench.harness.model import Model
from ontal_bench.methods.interface import Stage
from ontal_bench.methods.training_set import TrainingSet, TrainingVideo
from ontal_bench.speed.timing import timed
from ontal_bench.training.updater import Updater, repeatable, seed_everything

UPDATES_AHEAD_OF_A_GPU = 4  # as in training, the host does not wait for each
EXCERPT_STEPS = 256
LEAD_STEPS = 32  # of an excerpt, before its first instance


class StageCost(NamedTuple):
    name: str
    batch_size: int
    update_s: float
    updates: int  # on the whole training set
    setup_s: float  # likewise

    @property
    def total_s(self) -> float:
        return self.setup_s + self.updates * self.update_s


def stage_costs(model: Model, data: TrainingSet, seconds: float, precision: str) -> list[StageCost]:
    """Of all stages in order, each timed for about `seconds`. A method that needs no training has none.

    Setting a later stage up may run the earlier ones over every training video. So those stages are set up on an
    excerpt, and what grows with the data is scaled up from it.
    """
    with repeatable(model.device):
        costs = [
            _cost(stage, setup_s, 1, seconds, precision, model.device)
            for stage, setup_s in islice(_set_up(model, data), 1)
        ]
        if not costs:
            return []
        video = _excerpt(max(data.videos, key=lambda one: len(one.instances)))
        excerpt = TrainingSet([video], model.method.task.feature_width, data.settings, model.prepare)
        growth = data.num_steps / excerpt.num_steps
        for stage, setup_s in islice(_set_up(model, excerpt), 1, None):
            costs.append(_cost(stage, setup_s, growth, seconds, precision, model.device))
    return costs


def _set_up(model: Model, data: TrainingSet) -> Iterator[tuple[Stage, float]]:
    """Each stage, with the seconds that the method took to make it."""
    stages = model.method.stages(data)
    while True:
        model.method.eval()
        started = time.perf_counter()
        stage = next(stages, None)
        if stage is None:
            return
        yield stage, time.perf_counter() - started


def _cost(
    stage: Stage, setup_s: float, growth: float, seconds: float, precision: str, device: torch.device
) -> StageCost:
    """`growth` is how many times as large the training set is as what the stage was set up on."""
    updater = Updater(stage, bfloat16=precision == "bf16")
    numbers = count()
    together = UPDATES_AHEAD_OF_A_GPU if device.type == "cuda" else 1

    def several_updates() -> None:
        for update in islice(numbers, together):
            updater(update, seed_everything(update))

    stage.module.train()
    update_s = float(timed(several_updates, seconds, device).mean()) / together
    whole = replace(stage, samples_per_epoch=round(stage.samples_per_epoch * growth))
    return StageCost(stage.name, stage.optimization.batch_size, update_s, whole.updates, setup_s * growth)


def _excerpt(video: TrainingVideo) -> TrainingVideo:
    """A stretch in which the video's first instance starts."""
    first = max(0, int(min(video.instances[:, 0], default=0)) - LEAD_STEPS)
    num_steps = min(EXCERPT_STEPS, video.num_steps - first)

    def moved(intervals: NDArray[np.float64]) -> NDArray[np.float64]:
        rows = intervals.astype(float)
        rows[:, :2] = (rows[:, :2] - first).clip(0, num_steps)
        return rows[rows[:, 1] > rows[:, 0]]

    return TrainingVideo(
        num_steps,
        video.rate_hz,
        instances=moved(video.instances),
        read=lambda steps: video.read(first + steps),
        ambiguous=moved(video.ambiguous),
    )
