"""G-TAD's settings. A node is one of the equal parts of a window; in the paper it is one step."""

from typing import Annotated, Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from ontal_bench.methods.settings import Fraction, MethodConfig, Optimization, Settings, Share


class GTadSettings(Settings):
    window_steps: Annotated[int, Field(ge=2, le=2**16)]
    nodes: Annotated[int, Field(ge=2, le=1024)]  # a window is averaged down to this many
    max_length_nodes: Annotated[int, Field(ge=1, le=256)]  # of an interval
    input_groups: PositiveInt
    width: PositiveInt
    branch_width: PositiveInt
    branch_groups: PositiveInt
    neighbours: PositiveInt  # semantic ones, among which the node itself counts
    bins: Annotated[int, Field(ge=1, le=64)]
    aligned_width: PositiveInt
    map_width: PositiveInt

    @model_validator(mode="after")
    def _sizes_agree(self) -> Self:
        if self.width % self.input_groups or self.branch_width % self.branch_groups:
            raise ValueError("width must be a multiple of input_groups, and branch_width of branch_groups")
        if max(2 * self.max_length_nodes, self.neighbours) > self.nodes:
            raise ValueError("nodes must be at least twice max_length_nodes, and at least neighbours")
        return self

    @property
    def steps_per_node(self) -> float:
        return self.window_steps / self.nodes


class GTadLoss(Settings):
    positive_iou: Share  # an interval above it is a positive of the map's classification
    classification_weight: PositiveFloat


class ClassifierSettings(Settings):
    scope: Literal["video", "proposal"]  # what gets classified: the whole video at once, or each proposal
    dropout: Share
    training: Optimization


class GTadDecoding(Settings):
    candidates: PositiveInt  # per window: the best intervals, which enter the soft-NMS
    score_threshold: Fraction = 0  # on an interval's score, before and after it decays
    nms_sigma: PositiveFloat
    max_proposals: PositiveInt | None = None  # per video
    classes_per_proposal: PositiveInt


class GTadConfig(MethodConfig):
    model: GTadSettings
    loss: GTadLoss
    classifier: ClassifierSettings
    decoding: GTadDecoding
