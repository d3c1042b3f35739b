"""A live step is hundreds of tiny kernels; replaying them as one CUDA graph removes the launch cost."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

MAX_GRAPHED_BATCH = 32  # larger batches keep the GPU busy without a graph
CALLS_BEFORE_RECORDING = 8


def worth_graphing(batch: Tensor) -> bool:
    return batch.is_cuda and len(batch) <= MAX_GRAPHED_BATCH


class Recording:
    """One call of a function of tensors, as a CUDA graph. Recording runs nothing.

    The function must have run before with these shapes: libraries set themselves up on first use.
    """

    def __init__(self, function: Callable[..., Any], inputs: Sequence[Tensor], pool: Any = None) -> None:
        self.graph, self._inputs = torch.cuda.CUDAGraph(), [tensor.clone() for tensor in inputs]
        with torch.cuda.device(inputs[0].device), torch.cuda.graph(self.graph, pool, torch.cuda.Stream()):
            self._outputs = function(*self._inputs)

    def __call__(self, inputs: Sequence[Tensor]) -> Any:
        """The outputs are overwritten by the next call."""
        for recorded, tensor in zip(self._inputs, inputs, strict=True):
            recorded.copy_(tensor)
        self.graph.replay()
        return self._outputs


class Graphed:
    """Calls a pure function of tensors through one recording per input shape, where that pays.

    A shape is recorded only once it has come up a few times, which the odd last batch of a video does not.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._calls, self._recordings = Counter[object](), dict[object, Recording]()

    def __call__(self, *inputs: Any) -> Any:
        if not worth_graphing(inputs[0]):
            return self._function(*inputs)
        if (shapes := tuple(tensor.shape for tensor in inputs)) not in self._recordings:
            self._calls[shapes] += 1
            if self._calls[shapes] <= CALLS_BEFORE_RECORDING:
                return self._function(*inputs)
            self._recordings[shapes] = Recording(self._function, inputs)
        return self._recordings[shapes](inputs)
