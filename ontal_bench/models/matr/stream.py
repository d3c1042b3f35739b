"""MATR on a stream. One code path serves a live step, a replayed chunk and many streams at once."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ontal_bench.methods.interface import BatchedStream, Instance
from ontal_bench.methods.parts.attention import Context
from ontal_bench.methods.parts.cuda_graphs import Graphed, worth_graphing
from ontal_bench.methods.parts.linear import linear
from ontal_bench.methods.parts.nms import OnlineNms
from ontal_bench.models.matr.config import MatrDecoding
from ontal_bench.models.matr.heads import Outputs
from ontal_bench.models.matr.memory import StreamMemory
from ontal_bench.models.matr.network import MatrNetwork


class StreamingNetwork:
    """A trained network, rearranged so that nothing is computed twice. The outputs are unchanged.

    1. A feature is projected once, not once per window.
    2. A key is W(x + p) = Wx + Wp. For the first encoder layer and all start-decoder layers, Wx is computed
       once per step and kept in the stream's memory, and Wp comes from a table.
    3. The end decoder projects its few queries instead of its many keys (see `CrossAttention`).
    4. The end decoder's first self-attention does not depend on the input.
    """

    @torch.no_grad()
    def __init__(self, network: MatrNetwork, flag_threshold: float) -> None:
        self.network, self.flag_threshold = network, flag_threshold
        self._encode, width = Graphed(self._encode_windows), network.shape.width
        self._attended_queries = network.end_decoder.first_attention(network.queries, network.query_positions)
        per_step = []  # the layers whose outputs are kept for each step
        if network.encoder is not None:
            query_key = network.encoder.first_attention.query_key
            self._position_parts = F.linear(network.segment_positions, query_key.weight).view(-1, 2, width)
            per_step += [query_key, network.encoder.first_attention.value]
        self._window_parts = 1 if network.encoder is None else 4

        self._decode, memory_parts = Graphed(self._decode_from_features), [0]
        if network.start_decoder is not None and network.shape.keys_are_single_steps:
            attentions = [layer.cross_attention for layer in network.start_decoder]
            key_halves = [attention.key.weight.chunk(2, dim=1) for attention in attentions]
            self._age_keys = torch.stack([F.linear(network.age_codes, half) for half, _ in key_halves])
            self._step_keys = torch.stack([F.linear(network.step_codes, half) for _, half in key_halves])
            per_step += [part for attention in attentions for part in (attention.key, attention.value)]
            self._decode = Graphed(self._decode_from_keys)
            memory_parts = [self._window_parts + index for index in range(2 * len(attentions))]
        self._memory_parts = torch.tensor(memory_parts, device=network.queries.device)
        self._row_weight = torch.cat([network.queries.new_zeros(0, width), *(layer.weight for layer in per_step)])
        self._row_bias = torch.cat([network.queries.new_zeros(0), *(layer.bias for layer in per_step)])

        self.zero_feature = network.queries.new_zeros(network.projection.feature_width)
        self._empty_row = self._rows(network.queries.new_zeros(width))
        self._padding_row = self._rows(network.projection(self.zero_feature))
        self._flag_row = None if network.flag_token is None else self._rows(network.flag_token)

    def new_memory(self) -> StreamMemory:
        return StreamMemory(self.network.shape, self._empty_row, self._padding_row)

    def _rows(self, projected: Tensor) -> Tensor:
        """All that depends on one step alone, (..., parts, D).

        The parts are x; the first encoder layer's query, key and value; each start layer's key and value.
        """
        parts = torch.cat([projected, linear(projected, self._row_weight, self._row_bias)], dim=-1)
        return parts.unflatten(-1, (-1, projected.shape[-1]))

    def _encode_windows(self, windows: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """windows: (batch, Ls, window parts, D). Returns the encoded segments, flag logits and flags."""
        if self._flag_row is not None:
            flag_rows = self._flag_row[:, :, : self._window_parts].expand(len(windows), -1, -1, -1)
            windows = torch.cat([windows, flag_rows], dim=1)
        attended = None
        if self.network.encoder is not None:
            queries, keys = (windows[:, :, 1:3] + self._position_parts).unbind(2)
            attended = self.network.encoder.first_attention.attend(queries, keys, windows[:, :, 3])
        encoded, flag_logit = self.network.encode(windows[:, :, 0], attended)
        return encoded, flag_logit, flag_logit.double().sigmoid() > self.flag_threshold

    def _decode_from_features(
        self, encoded: Tensor, flag_logit: Tensor, ages: Tensor, parts: Iterable[Tensor]
    ) -> tuple[Outputs, Tensor]:
        """For the ablations whose keys mix several steps. The one part is the projected features."""
        outputs = self.network.read_and_decode(encoded, flag_logit, next(iter(parts)), ages)
        return outputs, propose(outputs, self.network.shape.segment_steps)

    def _decode_from_keys(
        self, encoded: Tensor, flag_logit: Tensor, ages: Tensor, parts: Iterable[Tensor]
    ) -> tuple[Outputs, Tensor]:
        """parts: each layer's keys and then its values, (batch, Lm + 1, sampled steps, D)."""
        parts = iter(parts)
        contexts = (
            Context(keys.add_(age_keys[:, :, None]).add_(step_keys).flatten(1, 2), values.flatten(1, 2), True)
            for age_keys, step_keys, keys, values in zip(
                self._age_keys[:, ages], self._step_keys, parts, parts, strict=False
            )
        )
        network = self.network
        outputs = network.decode(encoded, flag_logit, contexts, self._attended_queries)
        return outputs, propose(outputs, network.shape.segment_steps)

    @torch.no_grad()
    def __call__(self, memories: Sequence[StreamMemory], features: Tensor) -> tuple[Outputs, Tensor]:
        """Advance by `features`, (streams, steps, width). Returns outputs and proposals, stream by stream."""
        length, device = self.network.shape.segment_steps, features.device
        new_rows = self._rows(self.network.projection(features))
        recent = _join([memory.append(rows)[None] for memory, rows in zip(memories, new_rows, strict=True)])
        windows = recent[:, :, : self._window_parts].unfold(1, length, 1).movedim(-1, 2).flatten(0, 1)
        encoded, flag_logit, flags = self._encode(windows)

        reads = [memory.read(own) for memory, own in zip(memories, flags.view(len(memories), -1), strict=True)]
        key_rows, ages = (torch.from_numpy(np.stack(x)).to(device, non_blocking=True) for x in zip(*reads, strict=True))

        def gather(parts: Tensor) -> Tensor:
            return _join([m.gather(rows, parts) for m, rows in zip(memories, key_rows, strict=True)], dim=-4)

        # A graph needs all its inputs at once. Otherwise one layer's keys at a time take far less memory.
        all_parts = self._memory_parts
        parts = gather(all_parts.view(-1, 1, 1, 1)) if worth_graphing(encoded) else map(gather, all_parts)
        return self._decode(encoded, flag_logit, ages.flatten(0, 1), parts)


def _join(tensors: list[Tensor], dim: int = 0) -> Tensor:
    return tensors[0] if len(tensors) == 1 else torch.cat(tensors, dim)


def propose(outputs: Outputs, segment_steps: int) -> Tensor:
    """Each query's best action class, even if background is likelier: (batch, N, [label, start, end, score])."""
    score, label = outputs.class_logits.softmax(-1)[..., :-1].max(-1, keepdim=True)
    return torch.cat([label, outputs.intervals(segment_steps), score], dim=-1)


class MatrStream(BatchedStream):
    def __init__(self, network: StreamingNetwork, settings: MatrDecoding, rate_hz: float) -> None:
        self.network, self.settings = network, settings
        self.memory = network.new_memory()
        self.nms = OnlineNms(settings, rate_hz)

    def replay(self, features: Tensor) -> list[list[Instance]]:
        return advance([self], features[None])[0]

    def finish(self) -> list[Instance]:
        return self.flush(self.network.zero_feature, self.settings.flush_steps) if self.memory.next_step else []


def advance(streams: Sequence[MatrStream], features: Tensor) -> list[list[list[Instance]]]:
    """The instances of each stream at each step of `features`, (streams, steps, width)."""
    _, proposals = streams[0].network([stream.memory for stream in streams], features)
    count = features.shape[1]
    return [
        [
            stream.nms.commit_ended(found, step) if found else []
            for step, found in stream.nms.above_threshold(own, first_step=stream.memory.next_step - count)
        ]
        for stream, own in zip(streams, proposals.unflatten(0, (-1, count)).cpu().numpy(), strict=True)
    ]
