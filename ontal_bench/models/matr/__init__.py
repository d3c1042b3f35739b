"""MATR: Song, Kim, Cho and Kwak, "Online Temporal Action Localization with Memory-Augmented Transformer".

Read `network.py` (Sections 3.1 to 3.3), `memory.py` (3.2), `heads.py` (3.4), `objective.py` (3.5), then `stream.py`.
Where the paper and its released code differ we follow the code; `methods/matr/README.md` lists the places.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, cast

from torch import Tensor

from ontal_bench.methods.interface import ImportedWeights, Instance, Method, Stage, Stream, Task
from ontal_bench.methods.training_set import TrainingSet
from ontal_bench.models.matr.config import MatrConfig
from ontal_bench.models.matr.network import MatrNetwork
from ontal_bench.models.matr.objective import Objective
from ontal_bench.models.matr.released import translate
from ontal_bench.models.matr.stream import MatrStream, StreamingNetwork, advance


class Matr(Method):
    Config = MatrConfig

    def __init__(self, config: MatrConfig, task: Task) -> None:
        super().__init__(config, task)
        self.network = MatrNetwork(config, task)

    def stages(self, data: TrainingSet) -> Iterator[Stage]:
        objective = Objective(self.network, self.config, data, background=self.task.num_classes)
        yield Stage("detector", self.network, self.config.training, objective.windows_per_epoch, objective)

    def open_stream(self, rate_hz: float) -> MatrStream:
        streaming = self.derived(
            "streaming", lambda: StreamingNetwork(self.network, self.config.decoding.flag_threshold)
        )
        return MatrStream(streaming, self.config.decoding, rate_hz)

    @property
    def window_steps(self) -> int:
        return self.network.shape.segment_steps

    def push_many(self, streams: Sequence[Stream], features: Tensor) -> list[list[Instance]]:
        return [steps[0] for steps in advance(cast(Sequence[MatrStream], streams), features[:, None])]

    @classmethod
    def import_released(cls, checkpoint: Mapping[str, Any]) -> ImportedWeights:
        return translate(checkpoint)
