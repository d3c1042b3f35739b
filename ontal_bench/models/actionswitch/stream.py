"""ActionSwitch on a stream: follow the likeliest state, and classify each run of a switch as it ends."""

from collections import deque

import torch
from torch import Tensor

from ontal_bench.methods.interface import BatchedStream, Instance
from ontal_bench.models.actionswitch.classifier import IntervalClassifier
from ontal_bench.models.actionswitch.config import SwitchDecoding
from ontal_bench.models.actionswitch.switches import SWITCHES_ON, SwitchNetwork
from ontal_bench.models.oad.grouping import Run, Runs
from ontal_bench.overlap import signed_iou

TWIN_IOU = 0.5  # from here on, the runs of the two switches are taken for one event


class SwitchStream(BatchedStream):
    def __init__(self, switches: SwitchNetwork, classifier: IntervalClassifier, settings: SwitchDecoding) -> None:
        self.switches = switches
        self.classifier = classifier
        self.runs = Runs(settings.min_steps)
        self.hidden: Tensor | None = None
        self.features: deque[Tensor] = deque(maxlen=settings.horizon_steps)
        self.last_of_switch: dict[int, Instance] = {}

    def replay(self, features: Tensor) -> list[list[Instance]]:
        logits, self.hidden = self.switches(features[None], self.hidden)
        states = logits[0].argmax(-1).tolist()
        emitted = []
        for state, feature in zip(states, features, strict=True):
            ended = self.runs.push(SWITCHES_ON[state])
            emitted.append(self._classify(ended))
            self.features.append(feature)  # only now, as a run's first step off is not part of it
        return emitted

    def finish(self) -> list[Instance]:
        return self._classify(self.runs.finish())

    def _classify(self, ended: list[Run]) -> list[Instance]:
        """Label the runs that have just ended. Background is never chosen, but it lowers the score."""
        instances = []
        for run in ended:
            run_steps = run.stop_step - run.first_step
            features = torch.stack(list(self.features)[-run_steps:])
            probabilities = self.classifier.classify(features)[:-1].tolist()

            twin_label = self._twin_label(run)
            free_labels = [label for label in range(len(probabilities)) if label != twin_label]
            if not free_labels:
                continue
            label = max(free_labels, key=probabilities.__getitem__)
            instance = Instance(label, run.first_step, run.stop_step, score=probabilities[label])
            self.last_of_switch[run.switch] = instance
            instances.append(instance)
        return instances

    def _twin_label(self, run: Run) -> int | None:
        """Both switches may hold one event that has two labels. This is the label that the other has given it."""
        other = self.last_of_switch.get(1 - run.switch)
        if other is None:
            return None
        overlap = signed_iou(other.start_step, other.end_step, run.first_step, run.stop_step)
        return other.label if overlap >= TWIN_IOU else None
