"""MATR's settings. The presets in `methods/matr/` hold the values; the paper's symbols are in comments."""

from typing import Literal, Self

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveInt, model_validator

from ontal_bench.methods.parts.nms import NmsSettings
from ontal_bench.methods.settings import Fraction, MethodConfig, Optimization, Settings


class MatrModel(Settings):
    modalities: PositiveInt  # equal parts of a feature that are projected separately
    width: PositiveInt  # D
    feedforward_width: PositiveInt
    encoder_layers: NonNegativeInt  # 0: no segment encoder
    encoder_heads: PositiveInt
    decoder_layers: PositiveInt
    decoder_heads: PositiveInt
    dropout: Fraction
    segment_steps: PositiveInt  # Ls
    memory_segments: NonNegativeInt  # Lm
    memory_stride: PositiveInt  # 2: the paper's 50% sampling
    queries: PositiveInt  # N
    use_flag: bool
    split_queries: bool
    query_positions: bool
    xavier: bool

    @model_validator(mode="after")
    def _width_divides(self) -> Self:
        if self.width % 4 or self.width % self.encoder_heads or self.width % self.decoder_heads:
            raise ValueError("width must be a multiple of 4, of encoder_heads and of decoder_heads")
        return self

    @property
    def regions(self) -> int:
        """The current segment, each memory segment, and everything before them."""
        return self.memory_segments + 2


class MatrTraining(Optimization):
    sampling: Literal["consecutive", "shuffled"]


class MatrLoss(Settings):
    detection_steps: PositiveInt  # Td
    anticipation_steps: NonNegativeInt  # Ta
    focal_alpha: NonNegativeFloat
    focal_gamma: NonNegativeFloat
    class_weight: NonNegativeFloat
    region_weight: NonNegativeFloat
    offset_weight: NonNegativeFloat
    diou_weight: NonNegativeFloat
    flag_weight: NonNegativeFloat


class MatrDecoding(NmsSettings):
    flag_threshold: Fraction  # theta
    flush_steps: NonNegativeInt  # zero features that `finish` appends, so that a last action can end


class MatrConfig(MethodConfig):
    model: MatrModel
    loss: MatrLoss
    training: MatrTraining
    decoding: MatrDecoding
