"""Loss terms. They return one value per element; intervals are (..., 2) as start and end."""

import torch
from torch import Tensor


def softmax_focal(logits: Tensor, labels: Tensor, alpha: float, gamma: float) -> Tensor:
    """Focal loss (Lin et al. 2017) on a softmax, with alpha multiplying every class."""
    log_probability = logits.log_softmax(-1).gather(-1, labels[..., None])[..., 0]
    # The floor keeps the gradient finite for gamma < 1 when a prediction is certain.
    return -alpha * (1 - log_probability.exp()).clamp(min=1e-12) ** gamma * log_probability


def sigmoid_focal(logits: Tensor, labels: Tensor, alpha: float, gamma: float) -> Tensor:
    """Focal loss on independent classes. Positives weigh alpha, and negatives 1 - alpha."""
    cross_entropy = torch.nn.functional.binary_cross_entropy_with_logits(logits, labels, reduction="none")
    weight = alpha * labels + (1 - alpha) * (1 - labels)
    return weight * (labels - logits.sigmoid()).abs().clamp(min=1e-12) ** gamma * cross_entropy


def soft_cross_entropy(logits: Tensor, multi_hot: Tensor, normalize: bool = True) -> Tensor:
    """Softmax cross-entropy against several labels, which share one unit of weight if `normalize` is set."""
    loss = -(multi_hot * logits.log_softmax(-1)).sum(-1)
    return loss / multi_hot.sum(-1).clamp(min=1) if normalize else loss


def masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    """The mean where `mask` is set, or 0 if it is set nowhere."""
    return (values * mask).sum() / mask.sum().clamp(min=1)


def enclosing_span(a: Tensor, b: Tensor) -> Tensor:
    return torch.maximum(a[..., 1], b[..., 1]) - torch.minimum(a[..., 0], b[..., 0])


def signed_iou(a: Tensor, b: Tensor, min_span: float = 1e-8) -> Tensor:
    """Intersection over the enclosing span: the usual IoU, but negative for intervals that lie apart."""
    intersection = torch.minimum(a[..., 1], b[..., 1]) - torch.maximum(a[..., 0], b[..., 0])
    return intersection / enclosing_span(a, b).clamp(min=min_span)


def distance_iou_loss(a: Tensor, b: Tensor) -> Tensor:
    """DIoU loss (Zheng et al. 2020) in one dimension."""
    center_distance = (a - b).mean(-1)
    return 1 - signed_iou(a, b) + (center_distance / enclosing_span(a, b).clamp(min=1e-8)) ** 2
