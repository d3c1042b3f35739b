"""MATR's training: targets, Hungarian matching and losses (Section 3.5)."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from ontal_bench.methods.interface import Deferred
from ontal_bench.methods.parts.assignment import best_assignment
from ontal_bench.methods.parts.losses import distance_iou_loss, masked_mean, signed_iou, softmax_focal
from ontal_bench.methods.training_set import Indices, TrainingSet
from ontal_bench.models.matr.config import MatrConfig
from ontal_bench.models.matr.heads import Outputs
from ontal_bench.models.matr.memory import EMPTY_AGE, TrainingQueues, sampled_offsets, slot_ages
from ontal_bench.models.matr.network import MatrNetwork

FLAG_IOU = 0.01


class Targets(NamedTuple):
    labels: Tensor  # (batch, N), padded with background
    intervals: Tensor  # (batch, N, 2) in steps from the newest step
    flags: Tensor  # (batch,)


def true_flags(instances: NDArray[np.float64], num_steps: int, segment_steps: int) -> NDArray[np.bool_]:
    """For each step t, whether an instance overlaps [t - Ls, t]."""
    flags = np.zeros(num_steps, bool)
    for start, end, _ in instances:
        steps = np.arange(max(0, int(start)), min(num_steps, int(end) + segment_steps + 1))
        segments = torch.tensor(np.column_stack([steps - segment_steps, steps]), dtype=torch.float64)
        flags[steps] |= (signed_iou(segments, torch.tensor([start, end])) > FLAG_IOU).numpy()
    return flags


def nearby_instances(
    instances: NDArray[np.float64], steps: Indices, config: MatrConfig, background: int
) -> tuple[Indices, NDArray[np.float64]]:
    """Labels and intervals of the N instances that end nearest each step, within (t - Td + 1, t + Ta).

    instances: (batch, any, 3), padded with NaN
    """
    count = config.model.queries
    instances = np.concatenate([instances, np.full((len(steps), count, 3), np.nan)], axis=1)
    ends = instances[..., 1] - steps[:, None]
    near = (ends > 1 - config.loss.detection_steps) & (ends < config.loss.anticipation_steps)
    order = np.where(near, abs(ends), np.inf).argsort(axis=1, kind="stable")[:, :count]
    chosen = np.arange(len(steps))[:, None], order
    instances, near = instances[chosen], near[chosen]
    labels = np.where(near, instances[..., 2], background).astype(np.int64)
    return labels, np.where(near[..., None], instances[..., :2] - steps[:, None, None], 0)


@torch.no_grad()
def match(outputs: Outputs, intervals: Tensor, targets: Targets) -> Tensor:
    """For each query, the target that maximises the total of class probability and IoU (Eq. 4)."""
    probabilities = outputs.class_logits.softmax(-1)
    labels = targets.labels[:, None].expand(-1, intervals.shape[1], -1)  # (batch, query, target)
    overlap = signed_iou(intervals[:, :, None], targets.intervals[:, None], min_span=1)
    worth = probabilities.gather(-1, labels) + overlap * (labels < probabilities.shape[-1] - 1)
    return best_assignment(worth.nan_to_num(0, 0, 0))  # NaN must reach the loss, where the training loop reports it


def loss_terms(outputs: Outputs, targets: Targets, config: MatrConfig, start_scale: float = 1) -> dict[str, Tensor]:
    """Eqs. 5 to 9, weighted, as means over the batch."""
    segment_steps, loss = config.model.segment_steps, config.loss
    intervals = outputs.intervals(segment_steps)
    assigned = match(outputs, intervals, targets)
    labels = targets.labels.gather(1, assigned)
    true_intervals = targets.intervals.gather(1, assigned[..., None].expand(-1, -1, 2))
    matched = labels < outputs.class_logits.shape[-1] - 1

    true_start, true_end = (-true_intervals / segment_steps).unbind(-1)  # in segments back from the step
    true_region = true_start.floor().clamp(0, config.model.regions - 1)
    # The predicted region's offset is compared with the true region's, even when the regions differ.
    start_error = outputs.chosen_start()[1] - (true_start - true_region)
    end_error = outputs.end_offset - true_end
    # Unmatched queries get a fixed interval, so that a degenerate one cannot put NaN into the gradient.
    diou = distance_iou_loss(torch.where(matched[..., None], intervals, true_intervals), true_intervals)
    class_focal = softmax_focal(outputs.class_logits, labels, loss.focal_alpha, loss.focal_gamma)
    region_focal = softmax_focal(outputs.region_logits, true_region.long(), loss.focal_alpha, loss.focal_gamma)

    if (end_logits := outputs.end_region_logits) is not None:  # Table 5: the end is treated like the start
        true_end_region = (
            (true_end * segment_steps + loss.anticipation_steps).floor().clamp(0, end_logits.shape[-1] - 1)
        )
        region_focal = region_focal + softmax_focal(
            end_logits, true_end_region.long(), loss.focal_alpha, loss.focal_gamma
        )
        end_error = end_error * segment_steps - (end_logits.argmax(-1) - true_end_region)
    offset_l1 = (start_error.abs() / start_scale + end_error.abs()) / 2

    terms = {
        "class": loss.class_weight * class_focal.mean(),
        "region": loss.region_weight * masked_mean(region_focal, matched),
        "offset": loss.offset_weight * masked_mean(offset_l1, matched),
        "diou": loss.diou_weight * masked_mean(diou, matched),
    }
    if config.model.use_flag:
        terms["flag"] = loss.flag_weight * F.binary_cross_entropy_with_logits(outputs.flag_logit, targets.flags)
    return terms


class Objective:
    """Draws a batch of windows, fills their memories from the true flags, and returns the losses."""

    def __init__(self, network: MatrNetwork, config: MatrConfig, data: TrainingSet, background: int) -> None:
        self.network, self.config, self.data, self.background = network, config, data, background
        shape, batch_size = config.model, config.training.batch_size
        # Zero features follow each video, as they do when a stream finishes.
        if config.training.sampling == "consecutive":
            self.lengths = (data.lengths // batch_size + 1) * batch_size
        else:
            self.lengths = data.lengths + config.loss.detection_steps
        self.windows_per_epoch = int(self.lengths.sum())
        self.flags = [
            true_flags(video.instances, length, shape.segment_steps) | (not shape.use_flag)
            for video, length in zip(data.videos, self.lengths, strict=True)
        ]
        self.queues = TrainingQueues(self.flags, shape)
        self.video_order = torch.randperm(len(data.videos)).numpy()  # the same in every epoch
        self.start_scale = 1.0
        if not shape.start_regions:  # Table 5: one offset, standardised over all targets
            lengths = np.diff(data.instances[..., :2])
            ends = np.arange(1 - config.loss.anticipation_steps, config.loss.detection_steps)
            starts = (lengths[~np.isnan(lengths)][:, None] + ends) / shape.segment_steps
            self.start_scale = float(starts.std()) or 1
            network.heads.start_statistics.copy_(torch.tensor([starts.mean(), self.start_scale]))

    def __call__(self, update: int, rng: np.random.Generator) -> Deferred:
        videos, steps = self.draw(update, rng)
        return Deferred(self.losses, [*self.targets(videos, steps), *self.inputs(videos, steps, rng)])

    def losses(self, labels: Tensor, intervals: Tensor, flags: Tensor, *inputs: Tensor) -> dict[str, Tensor]:
        return loss_terms(self.predict(*inputs), Targets(labels, intervals, flags), self.config, self.start_scale)

    def draw(self, update: int, rng: np.random.Generator) -> tuple[Indices, Indices]:
        batch_size = self.config.training.batch_size
        if self.config.training.sampling == "shuffled":
            return self.data.draw(batch_size, rng, tail_steps=self.config.loss.detection_steps)
        position = update * batch_size % self.windows_per_epoch
        ends = self.lengths[self.video_order].cumsum()
        place = np.searchsorted(ends, position, side="right")
        video = self.video_order[place]
        steps = self.data.own_share(position - ends[place] + self.lengths[video] + np.arange(batch_size))
        return np.full(len(steps), video), steps

    def targets(self, videos: Indices, steps: Indices) -> Targets:
        labels, intervals = nearby_instances(self.data.instances[videos], steps, self.config, self.background)
        flags = np.array([self.flags[video][step] for video, step in zip(videos, steps, strict=True)], float)
        return Targets(*map(self.data.tensor, (labels, intervals, flags)))

    def inputs(self, videos: Indices, steps: Indices, rng: np.random.Generator) -> list[Tensor]:
        """The arguments of `predict`."""
        shape, data = self.config.model, self.data
        slots = self.queues.slots(videos, steps)
        ages = data.tensor(slot_ages(slots, steps, shape))
        stored_steps = (slots[..., None] + sampled_offsets(shape)).reshape(len(steps), -1)
        if self.config.training.sampling == "shuffled" or data.augments:
            wanted = np.column_stack([steps[:, None] + np.arange(1 - shape.segment_steps, 1), stored_steps])
            recent, stored = data.read_augmented(videos, wanted, rng).tensor_split([shape.segment_steps], dim=1)
            return [ages, recent, stored]
        # Consecutive windows overlap, so each feature is read and projected once. Few sizes mean few CUDA graphs.
        distinct, rows = np.unique(stored_steps, return_inverse=True)
        distinct = (
            np.resize(distinct, 2 ** max(10, len(distinct).bit_length())) if data.device.type == "cuda" else distinct
        )
        recent = data.read(int(videos[0]), np.arange(steps[0] + 1 - shape.segment_steps, steps[-1] + 1)[None])
        return [ages, recent, data.read(int(videos[0]), distinct), data.tensor(rows)]

    def predict(self, ages: Tensor, recent: Tensor, stored: Tensor, stored_rows: Tensor | None = None) -> Outputs:
        """recent: runs of features in which every Ls in a row are a segment. stored: the features of the slots."""
        shape, project = self.config.model, self.network.projection
        segments = project(recent).unfold(1, shape.segment_steps, 1).mT.flatten(0, 1)
        with torch.no_grad():
            stored = project(stored) if stored_rows is None else F.embedding(stored_rows, project(stored))
            stored = stored.view(len(ages), shape.memory_segments, len(sampled_offsets(shape)), shape.width)
            stored *= (ages[:, :-1] != EMPTY_AGE)[..., None, None]
        return self.network(segments, stored, ages)
