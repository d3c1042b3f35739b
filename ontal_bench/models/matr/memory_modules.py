"""The memory modules that Table 4 puts in place of MATR's segment encoder and flag-gated queue.

The paper does not give their wiring, so both are our reconstructions on features. Each takes the projected segment
and the sampled steps of the Lm segments before it. It returns what the end decoder reads, and a compressed memory
that the start decoder reads together with that.
"""

import torch
from torch import Tensor, nn

from ontal_bench.methods.parts.attention import Context, CrossAttention, LayerShape, SelfAttention, causal_bias
from ontal_bench.methods.parts.layers import AddPositions, two_layer_head
from ontal_bench.methods.parts.transformer import Decoder, Encoder
from ontal_bench.models.matr.config import MatrModel

GROUP_QUERIES = 16
LONG_STRIDES = (2, 2)


class MatMemory(nn.Module):
    """MAT's memory encoder without anticipation: each stored segment is a group that becomes one token."""

    causal: Tensor

    def __init__(self, shape: MatrModel) -> None:
        super().__init__()
        layer = LayerShape(shape.width, shape.decoder_heads, shape.feedforward_width, shape.dropout, top_fraction=0.75)
        self.queries = nn.Parameter(torch.randn(1, min(GROUP_QUERIES, max(1, shape.segment_steps // 4)), shape.width))
        self.group_decoder, self.encoder, self.decoder = Decoder(layer, 1), Encoder(layer, 2), Decoder(layer, 1)
        self.positions = AddPositions(shape.segment_steps, shape.width, shape.dropout)
        self.register_buffer("causal", causal_bias(shape.segment_steps), persistent=False)

    def forward(self, segments: Tensor, stored: Tensor) -> tuple[Tensor, Tensor]:
        groups = self.group_decoder.read(self.queries, stored.flatten(0, 1)).mean(1)
        memory = self.encoder(groups.unflatten(0, stored.shape[:2]))
        return self.decoder.read(self.positions(segments), memory, self.causal), memory


class PooledBlock(nn.Module):
    """A pre-norm block whose queries, keys and values are shortened by a depthwise convolution."""

    def __init__(self, layer: LayerShape, stride: int) -> None:
        super().__init__()
        self.stride, width = stride, layer.width
        self.pool = nn.Conv1d(width, width, 3, stride, 1, groups=width, bias=False) if stride > 1 else nn.Identity()
        self.attention_norm, self.attention = nn.LayerNorm(width), SelfAttention(layer)
        self.mlp = nn.Sequential(nn.LayerNorm(width), two_layer_head(width, layer.feedforward_width, width, nn.GELU))

    def forward(self, tokens: Tensor, bias: Tensor | None = None) -> Tensor:
        attended = self.attention(self.pool(self.attention_norm(tokens).mT).mT, bias=bias)
        if self.stride > 1:
            tokens = nn.functional.max_pool1d(tokens.mT, 3, self.stride, 1).mT
        tokens = tokens + attended
        return tokens + self.mlp(tokens)


class E2eLoadMemory(nn.Module):
    """E2E-LOAD's long-term compression, fused between two causal blocks on the segment."""

    causal: Tensor

    def __init__(self, shape: MatrModel) -> None:
        super().__init__()
        layer, width = LayerShape(shape.width, shape.encoder_heads, shape.feedforward_width, shape.dropout), shape.width
        self.positions = AddPositions(shape.segment_steps * shape.memory_segments, width, shape.dropout)
        self.compression = nn.Sequential(*(PooledBlock(layer, stride) for stride in LONG_STRIDES), nn.LayerNorm(width))
        self.before, self.after = PooledBlock(layer, 1), PooledBlock(layer, 1)
        self.query_norm, self.fusion, self.norm = nn.LayerNorm(width), CrossAttention(layer), nn.LayerNorm(width)
        self.fusion_mlp = nn.Sequential(
            nn.LayerNorm(width), two_layer_head(width, layer.feedforward_width, width, nn.GELU)
        )
        self.gains = nn.Parameter(torch.full((2, width), 0.5))
        self.register_buffer("causal", causal_bias(shape.segment_steps), persistent=False)

    def forward(self, segments: Tensor, stored: Tensor) -> tuple[Tensor, Tensor]:
        memory = self.compression(self.positions(stored.flatten(1, 2)))
        tokens = self.before(self.positions(segments), self.causal)
        tokens = tokens + self.gains[0] * self.fusion(self.query_norm(tokens), Context(memory, memory))
        tokens = tokens + self.gains[1] * self.fusion_mlp(tokens)
        return self.norm(self.after(tokens, self.causal)), memory


MEMORY_MODULES = {"mat": MatMemory, "e2e-load": E2eLoadMemory}
