"""The online suppression network (OSN): it learns when a class's score has peaked, as offline NMS would find."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional as F

from ontal_bench.methods.interface import Instance
from ontal_bench.methods.parts.layers import at_least_float32, two_layer_head
from ontal_bench.methods.parts.nms import NmsSettings, OnlineNms
from ontal_bench.methods.training_set import TrainingSet
from ontal_bench.progress import progress

LABELLED_STEPS = 3  # a survivor of offline NMS marks its own step and the next two
# Fixed, so that no decoding setting changes the weights. Times are in steps, with the union floored at one.
LABELLING_NMS = NmsSettings(score_threshold=0.1, nms_iou=0.3, min_union_s=1)

# From the next features of one video to their proposals, (steps, count, [label, start, end, score]).
Detector = Callable[[Tensor], NDArray[np.floating]]


class SuppressionNetwork(nn.Module):
    def __init__(self, table_steps: int) -> None:
        super().__init__()
        self.table_steps = table_steps
        self.layers = two_layer_head(table_steps, 2 * table_steps, 1)

    def forward(self, tables: Tensor) -> Tensor:
        """From recent scores, (batch, table_steps, classes), to logits, (batch, classes). Classes share the weights."""
        normalized = F.layer_norm(tables.mT, [self.table_steps])  # each class over time
        return at_least_float32(self.layers(normalized)[..., 0])


def score_rows(survivors: Sequence[Iterable[Instance]], num_classes: int) -> NDArray[np.float64]:
    """The OSN's input, (steps, classes), from what survived each step's NMS.

    Survivors come best first, so a class with several keeps its lowest score, as in the released code.
    """
    rows = np.zeros((len(survivors), num_classes))
    for row, instances in zip(rows, survivors, strict=True):
        for instance in instances:
            row[instance.label] = instance.score
    return rows


def label_rows(survivors: Sequence[Iterable[Instance]], num_classes: int, nms: OnlineNms) -> NDArray[np.float64]:
    """The OSN's target, (steps, classes): 1 just after a proposal that NMS over the whole video keeps."""
    step_of = {}
    for step, instances in enumerate(survivors):
        for instance in instances:
            step_of[instance] = step
    rows = np.zeros((len(survivors), num_classes))
    for instance in nms.suppress_video(step_of):
        first = step_of[instance]
        rows[first : first + LABELLED_STEPS, instance.label] = 1
    return rows


class SuppressionExamples(NamedTuple):
    """Both are (training steps + 1, classes), in the rows of `TrainingSet.rows`."""

    scores: NDArray[np.float32]
    labels: NDArray[np.float32]


@torch.no_grad()
def label_training_videos(
    new_detector: Callable[[], Detector], data: TrainingSet, num_classes: int
) -> SuppressionExamples:
    """Run the trained detector over the training videos, and label each step with offline NMS's choices."""
    scores = np.zeros((data.num_steps + 1, num_classes), np.float32)
    labels = np.zeros_like(scores)
    nms = OnlineNms(LABELLING_NMS, rate_hz=1)
    rng = data.new_generator()
    with progress("Labelling for the OSN", data.num_steps) as advance:
        for video, length in enumerate(data.lengths):
            detector = new_detector()
            survivors: list[list[Instance]] = []  # of each step
            for features in data.chunks(video, rng):
                for _, proposals in nms.above_threshold(detector(features), len(survivors)):
                    survivors.append(nms.suppress(proposals))
            rows = data.rows(video, np.arange(length))
            scores[rows] = score_rows(survivors, num_classes)
            labels[rows] = label_rows(survivors, num_classes, nms)
            advance(int(length))
    return SuppressionExamples(scores, labels)


class SuppressionObjective:
    """Binary cross-entropy between the OSN's answer to a table of scores and the labels of the table's last step."""

    def __init__(
        self, osn: SuppressionNetwork, examples: SuppressionExamples, data: TrainingSet, batch_size: int
    ) -> None:
        self.osn = osn
        self.examples = examples
        self.data = data
        self.batch_size = batch_size

    def __call__(self, update: int, rng: np.random.Generator) -> dict[str, Tensor]:
        videos, newest_steps = self.data.draw(self.batch_size, rng)
        table_steps = newest_steps[:, None] + np.arange(1 - self.osn.table_steps, 1)
        rows = self.data.rows(videos[:, None], table_steps)  # (batch, table_steps)
        tables = self.data.tensor(self.examples.scores[rows])
        labels = self.data.tensor(self.examples.labels[rows[:, -1]])
        return {"gate": F.binary_cross_entropy_with_logits(self.osn(tables), labels)}
