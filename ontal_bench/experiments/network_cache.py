"""Spares a search over decoding settings from running the same network on the same features again and again."""

import hashlib
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from ontal_bench.harness.model import Model

MAX_BYTES = 2**29
ENTRY_BYTES = 1000  # what a kept tensor takes beside its values


class NetworkCache:
    """The outputs of the calls that one set of weights makes through `Method.graphed`, by a hash of their inputs.

    Such a call can run as a CUDA graph, so it has no state: its output follows from its inputs.
    """

    def __init__(self) -> None:
        self._outputs: dict[tuple[str, bytes], Tensor] = {}
        self._size_bytes = 0

    def serve(self, model: Model) -> None:
        """Does nothing on a GPU, where hashing costs more than it saves.

        Nor for a plugin, whose graphed calls may read its decoding settings. Those of built-in methods do not.
        """
        method = model.method
        if model.device.type != "cpu" or not type(method).__module__.startswith("ontal_bench.models."):
            return
        names = {module: name for name, module in method.named_modules()}

        def graphed(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
            owner = names[function.__self__]  # type: ignore[attr-defined]
            return partial(self._call, f"{owner}.{function.__name__}", function)

        method.graphed = graphed  # type: ignore[method-assign]

    def _call(self, name: str, function: Callable[..., Tensor], *inputs: Tensor) -> Tensor:
        inputs_hash = hashlib.sha256()
        for tensor in inputs:
            inputs_hash.update(repr(tensor.shape).encode())
            inputs_hash.update(tensor.contiguous().flatten().view(torch.uint8).numpy().data)
        key = (name, inputs_hash.digest())
        if key in self._outputs:
            return self._outputs[key].clone()  # the caller may write to it

        output = function(*inputs)
        if self._size_bytes < MAX_BYTES:
            self._outputs[key] = output.clone()
            self._size_bytes += output.nbytes + ENTRY_BYTES
        return output
