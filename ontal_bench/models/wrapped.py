"""Methods made of a model that was trained elsewhere. They need no training, and see the features as they are."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import deepcopy
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from ontal_bench.errors import UserError, some
from ontal_bench.methods.interface import Instance, Method, OfflineMethod, Stage, Stream, Task, Trainable
from ontal_bench.methods.parts.nms import NmsSettings, OnlineNms
from ontal_bench.methods.settings import DataSettings, MethodConfig
from ontal_bench.methods.training_set import TrainingSet
from ontal_bench.models.oad.grouping import GroupingDecoding, ThresholdGrouping


def from_step_scores(model: Callable[[Tensor], Any], classes: Sequence[str], window_steps: int = 1) -> type[Method]:
    """An online method, ready for `register`, from a function or module that scores steps.

    Args:
        model: At each step it gets the latest features, (steps, width), oldest first. It returns probabilities, either
            of the newest step, (classes,), or of every step, (steps, classes), of which the last row is used.
        classes: The name of each of its outputs. Those that the dataset lacks, such as background, are left out.
        window_steps: How many features it gets. At a video's start there are fewer.
    """
    return _subclass(StepScoreMethod, model, classes, window_steps)


def from_instances(
    model: Callable[[Tensor, float], Iterable[Sequence[Any]]], classes: Sequence[str], window_steps: int | None = None
) -> type[Method | OfflineMethod]:
    """A method, ready for `register`, from a function or module that finds instances.

    Args:
        model: It gets features, (steps, width), and their rate in Hz. It returns rows of label, start, end and score.
            Times are seconds from the first of those features, and a label is a name or an index into `classes`.
        classes: The names of its labels.
        window_steps: Without it, the model reads whole videos, and the method is offline. With it, the model reads
            that many latest features at each step, and an instance is emitted once, when its end has passed.
    """
    if window_steps is None:
        return _subclass(WholeVideoMethod, model, classes, 1)
    return _subclass(WindowMethod, model, classes, window_steps)


def _subclass(base: type, model: Any, classes: Sequence[str], window_steps: int) -> Any:
    if not callable(model) or isinstance(classes, str) or len(set(classes)) != len(classes) or window_steps < 1:
        raise UserError("Give a function or a module, a list of distinct class names, and a window of 1 step or more.")
    return type(base.__name__, (base,), {"source": _Source(model, list(classes), window_steps)})


class _Source:
    def __init__(self, model: Any, classes: list[str], window_steps: int) -> None:
        self.model = model
        self.classes = classes
        self.window_steps = window_steps


class UnpooledConfig(MethodConfig):
    data: DataSettings = DataSettings(pool_steps=1, pool_deviation=False)


class StepScoreConfig(UnpooledConfig):
    decoding: GroupingDecoding = GroupingDecoding()


class WindowConfig(UnpooledConfig):
    decoding: NmsSettings = NmsSettings(score_threshold=0, min_union_s=0)


class Wrapped(Trainable):
    Config: ClassVar[type[MethodConfig]] = UnpooledConfig
    reuses_runs = False  # its weights came from somewhere that no hash can see
    source: ClassVar[_Source]

    def __init__(self, config: MethodConfig, task: Task) -> None:
        super().__init__(config, task)
        missing = [name for name in task.class_names if name not in self.source.classes]
        if missing:
            raise UserError(f"The model has no class named {some(missing)}. Its classes: {some(self.source.classes)}.")
        self.columns = [self.source.classes.index(name) for name in task.class_names]
        # A copy of a module moves to the run's device and precision, and the user's own stays as it is.
        self.model = deepcopy(self.source.model) if isinstance(self.source.model, nn.Module) else self.source.model

    def stages(self, data: TrainingSet) -> Iterator[Stage]:
        yield from ()

    def call(self, features: Tensor, *more: float) -> Any:
        return self.model(features if isinstance(self.model, nn.Module) else features.float(), *more)

    def instances(self, features: Tensor, rate_hz: float, first_step: int = 0) -> list[Instance]:
        found = []
        for label, start_s, end_s, score in self.call(features, rate_hz):
            name = label if isinstance(label, str) else self.source.classes[int(label)]
            if name not in self.source.classes:
                raise UserError(f"The model returned the label {name!r}, which is not among its classes.")
            if name in self.task.class_names:
                start_step = first_step + float(start_s) * rate_hz
                end_step = first_step + float(end_s) * rate_hz
                found.append(Instance(self.task.class_names.index(name), start_step, end_step, float(score)))
        return found


class WholeVideoMethod(Wrapped, OfflineMethod):
    def localize(self, features: Tensor, rate_hz: float) -> list[Instance]:
        return self.instances(features, rate_hz)


class StepScoreMethod(Wrapped, Method):
    Config = StepScoreConfig

    def open_stream(self, rate_hz: float) -> Stream:
        return StepScoreStream(self)


class WindowMethod(Wrapped, Method):
    Config = WindowConfig

    def open_stream(self, rate_hz: float) -> Stream:
        return WindowStream(self, rate_hz)


class StepScoreStream(Stream):
    def __init__(self, method: Wrapped) -> None:
        self.method = method
        self.window: deque[Tensor] = deque(maxlen=method.source.window_steps)
        self.grouping = ThresholdGrouping(method.config.decoding)

    def push(self, feature: Tensor) -> list[Instance]:
        self.window.append(feature)
        output = torch.as_tensor(self.method.call(torch.stack(list(self.window)))).double().cpu().numpy()
        num_outputs = len(self.method.source.classes)
        if output.shape not in ((num_outputs,), (1, num_outputs), (len(self.window), num_outputs)):
            raise UserError(f"The model returned scores of shape {output.shape}, but has {num_outputs} class names.")
        scores = np.atleast_2d(output)[-1:, self.method.columns]
        if not ((scores >= 0) & (scores <= 1)).all():
            raise UserError("The model must return probabilities from 0 to 1. End it with a softmax or a sigmoid.")
        self.report_scores(scores)
        return self.grouping(np.pad(scores, [(0, 0), (0, 2)]))[0]  # it has no use for background and actionness

    def finish(self) -> list[Instance]:
        return self.grouping.finish()


class WindowStream(Stream):
    def __init__(self, method: Wrapped, rate_hz: float) -> None:
        self.method = method
        self.rate_hz = rate_hz
        self.window: deque[Tensor] = deque(maxlen=method.source.window_steps)
        self.nms = OnlineNms(method.config.decoding, rate_hz)
        self.step = -1
        self.proposals: list[Instance] = []

    def push(self, feature: Tensor) -> list[Instance]:
        self.window.append(feature)
        self.step += 1
        found = self.method.instances(torch.stack(list(self.window)), self.rate_hz, self.step + 1 - len(self.window))
        self.proposals = [one for one in found if not one.score < self.method.config.decoding.score_threshold]
        return self.nms.commit_ended(self.proposals, self.step)

    def finish(self) -> list[Instance]:
        return self.nms.commit(self.nms.suppress(self.proposals), self.step)
