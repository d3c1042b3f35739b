"""int8 for torch's own linear layers, convolutions and GRU cells, as plugins and wrapped models have them.

No module is replaced. The calls that they make to torch are answered with the packed weights instead.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

from ontal_bench.methods.parts.packing import can_be_packed, packed_product, suits_int8

WINDOW_VALUES_AT_ONCE = 2**22  # a convolution's windows overlap, so all at once would be several copies of its input

Sizes = int | Sequence[int]


class Int8Calls(TorchFunctionMode):
    """Within it, every call to torch costs a few microseconds more. A model of shared layers does without it."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        outputs = _IN_INT8[func](*args, **kwargs) if func in _IN_INT8 else None
        return func(*args, **kwargs) if outputs is None else outputs


def rounded_weights(model: nn.Module) -> Iterator[tuple[nn.Module, Tensor]]:
    """The weights that int8 applies to, each with its layer."""
    # torch's attention multiplies with its output layer's weight inside one call, which is not taken apart.
    hidden = {module.out_proj for module in model.modules() if isinstance(module, nn.MultiheadAttention)}
    for module in model.modules():
        is_dense_convolution = isinstance(module, nn.Conv1d | nn.Conv2d) and module.groups == 1
        if (is_dense_convolution or isinstance(module, nn.Linear | nn.GRUCell)) and module not in hidden:
            for name, weight in module.named_parameters(recurse=False):
                if name in ("weight", "weight_ih", "weight_hh") and can_be_packed(weight) and suits_int8(weight):
                    yield module, weight


# Each of these takes the arguments of torch's function, and returns None to leave the call to torch.


def _linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor | None:
    product = packed_product(input, weight)
    return None if product is None else product(input, bias)


def _gru_cell(
    input: Tensor, hx: Tensor, w_ih: Tensor, w_hh: Tensor, b_ih: Tensor | None = None, b_hh: Tensor | None = None
) -> Tensor | None:
    from_input = _linear(input, w_ih, b_ih)
    from_state = _linear(hx, w_hh, b_hh)
    if from_input is None and from_state is None:
        return None
    if from_input is None:
        from_input = F.linear(input, w_ih, b_ih)
    if from_state is None:
        from_state = F.linear(hx, w_hh, b_hh)
    input_reset, input_update, input_new = from_input.chunk(3, dim=-1)
    state_reset, state_update, state_new = from_state.chunk(3, dim=-1)
    reset = (input_reset + state_reset).sigmoid()
    update = (input_update + state_update).sigmoid()
    new = (input_new + reset * state_new).tanh()
    return new.lerp(hx, update)


def _convolution(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Sizes | str = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Tensor | None:
    """A linear layer on each window. Its range comes from that window alone, so a causal layer stays causal."""
    product = packed_product(input, weight.movedim(1, -1)) if groups == 1 else None
    if product is None:
        return None
    is_batched = input.ndim == weight.ndim
    windows = _windows(input if is_batched else input[None], weight.shape[2:], stride, padding, dilation)

    last_axis = weight.ndim - 2
    steps_at_once = max(1, WINDOW_VALUES_AT_ONCE * windows.shape[last_axis] // windows.numel())
    parts = [product(part.flatten(last_axis + 1), bias) for part in windows.split(steps_at_once, last_axis)]
    outputs = torch.cat(parts, last_axis).movedim(-1, 1)
    if input.is_contiguous():  # as from torch, whose callers may take views of it
        outputs = outputs.contiguous()
    return outputs if is_batched else outputs[0]


def _windows(inputs: Tensor, kernel: Sequence[int], stride: Sizes, padding: Sizes | str, dilation: Sizes) -> Tensor:
    """(batch, channels, *positions) -> (batch, *output positions, *kernel, channels), a view of one padded copy."""
    axes = len(kernel)
    gaps = _for_each_axis(dilation, axes)
    spans = [gap * (size - 1) + 1 for gap, size in zip(gaps, kernel, strict=True)]
    if padding == "same":
        margins = [((span - 1) // 2, span // 2) for span in spans]
    else:
        margins = [(size, size) for size in _for_each_axis(0 if isinstance(padding, str) else padding, axes)]

    from_the_last_axis = [size for margin in reversed(margins) for size in margin]
    windows = F.pad(inputs.movedim(1, -1), [0, 0, *from_the_last_axis]).contiguous()
    for axis, (span, step, gap) in enumerate(zip(spans, _for_each_axis(stride, axes), gaps, strict=True), 1):
        windows = windows.unfold(axis, span, step)[..., ::gap]
    return windows.movedim(axes + 1, -1)


def _for_each_axis(sizes: Sizes, axes: int) -> list[int]:
    given = [sizes] if isinstance(sizes, int) else list(sizes)
    return given * (axes // len(given))


_IN_INT8: dict[Any, Callable[..., Tensor | None]] = {
    F.linear: _linear,
    F.conv1d: _convolution,
    F.conv2d: _convolution,
    torch.gru_cell: _gru_cell,
}
