"""Causal convolutions, and a head that judges spans of several lengths which all ended a moment ago."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from ontal_bench.methods.interface import Task
from ontal_bench.methods.parts.layers import at_least_float32
from ontal_bench.methods.parts.linear import Linear
from ontal_bench.models.commitnet.config import CommitModel

TYPICAL_ACTION_TICKS = 20
MAX_TICK_S = 0.4
MAX_SPAN_STEPS = 16_384
END_SCALE_TICKS = 8
State = list[Tensor]  # each block's recent inputs, and last the recent span features


class SpanOutputs(NamedTuple):
    score_logits: Tensor  # (batch, steps, spans, classes)
    intervals: Tensor  # (batch, steps, spans, 2), in steps from the step's own position
    change: Tensor  # (batch, steps, spans): how much waiting is expected to change the answer
    frame_logits: Tensor  # (batch, steps, classes + 1), of the step `lag_ticks` back; for training only


class CausalBlock(nn.Module):
    """A residual convolution over the newest step and two earlier ones, written as one matrix product."""

    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.mix = nn.Sequential(Linear(3 * width, width), nn.ReLU(), nn.Dropout(dropout), Linear(width, width))

    def forward(self, steps: Tensor, recent: Tensor) -> tuple[Tensor, Tensor]:
        """`recent` holds the last 2 * dilation normalised inputs. Returns the output and the next `recent`."""
        joined, count, dilation = torch.cat([recent, self.norm(steps)], dim=1), steps.shape[1], recent.shape[1] // 2
        taps = torch.cat([joined[:, first : first + count] for first in (0, dilation, 2 * dilation)], dim=-1)
        return steps + self.mix(taps), joined[:, count:]


class CommitNetwork(nn.Module):
    span_steps: Tensor
    tick_steps: Tensor

    def __init__(self, shape: CommitModel, task: Task) -> None:
        super().__init__()
        self.shape, self.task = shape, task
        self.register_buffer("span_steps", torch.tensor(np.geomspace(4, 256, shape.spans)).round().long())
        self.register_buffer("tick_steps", torch.tensor(1))
        self.projection = Linear(task.feature_width, shape.width)
        self.blocks = nn.ModuleList(CausalBlock(shape.width, shape.dropout) for _ in range(shape.blocks))
        self.norm = nn.LayerNorm(shape.width)
        self.frame_head = Linear(shape.width, task.num_classes + 1)
        self.span_parts = Linear(shape.width, 3 * shape.span_width)  # as a span's end, its start, and its inside
        self.span_codes = nn.Parameter(0.1 * torch.randn(shape.spans, shape.span_width))
        self.span_head = nn.Sequential(
            nn.ReLU(),
            Linear(shape.span_width, shape.span_width),
            nn.ReLU(),
            Linear(shape.span_width, task.num_classes + 3),
        )
        nn.init.constant_(self.span_head.get_parameter("3.bias")[: task.num_classes], -4)  # most spans hold nothing

    def fit_time_scales(self, lengths: NDArray[np.float64], rate_hz: float) -> None:
        """From the lengths of the training instances. Spans lie denser where lengths are common."""
        logs, places = np.log(lengths.clip(2, MAX_SPAN_STEPS)), np.linspace(0.02, 1, self.shape.spans)
        quantiles = np.quantile(logs, places)
        spans = np.exp((quantiles + np.linspace(quantiles[0], quantiles[-1], len(places))) / 2)
        self.span_steps.copy_(torch.tensor(spans).round())
        self.tick_steps.fill_(max(1, min(round(np.median(lengths) / TYPICAL_ACTION_TICKS), int(MAX_TICK_S * rate_hz))))

    def empty_state(self, batch: int) -> State:
        tick, zeros = int(self.tick_steps), self.span_codes.new_zeros
        state = [
            zeros(batch, 2 * 2**index * (tick if index else 1), self.shape.width) for index in range(self.shape.blocks)
        ]
        return [*state, zeros(batch, int(self.span_steps.max()), 2 * self.shape.span_width)]

    def forward(self, features: Tensor, state: State) -> tuple[SpanOutputs, State]:
        """Any number of steps, (batch, steps, width): a training clip and a live step take the same path."""
        hidden, next_state = self.projection(features), []
        for block, recent in zip(self.blocks, state, strict=False):
            hidden, recent = block(hidden, recent)
            next_state.append(recent)
        hidden, width, count = self.norm(hidden), self.shape.span_width, features.shape[1]

        # Step t speaks of the moment `lag_ticks` before it, so the span of length n reads steps t - n to t.
        ends, others = self.span_parts(hidden).split([width, 2 * width], dim=-1)
        history = torch.cat([state[-1], others], dim=1)
        starts, totals = history[..., :width], at_least_float32(history[..., width:]).cumsum(1)
        now = state[-1].shape[1] + torch.arange(count, device=features.device)
        before = (now[:, None] - self.span_steps).flatten()
        spans = ends[:, :, None] + self.span_codes
        if self.shape.pool_spans:
            start, total = (part.index_select(1, before).unflatten(1, (count, -1)) for part in (starts, totals))
            spans = spans + start + ((totals[:, -count:, None] - total) / self.span_steps[:, None]).to(spans.dtype)

        score_logits, offsets = at_least_float32(self.span_head(spans)).split([self.task.num_classes, 3], dim=-1)
        end_offset, log_length, change = offsets.unbind(-1)
        end = (END_SCALE_TICKS * end_offset - self.shape.lag_ticks) * self.tick_steps
        intervals = torch.stack([end - self.span_steps * log_length.clamp(-5, 5).exp(), end], dim=-1)
        outputs = SpanOutputs(score_logits, intervals, change, at_least_float32(self.frame_head(hidden)))
        return outputs, [*next_state, history[:, count:]]
