"""ActionSwitch: Kang et al., "ActionSwitch: Class-agnostic Detection of Simultaneous Actions in Streaming Videos",
ECCV 2024.

Two switches each hold one instance at a time, and a classifier names each instance once it has finished.
Read `config.py`, the two networks in `switches.py` and `classifier.py`, then `objective.py` and `stream.py`.
"""

from collections.abc import Iterator

from ontal_bench.methods.interface import Method, Stage, Task
from ontal_bench.methods.training_set import TrainingSet
from ontal_bench.models.actionswitch.classifier import IntervalClassifier
from ontal_bench.models.actionswitch.config import ActionSwitchConfig
from ontal_bench.models.actionswitch.objective import ClassifierObjective, SwitchObjective
from ontal_bench.models.actionswitch.stream import SwitchStream
from ontal_bench.models.actionswitch.switches import SwitchNetwork

CROPS_PER_EPOCH = 16_384  # as released, whatever the dataset's size


class ActionSwitch(Method):
    Config = ActionSwitchConfig

    def __init__(self, config: ActionSwitchConfig, task: Task) -> None:
        super().__init__(config, task)
        self.switches = SwitchNetwork(config.model, task.feature_width)
        self.classifier = IntervalClassifier(config.classifier, task)

    def stages(self, data: TrainingSet) -> Iterator[Stage]:
        """The two networks are trained one after the other, and neither depends on the other."""
        training = self.config.training
        switch_objective = SwitchObjective(self.switches, data, training.batch_size)
        yield Stage("switches", self.switches, training, CROPS_PER_EPOCH, switch_objective)

        training = self.config.classifier.training
        classifier_objective = ClassifierObjective(self.classifier, data, training.batch_size)
        num_instances = len(classifier_objective.labels)
        yield Stage("classifier", self.classifier, training, num_instances, classifier_objective)

    def open_stream(self, rate_hz: float) -> SwitchStream:
        return SwitchStream(self.switches, self.classifier, self.config.decoding)
