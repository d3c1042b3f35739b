"""A trained network, rearranged so that nothing is computed twice. The outputs are unchanged.

1. A feature is projected once, not once per window.
2. A key is W(x + p) = Wx + Wp. For the first encoder layer and all start-decoder layers, Wx is computed once per
   step and kept in the stream's memory, and Wp comes from a table.
3. The end decoder projects its few queries instead of its many keys. `CrossAttention` does that for any caller.
4. The end decoder's first self-attention does not depend on the input.

All that depends on one step alone is that step's row, (parts, D). The parts are the projected feature; the first
encoder layer's query, key and value; and each start-decoder layer's key and value.
"""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ontal_bench.methods.parts.attention import Context
from ontal_bench.methods.parts.cuda_graphs import Graphed, worth_graphing
from ontal_bench.methods.parts.linear import linear
from ontal_bench.methods.parts.packing import constant
from ontal_bench.models.matr.fast.memory import RowMemory
from ontal_bench.models.matr.heads import Outputs
from ontal_bench.models.matr.memory import NewQueue, predicted_flags
from ontal_bench.models.matr.network import MatrNetwork

# Where the first parts lie in a row.
FEATURE = 0
ENCODER_QUERY_AND_KEY = slice(1, 3)
ENCODER_VALUE = 3


class FastNetwork:
    """Serves a live step, a replayed chunk and many streams at once. All streams of a model share one."""

    @torch.no_grad()
    def __init__(self, network: MatrNetwork, flag_threshold: float) -> None:
        self.network = network
        self.flag_threshold = flag_threshold
        shape = network.shape
        row_layers: list[nn.Linear] = []  # those whose outputs follow the feature in a row

        self._encode = Graphed(self._encode_windows)
        self._num_window_parts = FEATURE + 1  # how many of a row's parts the encoder reads
        if network.encoder is not None:
            attention = network.encoder.first_attention
            row_layers += [attention.query_key, attention.value]
            self._num_window_parts = ENCODER_VALUE + 1
            position_parts = F.linear(network.segment_positions, attention.query_key.weight)
            self._position_parts = position_parts.view(-1, 2, shape.width)  # Wp of the query and of the key

        # Some ablations mix several steps into a key, or have no start decoder. Their memory holds just features.
        self._decode = Graphed(self._decode_from_features)
        memory_parts = [FEATURE]
        if network.start_decoder is not None and network.compress is None and network.memory_module is None:
            attentions = [layer.cross_attention for layer in network.start_decoder]
            for cross_attention in attentions:
                row_layers += [cross_attention.key, cross_attention.value]
            self._age_keys, self._step_keys = self._position_keys([each.key for each in attentions])
            self._query_positions = network.query_positions
            self._attended_queries = network.end_decoder.first_attention(network.queries, self._query_positions)
            self._decode = Graphed(self._decode_from_keys)
            memory_parts = [self._num_window_parts + index for index in range(2 * len(attentions))]
        self._memory_parts = torch.tensor(memory_parts, device=network.queries.device)
        self._each_memory_part = self._memory_parts.unbind()

        # One matrix product serves all the row's layers, of which there may be none.
        zeros = network.queries.new_zeros
        self._row_weight = constant(torch.cat([zeros(0, shape.width), *(layer.weight for layer in row_layers)]))
        self._row_bias = torch.cat([zeros(0), *(layer.bias for layer in row_layers)])

        self.zero_feature = network.zero_feature()
        self._empty_row = self._rows(zeros(shape.width))
        self._padding_row = self._rows(network.projection(self.zero_feature))
        self._flag_row = None
        if network.flag_token is not None:
            self._flag_row = self._rows(network.flag_token)[:, :, : self._num_window_parts]

    def new_memory(self, new_queue: NewQueue) -> RowMemory:
        return RowMemory(self.network.shape, new_queue, self._empty_row, self._padding_row)

    @torch.no_grad()
    def __call__(self, memories: Sequence[RowMemory], features: Tensor) -> tuple[Outputs, Tensor]:
        """Advance each stream's memory by its `features`, (streams, steps, feature width).

        Returns the outputs and their proposals, for a batch of all steps of the first stream, then of the second...
        """
        new_rows = self._rows(self.network.projection(features))
        recent = _join([memory.append(rows)[None] for memory, rows in zip(memories, new_rows, strict=True)])
        recent = recent[:, :, : self._num_window_parts]  # (streams, Ls - 1 + steps, window parts, D)
        windows = recent.unfold(1, self.network.shape.segment_steps, 1).movedim(-1, 2).flatten(0, 1)
        encoded, flag_logit, flags = self._encode(windows)

        # The flags depend on the encoder alone, so every step's memory is known before anything is decoded.
        flags_by_stream = flags.view(len(memories), -1)
        reads = [memory.read(own_flags) for memory, own_flags in zip(memories, flags_by_stream, strict=True)]
        key_rows = _stacked([read.rows for read in reads], features.device)
        ages = _stacked([read.ages for read in reads], features.device).flatten(0, 1)

        def gather(parts: Tensor) -> Tensor:
            """(..., batch, Lm + 1, sampled steps, D)."""
            return _join([memory.gather(rows, parts) for memory, rows in zip(memories, key_rows, strict=True)], dim=-4)

        if worth_graphing(encoded):  # a graph needs all its inputs at once
            return self._decode(encoded, flag_logit, ages, gather(self._memory_parts.view(-1, 1, 1, 1)))
        # Gathering each part only when its layer asks for it takes far less memory.
        return self._decode(encoded, flag_logit, ages, map(gather, self._each_memory_part))

    def _position_keys(self, key_layers: Sequence[nn.Linear]) -> tuple[list[Tensor], list[Tensor]]:
        """Each layer's Wp for the two halves of a memory position: (ages, D) and (sampled steps, D)."""
        age_keys = []
        step_keys = []
        for layer in key_layers:
            age_weight, step_weight = layer.weight.chunk(2, dim=1)
            age_keys.append(F.linear(self.network.age_codes, age_weight))
            step_keys.append(F.linear(self.network.step_codes, step_weight))
        return age_keys, step_keys

    def _rows(self, projected: Tensor) -> Tensor:
        """(..., D) -> (..., parts, D)."""
        parts = torch.cat([projected, linear(projected, self._row_weight, self._row_bias)], dim=-1)
        return parts.unflatten(-1, (-1, projected.shape[-1]))

    def _encode_windows(self, windows: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """`MatrNetwork.encode` on rows, (batch, Ls, window parts, D). It also returns the flags."""
        network = self.network
        if self._flag_row is not None:
            windows = torch.cat([windows, self._flag_row.expand(len(windows), -1, -1, -1)], dim=1)
        tokens = windows[:, :, FEATURE]
        if network.encoder is not None:
            queries, keys = (windows[:, :, ENCODER_QUERY_AND_KEY] + self._position_parts).unbind(2)
            attended = network.encoder.first_attention.attend(queries, keys, windows[:, :, ENCODER_VALUE])
            tokens = network.encoder(tokens, network.segment_positions, attended)
        flag_logit = network.predict_flag(tokens)
        flags = predicted_flags(flag_logit, self.flag_threshold)
        return tokens[:, : network.shape.segment_steps], flag_logit, flags

    def _decode_from_features(
        self, encoded: Tensor, flag_logit: Tensor, ages: Tensor, parts: Iterable[Tensor]
    ) -> tuple[Outputs, Tensor]:
        """The plain decoders. The one part is the memory's projected features."""
        [memory] = parts
        ends, starts = self.network.decode(encoded, memory, ages)
        return self._predict(ends, starts, flag_logit)

    def _decode_from_keys(
        self, encoded: Tensor, flag_logit: Tensor, ages: Tensor, parts: Iterable[Tensor]
    ) -> tuple[Outputs, Tensor]:
        """`MatrNetwork.decode`, given each start-decoder layer's keys and then its values as `parts`."""
        network = self.network
        assert network.start_decoder is not None
        positions = self._query_positions
        present = network.segment_context(encoded)
        ends = network.end_decoder(network.queries, present, positions, self._attended_queries)
        starts = network.start_decoder(ends, self._memory_contexts(ages, iter(parts)), positions)
        return self._predict(ends, starts, flag_logit)

    def _memory_contexts(self, ages: Tensor, parts: Iterator[Tensor]) -> Iterator[Context]:
        """What each start-decoder layer reads. A part is (batch, Lm + 1, sampled steps, D), and ours to overwrite."""
        for age_keys, step_keys in zip(self._age_keys, self._step_keys, strict=True):
            keys = next(parts)
            keys += torch.embedding(age_keys, ages)[:, :, None]
            keys += step_keys
            values = next(parts)
            yield Context(keys.flatten(1, 2), values.flatten(1, 2), projected=True)

    def _predict(self, ends: Tensor, starts: Tensor, flag_logit: Tensor) -> tuple[Outputs, Tensor]:
        outputs = self.network.heads(ends, starts, flag_logit)
        return outputs, outputs.proposals(self.network.shape.segment_steps)


def _join(tensors: list[Tensor], dim: int = 0) -> Tensor:
    """`torch.cat`, without the copy when there is one stream."""
    return tensors[0] if len(tensors) == 1 else torch.cat(tensors, dim)


def _stacked(arrays: list[np.ndarray], device: torch.device) -> Tensor:
    return torch.from_numpy(np.array(arrays)).to(device, non_blocking=True)
