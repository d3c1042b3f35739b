"""CommitNet's training, on all spans of long clips at once."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ontal_bench.methods.interface import Deferred
from ontal_bench.methods.parts.losses import distance_iou_loss, masked_mean, soft_cross_entropy
from ontal_bench.methods.parts.step_labels import StepLabels
from ontal_bench.methods.training_set import TrainingSet
from ontal_bench.models.commitnet.config import CommitConfig
from ontal_bench.models.commitnet.network import CommitNetwork, SpanOutputs
from ontal_bench.models.commitnet.targets import boundary_targets, change_targets, nearby_targets, score_targets

CLIP_STEPS_PER_LONG_INSTANCE_STEP = 1.5  # a clip must have room for a long instance and for what follows it


class CommitObjective:
    """The loss terms of one update. Building it fits the network's time scales to the training set."""

    def __init__(self, network: CommitNetwork, config: CommitConfig, data: TrainingSet) -> None:
        self.network = network
        self.config = config
        self.data = data
        self.labels = StepLabels(data, network.task.num_classes)

        instances = np.concatenate([video.instances for video in data.videos])
        instance_steps = instances[:, 1] - instances[:, 0]
        rate_hz = float(np.median([video.rate_hz for video in data.videos]))
        network.fit_time_scales(instance_steps, rate_hz)

        tick_steps = int(network.tick_steps)
        self.lag_steps = config.model.lag_ticks * tick_steps
        self.past_steps = config.loss.past_ticks * tick_steps
        self.future_steps = config.loss.future_ticks * tick_steps
        self.wait_steps = config.loss.wait_ticks * tick_steps

        long_instance_steps = min(np.quantile(instance_steps, 0.99), int(network.span_steps.max()))
        self.clip_steps = max(config.loss.clip_ticks, int(CLIP_STEPS_PER_LONG_INSTANCE_STEP * long_instance_steps))
        # Longer clips come in smaller batches, so that an update costs the same on any dataset.
        self.clips = max(1, round(config.training.batch_size * config.loss.clip_ticks / self.clip_steps))
        own_clips = len(data.own_share(np.arange(self.clips)))
        self.empty_state = network.empty_state(own_clips)

    def __call__(self, update: int, rng: np.random.Generator) -> Deferred:
        data = self.data
        stretch = self.config.loss.stretch
        videos, middles = data.draw(self.clips, rng)
        paces = np.exp(rng.uniform(-stretch, stretch, (len(videos), 1)))  # video steps per clip step

        # A clip may run into the zero features that follow its video, as a stream does when it finishes.
        latest_firsts = data.lengths[videos, None] + (self.past_steps - self.clip_steps) * paces
        centered_firsts = middles[:, None] - self.clip_steps * paces / 2
        firsts = np.minimum(centered_firsts, latest_firsts).clip(min=0).round()  # (clips, 1)
        clip_steps = np.arange(self.clip_steps)
        video_steps = (firsts + (clip_steps + 0.5) * paces).astype(np.int64)  # (clips, clip_steps)
        features = data.read_augmented(videos, video_steps, rng)

        instances = data.instances[videos]
        instances[..., :2] = (instances[..., :2] - firsts[..., None]) / paces[..., None]  # in clip steps
        nearby = nearby_targets(instances, clip_steps[:: self.wait_steps], self.past_steps, self.future_steps)
        lagged_steps = video_steps[:, (clip_steps - self.lag_steps).clip(min=0)]
        return Deferred(self.losses, [features, data.tensor(nearby), self.labels(videos, lagged_steps)])

    def losses(self, features: Tensor, nearby: Tensor, frame_labels: Tensor) -> dict[str, Tensor]:
        """features: (clips, steps, width). Each clip starts from the empty state, as a video does."""
        outputs, _ = self.network(features, self.empty_state, judge_every=self.wait_steps)
        return self.terms(outputs, nearby, frame_labels)

    def terms(self, outputs: SpanOutputs, nearby: Tensor, frame_labels: Tensor) -> dict[str, Tensor]:
        """`nearby` holds the `nearby_targets`, and `frame_labels` is multi-hot, (clips, steps, classes + 1)."""
        settings = self.config.loss
        with torch.no_grad():
            true_intervals, is_matched = boundary_targets(nearby, self.network.span_steps)
            true_scores = score_targets(outputs, nearby, settings.overlap_scores)
            true_change, change_weights = change_targets(outputs, self.wait_steps)

        score_errors = F.binary_cross_entropy_with_logits(outputs.score_logits, true_scores, reduction="none").sum(-1)
        # IoU hardly feels the end of a long instance, but the moment to commit depends on it.
        end_errors = (outputs.intervals - true_intervals)[..., 1].abs() / self.past_steps
        boundary_errors = distance_iou_loss(outputs.intervals, true_intervals) + end_errors
        change_errors = (outputs.change[:, :-1] - true_change).square()
        frame_errors = soft_cross_entropy(outputs.frame_logits, frame_labels)
        return {
            "score": score_errors.sum() / is_matched.sum().clamp(min=1),
            "boundary": settings.boundary_weight * masked_mean(boundary_errors, is_matched),
            "change": masked_mean(change_errors, change_weights),
            "frame": settings.frame_weight * frame_errors.mean(),
        }
