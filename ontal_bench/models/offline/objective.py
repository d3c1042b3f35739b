"""Training on crops of the videos: which points are positive, and the losses."""

from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ontal_bench.methods.interface import Deferred
from ontal_bench.methods.parts.losses import distance_iou_loss, sigmoid_focal, signed_iou
from ontal_bench.methods.training_set import Indices, TrainingSet
from ontal_bench.models.offline.config import PyramidConfig
from ontal_bench.models.offline.grid import Grid, Picks
from ontal_bench.models.offline.pyramid import Pyramid

FOCAL_ALPHA, FOCAL_GAMMA = 0.25, 2
POSITIVES_MOMENTUM = 0.9
MIN_REACH_STRIDES, MAX_REACH_STRIDES = 2, 4  # of a positive's farther boundary; the outer levels have one limit
TIE_STEPS = 1e-3


class Positives(NamedTuple):
    picks: Indices  # (5, count)
    distances: NDArray[np.float64]  # (count, 2): to the start and the end, in strides
    share: NDArray[np.float64]  # of its point: below 1 where instances of several classes tie for it


def find_positives(instances: NDArray[np.float64], grid: Grid, center_radius: float) -> Positives:
    """A point is positive near the centre of an instance that suits its level. The shortest instance wins.

    instances: (clips, any, [start, end, label]) within their clips, padded with NaN
    """
    clip, index = (instances[..., 0] >= 0).nonzero()
    start, end, label = instances[clip, index].T[..., None, None]  # against (instances, levels, nearby points)
    level, stride = np.arange(len(grid.strides))[:, None], grid.strides[:, None]
    center = (start + end) / 2
    point = np.ceil((center - 0.5) / stride - center_radius).astype(np.int64) + np.arange(int(2 * center_radius) + 1)
    position = grid.position(level, point)
    distances = np.stack([position - start, end - position], axis=-1) / stride[..., None]
    reach = distances.max(-1)
    suits = ((reach >= MIN_REACH_STRIDES) | (level == 0)) & ((reach <= MAX_REACH_STRIDES) | (level == level[-1]))
    positive = suits & (distances.min(-1) > 0) & (abs(position - center) < center_radius * stride)

    owner, levels, _ = positive.nonzero()
    picks = grid.picks(clip[owner], levels, point[positive], label.ravel()[owner].astype(np.int64))
    order = (lengths := (end - start).ravel()[owner]).argsort(kind="stable")
    picks, distances, lengths = picks[:, order], distances[positive][order], lengths[order]
    _, shortest, group = np.unique(picks[0], return_index=True, return_inverse=True)
    [tied] = (lengths <= lengths[shortest[group]] + TIE_STEPS).nonzero()
    kept = tied[np.unique(picks[:3, tied], axis=1, return_index=True)[1]]  # once for each class of a point
    return Positives(picks[:, kept], distances[shortest[group[kept]]], 1 / np.bincount(group[kept])[group[kept]])


class PyramidObjective:
    def __init__(self, network: Pyramid, config: PyramidConfig, data: TrainingSet) -> None:
        self.network, self.config, self.data = network, config, data
        longest = int(data.lengths.max() * np.exp(config.crops.stretch))
        self.crop_steps = min(config.crops.max_steps, longest)

    def __call__(self, update: int, rng: np.random.Generator) -> Deferred:
        data, crops = self.data, self.config.crops
        videos = data.own_share(rng.integers(len(data.videos), size=self.config.training.batch_size))
        paces = np.exp(rng.uniform(-crops.stretch, crops.stretch, (len(videos), 1)))  # video steps per crop step
        whole = data.lengths[videos, None] / paces
        shortened = whole * rng.uniform(crops.min_share, 1, whole.shape)
        lengths = np.where(whole > self.crop_steps, self.crop_steps, shortened).clip(1).astype(np.int64)
        firsts = rng.integers(((whole - lengths).clip(0) * paces).astype(np.int64) + 1)

        # Padding changes no output. A CUDA graph needs one shape for all updates, and a CPU is faster without.
        grid = Grid(self.crop_steps if data.device.type == "cuda" else lengths.max(), self.config.model.levels)
        inside = np.arange(grid.padded_steps) < lengths
        steps = np.where(inside, firsts + (np.arange(grid.padded_steps) + 0.5) * paces, -1).astype(np.int64)

        instances = data.instances[videos]
        uncut = (instances[..., :2] - firsts[..., None]) / paces[..., None]
        instances[..., :2] = uncut.clip(0, lengths[..., None])
        instances[(np.diff(instances[..., :2]) < crops.min_instance_share * np.diff(uncut))[..., 0]] = np.nan
        picks, distances, share = find_positives(instances, grid, self.config.loss.center_radius)

        # Boundaries are learned at positives alone, so their heads need only the rows near those.
        reach = self.network.boundaries.reach_rows
        near_rows = np.unique((picks[0, :, None] + np.arange(-reach, reach + 1)).clip(0, len(videos) * grid.rows - 1))
        targets = map(_padded, (picks.T, distances, share, near_rows, near_rows.searchsorted(picks[0])))
        features, mask = data.read_augmented(videos, steps, rng), data.tensor(inside[..., None].astype(np.float32))
        return Deferred(self.losses, [features, mask, *map(data.tensor, targets)])

    def losses(self, features: Tensor, inside: Tensor, *targets: Tensor) -> dict[str, Tensor]:
        pick_fields, distances, share, near_rows, row_among_near = targets
        network, picks, is_positive = self.network, Picks(*pick_fields.T), (share > 0).to(share.dtype)
        if self.config.crops.noise_sigma:
            features = features.addcmul(torch.randn_like(features), inside, value=self.config.crops.noise_sigma)
        points = network(features, inside)
        logits = network.classes(*points)
        predicted = _around_point(network.boundaries(*points.only(near_rows), picks._replace(row=row_among_near)))
        truth = _around_point(distances)

        cells = picks.row * logits.shape[1] + picks.label
        labels = logits.new_zeros(logits.numel()).index_add(0, cells, is_positive).view_as(logits)
        focal = sigmoid_focal(logits, labels, FOCAL_ALPHA, FOCAL_GAMMA) * points.inside.flatten(0, 1)
        discount = 1 - signed_iou(predicted, truth).clamp(min=1e-8) ** self.config.loss.iou_power
        class_loss = focal.sum() - (is_positive * discount * focal.flatten().index_select(0, cells)).sum()
        boundary_loss = distance_iou_loss(predicted, truth) * (is_positive if network.boundaries.per_class else share)

        network.mean_positives.lerp_(share.sum().clamp(min=1), 1 - POSITIVES_MOMENTUM)
        return {"class": class_loss / network.mean_positives, "boundary": boundary_loss.sum() / network.mean_positives}


def _padded(rows: NDArray[Any]) -> NDArray[Any]:
    """With zeros up to one of a few lengths, so that shapes recur. An added pick has no share, and so no loss."""
    unit = max(64, 2 ** len(rows).bit_length() // 4)
    return np.pad(rows, [(0, unit - len(rows) % unit), *[(0, 0)] * (rows.ndim - 1)])


def _around_point(distances: Tensor) -> Tensor:
    """Intervals, with the point at 0."""
    return torch.stack([-distances[:, 0], distances[:, 1]], dim=1)
