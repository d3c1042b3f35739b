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
from ontal_bench.methods.parts.transformer import Decoder
from ontal_bench.methods.parts.windows import SlidingWindows
from ontal_bench.methods.training_set import TrainingSet
from ontal_bench.models.oad.frame_model import FrameModel, FrameObjective, Graph, Scorer, softmax_scores
from ontal_bench.models.oad.long_short import LongShortObjective, LongShortShape, initialize, step_loss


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
        self.steps_per_sample = shape.work_steps
        width = shape.width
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
        initialize(self, shape)

        # A work step sees the compressed memory, and the work steps up to itself.
        self.register_buffer("work_bias", causal_bias(shape.work_steps), persistent=False)
        self.register_buffer("memory_bias", causal_bias(shape.work_steps, shape.compression_queries), persistent=False)

    def forward(self, long: Tensor, work: Tensor, long_mask: Tensor) -> Tensor:
        """Logits at every work step, (batch, work_steps, classes + 1).

        long: (batch, samples, width), from `embed_long`, oldest first
        work: (batch, work_steps, width), from `embed_work`
        long_mask: (batch, samples), False for samples that are not to be read
        """
        ages = torch.arange(long.shape[1] - 1, -1, -1, device=long.device)
        log_kernel = (math.log(self.shape.decay) * ages).to(long.dtype)
        bias = torch.where(long_mask, log_kernel, -torch.inf)
        smoothed = self.smoothing.read(self.smoothing_queries, long, memory_bias=bias[:, None, None])
        return self.classify(smoothed, work)

    def classify(self, smoothed: Tensor, work: Tensor) -> Tensor:
        """All that follows the smoothing, whose output is (batch, smoothing_queries, width)."""
        work = self.positions(work)
        compressed = self.compression.read(self.compression_queries, smoothed)
        memory = torch.cat([compressed, work], dim=1)
        return self.head(self.decoder.read(work, memory, self.work_bias, self.memory_bias))

    def score(self, means: Tensor, work: Tensor, queries: Tensor) -> Tensor:
        """Scores of the newest step, (batch, classes + 2), for a stream that does the smoothing attention itself.

        means: (batch, smoothing_queries, width), that attention's weighted means of its values
        queries: (1, smoothing_queries, width), the tokens that entered that attention
        """
        [layer] = self.smoothing
        read = layer.after_cross(queries, layer.cross_attention.output(means))
        smoothed = self.smoothing.norm(layer.transform(read))
        return softmax_scores(self.classify(smoothed, work)[:, -1])

    def objective(self, data: TrainingSet, batch_size: int) -> FrameObjective:
        return TestraObjective(self, data, batch_size)

    def open_scorer(self, graphed: Graph) -> Scorer:
        return TestraScorer(self, graphed)


class TestraObjective(LongShortObjective):
    """Cross-entropy at every step of the work memory."""

    def forward(self, update: int, rng: np.random.Generator) -> Deferred:
        data = self.data
        shape = self.model.shape
        videos, newest_steps = data.draw(self.batch_size, rng)
        features = data.read_augmented(videos, newest_steps[:, None] + shape.offsets, rng)
        targets = self.targets(videos, newest_steps, shape.work_offsets)

        # A stream takes in one sample at every step. Its first is the newest sample of step 0, a zero feature.
        long_steps = newest_steps[:, None] + shape.long_offsets
        long_mask = long_steps >= shape.long_offsets[-1]
        return Deferred(self.losses, [features, targets, data.tensor(long_mask)])

    def losses(self, features: Tensor, targets: Tensor, long_mask: Tensor) -> dict[str, Tensor]:
        model = self.model
        long, work = features.tensor_split([model.shape.long_samples], dim=1)
        logits = model(model.embed_long(long), model.embed_work(work), long_mask)
        return {"class": step_loss(logits, targets)}


class RunningAttention:
    """The smoothing attention as a recursion. A new sample with logit l and value v does

        total = decay * total + exp(l)
        mean = mean + exp(l) / total * (v - mean)

    for each query and head. The total is kept as a logarithm, so that it cannot overflow. A step reads only every
    `stride`-th sample, so there are that many states, one for each phase, kept in the order of their next use.
    """

    def __init__(self, queries: Tensor, stride: int, decay: float) -> None:
        """`queries`, (queries, heads, head width), are projected already."""
        head_width = queries.shape[-1]
        self.scaled_queries = queries * head_width**-0.5
        self.stride = stride
        self.log_decay = math.log(decay)
        self.means = at_least_float32(queries).new_zeros(stride, *queries.shape)
        self.log_totals = torch.full_like(self.means[..., :1], -torch.inf)

    def __call__(self, keys: Tensor, values: Tensor) -> Tensor:
        """The means, (steps, queries, heads, head width), after each sample. Inputs are (steps, heads, head width)."""
        logits = torch.einsum("qhd,thd->tqh", self.scaled_queries, keys)
        logit_rounds = at_least_float32(logits)[..., None].split(self.stride)
        value_rounds = at_least_float32(values)[:, None].split(self.stride)
        means = [self._advance(logit, value) for logit, value in zip(logit_rounds, value_rounds, strict=True)]
        return torch.cat(means)

    def _advance(self, logits: Tensor, values: Tensor) -> Tensor:
        """Take at most `stride` samples. Each belongs to another phase, so they can go in at once."""
        count = len(logits)
        log_totals = torch.logaddexp(self.log_totals[:count] + self.log_decay, logits)
        shares = (logits - log_totals).exp()
        means = self.means[:count].lerp(values, shares)
        self.means = torch.cat([self.means[count:], means])
        self.log_totals = torch.cat([self.log_totals[count:], log_totals])
        return means


class TestraScorer:
    """Keeps the work memory, and a running attention in place of the long memory."""

    def __init__(self, model: Testra, graphed: Graph) -> None:
        shape = model.shape
        self.model = model
        self.score = graphed(model.score)

        # The queries do not depend on the video, even after their self-attention.
        [layer] = model.smoothing
        self.attention: Any = layer.cross_attention
        self.queries = layer.mix(model.smoothing_queries)
        projected_queries = self._split_heads(self.attention.query(self.queries[0]))
        self.running_attention = RunningAttention(projected_queries, shape.long_stride, shape.decay)

        zero = model.zero_feature()
        self.work = SlidingWindows(shape.work_steps, model.embed_work(zero))
        # The oldest step of this window is the long memory's newest sample.
        self.delay = SlidingWindows(shape.work_steps + shape.long_stride, model.embed_long(zero))

    def __call__(self, features: Tensor) -> Tensor:
        samples = self.delay(self.model.embed_long(features))[:, 0]
        keys = self._split_heads(self.attention.key(samples))
        values = self._split_heads(self.attention.value(samples))
        means = self.running_attention(keys, values).flatten(2).to(features.dtype)
        work = self.work(self.model.embed_work(features))
        return self.score(means, work, self.queries)

    def _split_heads(self, tokens: Tensor) -> Tensor:
        return tokens.unflatten(-1, (self.model.shape.heads, -1))
