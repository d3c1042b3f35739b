"""CAG-QIL's grouping agent: Kang, Kim, Ko and Kim, "CAG-QIL: Context-Aware Actionness Grouping via Q Imitation
Learning for Online Temporal Action Localization", ICCV 2021.

At each step it decides whether an action is on, from recent actionness and its own recent decisions.
"""

from copy import deepcopy
from typing import Any, Literal

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveInt
from torch import Tensor, nn

from ontal_bench.methods.interface import Instance
from ontal_bench.methods.parts.windows import SlidingWindows
from ontal_bench.methods.settings import Fraction, Optimization, Settings, Share
from ontal_bench.models.oad.grouping import GroupingDecoding, Runs

CLASS_EMBEDDING_WIDTH = 8


class AgentSettings(Settings):
    kind: Literal["agent"]
    queue_steps: PositiveInt
    width: PositiveInt
    training: Optimization  # a batch is half expert and half agent transitions
    discount: Share
    episodes: PositiveInt  # played side by side
    episode_steps: PositiveInt
    steps_per_update: PositiveInt  # of each episode
    buffer_transitions: PositiveInt
    warmup_transitions: PositiveInt
    target_every_updates: PositiveInt
    epsilon_drop_per_update: NonNegativeFloat
    min_epsilon: Fraction
    expert_background_transitions: PositiveInt
    gap_steps: NonNegativeInt = 0  # the expert switches off for this long between back-to-back actions


class Agent(nn.Module):
    def __init__(self, settings: AgentSettings, num_classes: int) -> None:
        super().__init__()
        self.queue_steps = settings.queue_steps
        # Each embedding is one number for "off" and one for "on".
        self.actionness_embedding, self.decision_embedding = nn.Parameter(torch.randn(2)), nn.Parameter(torch.randn(2))
        self.class_embedding = nn.Parameter(torch.randn(num_classes + 1, CLASS_EMBEDDING_WIDTH))
        linears = [
            nn.Linear(2 * settings.queue_steps + CLASS_EMBEDDING_WIDTH, settings.width),
            nn.Linear(settings.width, settings.width),
            nn.Linear(settings.width, 2),
        ]
        for linear in linears:
            nn.init.orthogonal_(linear.weight)
        self.layers = nn.Sequential(linears[0], nn.LeakyReLU(), linears[1], nn.LeakyReLU(), linears[2])

    def forward(self, actionness: Tensor, classes: Tensor, decisions: Tensor) -> Tensor:
        """Q of deciding off and on, (..., 2). The queues, (..., queue_steps), are oldest first."""
        queues = (actionness, self.actionness_embedding), (decisions, self.decision_embedding)
        actionness, decisions = (torch.lerp(off, on, queue) for queue, (off, on) in queues)
        return self.layers(torch.cat([actionness, classes @ self.class_embedding, decisions], dim=-1))


class AgentGrouping:
    """A run of "on" is an instance. Its label is the class with the highest mean probability over the run."""

    def __init__(self, agent: Agent, settings: GroupingDecoding) -> None:
        # Each decision feeds the next, so a GPU would only add a round trip per step to a tiny network.
        self.agent, self.runs = deepcopy(agent).to("cpu", torch.float64), Runs(settings.min_steps)
        self.actionness: SlidingWindows | None = None
        self.decisions: list[float] = []

    def __call__(self, scores: NDArray[np.float64]) -> list[list[Instance]]:
        table, steps = torch.from_numpy(scores), []
        self.actionness = self.actionness or SlidingWindows(self.agent.queue_steps, table[0, -1])
        for row, queue, classes in zip(scores, self.actionness(table[:, -1]), table[:, :-1], strict=True):
            if self.decisions:
                decision = float(self.agent(queue, classes, table.new_tensor(self.decisions)).argmax())
                self.decisions = [*self.decisions[1:], decision]
            else:
                self.decisions = [float(row[-1] > 0.5)] * self.agent.queue_steps
            steps.append(_instances(self.runs.push([0] if self.decisions[-1] else [], row[:-2])))
        return steps

    def finish(self) -> list[Instance]:
        return _instances(self.runs.finish())


def _instances(ended: list[tuple[int, int, int, Any]]) -> list[Instance]:
    return [Instance(int(mean.argmax()), first, stop, float(mean.max())) for _, first, stop, mean in ended]
