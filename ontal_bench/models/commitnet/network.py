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

TYPICAL_ACTION_TICKS = 20  # a tick is sized so that the median instance lasts about this many ...
MAX_TICK_S = 0.4  # ... unless it would then add too much delay
MAX_SPAN_STEPS = 16_384
END_SCALE_TICKS = 8  # the unit in which the head moves a span's end
MAX_LOG_LENGTH = 5  # the head changes a span's length by a factor of at most e^5
INITIAL_SCORE_LOGIT = -4  # most spans hold nothing

# Each block's recent inputs, and last the recent span features. All are (batch, steps kept, width).
State = list[Tensor]


class SpanOutputs(NamedTuple):
    score_logits: Tensor  # (batch, judged steps, spans, classes)
    intervals: Tensor  # (batch, judged steps, spans, 2), in steps from the step's own position
    change: Tensor  # (batch, judged steps, spans): how much waiting is expected to change the answer
    frame_logits: Tensor  # (batch, steps, classes + 1), of the step `lag_ticks` back; for training only


class CausalBlock(nn.Module):
    """A residual convolution over the newest step and two earlier ones, written as one matrix product."""

    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.mix = nn.Sequential(Linear(3 * width, width), nn.ReLU(), nn.Dropout(dropout), Linear(width, width))

    def forward(self, tokens: Tensor, recent: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the output and the next `recent`.

        tokens: (batch, steps, width)
        recent: (batch, 2 * dilation, width), the normalised inputs that came before
        """
        steps = tokens.shape[1]
        dilation = recent.shape[1] // 2
        joined = torch.cat([recent, self.norm(tokens)], dim=1)
        taps = [joined[:, first : first + steps] for first in (0, dilation, 2 * dilation)]
        return tokens + self.mix(torch.cat(taps, dim=-1)), joined[:, steps:]


class CommitNetwork(nn.Module):
    # `fit_time_scales` sets these two before training, and they are stored with the weights.
    span_steps: Tensor  # (spans,)
    tick_steps: Tensor  # ()

    def __init__(self, settings: CommitModel, task: Task) -> None:
        super().__init__()
        width = settings.width
        span_width = settings.span_width
        self.settings = settings
        self.task = task
        self.register_buffer("span_steps", torch.tensor(np.geomspace(4, 256, settings.spans)).round().long())
        self.register_buffer("tick_steps", torch.tensor(1))

        self.projection = Linear(task.feature_width, width)
        self.blocks = nn.ModuleList(CausalBlock(width, settings.dropout) for _ in range(settings.blocks))
        self.norm = nn.LayerNorm(width)
        self.frame_head = Linear(width, task.num_classes + 1)
        self.span_parts = Linear(width, 3 * span_width)  # a step as a span's end, as its start, and as its inside
        self.span_codes = nn.Parameter(0.1 * torch.randn(settings.spans, span_width))
        self.span_head = nn.Sequential(
            nn.ReLU(),
            Linear(span_width, span_width),
            nn.ReLU(),
            Linear(span_width, task.num_classes + 3),  # the scores, then the end, the length and the change
        )
        score_biases = self.span_head.get_parameter("3.bias")[: task.num_classes]
        nn.init.constant_(score_biases, INITIAL_SCORE_LOGIT)

    def fit_time_scales(self, instance_steps: NDArray[np.float64], rate_hz: float) -> None:
        """Set the spans and the tick from the lengths of the training instances, (count,)."""
        # Half by quantiles and half evenly: spans lie denser where lengths are common, and leave no wide gap.
        log_lengths = np.log(instance_steps.clip(2, MAX_SPAN_STEPS))
        by_quantile = np.quantile(log_lengths, np.linspace(0.02, 1, self.settings.spans))
        evenly = np.linspace(by_quantile[0], by_quantile[-1], self.settings.spans)
        span_steps = np.exp((by_quantile + evenly) / 2)
        self.span_steps.copy_(torch.tensor(span_steps).round())

        wanted_steps = round(np.median(instance_steps) / TYPICAL_ACTION_TICKS)
        allowed_steps = int(MAX_TICK_S * rate_hz)
        self.tick_steps.fill_(max(1, min(wanted_steps, allowed_steps)))

    def empty_state(self, batch: int) -> State:
        """The state before a video's first step. Its lengths set the blocks' dilations."""
        tick_steps = int(self.tick_steps)
        state = []
        for index in range(self.settings.blocks):
            dilation = 2**index * tick_steps if index else 1  # the first block reads every step
            state.append(self.span_codes.new_zeros(batch, 2 * dilation, self.settings.width))
        longest_span = int(self.span_steps.max())
        state.append(self.span_codes.new_zeros(batch, longest_span, 2 * self.settings.span_width))
        return state

    def forward(self, features: Tensor, state: State, judge_every: int = 1) -> tuple[SpanOutputs, State]:
        """Any number of steps, (batch, steps, feature width): a training clip and a live step take the same path.

        Neighbouring steps teach the head nearly the same, so training has it judge only every few.
        """
        hidden = self.projection(features)
        next_state = []
        for block, recent in zip(self.blocks, state[:-1], strict=True):
            hidden, recent = block(hidden, recent)
            next_state.append(recent)
        hidden = self.norm(hidden)

        spans, recent = self._describe_spans(hidden, state[-1], judge_every)
        next_state.append(recent)

        answers = at_least_float32(self.span_head(spans))
        score_logits, regressions = answers.split([self.task.num_classes, 3], dim=-1)
        end_offsets, log_lengths, change = regressions.unbind(-1)
        ends = (END_SCALE_TICKS * end_offsets - self.settings.lag_ticks) * self.tick_steps
        lengths = self.span_steps * log_lengths.clamp(-MAX_LOG_LENGTH, MAX_LOG_LENGTH).exp()
        intervals = torch.stack([ends - lengths, ends], dim=-1)
        frame_logits = at_least_float32(self.frame_head(hidden))
        return SpanOutputs(score_logits, intervals, change, frame_logits), next_state

    def _describe_spans(self, hidden: Tensor, recent: Tensor, judge_every: int) -> tuple[Tensor, Tensor]:
        """A vector for each span, (batch, judged steps, spans, span_width), and the next `recent`.

        Step t speaks of the moment `lag_ticks` before it, so the span of length n reads steps t - n to t.
        """
        steps = hidden.shape[1]
        width = self.settings.span_width
        as_end, as_start_and_inside = self.span_parts(hidden).split([width, 2 * width], dim=-1)
        history = torch.cat([recent, as_start_and_inside], dim=1)
        spans = as_end[:, ::judge_every, None] + self.span_codes
        if not self.settings.pool_spans:
            return spans, history[:, steps:]

        as_start, as_inside = history.chunk(2, dim=-1)
        # The mean over a span is a difference of running sums, so a long span costs no more than a short one.
        running_sums = at_least_float32(as_inside).cumsum(1)
        end_rows = recent.shape[1] + torch.arange(0, steps, judge_every, device=hidden.device)
        start_rows = (end_rows[:, None] - self.span_steps).flatten()  # (judged steps * spans,)
        starts = as_start.index_select(1, start_rows).view_as(spans)
        sums_before = running_sums.index_select(1, start_rows).view_as(spans)
        means = (running_sums[:, -steps::judge_every, None] - sums_before) / self.span_steps[:, None]
        return spans + starts + means.to(spans.dtype), history[:, steps:]
