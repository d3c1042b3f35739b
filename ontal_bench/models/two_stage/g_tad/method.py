"""G-TAD's stages and decoding."""

from collections.abc import Iterator

import numpy as np
from torch import Tensor
from torch.nn import functional as F

from ontal_bench.methods.interface import Instance, Stage, Task
from ontal_bench.methods.parts.soft_nms import soft_nms
from ontal_bench.methods.training_set import TrainingSet
from ontal_bench.models.two_stage.common import Array, TwoStageMethod, best_first, to_array
from ontal_bench.models.two_stage.g_tad.alignment import cell_intervals
from ontal_bench.models.two_stage.g_tad.classifier import Classifier, StepObjective, VideoObjective
from ontal_bench.models.two_stage.g_tad.config import GTadConfig
from ontal_bench.models.two_stage.g_tad.network import GTadNetwork
from ontal_bench.models.two_stage.g_tad.objective import GTadObjective
from ontal_bench.models.two_stage.sections import Section, cut_into_sections


class GTad(TwoStageMethod):
    Config = GTadConfig
    config: GTadConfig

    def __init__(self, config: GTadConfig, task: Task) -> None:
        super().__init__(config, task)
        self.network = GTadNetwork(task.feature_width, config.model)
        self.classifier = Classifier(task, config.classifier)

    def stages(self, data: TrainingSet) -> Iterator[Stage]:
        """Neither stage needs the other."""
        config = self.config
        windows = sum(len(cut_into_sections(steps, config.model.window_steps)) for steps in data.lengths)
        yield Stage("detector", self.network, config.training, windows, GTadObjective(self.network, config, data))

        by_video = config.classifier.scope == "video"
        objective = VideoObjective(self.classifier, data) if by_video else StepObjective(self.classifier, data)
        yield Stage("classifier", self.classifier, config.classifier.training, objective.samples_per_epoch, objective)

    def detect(self, features: Tensor, rate_hz: float) -> list[Instance]:
        decoding = self.config.decoding
        windows = cut_into_sections(len(features), self.config.model.window_steps)
        candidates = np.concatenate([self._candidates(features, window) for window in windows])
        proposals = soft_nms(candidates, decoding.nms_sigma, decoding.score_threshold, decoding.max_proposals)

        intervals = np.array([(proposal.start_step, proposal.end_step) for proposal in proposals]).reshape(-1, 2)
        return [
            proposal._replace(label=label, score=proposal.score * float(probabilities[label]))
            for proposal, probabilities in zip(proposals, self.classifier.classify(features, intervals), strict=True)
            for label in best_first(probabilities, decoding.classes_per_proposal).tolist()
        ]

    def _candidates(self, features: Tensor, window: Section) -> Array:
        """A window's best intervals, as (count, [label, start, end, score]). All have the label 0."""
        model = self.config.model
        padded = F.pad(features[window.first : window.stop], (0, 0, 0, model.window_steps - window.num_steps))
        [logits] = self.network.map_logits(self.network.encode(padded[None]))
        scores = to_array(logits.sigmoid().prod(1))

        # A short video may end inside a node. An interval may end with that node, and with no later one.
        cells = cell_intervals(model.nodes, model.max_length_nodes)
        in_video = (cells[:, 1] - 1) * model.window_steps < window.num_steps * model.nodes
        intervals = (cells * model.steps_per_node).clip(max=window.num_steps)
        usable = np.flatnonzero(in_video & window.owns(intervals))
        best = usable[best_first(scores[usable], self.config.decoding.candidates)]
        return np.column_stack([np.zeros(len(best)), window.first + intervals[best], scores[best]])
