"""HAT: Reza et al., "HAT: History-Augmented Anchor Transformer for Online Temporal Action Localization", ECCV 2024.

It is OAT with a compressed history that the anchors also read, and an adaptive focal loss. Read `config.py`,
`network.py`, then `objective.py`. The suppression network and the stream are OAT's.
"""

from torch import nn

from ontal_bench.methods.interface import Stage
from ontal_bench.methods.training_set import TrainingSet
from ontal_bench.models.hat.config import HatConfig
from ontal_bench.models.hat.network import HatNetwork
from ontal_bench.models.hat.objective import HatObjective
from ontal_bench.models.oat import Oat


class Hat(Oat):
    Config = HatConfig
    Network = HatNetwork
    network: HatNetwork

    def detector_stage(self, data: TrainingSet) -> Stage:
        objective = HatObjective(self.network, self.config, data)
        scales: dict[nn.Module, float] = {self.network.history: self.config.loss.history_learning_rate_scale}
        return Stage("detector", objective, self.config.training, data.num_steps, objective, scales)
