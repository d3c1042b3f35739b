"""CAG-QIL's grouping agent: Kang, Kim, Ko and Kim, "CAG-QIL: Context-Aware Actionness Grouping via Q Imitation
Learning for Online Temporal Action Localization", ICCV 2021.

At each step it decides whether an action is on, from recent actionness and its own recent decisions.
`imitation.py` trains it.
"""

from collections import deque
from copy import deepcopy
from typing import Literal

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveInt
from torch import Tensor, nn

from ontal_bench.methods.interface import Instance
from ontal_bench.methods.parts.windows import SlidingWindows
from ontal_bench.methods.settings import Fraction, Optimization, Settings, Share
from ontal_bench.models.oad.frame_model import ACTIONNESS, CLASSES, CLASSES_AND_BACKGROUND
from ontal_bench.models.oad.grouping import GroupingDecoding, Run, Runs

CLASS_EMBEDDING_WIDTH = 8
FIRST_DECISION_THRESHOLD = 0.5  # the agent has no history at the first step, so actionness alone decides


class AgentSettings(Settings):
    kind: Literal["agent"]
    queue_steps: PositiveInt  # of actionness, and of decisions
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
    """The Q network."""

    def __init__(self, settings: AgentSettings, num_classes: int) -> None:
        super().__init__()
        self.queue_steps = settings.queue_steps
        # These two embeddings are each one number for "off" and one for "on".
        self.actionness_embedding = nn.Parameter(torch.randn(2))
        self.decision_embedding = nn.Parameter(torch.randn(2))
        self.class_embedding = nn.Parameter(torch.randn(num_classes + 1, CLASS_EMBEDDING_WIDTH))
        self.layers = nn.Sequential(
            nn.Linear(2 * settings.queue_steps + CLASS_EMBEDDING_WIDTH, settings.width),
            nn.LeakyReLU(),
            nn.Linear(settings.width, settings.width),
            nn.LeakyReLU(),
            nn.Linear(settings.width, 2),
        )
        for layer in self.layers:
            if isinstance(layer, nn.Linear):
                nn.init.orthogonal_(layer.weight)

    def forward(self, actionness: Tensor, classes: Tensor, decisions: Tensor) -> Tensor:
        """Q of deciding off and on, (..., 2).

        actionness: (..., queue_steps), oldest first, ending with this step's
        classes: (..., classes + 1), this step's probabilities
        decisions: (..., queue_steps), 0 or 1, oldest first, ending with the previous step's
        """
        state = [
            _embed_queue(actionness, self.actionness_embedding),
            classes @ self.class_embedding,
            _embed_queue(decisions, self.decision_embedding),
        ]
        return self.layers(torch.cat(state, dim=-1))


def _embed_queue(probabilities_on: Tensor, embedding: Tensor) -> Tensor:
    off, on = embedding
    return torch.lerp(off, on, probabilities_on)


class AgentGrouping:
    """A run of "on" is an instance. Its label is the class with the highest mean probability over the run."""

    def __init__(self, agent: Agent, settings: GroupingDecoding) -> None:
        # Each decision feeds the next, so a GPU would only add a round trip per step to a tiny network.
        self.agent = deepcopy(agent).to("cpu", torch.float64)
        self.runs = Runs(settings.min_steps)  # with a single switch
        self.actionness: SlidingWindows | None = None
        self.decisions: deque[bool] = deque(maxlen=agent.queue_steps)

    def __call__(self, scores: NDArray[np.float64]) -> list[list[Instance]]:
        """The instances that each of the next steps ends, from a scorer's output, (steps, classes + 2)."""
        table = torch.from_numpy(scores)
        if self.actionness is None:
            self.actionness = SlidingWindows(self.agent.queue_steps, padding=table[0, ACTIONNESS])
        actionness_queues = self.actionness(table[:, ACTIONNESS])

        emitted = []
        for step, actionness in enumerate(actionness_queues):
            is_on = self._decide(actionness, table[step, CLASSES_AND_BACKGROUND])
            ended = self.runs.push([0] if is_on else [], scores[step, CLASSES])
            emitted.append([_instance(run) for run in ended])
        return emitted

    def finish(self) -> list[Instance]:
        return [_instance(run) for run in self.runs.finish()]

    def _decide(self, actionness: Tensor, classes: Tensor) -> bool:
        if self.decisions:
            values = self.agent(actionness, classes, actionness.new_tensor(list(self.decisions)))
            self.decisions.append(bool(values.argmax()))
        else:
            is_on = bool(actionness[-1] > FIRST_DECISION_THRESHOLD)
            self.decisions.extend([is_on] * self.agent.queue_steps)
        return self.decisions[-1]


def _instance(run: Run) -> Instance:
    label = int(run.mean.argmax())
    return Instance(label, run.first_step, run.stop_step, score=float(run.mean[label]))
