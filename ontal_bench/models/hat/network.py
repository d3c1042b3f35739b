"""HAT's detector: OAT's anchors, refined by a few tokens that sum up the steps before the window."""

from torch import Tensor, nn

from ontal_bench.methods.interface import Task
from ontal_bench.methods.parts.layers import AddPositions, at_least_float32, two_layer_head
from ontal_bench.methods.parts.linear import Linear
from ontal_bench.models.hat.config import HatModel
from ontal_bench.models.oat.network import AnchorOutputs, OatNetwork, new_decoder, new_queries


def new_skip_dropout(settings: HatModel) -> nn.Dropout:
    """The released code has 0.1 on its two skip paths, and 0.3 in the layers."""
    return nn.Dropout(settings.dropout / 3)


class History(nn.Module):
    """Compresses the history into a few tokens, then refines them by what the window shows."""

    def __init__(self, settings: HatModel, task: Task) -> None:
        super().__init__()
        self.positions = AddPositions(settings.history_steps, settings.width, settings.dropout)
        self.queries = new_queries(settings.history_queries, settings)
        self.compression = new_decoder(settings.compression_layers, settings)
        self.refinement = new_decoder(settings.refinement_layers, settings)
        self.skip_dropout = new_skip_dropout(settings)
        self.norm = nn.LayerNorm(settings.width)

        # It anticipates the window's classes from the history alone, which teaches the compression what to keep.
        token_width = settings.width // 4
        flat_width = settings.history_queries * token_width
        self.auxiliary_head = nn.Sequential(
            Linear(settings.width, token_width),
            nn.ReLU(),
            nn.Flatten(),
            two_layer_head(flat_width, max(1, flat_width // 4), task.num_classes + 1),
        )

    def forward(self, history: Tensor, encoded_window: Tensor) -> tuple[Tensor, Tensor | None]:
        """Returns the tokens, (batch, history_queries, width), and in training the auxiliary logits.

        history: (batch, history_steps, width)
        encoded_window: (batch, window_steps, width)
        """
        compressed = self.compression.read(self.queries, self.positions(history))
        refined = self.refinement.read(compressed, encoded_window)
        tokens = self.norm(refined + self.skip_dropout(compressed))
        if not self.training:
            return tokens, None
        return tokens, at_least_float32(self.auxiliary_head(compressed))


class HatNetwork(OatNetwork):
    def __init__(self, settings: HatModel, task: Task) -> None:
        super().__init__(settings, task)
        self.history_steps = settings.history_steps
        self.span_steps = settings.history_steps + settings.window_steps
        self.history = History(settings, task)
        self.fusion = new_decoder(settings.fusion_layers, settings)
        self.skip_dropout = new_skip_dropout(settings)
        self.fusion_norm = nn.LayerNorm(settings.width)

    def forward(self, windows: Tensor) -> AnchorOutputs:
        """windows: (batch, span_steps, width), projected features: the history, then the window."""
        window = windows[:, self.history_steps :]
        encoded = self.encoder(self.positions(window))
        anchors = self.decoder.read(self.queries, encoded)

        history = windows[:, : self.history_steps]
        history_tokens, auxiliary_logits = self.history(history, encoded)

        fused = self.fusion.read(anchors, history_tokens)
        anchors = self.fusion_norm(fused + self.skip_dropout(anchors))
        return self.heads(anchors)._replace(auxiliary_logits=auxiliary_logits)
