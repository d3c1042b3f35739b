"""The config sections that all methods have."""

from typing import Annotated, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

Fraction = Annotated[float, Field(ge=0, le=1)]


class Settings(BaseModel):
    """An immutable config section in which a misspelt key is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class DataSettings(Settings):
    standardize: bool = False  # per feature value, with the statistics of the training videos
    blend: Fraction = 0  # mix in another window at weight blend * u^2, u uniform
    blend_steps: PositiveInt = 6  # u is redrawn this often
    offset_sigma: NonNegativeFloat = 0  # one Gaussian offset per window

    @property
    def augments(self) -> bool:
        return self.blend > 0 or self.offset_sigma > 0


class Optimization(Settings):
    """How one stage is trained. The schedules are defined in `training/schedule.py`."""

    updates: PositiveInt | None = None  # takes precedence over `epochs`
    epochs: PositiveInt | None = None
    batch_size: PositiveInt = 32
    optimizer: Literal["adam", "adamw"] = "adamw"
    learning_rate: PositiveFloat = 1e-3  # the peak
    weight_decay: NonNegativeFloat = 0
    clip_norm: PositiveFloat | None = None
    schedule: Literal["cosine", "warm-restarts"] = "cosine"
    floor_learning_rate: NonNegativeFloat = 0
    warmup_fraction: Annotated[float, Field(ge=0, lt=1)] = 0.1  # of the run, or of each cycle
    cycle_epochs: PositiveInt = 10
    cycle_decay: Fraction = 1

    @model_validator(mode="after")
    def _has_a_length(self) -> Self:
        if self.updates is None and self.epochs is None:
            raise ValueError("give `updates` or `epochs`")
        return self


class MethodConfig(Settings):
    """A method narrows these sections. All but `decoding` decide the weights."""

    data: DataSettings = DataSettings()
    model: Settings = Settings()
    training: Optimization = Optimization(updates=1000)
    decoding: Settings = Settings()
