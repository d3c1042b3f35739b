"""Learning-rate schedules, as plain functions of the update number so that they need no saved state."""

import math

from ontal_bench.methods.interface import Stage


def learning_rate(stage: Stage, update: int) -> float:
    """`cosine` rises linearly and falls along a half cosine, once.

    `warm-restarts` does so in every cycle, with a shrinking peak, and changes only between epochs.
    """
    settings = stage.optimization
    peak, floor, warmup = settings.learning_rate, settings.floor_learning_rate, settings.warmup_fraction
    if settings.schedule == "warm-restarts":
        cycle, epoch = divmod(update // stage.updates_per_epoch, settings.cycle_epochs)
        peak, done = peak * settings.cycle_decay**cycle, epoch / settings.cycle_epochs
    else:
        done = (update + 0.5) / stage.updates
    height = done / warmup if done < warmup else (1 + math.cos(math.pi * (done - warmup) / (1 - warmup))) / 2
    return floor + (peak - floor) * height
