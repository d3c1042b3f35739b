"""Training on crops of the videos: a focal loss on the classes of all points, and DIoU on the positives' boundaries."""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from ontal_bench.methods.interface import Deferred
from ontal_bench.methods.parts.losses import distance_iou_loss, sigmoid_focal, signed_iou
from ontal_bench.methods.training_set import Indices, TrainingSet
from ontal_bench.models.offline.config import PyramidConfig
from ontal_bench.models.offline.grid import Grid, Picks
from ontal_bench.models.offline.pyramid import Pyramid
from ontal_bench.models.offline.targets import find_positives

FOCAL_ALPHA = 0.25
FOCAL_GAMMA = 2
POSITIVES_MOMENTUM = 0.9
MIN_PADDING_UNIT = 64


class Crops(NamedTuple):
    videos: Indices  # (clips,)
    first_steps: Indices  # (clips, 1), in the video
    paces: NDArray[np.float64]  # (clips, 1): video steps per crop step
    lengths: Indices  # (clips, 1), in crop steps


class PyramidObjective:
    """The loss terms of one update."""

    def __init__(self, network: Pyramid, config: PyramidConfig, data: TrainingSet) -> None:
        self.network = network
        self.config = config
        self.data = data
        longest_steps = int(data.lengths.max() * np.exp(config.crops.stretch))
        self.crop_steps = min(config.crops.max_steps, longest_steps)

    def __call__(self, update: int, rng: np.random.Generator) -> Deferred:
        data = self.data
        crops = self._draw_crops(rng)

        grid = Grid(self._batch_steps(int(crops.lengths.max())), self.config.model.levels)
        crop_steps = np.arange(grid.padded_steps)
        is_inside = crop_steps < crops.lengths  # (clips, steps)
        video_steps = (crops.first_steps + (crop_steps + 0.5) * crops.paces).astype(np.int64)
        video_steps[~is_inside] = -1  # outside the video, where features are zero
        features = data.read_augmented(crops.videos, video_steps, rng)
        inside = data.tensor(is_inside[..., None].astype(np.float32))
        return Deferred(self.losses, [features, inside, *self.targets(self._instances_in(crops), grid)])

    def _batch_steps(self, longest_steps: int) -> int:
        """How far the crops are padded, which changes no output."""
        if self.data.device.type == "cuda":  # a CUDA graph needs one shape for all updates
            return self.crop_steps
        # oneDNN builds kernels for each shape, and forgets the oldest once it has 1,024. So few lengths may occur.
        unit = math.ceil(2 ** longest_steps.bit_length() / 8)
        return min(math.ceil(longest_steps / unit) * unit, self.crop_steps)

    def _draw_crops(self, rng: np.random.Generator) -> Crops:
        """A long video is cut to the crop's length, and a shorter one loses a random part."""
        settings = self.config.crops
        videos = self.data.own_share(rng.integers(len(self.data.videos), size=self.config.training.batch_size))
        paces = np.exp(rng.uniform(-settings.stretch, settings.stretch, (len(videos), 1)))
        whole_lengths = self.data.lengths[videos, None] / paces
        shortened_lengths = whole_lengths * rng.uniform(settings.min_share, 1, whole_lengths.shape)
        lengths = np.where(whole_lengths > self.crop_steps, self.crop_steps, shortened_lengths)
        lengths = lengths.clip(min=1).astype(np.int64)
        spare_video_steps = ((whole_lengths - lengths).clip(min=0) * paces).astype(np.int64)
        return Crops(videos, rng.integers(spare_video_steps + 1), paces, lengths)

    def _instances_in(self, crops: Crops) -> NDArray[np.float64]:
        """(clips, any, [start, end, label]) in crop steps, cut to the crop. Those that lose too much become NaN."""
        instances = self.data.instances[crops.videos]
        uncut = (instances[..., :2] - crops.first_steps[..., None]) / crops.paces[..., None]
        cut = uncut.clip(0, crops.lengths[..., None])
        uncut_lengths = uncut[..., 1] - uncut[..., 0]
        cut_lengths = cut[..., 1] - cut[..., 0]
        instances[..., :2] = cut
        instances[cut_lengths < self.config.crops.min_instance_share * uncut_lengths] = np.nan
        return instances

    def targets(self, instances: NDArray[np.float64], grid: Grid) -> list[Tensor]:
        """What `losses` takes after `inside`, for instances in crop steps, (clips, any, [start, end, label])."""
        picks, distances, share = find_positives(instances, grid, self.config.loss.center_radius)
        # Boundaries are learned at positives alone, so their heads need only the rows near those.
        rows = picks[0]
        near_rows = self.network.boundaries.rows_read(rows, range(len(instances) * grid.rows))
        row_among_near = near_rows.searchsorted(rows)
        targets = (picks.T, distances, share, near_rows, row_among_near)
        return [self.data.tensor(_padded(target)) for target in targets]

    def losses(
        self,
        features: Tensor,  # (clips, steps, width)
        inside: Tensor,  # (clips, steps, 1)
        pick_fields: Tensor,  # (positives, 5); this and the next two are the `Positives`, padded
        distances: Tensor,
        share: Tensor,
        near_rows: Tensor,  # (any,): the rows that the positives' boundaries depend on
        row_among_near: Tensor,  # (positives,)
    ) -> dict[str, Tensor]:
        network = self.network
        picks = Picks(*pick_fields.T)
        is_positive = (share > 0).to(share.dtype)
        if self.config.crops.noise_sigma:
            features = features.addcmul(torch.randn_like(features), inside, value=self.config.crops.noise_sigma)

        points = network(features, inside)
        logits = network.classes(*points)  # (clips * rows, classes)
        predicted_distances = network.boundaries(*points.only(near_rows), picks._replace(row=row_among_near))
        predicted = _around_point(predicted_distances)
        truth = _around_point(distances)

        positive_cells = picks.row * logits.shape[1] + picks.label  # in the flattened logits
        is_negative = points.inside.repeat(1, 1, logits.shape[1]).flatten()
        is_negative.index_add_(0, positive_cells, is_positive.to(is_negative.dtype), alpha=-1)
        negative_loss = (_focal_of_negatives(logits.flatten()) * is_negative).sum()

        positive_logits = logits.flatten().index_select(0, positive_cells)
        focal = sigmoid_focal(positive_logits, torch.ones_like(positive_logits), FOCAL_ALPHA, FOCAL_GAMMA)
        # TriDet weights a positive's loss by its IoU to a power.
        iou_weights = signed_iou(predicted, truth).clamp(min=1e-8) ** self.config.loss.iou_power
        class_loss = negative_loss + (focal * iou_weights * is_positive).sum()

        # Boundaries that the classes of a point share count once for the point.
        boundary_weights = is_positive if network.boundaries.per_class else share
        boundary_loss = (distance_iou_loss(predicted, truth) * boundary_weights).sum()

        positive_points = share.sum().clamp(min=1)
        network.mean_positives.lerp_(positive_points, 1 - POSITIVES_MOMENTUM)
        return {"class": class_loss / network.mean_positives, "boundary": boundary_loss / network.mean_positives}


def _focal_of_negatives(logits: Tensor) -> Tensor:
    """`sigmoid_focal` where all labels are 0. Nearly all are, and this takes a third of the passes over them."""
    return (FOCAL_ALPHA - 1) * logits.sigmoid() ** FOCAL_GAMMA * F.logsigmoid(-logits)


def _padded(rows: NDArray[Any]) -> NDArray[Any]:
    """With zeros up to one of a few lengths, so that shapes recur. An added pick has no share, and so no loss."""
    next_power_of_two = 2 ** len(rows).bit_length()
    unit = max(MIN_PADDING_UNIT, next_power_of_two // 4)
    added_rows = unit - len(rows) % unit
    return np.concatenate([rows, np.zeros((added_rows, *rows.shape[1:]), rows.dtype)])


def _around_point(distances: Tensor) -> Tensor:
    """From distances to the start and the end, (count, 2), to intervals with the point at 0."""
    return torch.stack([-distances[:, 0], distances[:, 1]], dim=1)
