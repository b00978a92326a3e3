"""The end of a stage in Triton: the squeeze-and-excitation scale, the residual sum and GELU."""

from typing import Any

import torch
import triton.language as tl
from torch import Tensor

from bearing_edge.ops.tiling import (
    Block,
    Tiling,
    address,
    empty_signal,
    gelu,
    gelu_slope,
    jit,
    load_float,
    locate,
    store_partial,
    sum_over_time,
)


@jit
def _kernel(
    y: Block, y_strides: Block, gate: Block, shortcut: Block, shortcut_strides: Block, out: Block, out_strides: Block,
    dout: Block, dout_strides: Block, dshortcut: Block, dgate: Block, channels: Block, length: Block,
    BLOCK_T: tl.constexpr, BLOCK_C: tl.constexpr,
) -> None:  # fmt: skip
    """Forward if `dout` is None. Otherwise `out` receives the gradient of `y`, and `dshortcut` has its strides."""
    item, time, channel = locate(length, BLOCK_T, BLOCK_C)
    exists = channel < channels
    mask = (time < length) & exists
    values = load_float(address(y, y_strides, item, channel, time), mask)
    scale = load_float(gate + item * channels + channel, exists)
    summed = values * scale + load_float(address(shortcut, shortcut_strides, item, channel, time), mask)
    if dout is None:
        tl.store(address(out, out_strides, item, channel, time), gelu(summed), mask)
    else:
        gradient = load_float(address(dout, dout_strides, item, channel, time), mask) * gelu_slope(summed)
        tl.store(address(dshortcut, out_strides, item, channel, time), gradient, mask)
        tl.store(address(out, out_strides, item, channel, time), gradient * scale, mask)
        store_partial(dgate, 0, 1, channel, channels, sum_over_time(gradient * values), exists)


def _launch(y: Tensor, gate: Tensor, shortcut: Tensor, out: Tensor, *backward: Any) -> None:
    inputs = (y, y.stride(), gate.contiguous(), shortcut, shortcut.stride())
    Tiling.of(y).launch(_kernel, *inputs, out, out.stride(), *backward)


@torch.library.custom_op("bearing_edge::gated_residual_gelu", mutates_args=())
def _forward(y: Tensor, gate: Tensor, shortcut: Tensor) -> Tensor:
    if shortcut.shape != y.shape or gate.shape != y.shape[:2]:
        raise ValueError(f"shapes don't match: {list(y.shape)}, {list(gate.shape)}, {list(shortcut.shape)}")
    out = empty_signal(y)
    _launch(y, gate, shortcut, out, None, None, None, None)
    return out


@torch.library.custom_op("bearing_edge::gated_residual_gelu_backward", mutates_args=())
def _backward(dout: Tensor, y: Tensor, gate: Tensor, shortcut: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    dy, dshortcut = empty_signal(y), empty_signal(y)
    partials = y.new_empty(len(y), Tiling.of(y).count // max(len(y), 1), y.shape[1], dtype=torch.float32)
    _launch(y, gate, shortcut, dy, dout, dout.stride(), dshortcut, partials)
    return dy, partials.sum(1).to(gate.dtype), dshortcut


_forward.register_fake(lambda y, *_: empty_signal(y))
_backward.register_fake(lambda dout, y, gate, _: (empty_signal(y), gate.new_empty(gate.shape), empty_signal(y)))


def _remember(ctx: Any, inputs: tuple[Tensor, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs)


_forward.register_autograd(lambda ctx, dout: _backward(dout, *ctx.saved_tensors), setup_context=_remember)


def gated_residual_gelu(y: Tensor, gate: Tensor, shortcut: Tensor) -> Tensor:
    out: Tensor = _forward(y, gate, shortcut.to(y.dtype))
    return out
