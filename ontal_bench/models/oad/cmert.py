"""CMeRT: Pang, Sener and Yao, "Context-Enhanced Memory-Refined Transformer for Online Action Detection", CVPR 2025.

It mends two ways in which training on a whole work window differs from testing on its newest step. A few context steps
go before the window, so that its oldest steps have a recent past too. And the future that refines the present is made
from the long memory alone, so that no step sees a later one through it.

Comments call the memory M, the present S0 before it is refined and S1 after, and the future F.
"""

from typing import Literal, NamedTuple

import numpy as np
import torch
from pydantic import NonNegativeInt, PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from ontal_bench.methods.interface import Deferred, Task
from ontal_bench.methods.parts.attention import Context, LayerShape, causal_bias
from ontal_bench.methods.parts.layers import sinusoids
from ontal_bench.methods.parts.linear import Linear
from ontal_bench.methods.parts.transformer import Decoder
from ontal_bench.methods.parts.windows import SlidingWindows
from ontal_bench.methods.training_set import Indices, TrainingSet
from ontal_bench.models.oad.frame_model import FrameModel, FrameObjective, Graph, Scorer, softmax_scores
from ontal_bench.models.oad.long_short import InputHead, LongShortObjective, LongShortShape, initialize, step_loss

# The weights in the loss, as in the released settings and log.
INITIAL_WEIGHT = 0.1
REFINED_WEIGHT = 1
FUTURE_WEIGHT = 0.5


class CmertShape(LongShortShape):
    kind: Literal["cmert"]
    rgb_width: PositiveInt | None  # where a feature's flow part begins; None for a single stream
    context_steps: NonNegativeInt  # read before the work memory, and given no loss
    summary_queries: PositiveInt  # these read the long memory
    compression_queries: PositiveInt  # and these read them
    layers: PositiveInt  # of the compression, the work decoder and the future generator
    anticipation_steps: NonNegativeInt  # in training, the present runs this far past the newest step
    generator_queries: PositiveInt
    future_steps: PositiveInt  # counted from the work memory's first step

    @property
    def recent_steps(self) -> int:
        """The context and the work memory together."""
        return self.context_steps + self.work_steps

    @property
    def offsets(self) -> Indices:
        return np.concatenate([self.long_offsets, np.arange(1 - self.recent_steps, 1)])


class CmertLogits(NamedTuple):
    initial: Tensor  # S0, (batch, work_steps + anticipation_steps, classes + 1)
    refined: Tensor  # S1, of the same shape
    future: Tensor  # F, (batch, generator_queries, classes + 1)


class Cmert(FrameModel):
    position_codes: Tensor
    causal: Tensor
    long_offsets: Tensor

    def __init__(self, shape: CmertShape, task: Task) -> None:
        super().__init__(shape, task)
        self.steps_per_sample = shape.work_steps
        width = shape.width
        layer = LayerShape(width, shape.heads, shape.feedforward_width, shape.dropout, nn.ReLU)

        self.embed_long = InputHead(task.feature_width, width, shape.rgb_width)
        self.embed_work = InputHead(task.feature_width, width, shape.rgb_width)
        self.summary_queries = nn.Parameter(torch.randn(1, shape.summary_queries, width))
        self.summary = Decoder(layer, 1)
        self.compression_queries = nn.Parameter(torch.randn(1, shape.compression_queries, width))
        self.compression = Decoder(layer, shape.layers)
        self.anticipation_queries = nn.Parameter(torch.randn(1, shape.anticipation_steps, width))
        self.dropout = nn.Dropout(shape.dropout)
        self.work_decoder = Decoder(layer, shape.layers)
        self.generator_queries = nn.Parameter(torch.randn(1, shape.generator_queries, width))
        self.generator = Decoder(layer, shape.layers)
        self.refinement = Decoder(layer, 1)
        self.head = Linear(width, task.num_classes + 1)
        initialize(self, shape)

        # As released, the anticipation tokens are numbered as if there were no context, so some positions occur twice.
        num_tokens = shape.recent_steps + shape.anticipation_steps
        codes = sinusoids(num_tokens, width)
        anticipation_codes = codes[shape.work_steps : shape.work_steps + shape.anticipation_steps]
        position_codes = torch.cat([codes[: shape.recent_steps], anticipation_codes])
        self.register_buffer("position_codes", position_codes, persistent=False)

        causal = causal_bias(num_tokens)
        causal[shape.recent_steps :, shape.recent_steps :] = 0  # the anticipation tokens all see each other
        self.register_buffer("causal", causal, persistent=False)
        self.register_buffer("long_offsets", torch.tensor(shape.long_offsets), persistent=False)

    def forward(self, long: Tensor, recent: Tensor, newest_steps: Tensor) -> CmertLogits:
        """The logits that training needs.

        long: (batch, long_samples, width), from `embed_long`
        recent: (batch, context_steps + work_steps, width), from `embed_work`
        newest_steps: (batch,), the place of each window's last step in its video
        """
        memory = self._compress(Context(long, long, bias=self._long_bias(newest_steps)))
        anticipation = self.anticipation_queries.expand(len(recent), -1, -1)
        initial = self._decode(memory, torch.cat([recent, anticipation], dim=1))
        future = self.generator.read(self.generator_queries, memory)

        # Each token of the present reads the memory, the present up to itself, and the future.
        context_steps = self.shape.context_steps
        causal = self.causal[context_steps:, context_steps:]
        bias = F.pad(causal, (memory.shape[1], future.shape[1]))
        refined = self.refinement.read(initial, torch.cat([memory, initial, future], dim=1), causal, bias)
        return CmertLogits(self.head(initial), self.head(refined), self.head(future))

    def _long_bias(self, newest_steps: Tensor) -> Tensor:
        """Hides the samples before a video's start, (batch, 1, 1, long_samples). As released, the last of them stays.

        It does not stay if step 0 itself is a sample. Either way, there is always something to read.
        """
        long_steps = newest_steps[:, None] + self.long_offsets
        is_hidden = long_steps <= -self.shape.long_stride
        is_hidden[:, -1].fill_(False)
        bias = self.causal.new_zeros(is_hidden.shape).masked_fill(is_hidden, -torch.inf)
        return bias[:, None, None]

    def _compress(self, long: Context) -> Tensor:
        """M, (batch, compression_queries, width), in TeSTra's two stages but without its kernel."""
        summary = self.summary(self.summary_queries, long)
        return self.compression.read(self.compression_queries, summary)

    def _decode(self, memory: Tensor, tokens: Tensor) -> Tensor:
        """S0, from the context and work tokens and any anticipation tokens. The context's outputs are dropped."""
        count = tokens.shape[1]
        tokens = self.dropout(tokens + self.position_codes[:count])
        causal = self.causal[:count, :count]
        bias = F.pad(causal, (memory.shape[1], 0))
        decoded = self.work_decoder.read(tokens, torch.cat([memory, tokens], dim=1), causal, bias)
        return decoded[:, self.shape.context_steps :]

    def project_long(self, features: Tensor) -> Tensor:
        """The keys and values, (..., 2, width), under which the summary reads features, (..., feature width).

        The long memory has no positions, so a stream computes these once for each step.
        """
        [layer] = self.summary
        samples = self.embed_long(features)
        return torch.stack([layer.cross_attention.key(samples), layer.cross_attention.value(samples)], dim=-2)

    def score(self, projected_long: Tensor, recent: Tensor, newest_steps: Tensor) -> Tensor:
        """Scores, (batch, classes + 2), of S1 at the newest step: `forward`, less all that this step does not read.

        It reads no anticipation token, and no other token of S1. `projected_long` is (batch, long_samples, 2, width).
        """
        keys, values = projected_long.unbind(2)
        memory = self._compress(Context(keys, values, projected=True, bias=self._long_bias(newest_steps)))
        initial = self._decode(memory, recent)
        future = self.generator.read(self.generator_queries, memory)

        # The newest step sees all the others, so it needs no mask.
        attended = self.refinement.first_attention(initial)[:, -1:]
        everything = torch.cat([memory, initial, future], dim=1)
        refined = self.refinement(initial[:, -1:], Context(everything, everything), attended=attended)
        return softmax_scores(self.head(refined[:, 0]))

    def objective(self, data: TrainingSet, batch_size: int) -> FrameObjective:
        return CmertObjective(self, data, batch_size)

    def open_scorer(self, graphed: Graph) -> Scorer:
        return CmertScorer(self, graphed)


class CmertObjective(LongShortObjective):
    """Cross-entropy at every token of S0, S1 and F."""

    def forward(self, update: int, rng: np.random.Generator) -> Deferred:
        shape = self.model.shape
        videos, newest_steps = self.data.draw(self.batch_size, rng)
        features = self.data.read_augmented(videos, newest_steps[:, None] + shape.offsets, rng)

        # The future is that of the long memory, so it begins where the work memory does.
        first_offset = 1 - shape.work_steps
        present_offsets = first_offset + np.arange(shape.work_steps + shape.anticipation_steps)
        future_offsets = first_offset + np.arange(shape.future_steps)
        present_targets = self.targets(videos, newest_steps, present_offsets)
        future_targets = self.targets(videos, newest_steps, future_offsets)
        return Deferred(self.losses, [features, self.data.tensor(newest_steps), present_targets, future_targets])

    def losses(
        self, features: Tensor, newest_steps: Tensor, present_targets: Tensor, future_targets: Tensor
    ) -> dict[str, Tensor]:
        model = self.model
        long, recent = features.tensor_split([model.shape.long_samples], dim=1)
        logits = model(model.embed_long(long), model.embed_work(recent), newest_steps)
        return {
            "initial": INITIAL_WEIGHT * step_loss(logits.initial, present_targets),
            "refined": REFINED_WEIGHT * step_loss(logits.refined, present_targets),
            "future": FUTURE_WEIGHT * step_loss(logits.future, future_targets),
        }


class CmertScorer:
    """Embeds and projects each feature once, and gives every step its own pass through the rest of the network."""

    def __init__(self, model: Cmert, graphed: Graph) -> None:
        self.model = model
        self.score = graphed(model.score)
        self.steps_seen = 0
        zero = model.zero_feature()
        history_steps = 1 - int(model.shape.long_offsets[0])
        self.history = SlidingWindows(history_steps, model.project_long(zero))
        self.recent = SlidingWindows(model.shape.recent_steps, model.embed_work(zero))

    def __call__(self, features: Tensor) -> Tensor:
        shape = self.model.shape
        steps = torch.arange(self.steps_seen, self.steps_seen + len(features), device=features.device)
        self.steps_seen += len(features)
        history = self.history(self.model.project_long(features))
        projected_long = history[:, : -shape.work_steps : shape.long_stride]
        recent = self.recent(self.model.embed_work(features))
        return self.score(projected_long, recent, steps)
