"""OAT's settings. The presets in `methods/oat-osn/` hold the values."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt, model_validator

from ontal_bench.methods.parts.nms import NmsSettings
from ontal_bench.methods.settings import EncoderDecoderSettings, Fraction, MethodConfig, Optimization, Settings


class OatModel(EncoderDecoderSettings):
    window_steps: PositiveInt
    anchor_steps: Annotated[tuple[PositiveInt, ...], Field(min_length=1)]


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
    osn_training: Optimization | None = None
    decoding: OatDecoding

    @model_validator(mode="after")
    def _osn_is_trained(self) -> Self:
        if self.decoding.rule == "osn" and self.osn_training is None:
            raise ValueError("decoding.rule osn needs a trained suppression network: use the method oat-osn")
        return self
