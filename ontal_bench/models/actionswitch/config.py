"""ActionSwitch's settings."""

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveInt

from ontal_bench.methods.settings import MethodConfig, Optimization, Settings, TransformerSettings


class SwitchShape(Settings):
    width: PositiveInt  # of each GRU
    layers: PositiveInt
    mixer_width: PositiveInt
    mixer_blocks: PositiveInt
    crop_steps: PositiveInt  # in training
    conservativeness: NonNegativeFloat  # the weight of that loss
    gap_steps: NonNegativeInt = 0  # the switch is labelled off for this long between back-to-back actions


class ClassifierSettings(TransformerSettings):
    layers: PositiveInt
    input_steps: PositiveInt  # shorter intervals are padded, and longer ones resampled
    # As released, the samples run from an interval's first step to its last. Otherwise each is an equal part's centre.
    sample_ends: bool = False
    training: Optimization


class SwitchDecoding(Settings):
    min_steps: PositiveInt = 1  # shorter runs are dropped
    horizon_steps: PositiveInt = 1024  # a longer instance is classified by its last steps


class ActionSwitchConfig(MethodConfig):
    model: SwitchShape
    classifier: ClassifierSettings
    decoding: SwitchDecoding = SwitchDecoding()
