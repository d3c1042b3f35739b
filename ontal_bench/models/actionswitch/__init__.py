"""ActionSwitch: Kang et al., "ActionSwitch: Class-agnostic Detection of Simultaneous Actions in Streaming Videos",
ECCV 2024.

Two switches each hold one instance at a time (`switches.py`). A classifier names each finished one (`classifier.py`).
"""

from collections import deque
from collections.abc import Iterator
from itertools import islice
from typing import Any

import torch
from pydantic import PositiveInt
from torch import Tensor

from ontal_bench.methods.interface import BatchedStream, Instance, Method, Stage, Task
from ontal_bench.methods.parts.losses import signed_iou
from ontal_bench.methods.settings import MethodConfig, Settings
from ontal_bench.methods.training_set import TrainingSet
from ontal_bench.models.actionswitch.classifier import ClassifierSettings, IntervalClassifier, classifier_stage
from ontal_bench.models.actionswitch.switches import SwitchNetwork, SwitchShape, switch_stage
from ontal_bench.models.oad.grouping import Runs

SWITCHES_ON: tuple[list[int], ...] = ([], [0], [1], [0, 1])  # by state
TWIN_IOU = 0.5


class SwitchDecoding(Settings):
    min_steps: PositiveInt = 1  # shorter runs are dropped
    horizon_steps: PositiveInt = 1024  # a longer instance is classified by its last steps


class ActionSwitchConfig(MethodConfig):
    model: SwitchShape
    classifier: ClassifierSettings
    decoding: SwitchDecoding = SwitchDecoding()


class ActionSwitch(Method):
    Config = ActionSwitchConfig

    def __init__(self, config: ActionSwitchConfig, task: Task) -> None:
        super().__init__(config, task)
        self.switches = SwitchNetwork(config.model, task.feature_width)
        self.classifier = IntervalClassifier(config.classifier, task)

    def stages(self, data: TrainingSet) -> Iterator[Stage]:
        yield switch_stage(self.switches, self.config.training, data)
        yield classifier_stage(self.classifier, data)

    def open_stream(self, rate_hz: float) -> "SwitchStream":
        return SwitchStream(self.switches, self.classifier, self.config.decoding)


class SwitchStream(BatchedStream):
    def __init__(self, switches: SwitchNetwork, classifier: IntervalClassifier, settings: SwitchDecoding) -> None:
        self.switches, self.classifier, self.runs = switches, classifier, Runs(settings.min_steps)
        self.hidden: Tensor | None = None
        self.features: deque[Tensor] = deque(maxlen=settings.horizon_steps)
        self.last_of_switch: dict[int, Instance] = {}

    def replay(self, features: Tensor) -> list[list[Instance]]:
        logits, self.hidden = self.switches(features[None], self.hidden)
        steps = []
        for state, feature in zip(logits[0].argmax(-1).tolist(), features, strict=True):
            steps.append(self._classify(self.runs.push(SWITCHES_ON[state], 0)))
            self.features.append(feature)
        return steps

    def finish(self) -> list[Instance]:
        return self._classify(self.runs.finish())

    def _classify(self, ended: list[tuple[int, int, int, Any]]) -> list[Instance]:
        instances = []
        for switch, first, stop, _ in ended:
            features = torch.stack(list(islice(reversed(self.features), stop - first))[::-1])
            probabilities = self.classifier.classify(features)[:-1].cpu()
            # Both switches may hold one event that has two labels. The second then takes the next best class.
            twin = self.last_of_switch.get(1 - switch)
            if twin and signed_iou(torch.tensor(twin[1:3]), torch.tensor([first, stop])) >= TWIN_IOU:
                probabilities[twin.label] = -1
            if not (best := probabilities.max(0)).values < 0:
                self.last_of_switch[switch] = Instance(int(best.indices), first, stop, float(best.values))
                instances.append(self.last_of_switch[switch])
        return instances
