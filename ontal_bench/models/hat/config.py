"""What HAT's settings add to OAT's. The presets in `methods/hat/` hold the values."""

from pydantic import NonNegativeFloat, PositiveInt

from ontal_bench.models.oat.config import OatConfig, OatLoss, OatModel


class HatModel(OatModel):
    history_steps: PositiveInt  # Lh, before the window
    history_queries: PositiveInt  # the history is compressed into this many tokens
    compression_layers: PositiveInt
    refinement_layers: PositiveInt
    fusion_layers: PositiveInt


class HatLoss(OatLoss):
    auxiliary_weight: NonNegativeFloat = 0.2
    base_focus: NonNegativeFloat = 0.025  # the focal exponent of every class ...
    adaptive_focus: NonNegativeFloat = 0.05  # ... and the most that a neglected class gets on top
    history_learning_rate_scale: NonNegativeFloat


class HatConfig(OatConfig):
    model: HatModel
    loss: HatLoss
