"""A frame model followed by a grouping rule."""

from collections.abc import Iterator
from typing import Annotated, Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from ontal_bench.methods.interface import BatchedStream, Instance, Method, Stage, Task
from ontal_bench.methods.settings import MethodConfig, Settings
from ontal_bench.methods.training_set import TrainingSet
from ontal_bench.models.oad.agent import Agent, AgentGrouping, AgentSettings
from ontal_bench.models.oad.frame_model import FrameModel, Scorer
from ontal_bench.models.oad.grouping import GroupingDecoding, ThresholdGrouping
from ontal_bench.models.oad.imitation import Imitation
from ontal_bench.models.oad.lstm import LstmPair, LstmShape
from ontal_bench.models.oad.mat import Mat, MatShape
from ontal_bench.models.oad.mlp import Mlp, MlpShape
from ontal_bench.models.oad.simon import Simon, SimonShape
from ontal_bench.models.oad.testra import Testra, TestraShape
from ontal_bench.progress import progress

FRAME_MODELS: dict[str, type[FrameModel]] = {
    "mlp": Mlp,
    "lstm-pair": LstmPair,
    "simon": Simon,
    "testra": Testra,
    "mat": Mat,
}


class ThresholdSettings(Settings):
    kind: Literal["threshold"] = "threshold"


class OadConfig(MethodConfig):
    model: Annotated[MlpShape | LstmShape | SimonShape | TestraShape | MatShape, Field(discriminator="kind")]
    grouping: Annotated[ThresholdSettings | AgentSettings, Field(discriminator="kind")] = ThresholdSettings()
    decoding: GroupingDecoding = GroupingDecoding()


class OadMethod(Method):
    Config = OadConfig

    def __init__(self, config: OadConfig, task: Task) -> None:
        super().__init__(config, task)
        self.frames = FRAME_MODELS[config.model.kind](config.model, task)
        self.agent = Agent(config.grouping, task.num_classes) if config.grouping.kind == "agent" else None

    def stages(self, data: TrainingSet) -> Iterator[Stage]:
        objective = self.frames.objective(data, self.config.training.batch_size)
        yield Stage(
            "frames", objective, self.config.training, data.num_steps // self.frames.steps_per_sample, objective
        )
        if self.agent is not None:
            imitation = Imitation(self.agent, self.config.grouping, data, self._score_training_videos(data))
            yield Stage("agent", imitation, self.config.grouping.training, data.num_steps, imitation)

    @torch.no_grad()
    def _score_training_videos(self, data: TrainingSet) -> np.ndarray:
        scores, rng = [], data.new_generator()
        with progress("Scoring for the agent", len(data.videos)) as advance:
            for video in range(len(data.videos)):
                scorer = self.frames.open_scorer(self.graphed)
                scores += [scorer(chunk).cpu().numpy() for chunk in data.chunks(video, rng)]
                advance(1)
        return np.concatenate(scores)

    def open_stream(self, rate_hz: float) -> "OadStream":
        decoding = self.config.decoding
        grouping = ThresholdGrouping(decoding) if self.agent is None else AgentGrouping(self.agent, decoding)
        return OadStream(self.frames.open_scorer(self.graphed), grouping)


class OadStream(BatchedStream):
    def __init__(self, scorer: Scorer, grouping: ThresholdGrouping | AgentGrouping) -> None:
        self.scorer, self.grouping = scorer, grouping

    def replay(self, features: Tensor) -> list[list[Instance]]:
        return self.grouping(self.scorer(features).cpu().numpy().astype(float))

    def finish(self) -> list[Instance]:
        return self.grouping.finish()
