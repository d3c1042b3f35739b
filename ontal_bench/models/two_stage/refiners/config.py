"""The settings that all three refiners have."""

from typing import Self

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveInt, model_validator

from ontal_bench.methods.settings import Fraction, MethodConfig, Settings, Share
from ontal_bench.models.two_stage.proposals.config import ProposalSettings


class RefinerSettings(Settings):
    streams: PositiveInt = 1  # equal parts of a feature, such as RGB and flow, that each get a network
    class_dropout: Share


class SamplingSettings(Settings):
    groups_per_section: PositiveInt  # a group is 1 foreground, 6 incomplete and 1 background proposal
    foreground_iou: Share  # a foreground proposal exceeds it
    incomplete_iou: Share  # an incomplete one stays below it
    min_background_share: Fraction  # of its section's length
    copies_per_instance: NonNegativeInt  # with jittered boundaries; they top up the proposals
    random_intervals: NonNegativeInt  # per section, likewise

    @model_validator(mode="after")
    def _pools_are_apart(self) -> Self:
        if self.incomplete_iou > self.foreground_iou:
            raise ValueError("incomplete_iou must not exceed foreground_iou")
        return self


class RefinerDecoding(Settings):
    candidates: PositiveInt  # per section: the best pairs of a proposal and a class
    score_threshold: NonNegativeFloat = 0  # scores can exceed 1
    nms_iou: Fraction
    proposal_power: NonNegativeFloat = 0  # a score is multiplied by the proposal's own score to this power


class RefinerConfig(MethodConfig):
    proposals: ProposalSettings
    model: RefinerSettings
    sampling: SamplingSettings
    decoding: RefinerDecoding
