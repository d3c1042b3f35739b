"""MATR's settings. The presets in `methods/matr/` hold the values; the paper's symbols are in comments."""

from typing import Literal, Self

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveInt, model_validator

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
    # The remaining ablations; methods/matr/README.md defines them.
    single_decoder: bool = False
    start_regions: bool = True
    end_regions: bool = False
    compression: PositiveInt = 1
    memory_module: Literal["mat", "e2e-load"] | None = None

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        if self.memory_module and (self.use_flag or self.encoder_layers or not self.memory_segments):
            raise ValueError("memory_module needs use_flag false, encoder_layers 0 and some memory_segments")
        if self.compression > self.segment_steps:
            raise ValueError("compression must be at most segment_steps")
        return self

    @property
    def regions(self) -> int:
        """The current segment, each memory segment, and everything before them."""
        return self.memory_segments + 2 if self.start_regions else 1

    @property
    def stored_stride(self) -> int:
        """Compression reads every step of a segment, and sampling then thins its outputs."""
        return self.memory_stride if self.compression == 1 else 1

    @property
    def keys_are_single_steps(self) -> bool:
        """Whether each key of the start decoder depends on one step alone, and so can be computed once."""
        return not self.single_decoder and self.compression == 1 and self.memory_module is None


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
