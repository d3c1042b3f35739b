"""The memory modules that Table 4 puts in place of MATR's segment encoder and flag-gated queue.

The paper does not give their wiring, so both are our reconstructions on features. Any module with this `forward`
can be the network's `memory_module`:

    segments: (batch, Ls, D), the current segment, encoded if the network has an encoder
    stored: (batch, Lm, sampled steps, D), the projected features in the memory, oldest first and zero where empty
    Returns the segment for the end decoder, (batch, Ls, D), and the memory as tokens, (batch, any, D).

The start decoder reads the memory's tokens followed by that segment.
"""

import torch
from torch import Tensor, nn

from ontal_bench.methods.parts.attention import Context, CrossAttention, LayerShape, SelfAttention, causal_bias
from ontal_bench.methods.parts.layers import AddPositions, two_layer_head
from ontal_bench.methods.parts.transformer import Decoder, Encoder
from ontal_bench.models.matr.config import MatrModel

MAX_GROUP_QUERIES = 16
STEPS_PER_GROUP_QUERY = 4
MAT_TOP_FRACTION = 0.75  # MAT's attention drops the weakest quarter of the keys
LONG_STRIDES = (2, 2)
POOL_STEPS = 3


class MatMemory(nn.Module):
    """MAT's memory encoder without anticipation: each stored segment is a group that becomes one token."""

    causal: Tensor

    def __init__(self, shape: MatrModel) -> None:
        super().__init__()
        layer = LayerShape(
            shape.width, shape.decoder_heads, shape.feedforward_width, shape.dropout, top_fraction=MAT_TOP_FRACTION
        )
        num_queries = min(MAX_GROUP_QUERIES, max(1, shape.segment_steps // STEPS_PER_GROUP_QUERY))
        self.queries = nn.Parameter(torch.randn(1, num_queries, shape.width))
        self.group_decoder = Decoder(layer, 1)
        self.encoder = Encoder(layer, 2)
        self.decoder = Decoder(layer, 1)
        self.positions = AddPositions(shape.segment_steps, shape.width, shape.dropout)
        self.register_buffer("causal", causal_bias(shape.segment_steps), persistent=False)

    def forward(self, segments: Tensor, stored: Tensor) -> tuple[Tensor, Tensor]:
        groups = stored.flatten(0, 1)  # (batch * Lm, sampled steps, D)
        summaries = self.group_decoder.read(self.queries, groups).mean(1)
        memory = self.encoder(summaries.unflatten(0, stored.shape[:2]))  # (batch, Lm, D)
        segments = self.decoder.read(self.positions(segments), memory, self.causal)
        return segments, memory


def _pre_norm_feedforward(layer: LayerShape) -> nn.Module:
    feedforward = two_layer_head(layer.width, layer.feedforward_width, layer.width, nn.GELU)
    return nn.Sequential(nn.LayerNorm(layer.width), feedforward)


class PooledBlock(nn.Module):
    """A pre-norm block whose queries, keys and values are shortened by a depthwise convolution."""

    def __init__(self, layer: LayerShape, stride: int) -> None:
        super().__init__()
        width = layer.width
        self.stride = stride
        self.pool: nn.Module = nn.Identity()
        if stride > 1:
            self.pool = nn.Conv1d(width, width, POOL_STEPS, stride, padding=1, groups=width, bias=False)
        self.attention_norm = nn.LayerNorm(width)
        self.attention = SelfAttention(layer)
        self.mlp = _pre_norm_feedforward(layer)

    def forward(self, tokens: Tensor, bias: Tensor | None = None) -> Tensor:
        """(batch, count, D) -> (batch, count / stride, D)."""
        pooled = self.pool(self.attention_norm(tokens).mT).mT
        attended = self.attention(pooled, bias=bias)
        if self.stride > 1:  # the residual path is shortened to match
            tokens = nn.functional.max_pool1d(tokens.mT, POOL_STEPS, self.stride, padding=1).mT
        tokens = tokens + attended
        return tokens + self.mlp(tokens)


class E2eLoadMemory(nn.Module):
    """E2E-LOAD's long-term compression, fused between two causal blocks on the segment."""

    causal: Tensor

    def __init__(self, shape: MatrModel) -> None:
        super().__init__()
        width = shape.width
        layer = LayerShape(width, shape.encoder_heads, shape.feedforward_width, shape.dropout)
        self.positions = AddPositions(shape.segment_steps * shape.memory_segments, width, shape.dropout)
        pooled_blocks = [PooledBlock(layer, stride) for stride in LONG_STRIDES]
        self.compression = nn.Sequential(*pooled_blocks, nn.LayerNorm(width))
        self.before = PooledBlock(layer, stride=1)
        self.after = PooledBlock(layer, stride=1)
        self.query_norm = nn.LayerNorm(width)
        self.fusion = CrossAttention(layer)
        self.norm = nn.LayerNorm(width)
        self.fusion_mlp = _pre_norm_feedforward(layer)
        self.gains = nn.Parameter(torch.full((2, width), 0.5))  # of `fusion` and of `fusion_mlp`
        self.register_buffer("causal", causal_bias(shape.segment_steps), persistent=False)

    def forward(self, segments: Tensor, stored: Tensor) -> tuple[Tensor, Tensor]:
        memory = self.compression(self.positions(stored.flatten(1, 2)))
        tokens = self.before(self.positions(segments), self.causal)
        tokens = tokens + self.gains[0] * self.fusion(self.query_norm(tokens), Context(memory, memory))
        tokens = tokens + self.gains[1] * self.fusion_mlp(tokens)
        tokens = self.after(tokens, self.causal)
        return self.norm(tokens), memory


MEMORY_MODULES = {"mat": MatMemory, "e2e-load": E2eLoadMemory}
