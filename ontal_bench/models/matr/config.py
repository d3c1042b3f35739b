"""MATR's settings. The presets in `methods/matr/` hold the values; the paper's symbols are in comments."""

from typing import Literal, Self

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveInt, model_validator

from ontal_bench.methods.parts.nms import NmsSettings
from ontal_bench.methods.settings import EncoderDecoderSettings, Fraction, MethodConfig, Optimization, Settings


class MatrModel(EncoderDecoderSettings):
    """The network's sizes, and the switches of the paper's ablations."""

    segment_steps: PositiveInt  # Ls
    memory_segments: NonNegativeInt  # Lm
    memory_stride: PositiveInt  # 2: the paper's 50% sampling
    queries: PositiveInt  # N
    use_flag: bool  # otherwise every segment is stored
    split_queries: bool  # N class queries and N boundary queries, or N that serve as both
    query_positions: bool  # E_pos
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
        """Every this-many-th step of a segment is stored. Compression reads them all, and thins its own outputs."""
        return self.memory_stride if self.compression == 1 else 1


class MatrTraining(Optimization):
    # A batch is consecutive steps of one video, as in the released code, or steps drawn from all videos.
    sampling: Literal["consecutive", "shuffled"]


class MatrLoss(Settings):
    """A step's targets are the instances that end from Td steps before it to Ta steps after it."""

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
