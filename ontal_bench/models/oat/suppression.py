"""The online suppression network (OSN): it learns when a class's score has peaked, as offline NMS would find."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional as F

from ontal_bench.methods.interface import Instance, Stage
from ontal_bench.methods.parts.layers import at_least_float32, two_layer_head
from ontal_bench.methods.parts.nms import NmsSettings, OnlineNms
from ontal_bench.methods.training_set import TrainingSet
from ontal_bench.models.oat.config import OatConfig
from ontal_bench.progress import progress

LABELLED_STEPS = 3  # a survivor of offline NMS marks its own step and the next two
# Fixed, so that no decoding setting changes the weights. Times are in steps, with the union floored at one.
LABELLING_NMS = NmsSettings(score_threshold=0.1, nms_iou=0.3, min_union_s=1)


class SuppressionNetwork(nn.Module):
    def __init__(self, table_steps: int) -> None:
        super().__init__()
        self.table_steps = table_steps
        self.layers = two_layer_head(table_steps, 2 * table_steps, 1)

    def forward(self, tables: Tensor) -> Tensor:
        """Recent scores, (batch, table_steps, classes), to a logit per class. Classes share the weights."""
        return at_least_float32(self.layers(F.layer_norm(tables.mT, [self.table_steps]))[..., 0])


def score_rows(survivors: Sequence[Iterable[Instance]], num_classes: int) -> NDArray[np.float64]:
    """(steps, classes). Survivors come best first, so a class with several keeps its lowest, as released."""
    rows = np.zeros((len(survivors), num_classes))
    for row, instances in zip(rows, survivors, strict=True):
        for instance in instances:
            row[instance.label] = instance.score
    return rows


def suppression_stage(
    osn: SuppressionNetwork,
    new_proposer: Callable[[], Callable[[Tensor], NDArray[np.floating]]],
    config: OatConfig,
    data: TrainingSet,
    num_classes: int,
) -> Stage:
    """Runs the trained detector over the training videos, and labels each step with offline NMS's choices."""
    scores, labels = np.zeros((2, data.num_steps + 1, num_classes), np.float32)
    nms, rng = OnlineNms(LABELLING_NMS, rate_hz=1), data.new_generator()
    with torch.no_grad(), progress("Labelling for the OSN", data.num_steps) as advance:
        for video, length in enumerate(data.lengths):
            survivors: list[list[Instance]] = []
            for proposals in map(new_proposer(), data.chunks(video, rng)):
                survivors += [nms.suppress(found) for _, found in nms.above_threshold(proposals, len(survivors))]
            scores[data.rows(video, np.arange(length))] = score_rows(survivors, num_classes)
            made_at = {instance: step for step, instances in enumerate(survivors) for instance in instances}
            for instance in nms.suppress_video(made_at):
                steps = np.arange(made_at[instance], min(made_at[instance] + LABELLED_STEPS, length))
                labels[data.rows(video, steps), instance.label] = 1
            advance(int(length))

    optimization = config.osn_training

    def losses(update: int, rng: np.random.Generator) -> dict[str, Tensor]:
        videos, steps = data.draw(optimization.batch_size, rng)
        rows = data.rows(videos[:, None], steps[:, None] + np.arange(1 - osn.table_steps, 1))
        logits = osn(data.tensor(scores[rows]))
        return {"gate": F.binary_cross_entropy_with_logits(logits, data.tensor(labels[rows[:, -1]]))}

    return Stage("osn", osn, optimization, data.num_steps, losses)
