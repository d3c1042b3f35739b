"""What CommitNet's outputs are trained towards. Times are in steps, counted from the step that answers."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ontal_bench.methods.parts.losses import signed_iou
from ontal_bench.models.commitnet.network import SpanOutputs

TARGETS_PER_STEP = 4
NO_TARGET = (-1, 0, -1)  # a harmless interval, and the label -1
MAX_LENGTH_RATIO = 2  # a span learns the boundaries of instances whose length is within this factor of its own
MATCH_IOU = 0.3  # of a match, where scores do not estimate the overlap


def nearby_targets(
    instances: NDArray[np.float64], steps: NDArray[np.int64], past_steps: int, future_steps: int
) -> NDArray[np.float64]:
    """For each of `steps`, the instances that end near it: (clips, steps, TARGETS_PER_STEP, [start, end, label]).

    instances: (clips, any, [start, end, label]) in steps of their clip, padded with NaN
    """
    targets = np.zeros((len(instances), len(steps), TARGETS_PER_STEP, 3))
    for clip, own in enumerate(instances):
        own = own[own[:, 1] > 0]  # drops the padding too
        by_end = own[own[:, 1].argsort()]
        first = by_end[:, 1].searchsorted(steps - past_steps)  # (steps,)
        stop = by_end[:, 1].searchsorted(steps + future_steps)
        surplus = (stop - first - TARGETS_PER_STEP).clip(min=0)
        first += surplus // 2  # of too many, those in the middle are kept

        rows = first[:, None] + np.arange(TARGETS_PER_STEP)  # (steps, TARGETS_PER_STEP)
        padded = np.pad(by_end, [(0, TARGETS_PER_STEP), (0, 0)])  # so that all rows exist
        nearby = padded[rows].clip(min=0)  # a clip is seen as a video of its own
        nearby[..., :2] -= steps[:, None, None]
        nearby[rows >= stop[:, None]] = NO_TARGET
        targets[clip] = nearby
    return targets


def boundary_targets(nearby: Tensor, span_steps: Tensor) -> tuple[Tensor, Tensor]:
    """Each span's true interval, (clips, steps, spans, 2), and whether it has one, (clips, steps, spans).

    A span takes the one of the `nearby_targets` whose length is most like its own.
    """
    intervals = nearby[..., :2]
    exists = nearby[:, :, None, :, 2] >= 0  # (clips, steps, 1, targets)
    lengths = (intervals[..., 1] - intervals[..., 0]).clamp(min=1)
    misfits = (lengths[:, :, None] / span_steps[:, None]).log().abs()  # (clips, steps, spans, targets)
    misfits = misfits.masked_fill(~exists, torch.inf)
    least_misfit, chosen = misfits.min(-1)

    is_similar = least_misfit < np.log(MAX_LENGTH_RATIO)
    # The span nearest to an instance's length is trained however far off it is, so that no instance is left out.
    is_nearest_span = (misfits == misfits.amin(2, keepdim=True)) & exists
    is_matched = is_similar | is_nearest_span.any(-1)
    return intervals.gather(2, chosen[..., None].expand(-1, -1, -1, 2)), is_matched


def score_targets(outputs: SpanOutputs, nearby: Tensor, overlap_scores: bool) -> Tensor:
    """(clips, steps, spans, classes): how well each predicted interval fits the best nearby instance of a class."""
    labels = nearby[:, :, None, :, 2].long()  # (clips, steps, 1, targets)
    iou = signed_iou(outputs.intervals[..., None, :], nearby[:, :, None, :, :2])  # (clips, steps, spans, targets)
    iou = iou * (labels >= 0)
    # The ramp from 0.25 to 0.75 is the share of the thresholds 0.3, 0.4, ... 0.7 that the interval passes, smoothed.
    worth = ((iou - 0.25) * 2).clamp(0, 1) if overlap_scores else (iou > MATCH_IOU).float()
    classes = labels.clamp(min=0).expand_as(worth)
    return torch.zeros_like(outputs.score_logits).scatter_reduce(-1, classes, worth, "amax")


def change_targets(outputs: SpanOutputs, wait_steps: int) -> tuple[Tensor, Tensor]:
    """How much each span's answer changes by the next judgement, `wait_steps` later, and how much that matters.

    Both are (clips, judged steps - 1, spans). The change is that of the interval plus that of the best score, each
    from 0 to 1. It matters as much as the span scores now.
    """
    interval_now = outputs.intervals[:, :-1]
    interval_later = outputs.intervals[:, 1:] + wait_steps  # counted from the same step
    interval_change = 1 - signed_iou(interval_now, interval_later).clamp(min=0)

    best_scores = outputs.score_logits.amax(-1).sigmoid()
    score_now = best_scores[:, :-1]
    score_later = best_scores[:, 1:]
    score_change = (score_later - score_now).abs() / torch.maximum(score_later, score_now).clamp(min=1e-6)
    return interval_change + score_change, score_now
