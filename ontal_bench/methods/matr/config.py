"""MATR's settings. The presets in `methods/matr/` hold the values; the paper's symbols are in comments."""

from typing import Literal

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveInt

from ontal_bench.methods.parts.nms import NmsSettings
from ontal_bench.methods.settings import EncoderDecoderSettings, Fraction, MethodConfig, Optimization, Settings


class MatrModel(EncoderDecoderSettings):
    segment_steps: PositiveInt  # Ls
    memory_segments: NonNegativeInt  # Lm
    memory_stride: PositiveInt  # 2: the paper's 50% sampling
    queries: PositiveInt  # N
    use_flag: bool
    split_queries: bool
    query_positions: bool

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
    class_weight: NonNegativeFloat = 1
    region_weight: NonNegativeFloat = 1
    offset_weight: NonNegativeFloat = 1
    diou_weight: NonNegativeFloat = 1
    flag_weight: NonNegativeFloat = 1


class MatrDecoding(NmsSettings):
    flag_threshold: Fraction = 0.5  # theta
    flush_steps: NonNegativeInt  # zero features that `finish` appends, so that a last action can end


class MatrConfig(MethodConfig):
    model: MatrModel
    loss: MatrLoss
    training: MatrTraining
    decoding: MatrDecoding
