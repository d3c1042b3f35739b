"""OAT's settings. The presets in `methods/oat-osn/` hold the values."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt

from ontal_bench.methods.parts.nms import NmsSettings
from ontal_bench.methods.settings import EncoderDecoderSettings, Fraction, MethodConfig, Optimization, Settings


class OatModel(EncoderDecoderSettings):
    window_steps: PositiveInt  # the newest features, which the encoder reads
    anchor_steps: Annotated[tuple[PositiveInt, ...], Field(min_length=1)]  # the length of each anchor


class OatLoss(Settings):
    class_weight: NonNegativeFloat = 1
    tail_steps: NonNegativeInt = 0  # also train on this many zero features after each video


class OatDecoding(NmsSettings):
    # naive: emit at once. osn: when the suppression network says so. online-nms: once the end has passed.
    rule: Literal["naive", "osn", "online-nms"]
    osn_threshold: Fraction = 0.1
    flush_steps: NonNegativeInt = 0  # zero features that `finish` appends


class OatConfig(MethodConfig):
    model: OatModel
    loss: OatLoss = OatLoss()
    osn_training: Optimization
    decoding: OatDecoding
