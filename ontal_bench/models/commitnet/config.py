"""CommitNet's settings. Times are in ticks: a tick is one step, or several where actions span many steps."""

from typing import Annotated

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt

from ontal_bench.methods.parts.nms import NmsSettings
from ontal_bench.methods.settings import Fraction, MethodConfig, Optimization, Settings


class CommitModel(Settings):
    width: PositiveInt
    blocks: PositiveInt  # each doubles the dilation
    span_width: PositiveInt
    spans: PositiveInt  # candidate lengths, spread over those of the training instances
    lag_ticks: NonNegativeInt  # a span ends this long before the newest step
    dropout: Fraction
    pool_spans: bool = True


class CommitLoss(Settings):
    past_ticks: PositiveInt  # an instance is a target from this long after its end ...
    future_ticks: NonNegativeInt  # ... back to this long before it
    wait_ticks: PositiveInt  # spans are judged this often, and learn what the next judgement will change
    clip_ticks: PositiveInt
    stretch: NonNegativeFloat  # clips are resampled in time by a factor of up to e^stretch
    frame_weight: NonNegativeFloat
    boundary_weight: NonNegativeFloat
    overlap_scores: bool = True  # otherwise a score is the probability of a match, however good


class CommitDecoding(NmsSettings):
    tolerance: NonNegativeFloat  # commit once waiting is expected to change the answer by less than this
    min_delay_s: NonNegativeFloat = 0  # but emit nothing sooner than this after its predicted end
    max_wait_s: NonNegativeFloat  # commit at the latest this long after the predicted end
    max_wait_ticks: PositiveInt = 12  # caps that wait; keep it well below `loss.past_ticks`
    scene_power: NonNegativeFloat = 0.5  # scores are multiplied by this power of the scene classifier's answer
    outbid_factor: Annotated[float, Field(ge=1)]  # a proposal that scores this many times an emitted one is new


class CommitConfig(MethodConfig):
    model: CommitModel
    loss: CommitLoss
    scene_training: Optimization | None = None  # without it, there is no scene classifier
    decoding: CommitDecoding
