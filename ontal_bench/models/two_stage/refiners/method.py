"""The stages and the decoding of all three refiners."""

from abc import abstractmethod
from collections.abc import Iterator

import numpy as np
import torch
from scipy.special import log_softmax
from torch import Tensor

from ontal_bench.errors import UserError
from ontal_bench.methods.interface import Instance, Stage, Task
from ontal_bench.methods.parts.nms import NmsSettings, OnlineNms
from ontal_bench.methods.training_set import Indices, TrainingSet
from ontal_bench.models.two_stage.common import Array, TwoStageMethod, best_first, to_array
from ontal_bench.models.two_stage.proposals.network import Proposals, Proposer
from ontal_bench.models.two_stage.proposals.training import TrainingSection, train_proposer
from ontal_bench.models.two_stage.refiners.config import RefinerConfig
from ontal_bench.models.two_stage.refiners.network import RefinerNetwork, Scene
from ontal_bench.models.two_stage.refiners.objective import (
    Example,
    RefinerObjective,
    offset_statistics,
    prepare_example,
)
from ontal_bench.models.two_stage.refiners.refiner import Refiner
from ontal_bench.models.two_stage.refiners.sampling import apply_offsets
from ontal_bench.models.two_stage.sections import Section, cut_into_sections
from ontal_bench.progress import progress

GRAPH_SEED = 0  # the children are drawn at test time too, and a video must always get the same answer
MAX_EXPONENT = 30  # completeness and the log length go through exp, and nothing else bounds them


class RefinerMethod(TwoStageMethod):
    config: RefinerConfig

    def __init__(self, config: RefinerConfig, task: Task) -> None:
        super().__init__(config, task)
        streams = config.model.streams
        if task.feature_width % streams:
            raise UserError(
                f"Features of width {task.feature_width} do not split into {streams} equal streams. "
                "Use --set model.streams=1."
            )
        # It is built first, so that with one seed all three methods get the same proposals.
        self.proposer = Proposer(task.feature_width, config.proposals)
        refiners = [self.build_refiner(task.feature_width // streams) for _ in range(streams)]
        self.network = RefinerNetwork(refiners, self.children_per_node)

    @abstractmethod
    def build_refiner(self, feature_width: int) -> Refiner:
        """The network of one stream."""

    @property
    def children_per_node(self) -> int:
        """How many other proposals each one draws on."""
        return 0

    def stages(self, data: TrainingSet) -> Iterator[Stage]:
        sections = yield from train_proposer(self.proposer, data)
        examples = self._prepare_examples(sections, data.new_generator())
        objective = RefinerObjective(self.network, self.config, data, examples)
        yield Stage("refiner", self.network, self.config.training, len(examples), objective)

    @torch.no_grad()
    def _prepare_examples(self, sections: list[TrainingSection], rng: np.random.Generator) -> list[Example]:
        examples = []
        with progress("Proposing", len(sections)) as advance:
            for section in sections:
                proposals = self.proposer.propose(section.curves)
                examples.append(prepare_example(section, proposals.intervals, self.network, self.config, rng))
                advance(1)
        mean, deviation = offset_statistics(examples)
        self.network.offset_mean.copy_(torch.from_numpy(mean))
        self.network.offset_deviation.copy_(torch.from_numpy(deviation))
        return examples

    def detect(self, features: Tensor, rate_hz: float) -> list[Instance]:
        curves = self.proposer.curves(features)
        adjusted: dict[Instance, Instance] = {}
        for section in cut_into_sections(len(features), self.config.proposals.section_steps):
            steps = slice(section.first, section.stop)
            proposals = self.proposer.propose(curves[:, steps])
            adjusted |= self._detect_in(section, features[steps], proposals)
        # As in the released code, the NMS compares the proposals as they were before their offsets.
        nms = OnlineNms(NmsSettings(nms_iou=self.config.decoding.nms_iou, min_union_s=0), rate_hz)
        return [adjusted[survivor] for survivor in nms.suppress_video(adjusted)]

    def _detect_in(self, section: Section, features: Tensor, proposals: Proposals) -> dict[Instance, Instance]:
        """The section's best pairs of a proposal and a class, each with what its offsets make of it."""
        decoding = self.config.decoding
        roots = np.flatnonzero(section.owns(proposals.intervals))
        if not len(roots):
            return {}
        scores, offsets = self._refine(features, proposals.intervals, roots)
        scores *= proposals.scores[roots, None] ** decoding.proposal_power

        best = best_first(scores.ravel(), decoding.candidates)
        best = best[scores.flat[best] > decoding.score_threshold]
        rows, labels = np.unravel_index(best, scores.shape)
        before = section.first + proposals.intervals[roots[rows]]
        after = apply_offsets(before, offsets[rows, labels]).clip(section.first, section.stop)
        pairs = zip(labels.tolist(), before.tolist(), after.tolist(), scores.flat[best].tolist(), strict=True)
        return {
            Instance(label, start, end, score): Instance(label, new_start, new_end, score)
            for label, (start, end), (new_start, new_end), score in pairs
            if new_start < new_end
        }

    def _refine(self, features: Tensor, intervals: Array, roots: Indices) -> tuple[Array, Array]:
        """The roots' scores, (roots, classes), and offsets, (roots, classes, 2), from the mean of the streams."""
        network = self.network
        scene = Scene(features, intervals, network.find_candidates(intervals, len(intervals)), roots)
        by_stream = network([scene], np.random.default_rng(GRAPH_SEED))
        logits, completeness, offsets = (to_array(torch.stack(parts).mean(0)) for parts in zip(*by_stream, strict=True))
        log_scores = log_softmax(logits, axis=1)[:, 1:] + completeness
        offsets = offsets * to_array(network.offset_deviation) + to_array(network.offset_mean)
        return np.exp(log_scores.clip(max=MAX_EXPONENT)), offsets.clip(max=MAX_EXPONENT)
