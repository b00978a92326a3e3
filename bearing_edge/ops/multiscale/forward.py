"""The multi-scale convolution's forward kernel."""

import triton.language as tl

from bearing_edge.ops.batch_norm.forward import load_norm, store_moments
from bearing_edge.ops.tiling import Block, address, gelu, jit, load_float, locate


@jit
def forward_kernel(
    x_ptr: Block, x_strides: Block, taps_ptr: Block, y_ptr: Block, y_strides: Block, moments_ptr: Block,
    norm_ptrs: Block, epsilon: Block, input_length: Block, channels: Block, length: Block, SIZES: tl.constexpr,
    FIRST_TAPS: tl.constexpr, REACH: tl.constexpr, STRIDE: tl.constexpr, BLOCK_T: tl.constexpr, BLOCK_C: tl.constexpr,
) -> None:  # fmt: skip
    """Ends with batch norm and GELU if `norm_ptrs` is given, and gathers `moments_ptr` if not."""
    item, time, channel = locate(length, BLOCK_T, BLOCK_C)
    exists = channel < channels
    shifted: Block = ()
    for offset in tl.static_range(-REACH, REACH + 1):
        source = time * STRIDE + offset
        inside = (source >= 0) & (source < input_length) & exists
        shifted += (load_float(address(x_ptr, x_strides, item, channel, source), inside),)

    for branch in tl.static_range(len(SIZES)):
        values = tl.zeros((BLOCK_T, BLOCK_C), tl.float32)
        for k in tl.static_range(SIZES[branch]):
            tap = load_float(taps_ptr + (FIRST_TAPS[branch] + k) * channels + channel, exists)
            values += tap * shifted[REACH - SIZES[branch] // 2 + k]
        target = branch * channels + channel
        if norm_ptrs is not None:
            mean, inverse_std, weight, bias = load_norm(norm_ptrs, target, exists, epsilon)
            values = gelu((values - mean) * (inverse_std * weight) + bias)
        else:
            # The statistics are those of the values as stored, which is what the next kernel will read.
            values = values.to(y_ptr.dtype.element_ty).to(tl.float32)
            store_moments(moments_ptr, values, time < length, target, len(SIZES) * channels, exists)
        tl.store(address(y_ptr, y_strides, item, target, time), values, (time < length) & exists)
