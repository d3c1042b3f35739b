"""The loss of all three refiners, which is SSN's (Zhao et al., ICCV 2017), and the batches that it is taken on."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ontal_bench.methods.parts.losses import masked_mean
from ontal_bench.methods.training_set import Indices, TrainingSet
from ontal_bench.models.two_stage.common import Array
from ontal_bench.models.two_stage.proposals.training import TrainingSection
from ontal_bench.models.two_stage.refiners.config import RefinerConfig
from ontal_bench.models.two_stage.refiners.network import RefinerNetwork, Scene
from ontal_bench.models.two_stage.refiners.refiner import Outputs
from ontal_bench.models.two_stage.refiners.sampling import (
    BACKGROUND,
    FOREGROUND,
    INCOMPLETE,
    Matches,
    draw_groups,
    match,
    top_up,
)

COMPLETENESS_WEIGHT = 0.5
OFFSET_WEIGHT = 0.5
MIN_OFFSET_DEVIATION = 0.01


class Targets(NamedTuple):
    labels: Tensor  # (groups, GROUP_SIZE): the class of each proposal's best instance
    filled: Tensor  # (groups, GROUP_SIZE): false where the section had no proposal of the place's kind
    offsets: Tensor  # (groups, 2): of the foreground proposal, standardised


def refiner_losses(outputs: Outputs, targets: Targets) -> dict[str, Tensor]:
    """The weighted terms, for outputs whose roots are the groups' proposals in order."""
    labels, filled = targets.labels, targets.filled
    logits, completeness, offsets = (output.unflatten(0, labels.shape) for output in outputs)

    # An incomplete proposal shows part of an action, so it is neither an example of its class nor of background.
    places = [FOREGROUND, BACKGROUND]
    classes = torch.stack([1 + labels[:, FOREGROUND], torch.zeros_like(labels[:, BACKGROUND])], dim=1)
    class_losses = F.cross_entropy(logits[:, places].flatten(0, 1), classes.flatten(), reduction="none")

    # A hinge on the foreground proposal, and one on the incomplete proposal that looks most complete.
    own_completeness = completeness.gather(2, labels[..., None])[..., 0]
    margins = torch.stack([own_completeness[:, FOREGROUND], -own_completeness[:, INCOMPLETE].amax(1)], dim=1)
    has_margin = torch.stack([filled[:, FOREGROUND], filled[:, INCOMPLETE].all(1)], dim=1)

    own_offsets = offsets[:, FOREGROUND].take_along_dim(labels[:, FOREGROUND, None, None], dim=1)[:, 0]
    offset_losses = F.smooth_l1_loss(own_offsets, targets.offsets, reduction="none").sum(1)
    return {
        "class": masked_mean(class_losses, filled[:, places].flatten()),
        "completeness": COMPLETENESS_WEIGHT * masked_mean(F.relu(1 - margins), has_margin),
        "offsets": OFFSET_WEIGHT * masked_mean(offset_losses, filled[:, FOREGROUND]),
    }


class Example(NamedTuple):
    """A section, ready to draw groups from."""

    video: int
    steps: Indices
    intervals: Array  # its proposals, and then those that top them up
    candidates: Indices  # each interval's possible children
    matches: Matches


def prepare_example(
    source: TrainingSection, proposals: Array, network: RefinerNetwork, config: RefinerConfig, rng: np.random.Generator
) -> Example:
    section = source.section
    intervals = np.concatenate([proposals, top_up(source.instances, section.num_steps, config.sampling, rng)])
    return Example(
        video=source.video,
        steps=np.arange(section.first, section.stop),
        intervals=intervals,
        candidates=network.find_candidates(intervals, len(proposals)),
        matches=match(intervals, source.instances, section.num_steps, config.sampling),
    )


def offset_statistics(examples: Sequence[Example]) -> tuple[Array, Array]:
    """The mean and the deviation of the foreground's offsets, without the instances themselves, which have none."""
    offsets = np.concatenate([example.matches.offsets[example.matches.pools.foreground] for example in examples])
    offsets = offsets[offsets.any(1)]
    if not len(offsets):
        return np.zeros(2), np.ones(2)
    return offsets.mean(0), offsets.std(0).clip(min=MIN_OFFSET_DEVIATION)


class RefinerObjective:
    def __init__(
        self, network: RefinerNetwork, config: RefinerConfig, data: TrainingSet, examples: Sequence[Example]
    ) -> None:
        self.network = network
        self.config = config
        self.data = data
        self.examples = examples

    def __call__(self, update: int, rng: np.random.Generator) -> dict[str, Tensor]:
        data, network = self.data, self.network
        scenes, labels, filled, offsets = [], [], [], []
        for index in data.own_share(rng.integers(len(self.examples), size=self.config.training.batch_size)):
            example = self.examples[index]
            groups, filled_places = draw_groups(example.matches.pools, self.config.sampling.groups_per_section, rng)
            [features] = data.read_augmented(np.array([example.video]), example.steps[None], rng)
            scenes.append(Scene(features, example.intervals, example.candidates, roots=groups.ravel()))
            labels.append(example.matches.labels[groups])
            filled.append(filled_places)
            offsets.append(example.matches.offsets[groups[:, FOREGROUND]])

        targets = Targets(
            labels=data.tensor(np.concatenate(labels)),
            filled=data.tensor(np.concatenate(filled)),
            offsets=(data.tensor(np.concatenate(offsets)) - network.offset_mean) / network.offset_deviation,
        )
        by_stream = [refiner_losses(outputs, targets) for outputs in network(scenes, rng)]
        return {name: torch.stack([terms[name] for terms in by_stream]).sum() for name in by_stream[0]}
