"""MATR's Hungarian matching and losses (Section 3.5)."""

import torch
from torch import Tensor
from torch.nn import functional as F

from ontal_bench.methods.parts.assignment import best_assignment
from ontal_bench.methods.parts.losses import distance_iou_loss, masked_mean, signed_iou, softmax_focal
from ontal_bench.models.matr.config import MatrConfig
from ontal_bench.models.matr.heads import Outputs
from ontal_bench.models.matr.targets import Targets


@torch.no_grad()
def match(outputs: Outputs, targets: Targets, segment_steps: int) -> Targets:
    """Eq. 4: give each query one target, so that the total of class probability and IoU is as large as possible.

    Returns the targets in the order of their queries. A query whose label is background has no instance.
    """
    probabilities = outputs.class_logits.softmax(-1)
    _, num_queries, num_labels = probabilities.shape
    background = num_labels - 1

    # These are all (batch, query, target).
    labels = targets.labels[:, None].expand(-1, num_queries, -1)
    iou = signed_iou(outputs.intervals(segment_steps)[:, :, None], targets.intervals[:, None], min_span=1)
    worth = probabilities.gather(-1, labels) + torch.where(labels == background, 0, iou)

    # NaN must get past the matching to the loss, where the training loop reports it.
    assigned = best_assignment(worth.nan_to_num(0, 0, 0))  # (batch, N)
    return targets._replace(
        labels=targets.labels.gather(1, assigned),
        intervals=targets.intervals.gather(1, assigned[..., None].expand(-1, -1, 2)),
    )


def loss_terms(
    outputs: Outputs, targets: Targets, config: MatrConfig, start_scale: Tensor | float = 1
) -> dict[str, Tensor]:
    """Eqs. 5 to 9, weighted. Each is a mean over the batch, as in the released code, where the paper has sums.

    The start's error is divided by `start_scale`.
    """
    settings = config.loss
    segment_steps = config.model.segment_steps
    targets = match(outputs, targets, segment_steps)
    background = outputs.class_logits.shape[-1] - 1
    has_instance = targets.labels != background  # (batch, N), as is each loss below

    class_loss = softmax_focal(outputs.class_logits, targets.labels, settings.focal_alpha, settings.focal_gamma)

    true_start, true_end = (-targets.intervals / segment_steps).unbind(-1)  # in segments back from the step
    start_region_loss, start_error = _start_losses(outputs, true_start, config)
    end_region_loss, end_error = _end_losses(outputs, true_end, config)
    region_loss = start_region_loss + end_region_loss
    offset_loss = (start_error / start_scale + end_error) / 2

    # Eq. 8. A query without an instance gets a fixed interval, since a degenerate one would put NaN in the gradient.
    intervals = torch.where(has_instance[..., None], outputs.intervals(segment_steps), targets.intervals)
    diou_loss = distance_iou_loss(intervals, targets.intervals)

    terms = {
        "class": settings.class_weight * class_loss.mean(),  # Eq. 5
        "region": settings.region_weight * masked_mean(region_loss, has_instance),
        "offset": settings.offset_weight * masked_mean(offset_loss, has_instance),
        "diou": settings.diou_weight * masked_mean(diou_loss, has_instance),
    }
    if config.model.use_flag:  # Eq. 9
        terms["flag"] = settings.flag_weight * F.binary_cross_entropy_with_logits(outputs.flag_logit, targets.flags)
    return terms


def _start_losses(outputs: Outputs, true_start: Tensor, config: MatrConfig) -> tuple[Tensor, Tensor]:
    """Eq. 6: the loss on the region, which is focal in the released code, and the offset's absolute error."""
    true_region = true_start.floor().clamp(0, config.model.regions - 1)
    true_offset = true_start - true_region
    region_loss = _region_loss(outputs.region_logits, true_region, config)
    # The predicted region's offset is compared with the true region's, even when the regions differ.
    _, offset = outputs.chosen_start()
    return region_loss, (offset - true_offset).abs()


def _end_losses(outputs: Outputs, true_end: Tensor, config: MatrConfig) -> tuple[Tensor | float, Tensor]:
    """Eq. 7: no loss on a region, and the offset's absolute error."""
    error = outputs.end_offset - true_end
    region_logits = outputs.end_region_logits
    if region_logits is None:
        return 0, error.abs()

    # Table 5: the end is treated like the start, with regions of one step that begin Ta steps ahead.
    segment_steps = config.model.segment_steps
    true_region = (true_end * segment_steps + config.loss.anticipation_steps).floor()
    true_region = true_region.clamp(0, region_logits.shape[-1] - 1)
    region_error_steps = region_logits.argmax(-1) - true_region
    offset_error_steps = error * segment_steps - region_error_steps
    return _region_loss(region_logits, true_region, config), offset_error_steps.abs()


def _region_loss(logits: Tensor, true_region: Tensor, config: MatrConfig) -> Tensor:
    return softmax_focal(logits, true_region.long(), config.loss.focal_alpha, config.loss.focal_gamma)
