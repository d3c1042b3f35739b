"""The classifier of finished intervals. It says background for one that fits no instance well."""

from functools import partial

import numpy as np
import torch
from pydantic import PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from ontal_bench.methods.interface import Stage, Task
from ontal_bench.methods.parts.attention import LayerShape
from ontal_bench.methods.parts.layers import at_least_float32
from ontal_bench.methods.parts.losses import signed_iou, softmax_focal
from ontal_bench.methods.parts.transformer import Encoder
from ontal_bench.methods.settings import Optimization, TransformerSettings
from ontal_bench.methods.training_set import Indices, TrainingSet

BOUNDARY_SIGMA = 0.45  # in instance lengths: 0.15 of a region three times as long
MATCH_IOU = 0.5
FOCAL_GAMMA = 2
TanhGelu = partial(nn.GELU, approximate="tanh")


class ClassifierSettings(TransformerSettings):
    layers: PositiveInt
    input_steps: PositiveInt  # shorter intervals are padded, and longer ones resampled
    training: Optimization


class IntervalClassifier(nn.Module):
    def __init__(self, shape: ClassifierSettings, task: Task) -> None:
        super().__init__()
        self.shape, self.background, width = shape, task.num_classes, shape.width
        self.convolutions = nn.Sequential(
            nn.Conv1d(task.feature_width, width, 5, padding=2),
            TanhGelu(),
            nn.Conv1d(width, width, 5, padding=2),
            TanhGelu(),
        )
        self.encoder = Encoder(LayerShape(width, shape.heads, shape.feedforward_width, shape.dropout), shape.layers)
        self.encoder.norm = nn.Identity()
        self.head = nn.Sequential(nn.Linear(width, width), TanhGelu(), nn.Linear(width, task.num_classes + 1))

    def sample_steps(self, lengths: Indices) -> tuple[Indices, np.ndarray]:
        """The steps on both sides of each sample, (batch, 2 * input_steps), and the weights of the later ones."""
        count, lengths = self.shape.input_steps, lengths[:, None]
        positions = ((np.arange(count) + 0.5) * np.maximum(lengths / count, 1) - 0.5).clip(0, lengths - 1)
        sides = np.stack([np.floor(positions), np.ceil(positions)], axis=-1)
        return sides.reshape(len(lengths), -1).astype(np.int64), positions % 1

    def forward(self, sides: Tensor, later_weights: np.ndarray, lengths: Indices) -> Tensor:
        """`sides` holds the features at `sample_steps`. Returns logits with background last."""
        valid = torch.as_tensor(np.arange(self.shape.input_steps) < lengths[:, None], device=sides.device)[..., None]
        samples = sides[:, 0::2].lerp(sides[:, 1::2], sides.new_tensor(later_weights[..., None])) * valid
        tokens = F.normalize(self.convolutions(samples.mT).mT, dim=-1)
        tokens = self.encoder(tokens, bias=valid.to(tokens.dtype).log().mT[:, None])
        return at_least_float32(self.head((tokens * valid).sum(1) / valid.sum(1)))

    def classify(self, features: Tensor) -> Tensor:
        """The probabilities of one interval, given its features, (steps, width)."""
        steps, weights = self.sample_steps(lengths := np.array([len(features)]))
        return self(features[torch.as_tensor(steps, device=features.device)], weights, lengths)[0].softmax(-1)


def classifier_stage(classifier: IntervalClassifier, data: TrainingSet) -> Stage:
    """Trains on instances with jittered boundaries. A class is drawn in proportion to the root of its frequency."""
    all_videos, slots = np.nonzero(~np.isnan(data.instances[..., 0]))
    instances, optimization = data.instances[all_videos, slots], classifier.shape.training
    all_labels = instances[:, 2].astype(np.int64)
    chances = np.bincount(all_labels)[all_labels] ** -0.5

    def losses(update: int, rng: np.random.Generator) -> dict[str, Tensor]:
        chosen = rng.choice(len(instances), optimization.batch_size, p=chances / chances.sum())
        videos, true = all_videos[chosen], instances[chosen, :2]
        crops = np.sort(true + np.diff(true) * rng.normal(0, BOUNDARY_SIGMA, true.shape)).round().astype(np.int64)
        first = crops[:, 0].clip(0, data.lengths[videos] - 1)
        lengths = crops[:, 1].clip(first + 1, data.lengths[videos]) - first
        overlap = signed_iou(torch.tensor(np.column_stack([first, first + lengths])), torch.tensor(true)).numpy()
        labels = data.tensor(np.where(overlap > MATCH_IOU, all_labels[chosen], classifier.background))
        steps, weights = classifier.sample_steps(lengths)
        logits = classifier(data.read_augmented(videos, first[:, None] + steps, rng), weights, lengths)
        return {"class": softmax_focal(logits, labels, alpha=1, gamma=FOCAL_GAMMA).mean()}

    return Stage("classifier", classifier, optimization, len(instances), losses)
