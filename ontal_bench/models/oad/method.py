"""A frame model followed by a grouping rule."""

from collections.abc import Iterator
from typing import Annotated, Literal

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import Field
from torch import Tensor

from ontal_bench.methods.interface import BatchedStream, Instance, Method, Stage, Task
from ontal_bench.methods.settings import MethodConfig, Settings
from ontal_bench.methods.training_set import TrainingSet
from ontal_bench.models.oad.agent import Agent, AgentGrouping, AgentSettings
from ontal_bench.models.oad.cmert import Cmert, CmertShape
from ontal_bench.models.oad.frame_model import CLASSES, FrameModel, Scorer
from ontal_bench.models.oad.grouping import GroupingDecoding, ThresholdGrouping
from ontal_bench.models.oad.imitation import Imitation
from ontal_bench.models.oad.lstm import LstmPair, LstmShape
from ontal_bench.models.oad.mat import Mat, MatShape
from ontal_bench.models.oad.miniroad import MiniRoad, MiniRoadShape
from ontal_bench.models.oad.mlp import Mlp, MlpShape
from ontal_bench.models.oad.simon import Simon, SimonShape
from ontal_bench.models.oad.testra import Testra, TestraShape
from ontal_bench.progress import progress

FrameShape = MlpShape | LstmShape | SimonShape | TestraShape | MatShape | MiniRoadShape | CmertShape
FRAME_MODELS: dict[str, type[FrameModel]] = {  # by `model.kind`
    "mlp": Mlp,
    "lstm-pair": LstmPair,
    "simon": Simon,
    "testra": Testra,
    "mat": Mat,
    "miniroad": MiniRoad,
    "cmert": Cmert,
}


class ThresholdSettings(Settings):
    """The threshold rule learns nothing, so its settings are under `decoding`."""

    kind: Literal["threshold"] = "threshold"


class OadConfig(MethodConfig):
    model: Annotated[FrameShape, Field(discriminator="kind")]
    grouping: Annotated[ThresholdSettings | AgentSettings, Field(discriminator="kind")] = ThresholdSettings()
    decoding: GroupingDecoding = GroupingDecoding()


class OadMethod(Method):
    Config = OadConfig

    def __init__(self, config: OadConfig, task: Task) -> None:
        super().__init__(config, task)
        self.frames = FRAME_MODELS[config.model.kind](config.model, task)
        self.agent = Agent(config.grouping, task.num_classes) if config.grouping.kind == "agent" else None

    def stages(self, data: TrainingSet) -> Iterator[Stage]:
        """The frame model, and then any agent, which learns from the trained frame model's scores."""
        config = self.config
        objective = self.frames.objective(data, config.training.batch_size)
        samples_per_epoch = data.num_steps // self.frames.steps_per_sample
        yield Stage("frames", objective, config.training, samples_per_epoch, losses=objective)

        if self.agent is not None:
            imitation = Imitation(self.agent, config.grouping, data, self._score_training_videos(data))
            yield Stage("agent", imitation, config.grouping.training, data.num_steps, losses=imitation)

    @torch.no_grad()
    def _score_training_videos(self, data: TrainingSet) -> NDArray[np.float32]:
        """(all steps, classes + 2), in the order of `data.rows`."""
        rng = data.new_generator()
        scores = []
        with progress("Scoring for the agent", len(data.videos)) as advance:
            for video in range(len(data.videos)):
                scorer = self.frames.open_scorer(self.graphed)
                for features in data.chunks(video, rng):
                    scores.append(scorer(features).cpu().numpy())
                advance(1)
        return np.concatenate(scores)

    def open_stream(self, rate_hz: float) -> "OadStream":
        scorer = self.frames.open_scorer(self.graphed)
        if self.agent is None:
            return OadStream(scorer, ThresholdGrouping(self.config.decoding))
        return OadStream(scorer, AgentGrouping(self.agent, self.config.decoding))


class OadStream(BatchedStream):
    def __init__(self, scorer: Scorer, grouping: ThresholdGrouping | AgentGrouping) -> None:
        self.scorer = scorer
        self.grouping = grouping

    def replay(self, features: Tensor) -> list[list[Instance]]:
        scores = self.scorer(features).cpu().numpy().astype(np.float64)
        self.report_scores(scores[:, CLASSES])
        return self.grouping(scores)

    def finish(self) -> list[Instance]:
        return self.grouping.finish()
