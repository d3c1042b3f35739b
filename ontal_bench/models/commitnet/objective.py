"""CommitNet's training, on all steps and spans of long clips at once."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from ontal_bench.methods.interface import Deferred
from ontal_bench.methods.parts.losses import distance_iou_loss, masked_mean, signed_iou, soft_cross_entropy
from ontal_bench.methods.parts.step_labels import StepLabels
from ontal_bench.methods.training_set import TrainingSet
from ontal_bench.models.commitnet.config import CommitConfig
from ontal_bench.models.commitnet.network import CommitNetwork

TARGETS_PER_STEP = 4
MAX_LENGTH_RATIO = 2  # a span learns the boundaries of instances whose length is within this factor of its own


def nearby_targets(instances: NDArray[np.float64], clip_steps: int, past: int, future: int) -> NDArray[np.float64]:
    """For each step, instances that end near it: (clips, steps, targets, [start, end, label]), label -1 for none.

    instances: (clips, any, 3) in clip steps, padded with NaN. Results are counted from their step.
    """
    targets, steps = np.zeros((len(instances), clip_steps, TARGETS_PER_STEP, 3)), np.arange(clip_steps)
    for found, own in zip(targets, instances, strict=True):
        own = own[own[:, 1] > 0]
        own = np.concatenate([own[own[:, 1].argsort()], np.full((TARGETS_PER_STEP, 3), np.inf)])
        first, stop = own[:, 1].searchsorted(steps - past), own[:, 1].searchsorted(steps + future)
        skipped = (stop - first - TARGETS_PER_STEP).clip(0) // 2  # of too many, those in the middle are kept
        rows = (first + skipped)[:, None] + np.arange(TARGETS_PER_STEP)
        relative = own[rows].clip(0) - steps[:, None, None] * [1, 1, 0]  # a clip is seen as a video of its own
        found[:] = np.where((rows < stop[:, None])[..., None], relative, [-1, 0, -1])
    return targets


class CommitObjective:
    def __init__(self, network: CommitNetwork, config: CommitConfig, data: TrainingSet) -> None:
        self.network, self.config, self.data = network, config, data
        lengths = np.concatenate([np.diff(video.instances[:, :2])[:, 0] for video in data.videos])
        network.fit_time_scales(lengths, float(np.median([video.rate_hz for video in data.videos])))
        self.tick, self.labels = int(network.tick_steps), StepLabels(data, network.task.num_classes)
        # Longer clips come in smaller batches, so that an update costs the same on any dataset.
        self.clip_steps = max(
            config.loss.clip_ticks, int(1.5 * min(np.quantile(lengths, 0.99), int(network.span_steps.max())))
        )
        self.clips = max(1, round(config.training.batch_size * config.loss.clip_ticks / self.clip_steps))
        self.state = network.empty_state(len(data.own_share(np.arange(self.clips))))

    def __call__(self, update: int, rng: np.random.Generator) -> Deferred:
        data, loss, tick = self.data, self.config.loss, self.tick
        videos, middles = data.draw(self.clips, rng)
        paces = np.exp(rng.uniform(-loss.stretch, loss.stretch, (len(videos), 1)))  # video steps per clip step
        # A clip may run into the zero features that follow its video, as a stream does when it finishes.
        latest = data.lengths[videos, None] + (loss.past_ticks * tick - self.clip_steps) * paces
        firsts = np.minimum(middles[:, None] - self.clip_steps * paces / 2, latest).clip(0).round()
        steps = (firsts + (np.arange(self.clip_steps) + 0.5) * paces).astype(np.int64)
        instances = data.instances[videos]
        instances[..., :2] = (instances[..., :2] - firsts[..., None]) / paces[..., None]
        targets = nearby_targets(instances, self.clip_steps, loss.past_ticks * tick, loss.future_ticks * tick)
        lagged = steps[:, (np.arange(self.clip_steps) - self.config.model.lag_ticks * tick).clip(0)]
        features = data.read_augmented(videos, steps, rng)
        return Deferred(self.losses, [features, data.tensor(targets), self.labels(videos, lagged)])

    def losses(self, features: Tensor, targets: Tensor, frame_labels: Tensor) -> dict[str, Tensor]:
        outputs, _ = self.network(features, self.state)
        loss, wait = self.config.loss, self.config.loss.wait_ticks * self.tick
        truth, labels = targets[..., :2], targets[:, :, None, :, 2].long()

        with torch.no_grad():
            # Each span learns the boundaries of the nearby instance whose length is most like its own.
            ratio = (truth.diff()[:, :, None, :, 0].clamp(min=1) / self.network.span_steps[:, None]).log().abs()
            ratio = ratio.masked_fill(labels < 0, torch.inf)
            misfit, chosen = ratio.min(-1)  # (clips, steps, spans)
            matched = (misfit < np.log(MAX_LENGTH_RATIO)) | (
                (ratio == ratio.amin(2, keepdim=True)) & (labels >= 0)
            ).any(-1)
            own_truth = truth.gather(2, chosen[..., None].expand(-1, -1, -1, 2))

            # A class's score is the share of the thresholds 0.3 to 0.7 that the predicted interval would pass.
            overlap = signed_iou(outputs.intervals[..., None, :], truth[:, :, None]) * (labels >= 0)
            worth = ((overlap - 0.25) * 2).clamp(0, 1) if loss.overlap_scores else (overlap > 0.3).float()
            scores = torch.zeros_like(outputs.score_logits).scatter_reduce(
                -1, labels.clamp(min=0).expand_as(worth), worth, "amax"
            )

            # How much each span's answer changes after a short wait: its interval, and its best score.
            best = outputs.score_logits.amax(-1).sigmoid()
            sooner, later = best[:, :-wait], best[:, wait:]
            moved = 1 - signed_iou(outputs.intervals[:, :-wait], outputs.intervals[:, wait:] + wait).clamp(min=0)
            change = moved + (later - sooner).abs() / torch.maximum(later, sooner).clamp(min=1e-6)

        score_loss = F.binary_cross_entropy_with_logits(outputs.score_logits, scores, reduction="none").sum(-1)
        end_error = (outputs.intervals - own_truth)[..., 1].abs() / (loss.past_ticks * self.tick)
        return {
            "score": score_loss.sum() / matched.sum().clamp(min=1),
            "boundary": loss.boundary_weight
            * masked_mean(distance_iou_loss(outputs.intervals, own_truth) + end_error, matched),
            "change": masked_mean((outputs.change[:, :-wait] - change).square(), sooner),
            "frame": loss.frame_weight * soft_cross_entropy(outputs.frame_logits, frame_labels).mean(),
        }
