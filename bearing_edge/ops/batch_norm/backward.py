"""Batch norm's backward kernel, which recomputes the forward pass from its input."""

import triton.language as tl

from bearing_edge.ops.batch_norm.forward import load_norm
from bearing_edge.ops.tiling import (
    Block,
    address,
    gelu_slope,
    jit,
    load_float,
    locate,
    store_partial,
    sum_over_time,
)


@jit
def backward_kernel(
    x: Block, x_strides: Block, dy: Block, dy_strides: Block, dx: Block, dx_strides: Block, sums: Block, norm: Block,
    epsilon: Block, share: Block, channels: Block, length: Block,
    GELU: tl.constexpr, GATHER: tl.constexpr, BLOCK_T: tl.constexpr, BLOCK_C: tl.constexpr,
) -> None:  # fmt: skip
    """With GATHER, writes each tile's gradients of bias and weight to `sums`. Without, makes dx from their totals."""
    item, time, channel = locate(length, BLOCK_T, BLOCK_C)
    exists = channel < channels
    mask = (time < length) & exists
    mean, inverse_std, weight, bias = load_norm(norm, channel, exists, epsilon)
    unit = (load_float(address(x, x_strides, item, channel, time), mask) - mean) * inverse_std
    gradient = load_float(address(dy, dy_strides, item, channel, time), mask)
    if GELU:
        gradient *= gelu_slope(unit * weight + bias)
    if GATHER:
        store_partial(sums, 0, 2, channel, channels, sum_over_time(gradient), exists)
        store_partial(sums, 1, 2, channel, channels, sum_over_time(gradient * unit), exists)
    else:
        gradient -= share * (load_float(sums + channel, exists) + unit * load_float(sums + channels + channel, exists))
        tl.store(address(dx, dx_strides, item, channel, time), gradient * (weight * inverse_std), mask)
