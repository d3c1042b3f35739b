"""What a method is: stages that train it, and streams that it opens or, offline, whole videos that it reads."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from torch import Tensor, nn

from ontal_bench import torch_private
from ontal_bench.errors import UserError
from ontal_bench.methods.parts.cuda_graphs import Graphed
from ontal_bench.methods.parts.layers import at_least_float32
from ontal_bench.methods.settings import MethodConfig, Optimization
from ontal_bench.methods.training_set import TrainingSet


class Instance(NamedTuple):
    """An action that a method commits to. Step t covers the positions from t to t + 1."""

    label: int  # counted from 0
    start_step: float
    end_step: float
    score: float


@dataclass(frozen=True)
class Task:
    """The features and classes that a method is built for."""

    feature_width: int
    num_classes: int  # without background
    class_names: tuple[str, ...] = ()  # in the order of the labels


class Stream(ABC):
    """The history of one video. It never learns the video's name, length or annotations."""

    score_sink: Callable[[NDArray[np.floating]], None] | None = None  # set by the harness while it scores a video

    def report_scores(self, probabilities: NDArray[np.floating]) -> None:
        """A method that scores every step passes on the latest steps' scores, (steps, classes), for per-frame mAP."""
        if self.score_sink is not None:
            self.score_sink(probabilities)

    @abstractmethod
    def push(self, feature: Tensor) -> list[Instance]:
        """Take the next feature, (width,), and return the instances committed to at this step."""

    @abstractmethod
    def finish(self) -> list[Instance]:
        """End the stream and return what was still open."""

    def replay(self, features: Tensor) -> list[list[Instance]]:
        """Take the next few steps of a recording, (steps, width), and return the instances of each step.

        Override it for speed. An override must equal stepping.
        """
        return [self.push(feature) for feature in features]


class BatchedStream(Stream):
    """A stream written once, as `replay`, for any number of steps."""

    def push(self, feature: Tensor) -> list[Instance]:
        """Replay one step, (width,)."""
        return self.replay(feature[None])[0]

    @abstractmethod
    def replay(self, features: Tensor) -> list[list[Instance]]:
        """Take the next steps, (steps, width), and return the instances of each. None may use a later feature."""

    def flush(self, feature: Tensor, steps: int) -> list[Instance]:
        """For `finish`: all that is emitted while `feature`, (width,), is repeated after the video's end."""
        if steps == 0:
            return []
        by_step = self.replay(feature.expand(steps, -1))
        return [instance for instances in by_step for instance in instances]


class Deferred(NamedTuple):
    """Loss terms that are still to be computed, as `function(*inputs)`.

    While the updates give the same function, a GPU runs each of them, optimiser included, as one CUDA graph. A graph
    repeats tensor operations without running Python, so such a function must depend on nothing that changes but
    tensors. A function that is made anew for each update may depend on anything, and runs without a graph.
    """

    function: Callable[..., dict[str, Tensor]]
    inputs: Sequence[Tensor]

    def __call__(self) -> dict[str, Tensor]:
        """The weighted loss terms by name, each a scalar."""
        return self.function(*self.inputs)


@dataclass(frozen=True)
class Stage:
    """One resumable part of training.

    Attributes:
        name: Names the stage's file of losses.
        module: Its parameters are trained, and its buffers are restored on resume.
        optimization: The optimiser, the schedule and the length.
        samples_per_epoch: Gives an epoch its meaning, where `optimization` counts in epochs.
        losses: Given an update's number and a generator, returns its weighted loss terms by name, each a scalar. All
            randomness must come from that generator or from torch's. Both are seeded for each update, which makes
            a resumed run exact.
        learning_rate_scales: Factors on the learning rate, for parts of `module`.
    """

    name: str
    module: nn.Module
    optimization: Optimization
    samples_per_epoch: int
    losses: Callable[[int, np.random.Generator], dict[str, Tensor] | Deferred]
    learning_rate_scales: Mapping[nn.Module, float] = field(default_factory=dict)

    @property
    def updates_per_epoch(self) -> int:
        return self.optimization.updates_per_epoch(self.samples_per_epoch)

    @property
    def updates(self) -> int:
        """The length of the stage."""
        if self.optimization.updates:
            return self.optimization.updates
        return (self.optimization.epochs or 0) * self.updates_per_epoch


class ImportedWeights(NamedTuple):
    """A checkpoint of a method's authors, in our terms."""

    task: Task
    model_settings: dict[str, Any]  # what the shapes say about the `model` section
    state: dict[str, Tensor]  # for the method's `load_state_dict`


class Trainable(nn.Module, ABC):
    """Holds the weights. A subclass sets `Config` and builds its networks from `config` and `task`."""

    Config: ClassVar[type[MethodConfig]] = MethodConfig
    preset_folder: ClassVar[Path | None] = None  # holds paper.yaml and small.yaml; otherwise `Config` has defaults
    revision: ClassVar[int] = 1  # raised only when the same config and seed give other outputs
    reuses_runs: ClassVar[bool] = True  # False for a method that reads files of its own, whose changes no run can see

    def __init__(self, config: Any, task: Task) -> None:
        super().__init__()
        self.config = config
        self.task = task
        self._derived: dict[object, Any] = {}
        self._derived_from: object = None

    @abstractmethod
    def stages(self, data: TrainingSet) -> Iterator[Stage]:
        """Yield the stages in order. Each is trained before the next is asked for."""

    def derived(self, key: object, build: Callable[[], Any]) -> Any:
        """What `build` makes from the weights, shared by all streams until the weights change, move or are cast.

        `key` tells the things that a method derives apart.
        """
        stamps = [_stamp(tensor) for tensor in (*self.parameters(), *self.buffers())]
        if stamps != self._derived_from:
            self._derived = {}
            self._derived_from = stamps
        if key not in self._derived:
            self._derived[key] = build()
        return self._derived[key]

    def forget_derived(self) -> None:
        """Have `derived` build everything anew."""
        self._derived = {}

    def train(self, mode: bool = True) -> Self:
        self.forget_derived()  # fused optimisers change weights without raising their count of writes
        return super().train(mode)

    def graphed(self, function: Callable[..., Tensor]) -> Callable[..., Tensor]:
        """A bound method of one of the networks, which on a GPU runs as a CUDA graph. See `Graphed`."""
        return self.derived(function, lambda: Graphed(function))

    @classmethod
    def import_released(cls, checkpoint: Mapping[str, Any]) -> ImportedWeights:
        """Translate a checkpoint written by the authors' code."""
        raise UserError("this method reads only the weights.safetensors files that `ontal-bench run` saves")


def _stamp(tensor: Tensor) -> tuple[int, int | str]:
    """A value that changes when the tensor is moved, cast or written to."""
    if tensor.is_inference():
        # torch counts no writes to a tensor made under `inference_mode`, so its sum has to tell. As text, a NaN
        # equals itself.
        return tensor.data_ptr(), repr(at_least_float32(tensor).sum().item())
    return tensor.data_ptr(), torch_private.write_count(tensor)


class Method(Trainable):
    """An online method. A subclass defines `stages` and `open_stream`."""

    @abstractmethod
    def open_stream(self, rate_hz: float) -> Stream:
        """Start a video that has `rate_hz` features a second."""

    @property
    def window_steps(self) -> int:
        """How many recent features the network reads afresh at each step. `speed --with-backbone` uses it."""
        return 1

    def push_many(self, streams: Sequence[Stream], features: Tensor) -> list[list[Instance]]:
        """Advance each stream by its row of `features`, (streams, width), and return the instances of each.

        Override it for speed. An override must equal separate pushes.
        """
        return [stream.push(feature) for stream, feature in zip(streams, features, strict=True)]


class OfflineMethod(Trainable):
    """A reference that sees the whole video. It opens no stream, and its results have no emission times."""

    @property
    def max_steps(self) -> int | None:
        """A longer video is refused, where it would otherwise exhaust the memory."""
        return None

    @abstractmethod
    def localize(self, features: Tensor, rate_hz: float) -> list[Instance]:
        """All instances in a video, (steps, width), of at least one step."""
