"""OAT's detector: an encoder over the window, and a decoder with one query per anchor."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from ontal_bench.methods.interface import Task
from ontal_bench.methods.parts.attention import LayerShape
from ontal_bench.methods.parts.layers import AddPositions, FeatureProjection, at_least_float32, two_layer_head
from ontal_bench.methods.parts.transformer import Decoder, Encoder
from ontal_bench.models.oat.config import OatModel

MAX_LOG_LENGTH = 20  # keeps exp finite


class AnchorOutputs(NamedTuple):
    """An anchor of length a at step t proposes the end t + a * offsets[0] and the length a * exp(offsets[1])."""

    class_logits: Tensor  # (batch, anchors, classes + 1), background last
    offsets: Tensor  # (batch, anchors, 2)
    auxiliary_logits: Tensor | None = None  # (batch, classes + 1): HAT's, in training


def new_queries(count: int, settings: OatModel) -> nn.Parameter:
    """(1, count, width). The released queries start at zero, which makes them slow to differ in a short training."""
    if settings.xavier:
        return nn.Parameter(torch.randn(1, count, settings.width))
    return nn.Parameter(torch.zeros(1, count, settings.width))


def new_decoder(layers: int, settings: OatModel) -> Decoder:
    shape = LayerShape(settings.width, settings.decoder_heads, settings.feedforward_width, settings.dropout)
    return Decoder(shape, layers)


class OatNetwork(nn.Module):
    """Callers apply `projection` themselves, so that a stream projects each feature once and not once per window."""

    anchor_steps: Tensor  # (anchors,)

    def __init__(self, settings: OatModel, task: Task) -> None:
        super().__init__()
        width = settings.width
        self.task = task
        self.span_steps = settings.window_steps  # all that `forward` reads; HAT adds its history
        self.register_buffer("anchor_steps", torch.tensor(settings.anchor_steps), persistent=False)

        self.projection = FeatureProjection(task.feature_width, width, settings.modalities, settings.rgb_width)
        self.positions = AddPositions(settings.window_steps, width, settings.dropout)
        encoder_shape = LayerShape(width, settings.encoder_heads, settings.feedforward_width, settings.dropout)
        self.encoder = Encoder(encoder_shape, settings.encoder_layers)
        self.decoder = new_decoder(settings.decoder_layers, settings)
        self.queries = new_queries(len(settings.anchor_steps), settings)
        self.class_head = two_layer_head(width, width, task.num_classes + 1)
        self.offset_head = two_layer_head(width, width, 2)

    def forward(self, windows: Tensor) -> AnchorOutputs:
        """windows: (batch, span_steps, width), projected features with the oldest first."""
        encoded = self.encoder(self.positions(windows))
        anchors = self.decoder.read(self.queries, encoded)
        return self.heads(anchors)

    def heads(self, anchors: Tensor) -> AnchorOutputs:
        """anchors: (batch, anchors, width). All anchors share the two heads."""
        class_logits = at_least_float32(self.class_head(anchors))
        offsets = at_least_float32(self.offset_head(anchors))
        return AnchorOutputs(class_logits, offsets)

    def propose(self, windows: Tensor) -> Tensor:
        """One proposal per anchor and class: (batch, anchors * classes, [label, start, end, score]).

        Times are in steps, counted from the window's newest step.
        """
        outputs = self(windows)
        scores = outputs.class_logits.softmax(-1)[..., :-1]  # (batch, anchors, classes)
        labels = torch.arange(scores.shape[-1], device=scores.device)

        end_offsets, log_lengths = outputs.offsets.unbind(-1)  # each (batch, anchors)
        ends = self.anchor_steps * end_offsets
        starts = ends - self.anchor_steps * log_lengths.clamp(max=MAX_LOG_LENGTH).exp()

        columns = torch.broadcast_tensors(labels, starts[..., None], ends[..., None], scores)
        return torch.stack(columns, dim=-1).flatten(1, 2)
