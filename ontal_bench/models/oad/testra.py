"""TeSTra: Zhao and Krähenbühl, "Real-time Online Video Detection with Temporal Smoothing Transformers", ECCV 2022.

Fixed queries read the long memory through an exponentially decaying kernel. That read is a running mean,
so on a stream it costs the same however long the history is.
"""

import math
from typing import Annotated, Any, Literal

import numpy as np
import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from ontal_bench.methods.interface import Deferred, Task
from ontal_bench.methods.parts.attention import LayerShape, causal_bias
from ontal_bench.methods.parts.layers import AddPositions, at_least_float32
from ontal_bench.methods.parts.linear import Linear
from ontal_bench.methods.parts.losses import masked_mean, soft_cross_entropy
from ontal_bench.methods.parts.transformer import Decoder, xavier_initialize
from ontal_bench.methods.parts.windows import SlidingWindows
from ontal_bench.methods.training_set import TrainingSet
from ontal_bench.models.oad.frame_model import FrameModel, FrameObjective, Graph, Scorer, softmax_scores
from ontal_bench.models.oad.long_short import LongShortShape


class TestraShape(LongShortShape):
    kind: Literal["testra"]
    decay: Annotated[float, Field(gt=0, lt=1)]  # alpha of the Laplace kernel, per sample
    smoothing_queries: PositiveInt
    compression_queries: PositiveInt
    compression_layers: PositiveInt
    decoder_layers: PositiveInt


class Testra(FrameModel):
    work_bias: Tensor
    memory_bias: Tensor

    def __init__(self, shape: TestraShape, task: Task) -> None:
        super().__init__(shape, task)
        self.steps_per_sample, width = shape.work_steps, shape.width
        layer = LayerShape(width, shape.heads, shape.feedforward_width, shape.dropout, nn.ReLU)
        self.embed_long = nn.Sequential(Linear(task.feature_width, width), nn.ReLU())
        self.embed_work = nn.Sequential(Linear(task.feature_width, width), nn.ReLU())
        self.positions = AddPositions(shape.work_steps, width, shape.dropout)
        self.smoothing_queries = nn.Parameter(torch.randn(1, shape.smoothing_queries, width))
        self.smoothing = Decoder(layer, 1)
        self.compression_queries = nn.Parameter(torch.randn(1, shape.compression_queries, width))
        self.compression = Decoder(layer, shape.compression_layers)
        self.decoder = Decoder(layer, shape.decoder_layers)
        self.head = Linear(width, task.num_classes + 1)
        if shape.xavier:
            xavier_initialize(self)
        self.register_buffer("work_bias", causal_bias(shape.work_steps), persistent=False)
        self.register_buffer("memory_bias", causal_bias(shape.work_steps, shape.compression_queries), persistent=False)

    def forward(self, long: Tensor, work: Tensor, long_mask: Tensor) -> Tensor:
        """Logits at every work step, from embedded samples. `long_mask` is False for samples that never were."""
        kernel = math.log(self.shape.decay) * torch.arange(long.shape[1] - 1, -1, -1, device=long.device)
        bias = torch.where(long_mask, kernel.to(long.dtype), -torch.inf)[:, None, None]
        return self.classify(self.smoothing.read(self.smoothing_queries, long, memory_bias=bias), work)

    def classify(self, smoothed: Tensor, work: Tensor) -> Tensor:
        work = self.positions(work)
        memory = torch.cat([self.compression.read(self.compression_queries, smoothed), work], dim=1)
        return self.head(self.decoder.read(work, memory, self.work_bias, self.memory_bias))

    def score(self, means: Tensor, work: Tensor, queries: Tensor) -> Tensor:
        """The rest of the smoothing layer, given its attention's weighted means, and all that follows."""
        [layer] = self.smoothing
        read = layer.after_cross(queries, layer.cross_attention.output(means))
        return softmax_scores(self.classify(self.smoothing.norm(layer.transform(read)), work)[:, -1])

    def objective(self, data: TrainingSet, batch_size: int) -> FrameObjective:
        return TestraObjective(self, data, batch_size)

    def open_scorer(self, graphed: Graph) -> Scorer:
        return TestraScorer(self, graphed)


class TestraScorer:
    """Keeps a weighted mean and its log total weight per query, head and phase of the stride."""

    def __init__(self, model: Testra, graphed: Graph) -> None:
        self.model, self.score, shape = model, graphed(model.score), model.shape
        [layer] = model.smoothing
        self.attention: Any = layer.cross_attention
        self.queries = layer.mix(model.smoothing_queries, None, None, None)
        self.scaled_queries = self.attention.query(self.queries[0]).unflatten(-1, (shape.heads, -1))
        self.scaled_queries = self.scaled_queries * self.scaled_queries.shape[-1] ** -0.5
        self.work = SlidingWindows(shape.work_steps, model.embed_work(model.zero_feature()))
        self.delayed = SlidingWindows(shape.work_steps + shape.long_stride, model.embed_long(model.zero_feature()))
        self.means = at_least_float32(self.queries).new_zeros(shape.long_stride, *self.scaled_queries.shape)
        self.log_totals = torch.full_like(self.means[..., :1], -torch.inf)

    def __call__(self, features: Tensor) -> Tensor:
        model, stride, heads = self.model, self.model.shape.long_stride, (self.model.shape.heads, -1)
        samples = self.delayed(model.embed_long(features))[:, 0]  # each has just left the work memory
        keys, values = (linear(samples).unflatten(-1, heads) for linear in (self.attention.key, self.attention.value))
        logits = at_least_float32(torch.einsum("qhd,thd->tqh", self.scaled_queries, keys))[..., None]
        means = []
        for logit, value in zip(logits.split(stride), at_least_float32(values)[:, None].split(stride), strict=True):
            count = len(logit)  # phases are kept in the order of their next use
            log_total = torch.logaddexp(self.log_totals[:count] + math.log(model.shape.decay), logit)
            means.append(self.means[:count].lerp(value, (logit - log_total).exp()))
            self.means = torch.cat([self.means[count:], means[-1]])
            self.log_totals = torch.cat([self.log_totals[count:], log_total])
        return self.score(
            torch.cat(means).flatten(2).to(features.dtype), self.work(model.embed_work(features)), self.queries
        )


class TestraObjective(FrameObjective):
    def forward(self, update: int, rng: np.random.Generator) -> Deferred:
        data, shape = self.data, self.model.shape
        videos, newest = data.draw(self.batch_size, rng)
        steps, count = newest[:, None] + shape.offsets, shape.long_samples
        pushed = steps[:, :count] >= shape.offsets[count - 1]  # the samples that a stream has had by then
        masks = map(data.tensor, (pushed, steps[:, count:] >= 0))
        return Deferred(
            self.losses, [data.read_augmented(videos, steps, rng), self.labels(videos, steps[:, count:]), *masks]
        )

    def losses(self, features: Tensor, labels: Tensor, pushed: Tensor, inside: Tensor) -> dict[str, Tensor]:
        long, work = features.tensor_split([self.model.shape.long_samples], dim=1)
        logits = self.model(self.model.embed_long(long), self.model.embed_work(work), pushed)
        return {"class": masked_mean(soft_cross_entropy(logits, labels, normalize=False), inside)}
