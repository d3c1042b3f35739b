"""MATR's network: segment encoder, end decoder and start decoder (Sections 3.1 to 3.3)."""

from collections.abc import Iterable
from itertools import repeat

import torch
from torch import Tensor, nn

from ontal_bench.methods.interface import Task
from ontal_bench.methods.parts.attention import Context, LayerShape
from ontal_bench.methods.parts.layers import FeatureProjection, sinusoids, two_layer_head
from ontal_bench.methods.parts.transformer import Decoder, Encoder, xavier_initialize
from ontal_bench.models.matr.config import MatrConfig
from ontal_bench.models.matr.heads import Heads, Outputs
from ontal_bench.models.matr.memory import EMPTY_AGE
from ontal_bench.models.matr.memory_modules import MEMORY_MODULES


class MatrNetwork(nn.Module):
    segment_positions: Tensor
    age_codes: Tensor
    step_codes: Tensor

    def __init__(self, config: MatrConfig, task: Task) -> None:
        super().__init__()
        self.shape = shape = config.model
        width = shape.width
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
        self.start_decoder = None if shape.single_decoder else Decoder(decoder_layer, shape.decoder_layers)
        self.heads = Heads(config, task.num_classes)

        key_stride = shape.compression * shape.memory_stride
        self.compress = nn.Conv1d(width, width, shape.compression, key_stride) if shape.compression > 1 else None
        self.memory_module = MEMORY_MODULES[shape.memory_module](shape) if shape.memory_module else None
        if shape.xavier:
            xavier_initialize(self)

        # Positions count backwards: the flag token, which comes last, is 0.
        tokens = shape.segment_steps + (self.flag_token is not None)
        self.register_buffer("segment_positions", sinusoids(tokens, width).flip(0), persistent=False)
        self.register_buffer("age_codes", sinusoids(EMPTY_AGE + 1, width // 2), persistent=False)
        step_codes = sinusoids(shape.segment_steps, width // 2).flip(0)[shape.compression - 1 :: key_stride]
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
        memory = torch.cat([stored, segments[:, None, :: self.shape.stored_stride]], dim=1).detach()
        return self.read_and_decode(encoded, flag_logit, memory, ages)

    def read_and_decode(self, encoded: Tensor, flag_logit: Tensor, memory: Tensor, ages: Tensor) -> Outputs:
        """memory: (batch, Lm + 1, sampled steps, D), the slots and then the current segment."""
        if self.memory_module is not None:
            encoded, compressed = self.memory_module(encoded, memory[:, :-1])
            tokens = torch.cat([compressed, encoded], dim=1)
            keys = tokens + sinusoids(tokens.shape[1], self.shape.width, tokens.device).flip(0).to(tokens.dtype)
            return self.decode(encoded, flag_logit, repeat(Context(keys, tokens)))
        if self.compress is not None:
            memory = self.compress(memory.flatten(0, 1).mT).mT.unflatten(0, memory.shape[:2])
        keys = memory.clone()  # Supplement A: half of a position codes the segment's age, half the step within it
        keys[..., : self.shape.width // 2] += self.age_codes[ages][:, :, None]
        keys[..., self.shape.width // 2 :] += self.step_codes
        if self.start_decoder is None:  # the encoded segment takes the current segment's place
            keys, memory = keys[:, :-1], memory[:, :-1]
        return self.decode(encoded, flag_logit, repeat(Context(keys.flatten(1, 2), memory.flatten(1, 2))))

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
        if self.start_decoder is None:
            stored = next(iter(memory))
            both = Context(torch.cat([stored.keys, segment.keys], dim=1), torch.cat([stored.values, encoded], dim=1))
            decoded = self.end_decoder(self.queries, repeat(both), self.query_positions)
            return self.heads(decoded, decoded, flag_logit)
        positions = self.query_positions
        ends = self.end_decoder(self.queries, repeat(segment), positions, attended)
        return self.heads(ends, self.start_decoder(ends, memory, positions), flag_logit)
