"""A live step is hundreds of tiny kernels; replaying them as one CUDA graph removes the launch cost."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

MAX_GRAPHED_BATCH = 32  # larger batches keep the GPU busy without a graph


def worth_graphing(batch: Tensor) -> bool:
    return batch.is_cuda and len(batch) <= MAX_GRAPHED_BATCH


class Graphed:
    """Calls a pure function of tensors through one graph per input shape, where that pays.

    The tensors returned from a graph are overwritten by the next call with the same shapes.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._graphs: dict[object, tuple[torch.cuda.CUDAGraph, list[Tensor], Any]] = {}

    def __call__(self, *inputs: Any) -> Any:
        if not worth_graphing(inputs[0]):
            return self._function(*inputs)
        shapes = tuple(tensor.shape for tensor in inputs)
        with torch.cuda.device(inputs[0].device):
            if shapes not in self._graphs:
                buffers = [tensor.clone() for tensor in inputs]
                self._function(*buffers)  # libraries set themselves up on first use, which cannot be recorded
                graph = torch.cuda.CUDAGraph()
                with torch.cuda.graph(graph):
                    outputs = self._function(*buffers)
                self._graphs[shapes] = graph, buffers, outputs
            graph, buffers, outputs = self._graphs[shapes]
            for buffer, tensor in zip(buffers, inputs, strict=True):
                buffer.copy_(tensor)
            graph.replay()
        return outputs
