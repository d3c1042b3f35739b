"""The targets and losses of the two networks."""

import numpy as np
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from ontal_bench.methods.interface import Deferred
from ontal_bench.methods.parts.losses import masked_mean, softmax_focal
from ontal_bench.methods.parts.step_labels import step_ranges
from ontal_bench.methods.training_set import Indices, TrainingSet
from ontal_bench.models.actionswitch.classifier import IntervalClassifier
from ontal_bench.models.actionswitch.switches import SwitchNetwork
from ontal_bench.overlap import signed_iou

BOUNDARY_SIGMA = 0.45  # in instance lengths: the released 0.15 of a region three times as long
MATCH_IOU = 0.5  # a crop has its instance's class above this, and is background otherwise
FOCAL_GAMMA = 2


def switch_states(ranges: list[tuple[int, int, int]], num_steps: int) -> Indices:
    """The true state of each step, (num_steps,), from instances as (first step, stop step, label), ordered by start.

    An instance takes the first switch that was off at the step before it. If neither was, it is left out.
    """
    states = np.zeros(num_steps, np.int64)
    stop_steps = [-1, -1]  # of the last instance that each switch held
    for first, stop, _ in ranges:
        free_switches = [switch for switch in (0, 1) if stop_steps[switch] < first]
        if free_switches:
            switch = free_switches[0]
            states[first:stop] += 2**switch
            stop_steps[switch] = stop
    return states


def conservativeness(logits: Tensor) -> Tensor:
    """Wherever the predicted state changes, the cross-entropy of staying. `logits` are (batch, steps, states)."""
    predicted = logits.argmax(-1)
    previous = predicted[:, :-1]
    has_changed = predicted[:, 1:] != previous
    log_probabilities = logits[:, 1:].log_softmax(-1)
    staying_loss = -log_probabilities.gather(-1, previous[..., None])[..., 0]
    return masked_mean(staying_loss, has_changed)


class SwitchObjective:
    """Cross-entropy and conservativeness at every step of random crops."""

    def __init__(self, network: SwitchNetwork, data: TrainingSet, batch_size: int) -> None:
        self.network = network
        self.data = data
        self.batch_size = batch_size
        states = []
        for video in data.videos:
            ranges = step_ranges(video.instances, network.shape.gap_steps)
            states.append(switch_states(ranges, video.num_steps))
        self.states = np.concatenate([*states, [0]])  # by `data.rows`; outside a video both switches are off

    def __call__(self, update: int, rng: np.random.Generator) -> Deferred:
        data = self.data
        videos, steps = data.draw_clips(self.batch_size, self.network.shape.crop_steps, rng)
        states = data.tensor(self.states[data.rows(videos[:, None], steps)])
        return Deferred(self.losses, [data.read_augmented(videos, steps, rng), states])

    def losses(self, features: Tensor, states: Tensor) -> dict[str, Tensor]:
        logits, _ = self.network(features)
        return {
            "state": F.cross_entropy(logits.flatten(0, 1), states.flatten()),
            "conservativeness": self.network.shape.conservativeness * conservativeness(logits),
        }


class ClassifierObjective:
    """Focal loss on instances with jittered boundaries. A class is drawn in proportion to the root of its frequency."""

    def __init__(self, classifier: IntervalClassifier, data: TrainingSet, batch_size: int) -> None:
        self.classifier = classifier
        self.data = data
        self.batch_size = batch_size

        # These have one row for each training instance.
        self.videos, slots = np.nonzero(~np.isnan(data.instances[..., 0]))
        instances = data.instances[self.videos, slots]
        self.spans = instances[:, :2]
        self.labels = instances[:, 2].astype(np.int64)
        weights = np.bincount(self.labels)[self.labels] ** -0.5
        self.chances = weights / weights.sum()

    def __call__(self, update: int, rng: np.random.Generator) -> dict[str, Tensor]:
        chosen = rng.choice(len(self.labels), self.batch_size, p=self.chances)
        videos = self.videos[chosen]
        spans = self.spans[chosen]
        first_steps, stop_steps = self._jitter(videos, spans, rng)
        overlaps = signed_iou(first_steps, stop_steps, spans[:, 0], spans[:, 1])
        labels = np.where(overlaps > MATCH_IOU, self.labels[chosen], self.classifier.background)

        lengths = stop_steps - first_steps
        steps, later_weights = self.classifier.sample_steps(lengths)
        neighbours = self.data.read_augmented(videos, first_steps[:, None] + steps, rng)
        logits = self.classifier(neighbours, later_weights, lengths)
        return {"class": softmax_focal(logits, self.data.tensor(labels), alpha=1, gamma=FOCAL_GAMMA).mean()}

    def _jitter(self, videos: Indices, spans: NDArray[np.float64], rng: np.random.Generator) -> tuple[Indices, Indices]:
        """The first and stop steps of a crop near each span, (batch, 2). It has at least one step of its video."""
        shifts = np.diff(spans) * rng.normal(0, BOUNDARY_SIGMA, spans.shape)
        crops = np.sort(spans + shifts).round().astype(np.int64)
        video_steps = self.data.lengths[videos]
        first_steps = crops[:, 0].clip(0, video_steps - 1)
        stop_steps = crops[:, 1].clip(first_steps + 1, video_steps)
        return first_steps, stop_steps
