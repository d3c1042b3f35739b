"""The settings of the proposal stage."""

from typing import Annotated, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from ontal_bench.methods.settings import Optimization, Settings


class CurveSettings(Settings):
    """BSN's temporal evaluation."""

    width: PositiveInt
    dilations: Annotated[tuple[PositiveInt, ...], Field(min_length=1)]  # one convolution of kernel 3 for each
    logit_scale: PositiveFloat
    clip_steps: PositiveInt
    min_radius_steps: Annotated[float, Field(ge=0.5)]  # a step this near to a boundary is always positive
    folds: NonNegativeInt  # further networks, each of which leaves out some training videos to propose on them
    training: Optimization

    @model_validator(mode="after")
    def _folds_leave_videos(self) -> Self:
        if self.folds == 1:
            raise ValueError("folds must be 0, or at least 2: a single fold leaves no video to train on")
        return self


class RankerSettings(Settings):
    """BSN's proposal evaluation."""

    width: PositiveInt
    training: Optimization


class ProposalSettings(Settings):
    section_steps: Annotated[int, Field(ge=2, le=2**14)]  # a longer video is handled in sections of this length
    max_length_steps: PositiveInt
    pairs: Annotated[int, Field(ge=1, le=2**16)]  # per section: the pairs of boundaries that the ranker scores
    kept: Annotated[int, Field(ge=1, le=2**12)]  # per section: the best of them, which the refiner gets
    curves: CurveSettings
    ranker: RankerSettings
