"""Trains the curve networks and then the ranker, and finds the proposals that a refiner trains on."""

from collections.abc import Generator
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from ontal_bench.methods.interface import Stage
from ontal_bench.methods.training_set import Indices, TrainingSet
from ontal_bench.models.two_stage.common import Array, balanced_cross_entropy, best_iou, instances_between
from ontal_bench.models.two_stage.proposals.network import (
    ACTION,
    CURVES,
    END,
    START,
    Proposer,
    pair_boundaries,
    profiles,
)
from ontal_bench.models.two_stage.sections import Section, cut_into_sections
from ontal_bench.progress import progress

CURVE_WEIGHTS = {"action": 2, "start": 1, "end": 1}  # in the order of the curves
BOUNDARY_RADIUS_SHARE = 0.05  # of the instance's length
# The ranker's examples from each section: the IoU that they exceed, the IoU that they do not, and their number.
RANKER_QUOTAS = [(0.6, 1, 32), (0.2, 0.6, 32), (-1, 0.2, 64)]


class TrainingSection(NamedTuple):
    video: int
    section: Section
    instances: Array  # counted from the section's first step, and not clipped to it
    curves: Array  # (curves, steps), from a network that has not seen the video if there are folds


def train_proposer(proposer: Proposer, data: TrainingSet) -> Generator[Stage, None, list[TrainingSection]]:
    """Yields the two stages, and returns the sections of all training videos."""
    settings = proposer.settings
    clips_per_epoch = data.num_steps // settings.curves.clip_steps
    curve_objective = CurveObjective(proposer, data)
    yield Stage("curves", proposer.curve_networks, settings.curves.training, clips_per_epoch, curve_objective)

    rng = data.new_generator()
    sections = read_training_videos(proposer, data, rng)
    ranker_objective = RankerObjective(proposer, data, sections, rng)
    yield Stage("ranker", proposer.ranker, settings.ranker.training, len(ranker_objective.ious), ranker_objective)
    return sections


def curve_targets(instances: Array, num_steps: int, min_radius_steps: float) -> NDArray[np.bool_]:
    """(curves, steps). A step is in an action if its centre is, and at a boundary if its own edge is near."""
    targets = np.zeros((CURVES, num_steps), bool)
    for start, end, _ in instances:
        radius = max(min_radius_steps, BOUNDARY_RADIUS_SHARE * (end - start))
        first_and_last = {
            ACTION: (start - 0.5, end - 0.5),
            START: (start - radius, start + radius),
            END: (end - 1 - radius, end - 1 + radius),
        }
        for curve, (first, last) in first_and_last.items():
            targets[curve, max(0, int(np.ceil(first))) : max(0, int(np.floor(last)) + 1)] = True
    return targets


def unseen_by(videos: Indices, folds: int) -> Indices:
    """For each video, the curve network that does not train on it, or network 0 if all do."""
    return 1 + videos % folds if folds else np.zeros_like(videos)


class CurveObjective:
    """All curve networks train on the same clips, and each ignores those of its own fold."""

    def __init__(self, proposer: Proposer, data: TrainingSet) -> None:
        self.networks = proposer.curve_networks
        self.settings = proposer.settings.curves
        self.data = data
        targets = [
            curve_targets(instances_between(data, video, 0, steps), steps, self.settings.min_radius_steps)
            for video, steps in enumerate(data.lengths)
        ]
        outside_a_video = np.zeros((CURVES, 1), bool)
        self.targets = np.concatenate([*targets, outside_a_video], axis=1)  # in the order of `data.rows`

    def __call__(self, update: int, rng: np.random.Generator) -> dict[str, Tensor]:
        data, settings = self.data, self.settings
        videos, steps = data.draw_clips(settings.training.batch_size, settings.clip_steps, rng)
        reach = sum(settings.dilations)
        with_context = steps[:, :1] + np.arange(-reach, settings.clip_steps + reach)
        clips = data.read_augmented(videos, with_context, rng)
        targets = data.tensor(self.targets[:, data.rows(videos[:, None], steps)])  # (curves, batch, steps)
        inside = data.inside(videos[:, None], steps)

        terms = {name: clips.new_zeros(()) for name in CURVE_WEIGHTS}
        for index, network in enumerate(self.networks):
            trains_on = (index == 0) | (unseen_by(videos, settings.folds) != index)
            counted = data.tensor(inside & trains_on[:, None])
            logits = network(clips)
            for curve, (name, weight) in enumerate(CURVE_WEIGHTS.items()):
                terms[name] = terms[name] + weight * balanced_cross_entropy(logits[:, curve], targets[curve], counted)
        return terms


@torch.no_grad()
def read_training_videos(proposer: Proposer, data: TrainingSet, rng: np.random.Generator) -> list[TrainingSection]:
    """Curves from augmented features and held-out networks, so that they are about as poor as a new video's."""
    folds = proposer.settings.curves.folds if len(data.videos) > 1 else 0
    networks = unseen_by(np.arange(len(data.videos)), folds)
    sections = []
    with progress("Finding boundaries", len(data.videos)) as advance:
        for video, num_steps in enumerate(data.lengths.tolist()):
            [features] = data.chunks(video, rng, chunk_steps=num_steps)
            curves = proposer.curves(features, networks[video])
            for section in cut_into_sections(num_steps, proposer.settings.section_steps):
                instances = instances_between(data, video, section.first, section.stop)
                sections.append(TrainingSection(video, section, instances, curves[:, section.first : section.stop]))
            advance(1)
    return sections


class RankerObjective:
    """Regresses the best IoU, on good, middling and poor pairs at 1 : 1 : 2 wherever a section has all three."""

    def __init__(
        self, proposer: Proposer, data: TrainingSet, sections: list[TrainingSection], rng: np.random.Generator
    ) -> None:
        self.ranker = proposer.ranker
        self.batch_size = proposer.settings.ranker.training.batch_size
        self.data = data
        all_profiles, all_ious = [], []
        for section in sections:
            intervals = pair_boundaries(section.curves, proposer.settings).intervals
            ious = best_iou(intervals, section.instances)
            pools = [(np.flatnonzero((low < ious) & (ious <= high)), quota) for low, high, quota in RANKER_QUOTAS]
            chosen = np.concatenate([rng.permutation(pool)[:quota] for pool, quota in pools])
            all_profiles.append(profiles(section.curves, intervals[chosen]).astype(np.float32))
            all_ious.append(ious[chosen])
        self.profiles = np.concatenate(all_profiles)
        self.ious = np.concatenate(all_ious)

    def __call__(self, update: int, rng: np.random.Generator) -> dict[str, Tensor]:
        rows = self.data.own_share(rng.integers(len(self.ious), size=self.batch_size))
        predicted = self.ranker(self.data.tensor(self.profiles[rows]))
        return {"iou": F.smooth_l1_loss(predicted, self.data.tensor(self.ious[rows]))}
