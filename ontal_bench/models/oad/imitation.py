"""Q imitation learning for the grouping agent. A transition's reward says only who made it."""

from copy import deepcopy

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from ontal_bench.methods.parts.step_labels import StepLabels
from ontal_bench.methods.training_set import Indices, TrainingSet
from ontal_bench.models.oad.agent import Agent, AgentSettings

EXPERT_REWARD, AGENT_REWARD = 0.1, -0.1
VIDEO, STEP, DECISIONS = 0, 1, slice(2, None)


class Imitation(nn.Module):
    """A transition is a row of integers: video, step, the queue of earlier decisions, and the decision made."""

    buffer: Tensor
    stored: Tensor
    episodes: Tensor  # like transitions, but with the steps left in place of the decision

    def __init__(self, agent: Agent, settings: AgentSettings, data: TrainingSet, scores: NDArray[np.float32]) -> None:
        """`scores` are the frame model's on every training step."""
        super().__init__()
        self.agent, self.target = agent, deepcopy(agent).requires_grad_(False)
        self.settings, self.data, self.scores = settings, data, scores
        self.is_action = ~StepLabels(data, scores.shape[1] - 2, settings.gap_steps).table[:, -1]
        rng = data.new_generator()
        on, off = (rng.permutation(np.flatnonzero(self.is_action[:-1] == value)) for value in (True, False))
        self.expert_rows = np.concatenate([off[: settings.expert_background_transitions], on[: (len(on) + 1) // 2]])
        columns = settings.queue_steps + 3
        self.register_buffer("buffer", torch.zeros(settings.buffer_transitions, columns, dtype=torch.int32))
        self.register_buffer("episodes", torch.zeros(settings.episodes, columns, dtype=torch.int32))
        self.register_buffer("stored", torch.tensor(0))

    def forward(self, update: int, rng: np.random.Generator) -> dict[str, Tensor]:
        settings, half = self.settings, max(1, self.settings.training.batch_size // 2)
        if update % settings.target_every_updates == 0:
            self.target.load_state_dict(self.agent.state_dict())
        epsilon = max(settings.min_epsilon, 1 - update * settings.epsilon_drop_per_update)
        wanted = max(int(self.stored) + settings.steps_per_update * settings.episodes, settings.warmup_transitions)
        while self.stored < wanted:
            self._play(epsilon, rng)

        played = self.buffer.numpy()[rng.integers(min(int(self.stored), len(self.buffer)), size=half)]
        batch = np.concatenate([self._expert(rng.choice(self.expert_rows, half)), played])
        videos, steps, decisions = batch[:, VIDEO], batch[:, STEP], batch[:, DECISIONS]
        made = self.data.tensor(decisions[:, -1:].astype(np.int64))
        value = self._values(self.agent, videos, steps, decisions[:, :-1]).gather(1, made)[:, 0]
        following = self._values(self.target, videos, steps + 1, decisions[:, 1:]).amax(1)
        reward = self.data.tensor(np.repeat([EXPERT_REWARD, AGENT_REWARD], half))
        return {"q": (value - reward - settings.discount * following).square().mean()}

    def _values(self, agent: Agent, videos: Indices, steps: Indices, decisions: Indices) -> Tensor:
        queue = steps[:, None] + np.arange(1 - self.settings.queue_steps, 1)
        rows = self.data.rows(videos[:, None], queue.clip(0, self.data.lengths[videos, None] - 1))
        inputs = self.scores[rows, -1], self.scores[rows[:, -1], :-1], decisions.astype(np.float32)
        return agent(*map(self.data.tensor, inputs))

    def _expert(self, rows: Indices) -> Indices:
        videos, steps = self.data.locate(rows)
        queue = steps[:, None] + np.arange(-self.settings.queue_steps, 1)
        return np.column_stack([videos, steps, self.is_action[self.data.rows(videos[:, None], queue)]])

    @torch.no_grad()
    def _play(self, epsilon: float, rng: np.random.Generator) -> None:
        """Advance every episode by one epsilon-greedy decision, and store the transitions."""
        episodes, lengths = self.episodes.numpy(), self.data.lengths
        for episode in np.flatnonzero(episodes[:, -1] <= 0):
            video = rng.integers(len(lengths))
            length = min(self.settings.episode_steps, lengths[video])
            first = rng.integers(lengths[video] - length + 1)
            decision = self.scores[self.data.rows(int(video), np.array(first)), -1] > 0.5
            episodes[episode] = [video, first + 1, *[decision] * self.settings.queue_steps, length - 1]
        queue = episodes[:, 2:-1]
        greedy = self._values(self.agent, episodes[:, VIDEO], episodes[:, STEP], queue).argmax(1).cpu().numpy()
        decisions = np.where(rng.random(len(greedy)) < epsilon, rng.integers(2, size=len(greedy)), greedy)
        places = (int(self.stored) + np.arange(len(episodes))) % len(self.buffer)
        self.buffer.numpy()[places] = np.column_stack([episodes[:, :-1], decisions])
        self.stored += len(episodes)
        queue[:] = np.column_stack([queue[:, 1:], decisions])
        episodes[:, STEP] += 1
        episodes[:, -1] -= 1
