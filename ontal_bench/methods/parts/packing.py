"""Copies of a model's large weights in the form that the CPU multiplies fastest: reordered, or rounded to int8.

The model keeps its own weights, and only those are trained, moved and saved. The copies lie apart from it, are made
when they are first needed, and serve only while the harness calls the method.
"""

import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from ontal_bench import torch_private
from ontal_bench.methods.parts.int8 import Int8Product, weight_levels

MIN_INT8_VALUES = 256 * 256
MIN_INT8_SIDE = 64  # with fewer outputs, rounding the inputs costs more than the product
MIN_REORDERED_VALUES = 512 * 512
# oneDNN otherwise reorders a weight in every call. Many rows share that cost, so replay does not need the copy.
MAX_REORDERED_ROWS = 256
USUAL_ROWS = 64

_HAS_KERNELS = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
_REORDERED_DTYPES = (torch.float32, torch.bfloat16) if torch_private.onednn_has_bfloat16() else (torch.float32,)

Product = Callable[[Tensor, Tensor | None], Tensor]  # from inputs and a bias to outputs


class Constant(nn.Parameter):
    """A weight that was derived from a model's own and never changes, so that it may be packed too."""


@torch.inference_mode(False)
def constant(weight: Tensor) -> Constant:
    return Constant(weight.clone(), requires_grad=False)


@dataclass
class _Copies:
    """What has been made of one parameter."""

    owner: weakref.ref[Tensor]
    checksum: bytes
    stamp: tuple[int, int] | None = None  # its address and its count of writes, when the products were made
    products: dict[object, Product] = field(default_factory=dict)  # for each view of it


class PackedWeights:
    """The copies of one model. With `int8` they are rounded, and otherwise they hold the same values."""

    def __init__(self, int8: bool = False) -> None:
        self.int8 = int8
        self._copies: dict[int, _Copies] = {}  # by id, which is far quicker to look up than a weak key

    def __reduce__(self) -> tuple[Any, ...]:
        """A copied or pickled model starts without any."""
        return PackedWeights, (self.int8,)

    @torch.no_grad()
    def follow(self, parameters: Iterable[Tensor]) -> bool:
        """Let these be packed, and drop the copies of those whose values have changed. Returns whether any has.

        Each product notices an ordinary write to its weight. torch counts none that goes through `.data` or a fused
        optimiser, so the values themselves are read here.
        """
        has_changed = False
        for parameter in filter(can_be_packed, parameters):
            checksum = _checksum(parameter)
            copies = self._copies.get(id(parameter))
            if copies is None or copies.checksum != checksum:
                self._add(parameter, checksum)
                has_changed = True
        return has_changed

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Within it, the shared layers multiply with these copies, unless oneDNN has been switched off."""
        token = _IN_USE.set(self if torch.backends.mkldnn.enabled else None)
        try:
            yield
        finally:
            _IN_USE.reset(token)

    def product(self, weight: Tensor) -> Product | None:
        """For a parameter or a view of one. None for a weight whose changes cannot be seen."""
        owner = torch_private.owner_of(weight)
        copies = self._copies.get(id(owner))
        if copies is None and isinstance(owner, Constant) and not owner.is_inference():
            copies = self._add(owner)
        if copies is None:
            return None

        stamp = (owner.data_ptr(), torch_private.write_count(owner))
        if stamp != copies.stamp:
            copies.stamp = stamp
            copies.products = {}
        view = None if weight is owner else (weight.storage_offset(), weight.shape, weight.stride())
        if view not in copies.products:
            pack = _rounded if self.int8 else _reordered
            copies.products[view] = pack(weight.detach())
        return copies.products[view]

    def _add(self, owner: Tensor, checksum: bytes = b"") -> _Copies:
        """Its entry lasts only as long as it does, since another tensor may then get its id."""
        key = id(owner)
        packed = weakref.ref(self)  # so that the copies go at once with their model

        def remove(_: object) -> None:
            alive = packed()
            if alive is not None:
                del alive._copies[key]

        self._copies[key] = _Copies(weakref.ref(owner, remove), checksum)
        return self._copies[key]


_IN_USE: ContextVar[PackedWeights | None] = ContextVar("packed weights", default=None)


def packed_product(inputs: Tensor, weight: Tensor) -> Product | None:
    """What multiplies `inputs` by a copy of `weight`, (outputs, ...), or None where the weight itself should serve."""
    packs = _packs_for(inputs, weight)
    if packs is None:
        return None
    # In int8 the weight alone decides, since a step must be rounded in the same way alone and in a batch.
    suits = suits_int8(weight) if packs.int8 else _suits_reordering(inputs, weight)
    return packs.product(weight) if suits else None


def is_rounded(weight: Tensor) -> bool:
    """Whether products with this parameter are in int8 at the moment."""
    packs = _packs_for(weight, weight)
    return packs is not None and packs.int8 and suits_int8(weight)


def suits_int8(weight: Tensor) -> bool:
    """Whether a weight, (outputs, ...), is large enough to be rounded."""
    size = weight.numel()
    return size >= MIN_INT8_VALUES and MIN_INT8_SIDE <= weight.shape[0] <= size // MIN_INT8_SIDE


def can_be_packed(parameter: Tensor) -> bool:
    """Whether it is an ordinary array of floats on the CPU, whose writes torch counts."""
    return (
        type(parameter) is nn.Parameter
        and parameter.is_cpu
        and parameter.layout is torch.strided
        and parameter.is_floating_point()
        and not parameter.is_inference()
    )


def _packs_for(inputs: Tensor, weight: Tensor) -> PackedWeights | None:
    if weight.numel() < MIN_INT8_VALUES or torch.compiler.is_compiling():
        return None
    if torch.is_grad_enabled() or torch.is_autocast_enabled("cpu"):
        return None
    is_ordinary = inputs.is_cpu and inputs.dtype is weight.dtype and inputs.numel() > 0 and weight.ndim > 1
    return _IN_USE.get() if is_ordinary else None


def _suits_reordering(inputs: Tensor, weight: Tensor) -> bool:
    has_few_rows = inputs.ndim > 1 and inputs.numel() <= MAX_REORDERED_ROWS * inputs.shape[-1]
    is_large = weight.numel() >= MIN_REORDERED_VALUES
    return _HAS_KERNELS and has_few_rows and is_large and weight.dtype in _REORDERED_DTYPES


def _rounded(weight: Tensor) -> Product:
    levels = weight_levels()
    assert levels is not None
    return Int8Product(weight.flatten(1), levels)


def _reordered(weight: Tensor) -> Product:
    packed = torch_private.onednn_pack(weight.contiguous(), USUAL_ROWS)
    return lambda inputs, bias: torch_private.onednn_linear(inputs, packed, bias)


def _checksum(parameter: Tensor) -> bytes:
    """A weighted sum of each row, which also shows values that have changed places."""
    rows = torch.atleast_2d(parameter).flatten(1)
    rows = rows.to(torch.promote_types(rows.dtype, torch.float32))
    return (rows @ torch.linspace(1, 2, rows.shape[1], dtype=rows.dtype)).numpy().tobytes()
