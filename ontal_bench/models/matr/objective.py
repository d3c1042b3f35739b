"""MATR's training batches: steps of the training videos, each with its segment, its memory and its targets."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ontal_bench.methods.interface import Deferred
from ontal_bench.methods.training_set import Indices, TrainingSet
from ontal_bench.models.matr.config import MatrConfig
from ontal_bench.models.matr.heads import Outputs
from ontal_bench.models.matr.memory import EMPTY_AGE, NewQueue, sampled_offsets, slot_ages, slots_of_video
from ontal_bench.models.matr.network import MatrNetwork
from ontal_bench.models.matr.targets import Targets, nearby_instances, start_statistics, true_flags

MIN_STORED_STEPS_ON_GPU = 1024

LossTerms = Callable[[Outputs, Targets], dict[str, Tensor]]


class Objective:
    """Draws a batch of steps, fills their memories by the true flags (Algorithm 1, line 12), and gives the losses."""

    def __init__(
        self, network: MatrNetwork, new_queue: NewQueue, loss_terms: LossTerms, config: MatrConfig, data: TrainingSet
    ) -> None:
        shape = config.model
        self.network = network
        self.loss_terms = loss_terms
        self.config = config
        self.data = data

        # Zero features follow each video, as they do when a stream finishes.
        if config.training.sampling == "consecutive":
            batch_size = config.training.batch_size
            self.lengths = (data.lengths // batch_size + 1) * batch_size
        else:
            self.lengths = data.lengths + config.loss.detection_steps
        self.windows_per_epoch = int(self.lengths.sum())
        self.video_order = torch.randperm(len(data.videos)).numpy()  # the same in every epoch

        self.flags = []  # for each video, (steps,)
        self.slots = []  # for each video, (steps, Lm)
        for video, length in zip(data.videos, self.lengths, strict=True):
            if shape.use_flag:
                flags = true_flags(video.instances, length, shape.segment_steps)
            else:
                flags = np.ones(length, bool)
            self.flags.append(flags)
            self.slots.append(slots_of_video(flags.tolist(), shape, new_queue))

        if not shape.start_regions:  # Table 5: one offset, standardised over all targets
            network.heads.start_statistics.copy_(torch.tensor(start_statistics(data.instances, config)))

    def __call__(self, update: int, rng: np.random.Generator) -> Deferred:
        videos, steps = self.draw(update, rng)
        return Deferred(self.losses, [*self.targets(videos, steps), *self.inputs(videos, steps, rng)])

    def losses(self, labels: Tensor, intervals: Tensor, flags: Tensor, *inputs: Tensor) -> dict[str, Tensor]:
        """The loss terms, from the tensors of `targets` followed by those of `inputs`."""
        return self.loss_terms(self.predict(*inputs), Targets(labels, intervals, flags))

    def draw(self, update: int, rng: np.random.Generator) -> tuple[Indices, Indices]:
        """The videos and the steps of an update's batch, each (batch,)."""
        batch_size = self.config.training.batch_size
        if self.config.training.sampling == "shuffled":
            return self.data.draw(batch_size, rng, tail_steps=self.config.loss.detection_steps)

        # An epoch walks through the videos, laid end to end. Each is a whole number of batches long.
        lengths = self.lengths[self.video_order]
        video_starts = lengths.cumsum() - lengths
        position = update * batch_size % self.windows_per_epoch
        place = video_starts.searchsorted(position, side="right") - 1
        first_step = position - video_starts[place]
        steps = self.data.own_share(first_step + np.arange(batch_size))
        return np.full(len(steps), self.video_order[place]), steps

    def targets(self, videos: Indices, steps: Indices) -> Targets:
        background = self.network.task.num_classes
        labels, intervals = nearby_instances(self.data.instances[videos], steps, self.config, background)
        flags = np.array([self.flags[video][step] for video, step in zip(videos, steps, strict=True)], float)
        return Targets(self.data.tensor(labels), self.data.tensor(intervals), self.data.tensor(flags))

    def inputs(self, videos: Indices, steps: Indices, rng: np.random.Generator) -> list[Tensor]:
        """The arguments of `predict`."""
        shape = self.config.model
        data = self.data
        slots = np.array([self.slots[video][step] for video, step in zip(videos, steps, strict=True)], np.int64)
        ages = data.tensor(slot_ages(slots, steps, shape))
        stored_steps = (slots[..., None] + sampled_offsets(shape)).reshape(len(steps), -1)

        if self.config.training.sampling == "shuffled" or data.augments:
            # A segment and its memory are read together, so that they get the same augmentation.
            recent_steps = steps[:, None] + np.arange(1 - shape.segment_steps, 1)
            features = data.read_augmented(videos, np.column_stack([recent_steps, stored_steps]), rng)
            recent, stored = features.tensor_split([shape.segment_steps], dim=1)
            return [ages, recent, stored]

        # Consecutive steps share most of their features, so each feature is read and projected once.
        video = int(videos[0])
        recent_steps = np.arange(steps[0] + 1 - shape.segment_steps, steps[-1] + 1)
        distinct_steps, stored_rows = np.unique(stored_steps, return_inverse=True)
        if data.device.type == "cuda":  # each size needs its own CUDA graph, so sizes are rounded up
            size = max(MIN_STORED_STEPS_ON_GPU, 2 ** len(distinct_steps).bit_length())
            distinct_steps = np.resize(distinct_steps, size)
        recent = data.read(video, recent_steps[None])
        stored = data.read(video, distinct_steps)
        return [ages, recent, stored, data.tensor(stored_rows)]

    def predict(self, ages: Tensor, recent: Tensor, stored: Tensor, stored_rows: Tensor | None = None) -> Outputs:
        """Project the features, and call the network.

        ages: (batch, Lm + 1)
        recent: (batch, Ls, feature width); or (1, batch + Ls - 1, feature width), where any Ls in a row are a segment
        stored: (batch, Lm * sampled steps, feature width), the features in the slots; or a table of such features
        stored_rows: with a table, (batch, Lm * sampled steps): the row of each feature
        """
        shape = self.config.model
        segments = self.network.projection(recent)
        if segments.shape[1] > shape.segment_steps:
            segments = segments.unfold(1, shape.segment_steps, 1).mT.flatten(0, 1)  # (batch, Ls, D)
        with torch.no_grad():
            stored = self.network.projection(stored)
            if stored_rows is not None:
                stored = F.embedding(stored_rows, stored)
            stored = stored.reshape(len(ages), shape.memory_segments, len(sampled_offsets(shape)), shape.width)
            is_empty = ages[:, :-1] == EMPTY_AGE
            stored *= ~is_empty[..., None, None]
        return self.network(segments, stored, ages)
