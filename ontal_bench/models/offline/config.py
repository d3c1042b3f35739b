"""The settings that both methods have."""

from typing import Annotated

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from ontal_bench.methods.settings import Fraction, MethodConfig, Settings, Share


class PyramidSettings(Settings):
    width: PositiveInt
    feedforward_width: PositiveInt
    full_rate_blocks: PositiveInt
    levels: Annotated[int, Field(ge=1, le=12)]  # each after the first adds a block that halves the rate
    drop_path: Share
    initial_gain: PositiveFloat  # of the residual branches


class CropSettings(Settings):
    max_steps: PositiveInt
    min_share: Annotated[float, Field(gt=0, le=1)]  # a shorter video is cut to between this share and all of it
    min_instance_share: Annotated[float, Field(gt=0, le=1)]  # an instance with less inside the crop is dropped
    stretch: Fraction = 0  # crops are resampled in time by a factor of up to e^stretch
    noise_sigma: NonNegativeFloat = 0


class LossSettings(Settings):
    center_radius: Annotated[float, Field(gt=0, le=64)]  # in strides
    iou_power: NonNegativeFloat = 0  # a positive's class loss is weighted by its IoU to this power


class SoftNmsSettings(Settings):
    score_threshold: Fraction  # before and after the scores decay
    nms_sigma: PositiveFloat
    # Both caps hold for a whole video, however long it is. Without them nothing is cut.
    candidates_per_level: PositiveInt | None = None
    max_detections: PositiveInt | None = None


class PyramidConfig(MethodConfig):
    model: PyramidSettings
    crops: CropSettings
    loss: LossSettings
    decoding: SoftNmsSettings
