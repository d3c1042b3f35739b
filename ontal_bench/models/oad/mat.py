"""MAT: Wang et al., "Memory-and-Anticipation Transformer for Online Action Understanding", ICCV 2023.

The long memory is compressed group by group. The present and an anticipated future then refine each other.
"""

from typing import Literal, Self

import numpy as np
import torch
from pydantic import PositiveInt, model_validator
from torch import Tensor, nn

from ontal_bench.errors import UserError
from ontal_bench.methods.interface import Deferred, Task
from ontal_bench.methods.parts.attention import LayerShape, causal_bias
from ontal_bench.methods.parts.layers import AddPositions
from ontal_bench.methods.parts.linear import Linear
from ontal_bench.methods.parts.losses import masked_mean, soft_cross_entropy
from ontal_bench.methods.parts.transformer import Decoder, Encoder, xavier_initialize
from ontal_bench.methods.parts.windows import SlidingWindows
from ontal_bench.methods.training_set import TrainingSet
from ontal_bench.models.oad.frame_model import FrameModel, FrameObjective, Graph, Scorer, softmax_scores
from ontal_bench.models.oad.long_short import LongShortShape

TOP_FRACTION = 0.75
PRESENT_WEIGHTS, FUTURE_WEIGHTS = (0.2, 0.2, 1), (0.1, 0.1)  # of S0, S1, S2 and of F0, F1


class MatShape(LongShortShape):
    kind: Literal["mat"]
    rgb_width: PositiveInt | None  # where a feature's flow part begins; None for a single stream
    groups: PositiveInt
    group_queries: PositiveInt
    layers: PositiveInt  # of the memory encoder, the work decoder and the future generator
    anticipation_steps: PositiveInt
    generator_queries: PositiveInt
    future_steps: PositiveInt

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if self.long_samples % self.groups or self.anticipation_steps > self.future_steps:
            raise ValueError("groups must divide long_samples, and anticipation_steps be at most future_steps")
        return self


class InputHead(nn.Module):
    def __init__(self, feature_width: int, shape: MatShape) -> None:
        super().__init__()
        if shape.rgb_width and shape.rgb_width >= feature_width:
            raise UserError(f"Features of width {feature_width} have no flow part. Use --set model.rgb_width=null.")
        self.widths = [shape.rgb_width, feature_width - shape.rgb_width] if shape.rgb_width else [feature_width]
        *streams, self.fuse = (
            nn.Sequential(Linear(inputs, shape.width), nn.LayerNorm(shape.width), nn.ReLU())
            for inputs in (*self.widths, len(self.widths) * shape.width)
        )
        self.streams = nn.ModuleList(streams)

    def forward(self, features: Tensor) -> Tensor:
        parts = zip(self.streams, features.split(self.widths, dim=-1), strict=True)
        return self.fuse(torch.cat([stream(part) for stream, part in parts], dim=-1))


class Mat(FrameModel):
    causal: Tensor

    def __init__(self, shape: MatShape, task: Task) -> None:
        super().__init__(shape, task)
        present, width = shape.work_steps + shape.anticipation_steps, shape.width
        self.steps_per_sample = present
        layer = LayerShape(width, shape.heads, shape.feedforward_width, shape.dropout, top_fraction=TOP_FRACTION)
        self.embed_long, self.embed_work = InputHead(task.feature_width, shape), InputHead(task.feature_width, shape)
        self.positions = AddPositions(present, width, shape.dropout)
        self.group_queries = nn.Parameter(torch.randn(1, shape.group_queries, width))
        self.generator_queries = nn.Parameter(torch.randn(1, shape.generator_queries, width))
        self.future_queries = nn.Parameter(torch.randn(1, shape.future_steps, width))  # Q_F
        self.group_decoder, self.memory_encoder = Decoder(layer, 1), Encoder(layer, shape.layers)
        self.work_decoder, self.generator = Decoder(layer, shape.layers), Decoder(layer, shape.layers)
        self.first_fusion, self.future_fusion, self.second_fusion = (Decoder(layer, 1) for _ in range(3))
        self.head = Linear(width, task.num_classes + 1)
        if shape.xavier:
            xavier_initialize(self)
        self.register_buffer("causal", causal_bias(present), persistent=False)

    def forward(self, long: Tensor, work: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        """Embedded samples to the tokens [S0, S1, S2] of the present and [F0, F1] of the future."""
        shape, batch = self.shape, len(work)
        groups = self.group_decoder.read(self.group_queries, long.reshape(batch * shape.groups, -1, shape.width))
        memory = self.memory_encoder(groups.mean(1).unflatten(0, (batch, -1)))
        anticipation = self.future_queries[:, : shape.anticipation_steps].expand(batch, -1, -1)
        s0 = self.work_decoder.read(self.positions(torch.cat([work, anticipation], dim=1)), memory, self.causal)

        def fuse(decoder: Decoder, present: Tensor, future: Tensor) -> Tensor:
            bias = nn.functional.pad(self.causal, (shape.groups, future.shape[1]))
            return decoder.read(present, torch.cat([memory, present, future], dim=1), self.causal, bias)

        f0 = self.generator.read(self.generator_queries, torch.cat([memory, s0], dim=1))
        s1 = fuse(self.first_fusion, s0, f0)
        f1 = self.future_fusion.read(self.future_queries, torch.cat([memory, s1, f0], dim=1))
        return [s0, s1, fuse(self.second_fusion, s1, f1)], [f0, f1]

    def score(self, long: Tensor, work: Tensor) -> Tensor:
        """Only the newest step: through the future tokens, earlier ones have seen steps after their own."""
        return softmax_scores(self.head(self(long, work)[0][-1][:, self.shape.work_steps - 1]))

    def objective(self, data: TrainingSet, batch_size: int) -> FrameObjective:
        return MatObjective(self, data, batch_size)

    def open_scorer(self, graphed: Graph) -> Scorer:
        return MatScorer(self, graphed)


class MatScorer:
    def __init__(self, model: Mat, graphed: Graph) -> None:
        self.model, self.score = model, graphed(model.score)
        self.long = SlidingWindows(1 - int(model.shape.offsets[0]), model.embed_long(model.zero_feature()))
        self.work = SlidingWindows(model.shape.work_steps, model.embed_work(model.zero_feature()))

    def __call__(self, features: Tensor) -> Tensor:
        model, shape = self.model, self.model.shape
        long = self.long(model.embed_long(features))[:, : -shape.work_steps : shape.long_stride]
        return self.score(long, self.work(model.embed_work(features)))


class MatObjective(FrameObjective):
    def forward(self, update: int, rng: np.random.Generator) -> Deferred:
        data, shape = self.data, self.model.shape
        videos, newest = data.draw(self.batch_size, rng)
        inputs = [data.read_augmented(videos, newest[:, None] + shape.offsets, rng)]
        for offsets in (
            np.arange(1 - shape.work_steps, 1 + shape.anticipation_steps),
            2 + np.arange(shape.future_steps),
        ):
            steps = np.minimum(newest[:, None] + offsets, data.lengths[videos, None] - 1)  # the last label repeats
            inputs.append(self.labels(videos, steps) * data.tensor(steps >= 0)[..., None])
        return Deferred(self.losses, inputs)

    def losses(self, features: Tensor, present_labels: Tensor, future_labels: Tensor) -> dict[str, Tensor]:
        long, work = features.tensor_split([self.model.shape.long_samples], dim=1)
        presents, futures = self.model(self.model.embed_long(long), self.model.embed_work(work))
        return {
            "present": self._loss(presents, PRESENT_WEIGHTS, present_labels),
            "future": self._loss(futures, FUTURE_WEIGHTS, future_labels),
        }

    def _loss(self, rounds: list[Tensor], weights: tuple[float, ...], labels: Tensor) -> Tensor:
        terms = []
        for weight, logits in zip(weights, map(self.model.head, rounds), strict=True):
            logits = nn.functional.interpolate(logits.mT, labels.shape[1]).mT  # stretches F0
            terms.append(weight * masked_mean(soft_cross_entropy(logits, labels, normalize=False), labels.amax(-1)))
        return torch.stack(terms).sum()
