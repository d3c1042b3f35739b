"""Learning-rate schedules, as plain functions of the update number so that they need no saved state."""

import math

from ontal_bench.methods.interface import Stage

DAMPED_START = 0.3  # where the warm-up of `damped-cosine` begins, as a share of the peak


def learning_rate(stage: Stage, update: int) -> float:
    """The rate for an update, counted from 0, under one of four schedules.

    cosine: rises linearly and falls along a half cosine, once.
    damped-cosine: a half cosine over the whole run, times a warm-up that starts at 0.3.
    steps: constant, and multiplied by `cycle_decay` after every cycle.
    warm-restarts: a cosine schedule in every cycle, with a shrinking peak. It changes only between epochs.
    """
    settings = stage.optimization
    peak = settings.learning_rate
    if settings.schedule in ("steps", "warm-restarts"):
        epoch = update // stage.updates_per_epoch
        cycle, epoch_in_cycle = divmod(epoch, settings.cycle_epochs)
        peak *= settings.cycle_decay**cycle
        share_done = epoch_in_cycle / settings.cycle_epochs
    else:
        share_done = (update + 0.5) / (stage.updates * settings.schedule_stretch)

    if settings.schedule == "steps":
        return peak
    if settings.schedule == "damped-cosine":
        height = _damped_cosine(share_done, settings.warmup_fraction)
    else:
        height = _rise_and_fall(share_done, settings.warmup_fraction)
    floor = settings.floor_learning_rate
    return floor + (peak - floor) * height


def _rise_and_fall(share_done: float, warmup: float) -> float:
    if share_done < warmup:
        return share_done / warmup
    return _half_cosine((share_done - warmup) / (1 - warmup))


def _damped_cosine(share_done: float, warmup: float) -> float:
    height = _half_cosine(share_done)
    if share_done < warmup:
        height *= DAMPED_START + (1 - DAMPED_START) * share_done / warmup
    return height


def _half_cosine(share_done: float) -> float:
    """Falls from 1 to 0."""
    return (1 + math.cos(math.pi * share_done)) / 2
