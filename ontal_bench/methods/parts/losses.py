"""Loss terms. They return one value per element; intervals are (..., 2) as start and end."""

import torch
from torch import Tensor
from torch.nn import functional as F

from ontal_bench import overlap

MIN_ERROR = 1e-12  # keeps a focal loss's gradient finite for gamma < 1 when a prediction is certain
MIN_SPAN = 1e-8  # keeps two intervals of no length from dividing by zero


def softmax_focal(logits: Tensor, labels: Tensor, alpha: float, gamma: float) -> Tensor:
    """Focal loss (Lin et al. 2017) on a softmax, with alpha multiplying every class.

    logits: (..., classes)
    labels: (...), class numbers
    Returns (...).
    """
    log_probability = logits.log_softmax(-1).gather(-1, labels[..., None])[..., 0]
    error = (1 - log_probability.exp()).clamp(min=MIN_ERROR)
    return -alpha * error**gamma * log_probability


def sigmoid_focal(logits: Tensor, labels: Tensor, alpha: float, gamma: float) -> Tensor:
    """Focal loss on independent classes. Positives weigh alpha, and negatives 1 - alpha.

    `logits`, `labels` (from 0 to 1) and the result all have the same shape.
    """
    cross_entropy = F.binary_cross_entropy_with_logits(logits, labels, reduction="none")
    weight = alpha * labels + (1 - alpha) * (1 - labels)
    error = (labels - logits.sigmoid()).abs().clamp(min=MIN_ERROR)
    return weight * error**gamma * cross_entropy


def soft_cross_entropy(logits: Tensor, multi_hot: Tensor, normalize: bool = True) -> Tensor:
    """Softmax cross-entropy against several labels, which share one unit of weight if `normalize` is set.

    logits, multi_hot: (..., classes)
    Returns (...).
    """
    loss = -(multi_hot * logits.log_softmax(-1)).sum(-1)
    if normalize:
        return loss / multi_hot.sum(-1).clamp(min=1)
    return loss


def masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    """The mean of `values` where `mask`, of the same shape, is set. It is 0 if the mask is set nowhere."""
    return (values * mask).sum() / mask.sum().clamp(min=1)


def enclosing_span(a: Tensor, b: Tensor) -> Tensor:
    """The length of the shortest interval that holds both: (..., 2) and (..., 2) give (...)."""
    return torch.maximum(a[..., 1], b[..., 1]) - torch.minimum(a[..., 0], b[..., 0])


def signed_iou(a: Tensor, b: Tensor, min_span: float = MIN_SPAN) -> Tensor:
    """The usual IoU, but negative for intervals that lie apart: (..., 2) and (..., 2) give (...)."""
    a_start, a_end = a.unbind(-1)
    b_start, b_end = b.unbind(-1)
    return overlap.signed_iou(a_start, a_end, b_start, b_end, min_union=min_span)


def distance_iou_loss(a: Tensor, b: Tensor) -> Tensor:
    """DIoU loss (Zheng et al. 2020) in one dimension: (..., 2) and (..., 2) give (...)."""
    center_distance = (a - b).mean(-1)
    span = enclosing_span(a, b).clamp(min=MIN_SPAN)
    return 1 - signed_iou(a, b) + (center_distance / span) ** 2
