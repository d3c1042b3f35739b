"""Q imitation learning for CAG-QIL's agent.

An expert follows the true labels, and the agent plays its own episodes. A transition's reward says only which of the
two made it, so the agent learns to stay in, and return to, the states that the expert visits.
"""

from copy import deepcopy

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from ontal_bench.methods.parts.step_labels import StepLabels
from ontal_bench.methods.training_set import Indices, TrainingSet
from ontal_bench.models.oad.agent import FIRST_DECISION_THRESHOLD, Agent, AgentSettings
from ontal_bench.models.oad.frame_model import ACTIONNESS, CLASSES, CLASSES_AND_BACKGROUND

EXPERT_REWARD = 0.1
AGENT_REWARD = -0.1

# A transition is a row of integers, since the scores of a step can be looked up. These are its columns.
VIDEO = 0
STEP = 1
QUEUE = slice(2, -1)  # the decisions before this step
DECISION = -1
NEXT_QUEUE = slice(3, None)  # the queue once the decision has joined it
# An episode is a transition whose decision is still to be made. That column counts down instead.
STEPS_LEFT = -1


class Imitation(nn.Module):
    """The agent's objective. All that it carries between updates is in buffers, so a run resumes exactly."""

    buffer: Tensor  # the agent's latest transitions, as a ring
    stored: Tensor  # how many were ever put there
    episodes: Tensor

    def __init__(self, agent: Agent, settings: AgentSettings, data: TrainingSet, scores: NDArray[np.float32]) -> None:
        """`scores`, (steps, classes + 2), are the frame model's on every training step."""
        super().__init__()
        self.agent = agent
        self.target = deepcopy(agent).requires_grad_(False)
        self.settings = settings
        self.data = data
        self.scores = scores

        num_classes = scores[:, CLASSES].shape[1]
        is_background = StepLabels(data, num_classes, settings.gap_steps).table[:, -1]
        self.is_action = ~is_background
        self.expert_rows = self._choose_expert_rows(data.new_generator())

        columns = settings.queue_steps + 3
        self.register_buffer("buffer", torch.zeros(settings.buffer_transitions, columns, dtype=torch.int32))
        self.register_buffer("episodes", torch.zeros(settings.episodes, columns, dtype=torch.int32))
        self.register_buffer("stored", torch.tensor(0))

    def forward(self, update: int, rng: np.random.Generator) -> dict[str, Tensor]:
        """Play a little, then learn from a batch of both kinds of transition."""
        settings = self.settings
        if update % settings.target_every_updates == 0:
            self.target.load_state_dict(self.agent.state_dict())

        epsilon = max(settings.min_epsilon, 1 - update * settings.epsilon_drop_per_update)
        new_transitions = settings.steps_per_update * settings.episodes
        wanted = max(int(self.stored) + new_transitions, settings.warmup_transitions)
        while self.stored < wanted:
            self._play(epsilon, rng)

        half_batch = max(1, settings.training.batch_size // 2)
        filled = min(int(self.stored), len(self.buffer))
        played = self.buffer.numpy()[rng.integers(filled, size=half_batch)]
        expert = self.expert_transitions(rng.choice(self.expert_rows, half_batch))
        return {"q": self.loss(expert, played)}

    def loss(self, expert: Indices, played: Indices) -> Tensor:
        """The mean squared temporal-difference error of two tables of transitions."""
        batch = np.concatenate([expert, played])
        rewards = np.repeat([EXPERT_REWARD, AGENT_REWARD], [len(expert), len(played)])
        videos = batch[:, VIDEO]
        steps = batch[:, STEP]
        decisions = self.data.tensor(batch[:, DECISION, None].astype(np.int64))

        values = self._values(self.agent, videos, steps, batch[:, QUEUE])
        chosen_value = values.gather(1, decisions)[:, 0]
        next_value = self._values(self.target, videos, steps + 1, batch[:, NEXT_QUEUE]).amax(1)
        error = chosen_value - self.data.tensor(rewards) - self.settings.discount * next_value
        return error.square().mean()

    def expert_transitions(self, rows: Indices) -> Indices:
        """The transitions that follow the true labels at some of `data.rows`."""
        videos, steps = self.data.locate(rows)
        queue_and_present = steps[:, None] + np.arange(-self.settings.queue_steps, 1)
        decisions = self.is_action[self.data.rows(videos[:, None], queue_and_present)]
        return np.column_stack([videos, steps, decisions])

    def _choose_expert_rows(self, rng: np.random.Generator) -> Indices:
        """As released: a fixed number of the background steps, and half of the action steps."""
        is_action = self.is_action[: self.data.num_steps]
        action_rows = rng.permutation(np.flatnonzero(is_action))
        background_rows = rng.permutation(np.flatnonzero(~is_action))
        half = (len(action_rows) + 1) // 2
        return np.concatenate([background_rows[: self.settings.expert_background_transitions], action_rows[:half]])

    def _values(self, agent: Agent, videos: Indices, steps: Indices, decisions: Indices) -> Tensor:
        """Q, (batch, 2), at `steps` after the queues of `decisions`. Outside a video, its nearest step stands in."""
        queue_steps = steps[:, None] + np.arange(1 - self.settings.queue_steps, 1)
        last_steps = self.data.lengths[videos, None] - 1
        rows = self.data.rows(videos[:, None], queue_steps.clip(0, last_steps))
        actionness = self.data.tensor(self.scores[rows, ACTIONNESS])
        classes = self.data.tensor(self.scores[rows[:, -1], CLASSES_AND_BACKGROUND])
        return agent(actionness, classes, self.data.tensor(decisions.astype(np.float32)))

    @torch.no_grad()
    def _play(self, epsilon: float, rng: np.random.Generator) -> None:
        """Advance every episode by one epsilon-greedy decision, and store the transitions."""
        episodes = self.episodes.numpy()  # shares the buffer's memory
        count = len(episodes)
        for finished in np.flatnonzero(episodes[:, STEPS_LEFT] <= 0):
            episodes[finished] = self._new_episode(rng)

        values = self._values(self.agent, episodes[:, VIDEO], episodes[:, STEP], episodes[:, QUEUE])
        greedy = values.argmax(1).cpu().numpy()
        explores = rng.random(count) < epsilon
        transitions = episodes.copy()
        transitions[:, DECISION] = np.where(explores, rng.integers(2, size=count), greedy)

        places = (int(self.stored) + np.arange(count)) % len(self.buffer)
        self.buffer.numpy()[places] = transitions
        self.stored += count

        episodes[:, QUEUE] = transitions[:, NEXT_QUEUE]
        episodes[:, STEP] += 1
        episodes[:, STEPS_LEFT] -= 1

    def _new_episode(self, rng: np.random.Generator) -> list[int]:
        """A random crop of a random video. As in a stream, the agent acts from the second step."""
        video = int(rng.integers(len(self.data.videos)))
        video_steps = int(self.data.lengths[video])
        crop_steps = min(self.settings.episode_steps, video_steps)
        first_step = int(rng.integers(video_steps - crop_steps + 1))
        first_row = self.data.rows(video, np.array(first_step))
        is_on = int(self.scores[first_row, ACTIONNESS] > FIRST_DECISION_THRESHOLD)
        queue = [is_on] * self.settings.queue_steps
        return [video, first_step + 1, *queue, crop_steps - 1]
