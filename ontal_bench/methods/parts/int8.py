"""A matrix product in 8-bit integers, for the CPU.

A weight has one scale for each output. An input has one range for each row, found as the row arrives. A range that
several rows shared would let a later step, or another stream, change the result of this one.
"""

from functools import cache

import torch
from torch import Tensor
from torch.nn import functional as F

from ontal_bench import torch_private

FULL_LEVELS = 127
# Without VNNI instructions, a processor adds two products in 16 bits. 2 * 255 * 63 just fits, and 2 * 255 * 127 not.
HALF_LEVELS = 63
PROBE_WIDTH = 256
WIDTH_MULTIPLE = 4  # of what `quantize_rows` takes


class Int8Product:
    """`F.linear` with a fixed weight, (outputs, inputs), whose values are rounded to -`levels` ... `levels`."""

    def __init__(self, weight: Tensor, levels: int) -> None:
        self._padding = -weight.shape[1] % WIDTH_MULTIPLE
        weight = F.pad(weight.float(), (0, self._padding))
        self._scales = (weight.abs().amax(1) / levels).clamp_min(torch.finfo(torch.float32).tiny)
        codes = weight.div_(self._scales[:, None]).round_()
        self._sums = codes.sum(1) * self._scales  # the outputs for an input of ones
        self._zero_points = torch.zeros(len(weight), dtype=torch.int64)
        self._packed = torch_private.onednn_pack_int8(codes.to(torch.int8).contiguous())

    def __call__(self, inputs: Tensor, bias: Tensor | None) -> Tensor:
        """(..., inputs) -> (..., outputs)."""
        if inputs.ndim == 1:
            return self(inputs[None], bias)[0]
        if inputs.dtype is not torch.float32:
            return self(inputs.float(), None if bias is None else bias.float()).to(inputs.dtype)
        if self._padding:
            inputs = F.pad(inputs, (0, self._padding))
        codes, steps, minima = torch_private.quantize_rows(inputs.contiguous())
        outputs = torch_private.onednn_int8_linear(codes, self._packed, self._scales, self._zero_points)

        # W (minimum + step * codes) = step * (W codes) + minimum * (W ones).
        if bias is None:
            outputs *= steps
        else:
            torch.addcmul(bias, outputs, steps, out=outputs)
        return outputs.addcmul_(minima, self._sums)


@cache
def weight_levels() -> int | None:
    """The most levels with which products are right on this machine, or None if it has no fast int8 product.

    The worst case is tried, since oneDNN can be told to use fewer instructions than the processor has.
    """
    if not torch.backends.mkldnn.is_available() or torch.backends.cpu.get_cpu_capability() not in ("AVX2", "AVX512"):
        return None
    weight = torch.ones(PROBE_WIDTH, PROBE_WIDTH)
    inputs = torch.ones(PROBE_WIDTH, PROBE_WIDTH).fill_diagonal_(0)  # all other codes are 255
    for levels in (FULL_LEVELS, HALF_LEVELS):
        if torch.allclose(Int8Product(weight, levels)(inputs, None), inputs @ weight.T, rtol=1e-4):
            return levels
    return None
