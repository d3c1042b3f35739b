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


def worth_graphing(batch: Tensor) -> bool:
    return batch.is_cuda and len(batch) <= MAX_GRAPHED_BATCH


class Recording:
    """One call of a function of tensors, as a CUDA graph. Recording runs nothing."""

    def __init__(self, function: Callable[..., Any], inputs: Sequence[Tensor], pool: Any) -> None:
        self.graph, self._inputs = torch.cuda.CUDAGraph(), [tensor.clone() for tensor in inputs]
        inference, gradients = torch.is_inference_mode_enabled(), torch.is_grad_enabled()
        with (
            without_garbage_collection(),  # freeing an old graph would abort the recording
            torch.cuda.device(inputs[0].device),
            torch.inference_mode(
                False
            ),  # all graphs share the generator's tensors, so training must be able to write them
            torch.cuda.graph(self.graph, pool, torch.cuda.Stream()),
            torch.inference_mode(inference),
            torch.set_grad_enabled(gradients),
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
        self._function, self._applies, self._pool = function, applies, None
        self._calls, self._settled = Counter[object](), dict[object, Callable[..., Any]]()

    def __call__(self, *inputs: Any) -> Any:
        if not self._applies(inputs[0]) or os.environ.get("ONTAL_CUDA_GRAPHS") == "0":
            return self._function(*inputs)
        if (shapes := tuple(tensor.shape for tensor in inputs)) not in self._settled:
            self._calls[shapes] += 1
            if self._calls[shapes] < CALLS_BEFORE_RECORDING:
                return self._function(*inputs)
            if self._calls[shapes] == CALLS_BEFORE_RECORDING:
                outputs, waited = _call_and_watch(self._function, inputs)
                if waited:
                    self._settled[shapes] = self._function
                return outputs
            self._settled[shapes] = recording = Recording(self._function, inputs, self._pool)
            self._pool = recording.graph.pool()  # type: ignore[assignment]
        return self._settled[shapes](*inputs)


def _call_and_watch(function: Callable[..., Any], inputs: Sequence[Tensor]) -> tuple[Any, bool]:
    """The outputs, and whether the host had to wait for the GPU."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        torch.cuda.set_sync_debug_mode("warn")
        try:
            outputs = function(*inputs)
        finally:
            torch.cuda.set_sync_debug_mode("default")
    return outputs, any("called a synchronizing" in str(warning.message) for warning in caught or ())
