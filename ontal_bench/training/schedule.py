"""Learning-rate schedules, as plain functions of the update number so that they need no saved state."""

import math

from ontal_bench.methods.interface import Stage


def learning_rate(stage: Stage, update: int) -> float:
    """The four schedules:

    cosine: rises linearly and falls along a half cosine, once.
    damped-cosine: a half cosine over the whole run, times a warm-up that starts at 0.3.
    steps: constant, and multiplied by `cycle_decay` after every cycle.
    warm-restarts: a cosine schedule in every cycle, with a shrinking peak. It changes only between epochs.
    """
    settings = stage.optimization
    peak, floor, warmup = settings.learning_rate, settings.floor_learning_rate, settings.warmup_fraction
    done = (update + 0.5) / (stage.updates * settings.schedule_stretch)
    if settings.schedule in ("steps", "warm-restarts"):
        cycle, epoch = divmod(update // stage.updates_per_epoch, settings.cycle_epochs)
        peak, done = peak * settings.cycle_decay**cycle, epoch / settings.cycle_epochs
    if settings.schedule == "steps":
        return peak
    if settings.schedule == "damped-cosine":
        height = _half_cosine(done) * (0.3 + 0.7 * done / warmup if done < warmup else 1)
    else:
        height = done / warmup if done < warmup else _half_cosine((done - warmup) / (1 - warmup))
    return floor + (peak - floor) * height


def _half_cosine(done: float) -> float:
    return (1 + math.cos(math.pi * done)) / 2
