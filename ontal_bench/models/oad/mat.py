"""MAT: Wang et al., "Memory-and-Anticipation Transformer for Online Action Understanding", ICCV 2023.

The long memory is compressed group by group. The present and an anticipated future then refine each other.
Comments call the memory M, the three rounds of the present S0, S1 and S2, and the two of the future F0 and F1.
"""

from typing import Literal, Self

import numpy as np
import torch
from pydantic import PositiveInt, model_validator
from torch import Tensor, nn
from torch.nn import functional as F

from ontal_bench.methods.interface import Deferred, Task
from ontal_bench.methods.parts.attention import LayerShape, causal_bias
from ontal_bench.methods.parts.layers import AddPositions
from ontal_bench.methods.parts.linear import Linear
from ontal_bench.methods.parts.transformer import Decoder, Encoder
from ontal_bench.methods.parts.windows import SlidingWindows
from ontal_bench.methods.training_set import TrainingSet
from ontal_bench.models.oad.frame_model import FrameModel, FrameObjective, Graph, Scorer, softmax_scores
from ontal_bench.models.oad.long_short import InputHead, LongShortObjective, LongShortShape, initialize, step_loss

TOP_FRACTION = 0.75  # of its keys that each query attends to
PRESENT_WEIGHTS = (0.2, 0.2, 1)  # in the loss, of S0, S1 and S2
FUTURE_WEIGHTS = (0.1, 0.1)  # of F0 and F1
FIRST_FUTURE_OFFSET = 2  # the released future targets leave out the step after the newest


class MatShape(LongShortShape):
    kind: Literal["mat"]
    rgb_width: PositiveInt | None  # where a feature's flow part begins; None for a single stream
    groups: PositiveInt
    group_queries: PositiveInt
    layers: PositiveInt  # of the memory encoder, the work decoder and the future generator
    anticipation_steps: PositiveInt  # the present runs this far past the newest step
    generator_queries: PositiveInt
    future_steps: PositiveInt

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if self.long_samples % self.groups or self.anticipation_steps > self.future_steps:
            raise ValueError("groups must divide long_samples, and anticipation_steps be at most future_steps")
        return self


class Mat(FrameModel):
    causal: Tensor

    def __init__(self, shape: MatShape, task: Task) -> None:
        super().__init__(shape, task)
        present_steps = shape.work_steps + shape.anticipation_steps
        self.steps_per_sample = present_steps
        width = shape.width
        layer = LayerShape(width, shape.heads, shape.feedforward_width, shape.dropout, top_fraction=TOP_FRACTION)

        self.embed_long = InputHead(task.feature_width, width, shape.rgb_width)
        self.embed_work = InputHead(task.feature_width, width, shape.rgb_width)
        self.positions = AddPositions(present_steps, width, shape.dropout)
        self.group_queries = nn.Parameter(torch.randn(1, shape.group_queries, width))
        self.generator_queries = nn.Parameter(torch.randn(1, shape.generator_queries, width))
        self.future_queries = nn.Parameter(torch.randn(1, shape.future_steps, width))

        self.group_decoder = Decoder(layer, 1)
        self.memory_encoder = Encoder(layer, shape.layers)
        self.work_decoder = Decoder(layer, shape.layers)
        self.generator = Decoder(layer, shape.layers)
        self.first_fusion = Decoder(layer, 1)
        self.future_fusion = Decoder(layer, 1)
        self.second_fusion = Decoder(layer, 1)
        self.head = Linear(width, task.num_classes + 1)
        initialize(self, shape)
        self.register_buffer("causal", causal_bias(present_steps), persistent=False)

    def forward(self, long: Tensor, work: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        """The tokens of the present, [S0, S1, S2], and of the future, [F0, F1]. `head` classifies any of them.

        long: (batch, long_samples, width), from `embed_long`
        work: (batch, work_steps, width), from `embed_work`
        """
        memory = self._compress(long)

        # The first future queries double as the present's anticipation tokens.
        anticipation = self.future_queries[:, : self.shape.anticipation_steps].expand(len(work), -1, -1)
        tokens = self.positions(torch.cat([work, anticipation], dim=1))
        present_0 = self.work_decoder.read(tokens, memory, self.causal)

        future_0 = self.generator.read(self.generator_queries, torch.cat([memory, present_0], dim=1))
        present_1 = self._refine(self.first_fusion, memory, present_0, future_0)
        future_1 = self.future_fusion.read(self.future_queries, torch.cat([memory, present_1, future_0], dim=1))
        present_2 = self._refine(self.second_fusion, memory, present_1, future_1)
        return [present_0, present_1, present_2], [future_0, future_1]

    def _compress(self, long: Tensor) -> Tensor:
        """M, (batch, groups, width): one token for each group of consecutive samples."""
        batch, _, width = long.shape
        groups = long.reshape(batch * self.shape.groups, -1, width)
        summaries = self.group_decoder.read(self.group_queries, groups).mean(1)
        return self.memory_encoder(summaries.unflatten(0, (batch, -1)))

    def _refine(self, decoder: Decoder, memory: Tensor, present: Tensor, future: Tensor) -> Tensor:
        """Each token of the present reads the memory, the present up to itself, and the future."""
        bias = F.pad(self.causal, (memory.shape[1], future.shape[1]))
        return decoder.read(present, torch.cat([memory, present, future], dim=1), self.causal, bias)

    def score(self, long: Tensor, work: Tensor) -> Tensor:
        """Scores, (batch, classes + 2), of the newest step. Earlier ones have seen later steps, through the future."""
        presents, _ = self(long, work)
        newest = presents[-1][:, self.shape.work_steps - 1]
        return softmax_scores(self.head(newest))

    def objective(self, data: TrainingSet, batch_size: int) -> FrameObjective:
        return MatObjective(self, data, batch_size)

    def open_scorer(self, graphed: Graph) -> Scorer:
        return MatScorer(self, graphed)


class MatObjective(LongShortObjective):
    """Cross-entropy at every token of every round."""

    def forward(self, update: int, rng: np.random.Generator) -> Deferred:
        shape = self.model.shape
        videos, newest_steps = self.data.draw(self.batch_size, rng)
        features = self.data.read_augmented(videos, newest_steps[:, None] + shape.offsets, rng)

        present_offsets = np.arange(1 - shape.work_steps, 1 + shape.anticipation_steps)
        future_offsets = FIRST_FUTURE_OFFSET + np.arange(shape.future_steps)
        present_targets = self.targets(videos, newest_steps, present_offsets)
        future_targets = self.targets(videos, newest_steps, future_offsets)
        return Deferred(self.losses, [features, present_targets, future_targets])

    def losses(self, features: Tensor, present_targets: Tensor, future_targets: Tensor) -> dict[str, Tensor]:
        model = self.model
        long, work = features.tensor_split([model.shape.long_samples], dim=1)
        presents, futures = model(model.embed_long(long), model.embed_work(work))
        return {
            "present": self._weighted_loss(presents, PRESENT_WEIGHTS, present_targets),
            "future": self._weighted_loss(futures, FUTURE_WEIGHTS, future_targets),
        }

    def _weighted_loss(self, rounds: list[Tensor], weights: tuple[float, ...], targets: Tensor) -> Tensor:
        terms = []
        for tokens, weight in zip(rounds, weights, strict=True):
            terms.append(weight * step_loss(self.model.head(tokens), targets))
        return torch.stack(terms).sum()


class MatScorer:
    """Embeds each feature once, and gives every step its own pass through the rest of the network."""

    def __init__(self, model: Mat, graphed: Graph) -> None:
        self.model = model
        self.score = graphed(model.score)
        zero = model.zero_feature()
        history_steps = 1 - int(model.shape.long_offsets[0])
        self.history = SlidingWindows(history_steps, model.embed_long(zero))
        self.work = SlidingWindows(model.shape.work_steps, model.embed_work(zero))

    def __call__(self, features: Tensor) -> Tensor:
        shape = self.model.shape
        history = self.history(self.model.embed_long(features))
        long = history[:, : -shape.work_steps : shape.long_stride]
        work = self.work(self.model.embed_work(features))
        return self.score(long, work)
