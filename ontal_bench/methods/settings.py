"""The config sections that all methods have."""

from typing import Annotated, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

Fraction = Annotated[float, Field(ge=0, le=1)]
Share = Annotated[float, Field(ge=0, lt=1)]

MAX_REAL = 1e30  # it still fits into float32
MAX_COUNT = 10**9
LIMITS_BY_ENDING = {
    "layers": 128,
    "blocks": 24,
    "queries": 4096,
    "segments": 4096,
    "spans": 4096,
    "batch_size": 65_536,
    "width": 65_536,
    "horizon_steps": MAX_COUNT,
    "max_steps": MAX_COUNT,
    "steps": 65_536,
    "ticks": 65_536,
    "samples": 65_536,
}


class Settings(BaseModel):
    """An immutable config section in which a misspelt key is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @model_validator(mode="after")
    def _is_not_oversized(self) -> Self:
        """A slip such as a few more zeros gets a message, and neither hangs nor overflows."""
        if not type(self).__module__.startswith("ontal_bench."):
            return self  # we cannot know what another method's numbers mean
        for key, value in self:
            for number in value if isinstance(value, tuple) else [value]:
                if isinstance(number, int | float) and number > _limit(key, number):
                    raise ValueError(f"{key} is too large: it may be at most {_limit(key, number):,}")
        return self


def _limit(key: str, number: float) -> float:
    if isinstance(number, float):
        return MAX_REAL
    return next((limit for ending, limit in LIMITS_BY_ENDING.items() if key.endswith(ending)), MAX_COUNT)


class TransformerSettings(Settings):
    width: PositiveInt
    feedforward_width: PositiveInt
    heads: PositiveInt
    dropout: Fraction

    @model_validator(mode="after")
    def _width_divides(self) -> Self:
        if self.width % 2 or self.width % self.heads:
            raise ValueError("width must be a multiple of 2 and of heads")
        return self


class EncoderDecoderSettings(Settings):
    modalities: PositiveInt  # parts of a feature that are projected separately
    rgb_width: PositiveInt | None = None  # of the first of two parts, where they are not equal
    width: PositiveInt  # D
    feedforward_width: PositiveInt
    encoder_layers: NonNegativeInt
    encoder_heads: PositiveInt
    decoder_layers: PositiveInt
    decoder_heads: PositiveInt
    dropout: Fraction
    xavier: bool  # independent Xavier weights, where the released layers start as copies of one another

    @model_validator(mode="after")
    def _width_divides(self) -> Self:
        if self.width % 4 or self.width % self.encoder_heads or self.width % self.decoder_heads:
            raise ValueError("width must be a multiple of 4, of encoder_heads and of decoder_heads")
        return self


class DataSettings(Settings):
    """What happens to features before a method sees them. docs/presets.md explains the defaults."""

    pool_steps: PositiveInt = 1  # the harness pools this many steps into each one that the method sees
    pool_deviation: bool = False  # their standard deviation follows their mean
    standardize: bool = False  # per feature value, with the statistics of the training videos
    blend: Fraction = 0  # mix in another window at weight blend * u^2, u uniform
    blend_steps: PositiveInt = 6  # u is redrawn this often
    offset_sigma: NonNegativeFloat = 0  # one Gaussian offset per window
    min_augmented_width: PositiveInt = 16  # narrower features have no redundancy, and noise would erase them


class Optimization(Settings):
    """How one stage is trained. The schedules are defined in `training/schedule.py`."""

    updates: PositiveInt | None = None  # takes precedence over `epochs`
    epochs: PositiveInt | None = None
    batch_size: PositiveInt = 32
    optimizer: Literal["adam", "adamw", "muon"] = "adamw"  # Muon moves the matrices, and AdamW the rest
    learning_rate: PositiveFloat = 1e-3  # the peak
    weight_decay: NonNegativeFloat = 0
    decay_vectors: bool = True  # otherwise biases, norms and gains are spared from the weight decay
    clip_norm: PositiveFloat | None = None
    betas: tuple[Share, Share] = (0.9, 0.999)
    schedule: Literal["cosine", "damped-cosine", "steps", "warm-restarts"] = "cosine"
    schedule_stretch: Annotated[float, Field(ge=1)] = 1  # above 1, training stops before the cosine has fallen
    floor_learning_rate: NonNegativeFloat = 0
    warmup_fraction: Share = 0.1  # of the schedule, or of each cycle
    cycle_epochs: PositiveInt = 10
    cycle_decay: Fraction = 1
    average_decay: Share | None = None  # if set, the stage ends with this moving average of its weights

    @model_validator(mode="after")
    def _has_a_length(self) -> Self:
        if self.updates is None and self.epochs is None:
            raise ValueError("give `updates` or `epochs`")
        return self

    def updates_per_epoch(self, samples: int) -> int:
        return max(1, -(-samples // self.batch_size))


class MethodConfig(Settings):
    """A method narrows these sections. All but `decoding` decide the weights."""

    data: DataSettings = DataSettings()
    model: Settings = Settings()
    training: Optimization = Optimization(updates=1000)
    decoding: Settings = Settings()
