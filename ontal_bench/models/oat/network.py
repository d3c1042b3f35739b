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
    class_logits: Tensor  # (batch, anchors, classes + 1), background last
    offsets: Tensor  # (batch, anchors, 2): the end after the newest step, and the log length, both per anchor length
    auxiliary_logits: Tensor | None = None  # HAT's, in training


class OatNetwork(nn.Module):
    anchor_steps: Tensor

    def __init__(self, shape: OatModel, task: Task) -> None:
        super().__init__()
        self.task, self.span_steps, width = task, shape.window_steps, shape.width
        self.register_buffer("anchor_steps", torch.tensor(shape.anchor_steps), persistent=False)
        self.projection = FeatureProjection(task.feature_width, width, shape.modalities)
        self.positions = AddPositions(shape.window_steps, width, shape.dropout)
        self.encoder = Encoder(
            LayerShape(width, shape.encoder_heads, shape.feedforward_width, shape.dropout), shape.encoder_layers
        )
        self.decoder_layer = LayerShape(width, shape.decoder_heads, shape.feedforward_width, shape.dropout)
        self.decoder = Decoder(self.decoder_layer, shape.decoder_layers)
        self.queries = new_queries(len(shape.anchor_steps), shape)
        self.class_head = two_layer_head(width, width, task.num_classes + 1)
        self.offset_head = two_layer_head(width, width, 2)

    def forward(self, windows: Tensor) -> AnchorOutputs:
        """windows: (batch, span_steps, width) projected features, oldest first."""
        return self.heads(self.decoder.read(self.queries, self.encoder(self.positions(windows))))

    def heads(self, anchors: Tensor) -> AnchorOutputs:
        return AnchorOutputs(at_least_float32(self.class_head(anchors)), at_least_float32(self.offset_head(anchors)))

    def propose(self, windows: Tensor) -> Tensor:
        """One proposal per anchor and class: (batch, anchors * classes, [label, start, end, score])."""
        class_logits, offsets, _ = self(windows)
        score = class_logits.softmax(-1)[..., :-1]
        end = self.anchor_steps * offsets[..., 0]
        start = end - self.anchor_steps * offsets[..., 1].clamp(max=MAX_LOG_LENGTH).exp()
        label = torch.arange(score.shape[-1], device=score.device)
        return torch.stack(torch.broadcast_tensors(label, start[..., None], end[..., None], score), -1).flatten(1, 2)


def new_queries(count: int, shape: OatModel) -> nn.Parameter:
    """The released queries start at zero, which makes them slow to differ in a short training."""
    return nn.Parameter((torch.randn if shape.xavier else torch.zeros)(1, count, shape.width))
