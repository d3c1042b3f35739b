"""MATR's network: segment encoder, end decoder, start decoder and heads (Sections 3.1 to 3.4)."""

from collections.abc import Iterable
from itertools import repeat
from typing import NamedTuple

import torch
from torch import Tensor, nn

from ontal_bench.methods.interface import Task
from ontal_bench.methods.matr.config import MatrModel
from ontal_bench.methods.matr.memory import EMPTY_AGE
from ontal_bench.methods.parts.attention import Context, LayerShape
from ontal_bench.methods.parts.layers import FeatureProjection, at_least_float32, sinusoids, two_layer_head
from ontal_bench.methods.parts.transformer import Decoder, Encoder, xavier_initialize


class Outputs(NamedTuple):
    """Offsets count back from the newest step, in segments."""

    class_logits: Tensor  # (batch, N, classes + 1), background last
    region_logits: Tensor  # (batch, N, regions)
    start_offsets: Tensor  # (batch, N, regions)
    end_offset: Tensor  # (batch, N)
    flag_logit: Tensor  # (batch,)

    def chosen_start(self) -> tuple[Tensor, Tensor]:
        """The most probable region and its offset, each (batch, N)."""
        region = self.region_logits.argmax(-1, keepdim=True)
        return region[..., 0], self.start_offsets.gather(-1, region)[..., 0]

    def intervals(self, segment_steps: int) -> Tensor:
        """Start and end in steps from the newest step, (batch, N, 2). Eq. 1, and Eq. 2 with a minus."""
        region, offset = self.chosen_start()
        return -segment_steps * torch.stack([region + offset, self.end_offset], dim=-1)


class MatrNetwork(nn.Module):
    segment_positions: Tensor
    age_codes: Tensor
    step_codes: Tensor

    def __init__(self, shape: MatrModel, task: Task) -> None:
        super().__init__()
        self.shape, width = shape, shape.width
        self.projection = FeatureProjection(task.feature_width, width, shape.modalities)

        encoder_layer = LayerShape(width, shape.encoder_heads, shape.feedforward_width, shape.dropout)
        self.encoder = Encoder(encoder_layer, shape.encoder_layers) if shape.encoder_layers else None
        self.flag_token = nn.Parameter(torch.randn(1, 1, width)) if shape.use_flag and self.encoder else None
        self.flag_head = two_layer_head(width, width, 1) if shape.use_flag else None

        # N class queries, then N boundary queries. A pair shares its position, E_pos.
        self.queries = nn.Parameter(torch.randn(1, shape.queries * (2 if shape.split_queries else 1), width))
        self.instance_positions = nn.Parameter(torch.randn(shape.queries, width)) if shape.query_positions else None
        decoder_layer = LayerShape(width, shape.decoder_heads, shape.feedforward_width, shape.dropout)
        self.end_decoder = Decoder(decoder_layer, shape.decoder_layers)
        self.start_decoder = Decoder(decoder_layer, shape.decoder_layers)

        self.class_head = two_layer_head(2 * width, width, task.num_classes + 1)
        self.region_head = two_layer_head(width, width, shape.regions)
        self.start_head = two_layer_head(width, width, shape.regions, nn.Tanh)
        self.end_head = two_layer_head(width, width, 1, nn.Tanh)
        if shape.xavier:
            xavier_initialize(self)

        # Positions count backwards: the flag token, which comes last, is 0.
        tokens = shape.segment_steps + (self.flag_token is not None)
        self.register_buffer("segment_positions", sinusoids(tokens, width).flip(0), persistent=False)
        self.register_buffer("age_codes", sinusoids(EMPTY_AGE + 1, width // 2), persistent=False)
        step_codes = sinusoids(shape.segment_steps, width // 2).flip(0)[:: shape.memory_stride]
        self.register_buffer("step_codes", step_codes, persistent=False)

    @property
    def query_positions(self) -> Tensor | None:
        if self.instance_positions is None:
            return None
        return self.instance_positions.repeat(2 if self.shape.split_queries else 1, 1)

    def forward(self, segments: Tensor, stored: Tensor, ages: Tensor) -> Outputs:
        """The plain path, used in training. `StreamingNetwork` gives the same outputs for less.

        segments: (batch, Ls, D) projected features, oldest first
        stored: (batch, Lm, sampled steps, D) projected features of the memory slots, zero where empty
        ages: (batch, Lm + 1) ages of the slots and of the current segment
        """
        encoded, flag_logit = self.encode(self.with_flag_token(segments))
        memory = torch.cat([stored, segments[:, None, :: self.shape.memory_stride]], dim=1).detach()
        keys = memory.clone()  # Supplement A: half of a position codes the segment's age, half the step within it
        keys[..., : self.shape.width // 2] += self.age_codes[ages][:, :, None]
        keys[..., self.shape.width // 2 :] += self.step_codes
        context = Context(keys.flatten(1, 2), memory.flatten(1, 2))
        return self.decode(encoded, flag_logit, repeat(context))

    def with_flag_token(self, segments: Tensor) -> Tensor:
        if self.flag_token is None:
            return segments
        return torch.cat([segments, self.flag_token.expand(len(segments), -1, -1)], dim=1)

    def encode(self, tokens: Tensor, attended: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The encoded segment, (batch, Ls, D), and the logit of its flag, (batch,)."""
        if self.encoder is not None:
            tokens = self.encoder(tokens, self.segment_positions, attended)
        if self.flag_head is None:
            return tokens, tokens.new_full((len(tokens),), torch.inf)  # every segment is stored
        summary = tokens.mean(1) if self.flag_token is None else tokens[:, -1]
        return tokens[:, : self.shape.segment_steps], self.flag_head(summary)[:, 0]

    def decode(
        self, encoded: Tensor, flag_logit: Tensor, memory: Iterable[Context], attended: Tensor | None = None
    ) -> Outputs:
        """Find ends in the encoded segment, then their starts in `memory`, one context per layer."""
        segment = Context(encoded + self.segment_positions[: self.shape.segment_steps], encoded)
        positions, count = self.query_positions, self.shape.queries
        ends = self.end_decoder(self.queries, repeat(segment), positions, attended)
        starts = self.start_decoder(ends, memory, positions)
        class_logits = self.class_head(torch.cat([ends[:, :count], starts[:, :count]], dim=-1))
        region_logits, start_offsets = self.region_head(starts[:, -count:]), self.start_head(starts[:, -count:])
        end_offset = self.end_head(ends[:, -count:])[..., 0]
        return Outputs(*map(at_least_float32, (class_logits, region_logits, start_offsets, end_offset, flag_logit)))
