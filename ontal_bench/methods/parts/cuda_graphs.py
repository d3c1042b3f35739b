"""A live step is hundreds of tiny kernels; replaying them as one CUDA graph removes the launch cost."""

import os
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from ontal_bench.garbage import without_garbage_collection

MAX_GRAPHED_BATCH = 32  # larger batches keep the GPU busy without a graph
CALLS_BEFORE_RECORDING = 8  # the odd last batch of a video does not come up this often

Shapes = tuple[torch.Size, ...]


def worth_graphing(batch: Tensor) -> bool:
    """Whether this batch is on a GPU, and so small that launching kernels takes longer than running them."""
    return batch.is_cuda and len(batch) <= MAX_GRAPHED_BATCH


class Recording:
    """One call of a function of tensors, as a CUDA graph. Recording runs nothing."""

    def __init__(self, function: Callable[..., Any], inputs: Sequence[Tensor], pool: Any) -> None:
        self.graph = torch.cuda.CUDAGraph()
        self._inputs = [tensor.clone() for tensor in inputs]
        in_inference_mode = torch.is_inference_mode_enabled()
        with_gradients = torch.is_grad_enabled()
        with (
            without_garbage_collection(),  # freeing an old graph would abort the recording
            torch.cuda.device(inputs[0].device),
            # All graphs share the random generator's tensors, so training must be able to write to them.
            torch.inference_mode(False),
            torch.cuda.graph(self.graph, pool, torch.cuda.Stream()),
            torch.inference_mode(in_inference_mode),
            torch.set_grad_enabled(with_gradients),
        ):
            self._outputs = function(*self._inputs)

    def __call__(self, *inputs: Tensor) -> Any:
        for recorded, tensor in zip(self._inputs, inputs, strict=True):
            recorded.copy_(tensor)
        self.graph.replay()
        return self._outputs


class Graphed:
    """Calls a function of tensors through one recording per input shape. A call may overwrite the last outputs.

    The first calls with a shape run as usual, since libraries set themselves up on first use. A function that waits
    for the host cannot be recorded, and keeps running as usual. So does every function with ONTAL_CUDA_GRAPHS=0.
    """

    def __init__(self, function: Callable[..., Any], applies: Callable[[Tensor], bool] = worth_graphing) -> None:
        """`applies` is given a call's first input, and says whether that call may use a graph."""
        self._function = function
        self._applies = applies
        self._pool: Any = None  # the GPU memory that all recordings share
        self._calls: Counter[Shapes] = Counter()
        self._settled: dict[Shapes, Callable[..., Any]] = {}  # a recording, or the function if it cannot have one

    def __call__(self, *inputs: Any) -> Any:
        if not inputs or not self._applies(inputs[0]) or os.environ.get("ONTAL_CUDA_GRAPHS") == "0":
            return self._function(*inputs)
        shapes = tuple(tensor.shape for tensor in inputs)
        if shapes in self._settled:
            return self._settled[shapes](*inputs)

        self._calls[shapes] += 1
        if self._calls[shapes] < CALLS_BEFORE_RECORDING:
            return self._function(*inputs)
        if self._calls[shapes] == CALLS_BEFORE_RECORDING:
            outputs, waited = _call_and_watch(self._function, inputs)
            if waited:
                self._settled[shapes] = self._function
            return outputs

        recording = Recording(self._function, inputs, self._pool)
        self._settled[shapes] = recording
        self._pool = recording.graph.pool()
        return recording(*inputs)


def _call_and_watch(function: Callable[..., Any], inputs: Sequence[Tensor]) -> tuple[Any, bool]:
    """The outputs, and whether the host had to wait for the GPU."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        torch.cuda.set_sync_debug_mode("warn")
        try:
            outputs = function(*inputs)
        finally:
            torch.cuda.set_sync_debug_mode("default")
    waited = any("called a synchronizing" in str(warning.message) for warning in caught or ())
    return outputs, waited
