"""Sorts a section's training proposals into foreground, incomplete and background, and draws groups of them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ontal_bench.methods.training_set import Indices
from ontal_bench.models.two_stage.common import Array, pairwise_iou
from ontal_bench.models.two_stage.refiners.config import SamplingSettings

# The places in a group.
FOREGROUND = 0
INCOMPLETE = slice(1, 7)
BACKGROUND = 7
GROUP_SIZE = 8

MAX_BACKGROUND_IOU = 0.01
MIN_INCOMPLETE_SHARE = 0.01  # of the proposal, inside an instance
JITTER_SIGMA = 0.2  # in instance lengths
MIN_LENGTH_STEPS = 0.5


class Pools(NamedTuple):
    """The indices of each kind of interval. Those of no kind are not trained on."""

    foreground: Indices
    incomplete: Indices
    background: Indices


class Matches(NamedTuple):
    """What each interval should be answered with, which is taken from the instance that it overlaps best."""

    labels: Indices  # (intervals,)
    offsets: Array  # (intervals, 2), not standardised
    pools: Pools


def top_up(instances: Array, num_steps: int, settings: SamplingSettings, rng: np.random.Generator) -> Array:
    """More intervals to train on: the instances, jittered copies of them, and random ones of any length."""
    copies = instances[:, :2].repeat(settings.copies_per_instance, axis=0)
    copies += np.diff(copies) * rng.normal(0, JITTER_SIGMA, copies.shape)
    lengths = num_steps ** rng.random(settings.random_intervals)  # evenly on a log scale
    starts = rng.uniform(0, num_steps - lengths)
    anywhere = np.column_stack([starts, starts + lengths])
    intervals = np.concatenate([instances[:, :2], copies, anywhere]).clip(0, num_steps)
    return intervals[np.diff(intervals)[:, 0] >= MIN_LENGTH_STEPS]


def offsets_to(targets: Array, intervals: Array) -> Array:
    """The shift of the centre in interval lengths, and the log of the ratio of the lengths."""
    lengths = np.diff(intervals)[:, 0]
    shifts = (targets.mean(1) - intervals.mean(1)) / lengths
    return np.column_stack([shifts, np.log(np.diff(targets)[:, 0] / lengths)])


def apply_offsets(intervals: Array, offsets: Array) -> Array:
    """The inverse of `offsets_to`."""
    lengths = np.diff(intervals)[:, 0]
    centres = intervals.mean(1) + offsets[:, 0] * lengths
    halves = lengths * np.exp(offsets[:, 1]) / 2
    return np.column_stack([centres - halves, centres + halves])


def match(intervals: Array, instances: Array, num_steps: int, settings: SamplingSettings) -> Matches:
    lengths = np.diff(intervals)[:, 0]
    if len(instances):
        ious = pairwise_iou(intervals, instances)
        iou = ious.max(1)
        matched = instances[ious.argmax(1)]
    else:
        iou = np.zeros(len(intervals))
        matched = np.column_stack([intervals, np.zeros(len(intervals))])  # any target will do, as none is used
    shared_steps = iou * (lengths + np.diff(matched[:, :2])[:, 0]) / (1 + iou.clip(min=0))

    foreground = iou > settings.foreground_iou
    incomplete = (iou < settings.incomplete_iou) & (shared_steps > MIN_INCOMPLETE_SHARE * lengths)
    background = ~incomplete & (iou < MAX_BACKGROUND_IOU) & (lengths > settings.min_background_share * num_steps)
    pools = Pools(np.flatnonzero(foreground), np.flatnonzero(incomplete), np.flatnonzero(background))
    return Matches(matched[:, 2].astype(np.int64), offsets_to(matched[:, :2], intervals), pools)


def draw_groups(pools: Pools, count: int, rng: np.random.Generator) -> tuple[Indices, NDArray[np.bool_]]:
    """Intervals drawn with replacement, (count, GROUP_SIZE), and which places could be filled from their pool."""
    groups = np.zeros((count, GROUP_SIZE), np.int64)
    filled = np.zeros((count, GROUP_SIZE), bool)
    places_by_pool: list[int | slice] = [FOREGROUND, INCOMPLETE, BACKGROUND]
    for places, pool in zip(places_by_pool, pools, strict=True):
        if len(pool):
            groups[:, places] = rng.choice(pool, groups[:, places].shape)
            filled[:, places] = True
    return groups, filled
