"""The forward kernel of a stage's end."""

import triton.language as tl

from bearing_edge.ops.tiling import Block, address, gelu, jit, load_float, locate


@jit
def forward_kernel(
    y_ptr: Block, y_strides: Block, gate_ptr: Block, shortcut_ptr: Block, shortcut_strides: Block, out_ptr: Block,
    out_strides: Block, channels: Block, length: Block, BLOCK_T: tl.constexpr, BLOCK_C: tl.constexpr,
) -> None:  # fmt: skip
    item, time, channel = locate(length, BLOCK_T, BLOCK_C)
    mask = (time < length) & (channel < channels)
    summed = load_float(address(y_ptr, y_strides, item, channel, time), mask)
    summed *= load_float(gate_ptr + item * channels + channel, channel < channels)
    summed += load_float(address(shortcut_ptr, shortcut_strides, item, channel, time), mask)
    tl.store(address(out_ptr, out_strides, item, channel, time), gelu(summed), mask)
