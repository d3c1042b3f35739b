"""MATR's network: segment encoder, end decoder and start decoder (Sections 3.1 to 3.3).

Shapes use the paper's symbols: Ls steps in a segment, Lm segments in the memory, N queries, and width D.
A part that an ablation leaves out is None.
"""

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
    """Predicts N instances from a segment and a memory. It holds no history: the caller brings the memory."""

    segment_positions: Tensor  # (Ls + 1, D): S_pos, with the flag token's last
    age_codes: Tensor  # (EMPTY_AGE + 1, D / 2): the position of a segment in the memory
    step_codes: Tensor  # (keys of a segment, D / 2): the position of a step in its segment

    def __init__(self, config: MatrConfig, task: Task) -> None:
        super().__init__()
        shape = config.model
        width = shape.width
        self.shape = shape
        self.task = task

        # Section 3.1. It maps each step by itself, since the memory stores steps that are projected already.
        self.projection = FeatureProjection(task.feature_width, width, shape.modalities, shape.rgb_width)

        # Section 3.2: the segment encoder, and the flag that admits a segment to the memory.
        encoder_layer = LayerShape(width, shape.encoder_heads, shape.feedforward_width, shape.dropout)
        has_flag_token = shape.use_flag and shape.encoder_layers > 0
        self.encoder = Encoder(encoder_layer, shape.encoder_layers) if shape.encoder_layers else None
        self.flag_token = nn.Parameter(torch.randn(1, 1, width)) if has_flag_token else None
        self.flag_head = two_layer_head(width, width, 1) if shape.use_flag else None

        # Section 3.3: N class queries, then N boundary queries. A pair shares its position, E_pos.
        decoder_layer = LayerShape(width, shape.decoder_heads, shape.feedforward_width, shape.dropout)
        num_queries = 2 * shape.queries if shape.split_queries else shape.queries
        self.queries = nn.Parameter(torch.randn(1, num_queries, width))
        self.instance_positions = nn.Parameter(torch.randn(shape.queries, width)) if shape.query_positions else None
        self.end_decoder = Decoder(decoder_layer, shape.decoder_layers)
        self.start_decoder = None if shape.single_decoder else Decoder(decoder_layer, shape.decoder_layers)

        # Section 3.4.
        self.heads = Heads(config, task.num_classes)

        # Table 6 and Table 4: other ways to read the memory.
        key_stride = shape.compression * shape.memory_stride
        self.compress = nn.Conv1d(width, width, shape.compression, key_stride) if shape.compression > 1 else None
        self.memory_module = MEMORY_MODULES[shape.memory_module](shape) if shape.memory_module else None

        if shape.xavier:
            xavier_initialize(self)

        # Positions count backwards, so the last token has position 0.
        num_tokens = shape.segment_steps + 1 if has_flag_token else shape.segment_steps
        step_codes = sinusoids(shape.segment_steps, width // 2).flip(0)
        self.register_buffer("segment_positions", sinusoids(num_tokens, width).flip(0), persistent=False)
        self.register_buffer("age_codes", sinusoids(EMPTY_AGE + 1, width // 2), persistent=False)
        self.register_buffer("step_codes", step_codes[shape.compression - 1 :: key_stride], persistent=False)

    def forward(self, segments: Tensor, stored: Tensor, ages: Tensor) -> Outputs:
        """Figure 2, after the projection. Training and the plain stream both call this.

        segments: (batch, Ls, D), the projected features of the current segment, oldest first
        stored: (batch, Lm, sampled steps, D), the projected features in the memory's slots, zero where empty
        ages: (batch, Lm + 1), the ages of those slots and of the current segment
        """
        encoded, flag_logit = self.encode(segments)

        # The memory ends with the current segment. No gradient reaches the projection through it.
        current = segments[:, None, :: self.shape.stored_stride]
        memory = torch.cat([stored, current], dim=1).detach()

        ends, starts = self.decode(encoded, memory, ages)
        return self.heads(ends, starts, flag_logit)

    def encode(self, segments: Tensor) -> tuple[Tensor, Tensor]:
        """Section 3.2. (batch, Ls, D) -> the encoded segment, (batch, Ls, D), and its flag's logit, (batch,)."""
        tokens = segments
        if self.flag_token is not None:
            tokens = torch.cat([tokens, self.flag_token.expand(len(tokens), -1, -1)], dim=1)
        if self.encoder is not None:
            tokens = self.encoder(tokens, self.segment_positions)
        return tokens[:, : self.shape.segment_steps], self.predict_flag(tokens)

    def predict_flag(self, tokens: Tensor) -> Tensor:
        """The flag's logit, (batch,), from the encoder's output, which ends with the flag token."""
        if self.flag_head is None:
            return tokens.new_full((len(tokens),), torch.inf)  # every segment is stored
        summary = tokens.mean(1) if self.flag_token is None else tokens[:, -1]
        return self.flag_head(summary)[:, 0]

    def decode(self, encoded: Tensor, memory: Tensor, ages: Tensor) -> tuple[Tensor, Tensor]:
        """Section 3.3 and Figure 3: find ends in the encoded segment, and then their starts in the memory.

        encoded: (batch, Ls, D)
        memory: (batch, Lm + 1, sampled steps, D), the slots and then the current segment
        Returns the outputs of the end decoder and of the start decoder, each (batch, 2N, D).
        """
        if self.memory_module is None:
            past = self.memory_context(memory, ages)
        else:
            encoded, memory_tokens = self.memory_module(encoded, memory[:, :-1])
            past = self.token_context(torch.cat([memory_tokens, encoded], dim=1))
        present = self.segment_context(encoded)
        positions = self.query_positions

        if self.start_decoder is None:  # Table 2: a single decoder reads both
            keys = torch.cat([past.keys, present.keys], dim=1)
            values = torch.cat([past.values, present.values], dim=1)
            decoded = self.end_decoder(self.queries, Context(keys, values), positions)
            return decoded, decoded

        ends = self.end_decoder(self.queries, present, positions)
        starts = self.start_decoder(ends, past, positions)
        return ends, starts

    def segment_context(self, encoded: Tensor) -> Context:
        """What the end decoder reads: the encoded segment, (batch, Ls, D), at the positions that it was encoded at."""
        positions = self.segment_positions[: self.shape.segment_steps]
        return Context(keys=encoded + positions, values=encoded)

    def memory_context(self, memory: Tensor, ages: Tensor) -> Context:
        """What the start decoder reads: the steps of all segments in `memory`, in one sequence."""
        if self.compress is not None:
            compressed = self.compress(memory.flatten(0, 1).mT).mT
            memory = compressed.unflatten(0, memory.shape[:2])

        # Supplement A: one half of a position codes the segment's age, and the other the step within the segment.
        half = self.shape.width // 2
        keys = memory.clone()
        keys[..., :half] += self.age_codes[ages][:, :, None]
        keys[..., half:] += self.step_codes

        if self.start_decoder is None:  # a single decoder reads the current segment in its encoded form instead
            keys = keys[:, :-1]
            memory = memory[:, :-1]
        return Context(keys=keys.flatten(1, 2), values=memory.flatten(1, 2))

    def token_context(self, tokens: Tensor) -> Context:
        """What the start decoder reads after a `memory_module`: any tokens, (batch, count, D), oldest first."""
        positions = sinusoids(tokens.shape[1], self.shape.width, tokens.device).flip(0)
        return Context(keys=tokens + positions.to(tokens.dtype), values=tokens)

    @property
    def query_positions(self) -> Tensor | None:
        """E_pos for every query, (2N, D)."""
        if self.instance_positions is None:
            return None
        return self.instance_positions.repeat(2 if self.shape.split_queries else 1, 1)

    def zero_feature(self) -> Tensor:
        """What stands for the steps before a video's start and after its end, (feature width,)."""
        return self.queries.new_zeros(self.task.feature_width)
