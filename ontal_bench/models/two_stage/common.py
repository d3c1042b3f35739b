"""The base class, the targets and the array helpers that G-TAD, the proposal stage and the refiners share."""

from abc import abstractmethod

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from ontal_bench.methods.interface import Instance, OfflineMethod
from ontal_bench.methods.training_set import Indices, TrainingSet
from ontal_bench.overlap import signed_iou

Array = NDArray[np.float64]

MAX_STEPS = 2**19  # bounds the candidates that wait for the NMS
MAX_FEATURE_VALUES = 2**29  # 2 GiB, of which a few copies are made


class TwoStageMethod(OfflineMethod):
    @property
    def max_steps(self) -> int:
        return min(MAX_STEPS, MAX_FEATURE_VALUES // self.task.feature_width)

    def localize(self, features: Tensor, rate_hz: float) -> list[Instance]:
        try:
            return self.detect(features, rate_hz)
        except FloatingPointError:
            return [Instance(0, np.nan, np.nan, np.nan)]  # for the harness to report

    @abstractmethod
    def detect(self, features: Tensor, rate_hz: float) -> list[Instance]:
        """`localize`, but it may raise the error of `to_array`."""


def to_array(outputs: Tensor) -> Array:
    """A network's outputs. Raises if they overflowed: thresholds would drop a NaN, and the video would look empty."""
    values = outputs.cpu().double().numpy()
    if not np.isfinite(values).all():
        raise FloatingPointError("a network's output is not finite")
    return values


def take_rows(table: Tensor, rows: Tensor | Indices) -> Tensor:
    """`table[rows]`. The gradient of plain indexing is added up in any order by several threads, and this one's not."""
    rows = torch.as_tensor(rows, device=table.device)
    return table.index_select(0, rows.flatten()).unflatten(0, rows.shape)


def best_first(scores: Array, count: int) -> Indices:
    """The indices of the `count` highest scores, or of all if there are fewer."""
    best = np.argpartition(-scores, count)[:count] if count < len(scores) else np.arange(len(scores))
    return best[np.argsort(-scores[best], kind="stable")]


def instances_between(data: TrainingSet, video: int, first: int, stop: int) -> Array:
    """The instances that reach into some steps, counted from `first`. They are clipped only to the video."""
    instances = data.videos[video].instances.astype(float)
    instances[:, :2] = instances[:, :2].clip(0, data.lengths[video]) - first
    starts, ends = instances[:, :2].T
    return instances[(ends > 0) & (starts < stop - first) & (starts < ends)]


def pairwise_iou(intervals: Array, others: Array) -> Array:
    """(intervals, others). It is negative for intervals that lie apart."""
    return signed_iou(intervals[:, :1], intervals[:, 1:2], others[:, 0], others[:, 1])


def best_iou(intervals: Array, instances: Array) -> Array:
    """Each interval's highest IoU with any instance, or 0 if it overlaps none."""
    return pairwise_iou(instances, intervals).max(0, initial=0)


def balanced_cross_entropy(logits: Tensor, positive: Tensor, counted: Tensor, added_count: int = 0) -> Tensor:
    """Half the mean binary cross-entropy of the positives, plus half that of the negatives.

    `positive` and `counted` are masks that broadcast with `logits`. `added_count` enlarges both means' divisors.
    """
    losses = F.binary_cross_entropy_with_logits(logits.float(), positive.float(), reduction="none")
    sides = [positive & counted, ~positive & counted]
    means = [(losses * side).sum() / (side.sum() + added_count).clamp(min=1) for side in sides]
    return (means[0] + means[1]) / 2
