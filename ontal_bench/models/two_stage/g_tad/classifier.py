"""Gives G-TAD's proposals their classes. The released code reads them from another model's scores for the video."""

import numpy as np
from scipy.special import softmax
from torch import Tensor, nn

from ontal_bench.methods.interface import Task
from ontal_bench.methods.parts.losses import masked_mean, soft_cross_entropy
from ontal_bench.methods.parts.step_labels import StepLabels
from ontal_bench.methods.training_set import TrainingSet
from ontal_bench.models.two_stage.common import Array, to_array
from ontal_bench.models.two_stage.g_tad.config import ClassifierSettings

TOP_SHARE = 8  # a video's logit for a class is the mean over its best eighth of the steps
SAMPLED_STEPS = 64  # what training reads of a video, or of one stretch of it


class Classifier(nn.Module):
    """One linear layer on each step, whose logits are pooled over the video or over a proposal."""

    def __init__(self, task: Task, settings: ClassifierSettings) -> None:
        super().__init__()
        self.settings = settings
        self.num_classes = task.num_classes
        self.layers = nn.Sequential(nn.Dropout(settings.dropout), nn.Linear(task.feature_width, task.num_classes))

    def forward(self, features: Tensor) -> Tensor:
        return self.layers(features).float()

    def video_logits(self, features: Tensor) -> Tensor:
        """(..., steps, width) to (..., classes)."""
        count = max(1, features.shape[-2] // TOP_SHARE)
        return self(features).topk(count, dim=-2).values.mean(-2)

    def classify(self, features: Tensor, intervals: Array) -> Array:
        """Probabilities, (intervals, classes), in a whole video, (steps, width)."""
        if self.settings.scope == "video":
            return np.tile(softmax(to_array(self.video_logits(features))), (len(intervals), 1))
        sums = np.pad(to_array(self(features)).cumsum(0), [(1, 0), (0, 0)])  # of the logits before each position
        firsts = np.floor(intervals[:, 0]).astype(np.int64)
        stops = np.ceil(intervals[:, 1]).astype(np.int64)
        return softmax((sums[stops] - sums[firsts]) / (stops - firsts)[:, None], axis=1)


class VideoObjective:
    """Cross-entropy against the classes that occur in a video, on steps that are spread evenly over it."""

    def __init__(self, classifier: Classifier, data: TrainingSet) -> None:
        self.classifier = classifier
        self.data = data
        self.samples_per_epoch = len(data.videos)
        self.occurs = np.zeros((len(data.videos), classifier.num_classes))
        for row, video in zip(self.occurs, data.videos, strict=True):
            row[video.instances[:, 2].astype(np.int64)] = 1

    def __call__(self, update: int, rng: np.random.Generator) -> dict[str, Tensor]:
        data = self.data
        videos = data.own_share(rng.integers(len(data.videos), size=self.classifier.settings.training.batch_size))
        shares = (np.arange(SAMPLED_STEPS) + rng.random((len(videos), 1))) / SAMPLED_STEPS
        steps = (shares * data.lengths[videos, None]).astype(np.int64)
        logits = self.classifier.video_logits(data.read_augmented(videos, steps, rng))
        occurs = data.tensor(self.occurs[videos])
        return {"class": masked_mean(soft_cross_entropy(logits, occurs), occurs.any(1))}


class StepObjective:
    """Cross-entropy on the steps that lie inside instances."""

    def __init__(self, classifier: Classifier, data: TrainingSet) -> None:
        self.classifier = classifier
        self.data = data
        self.samples_per_epoch = data.num_steps // SAMPLED_STEPS
        self.labels = StepLabels(data, classifier.num_classes)

    def __call__(self, update: int, rng: np.random.Generator) -> dict[str, Tensor]:
        videos, steps = self.data.draw_clips(self.classifier.settings.training.batch_size, SAMPLED_STEPS, rng)
        logits = self.classifier(self.data.read_augmented(videos, steps, rng))
        labels = self.labels(videos, steps)[..., :-1]  # without background
        return {"class": masked_mean(soft_cross_entropy(logits, labels), labels.any(2))}
