"""The multi-scale convolution's backward kernel."""

import triton.language as tl

from bearing_edge.ops.tiling import Block, address, jit, load_float, locate, store_partial, sum_over_time


@jit
def backward_kernel(
    x_ptr: Block, x_strides: Block, taps_ptr: Block, dy_ptr: Block, dy_strides: Block, dx_ptr: Block, dx_strides: Block,
    partials_ptr: Block, input_length: Block, tap_count: Block, channels: Block, length: Block,
    SIZES: tl.constexpr, FIRST_TAPS: tl.constexpr, STRIDE: tl.constexpr, BLOCK_T: tl.constexpr, BLOCK_C: tl.constexpr,
) -> None:  # fmt: skip
    """Each input sample meets each output that it fed once, and that pair serves both gradients."""
    item, time, channel = locate(length, BLOCK_T, BLOCK_C)
    exists = channel < channels
    for phase in tl.static_range(STRIDE):
        source = time * STRIDE + phase
        inside = (source < input_length) & exists
        samples = load_float(address(x_ptr, x_strides, item, channel, source), inside)
        total = tl.zeros((BLOCK_T, BLOCK_C), tl.float32)
        for branch in tl.static_range(len(SIZES)):
            for k in tl.static_range((phase + SIZES[branch] // 2) % STRIDE, SIZES[branch], STRIDE):
                output = time + (phase + SIZES[branch] // 2 - k) // STRIDE
                fed = (output >= 0) & (output < length) & exists
                gradient = load_float(address(dy_ptr, dy_strides, item, branch * channels + channel, output), fed)
                total += gradient * load_float(taps_ptr + (FIRST_TAPS[branch] + k) * channels + channel, exists)
                tap_gradient = sum_over_time(gradient * samples)
                store_partial(partials_ptr, FIRST_TAPS[branch] + k, tap_count, channel, channels, tap_gradient, exists)
        tl.store(address(dx_ptr, dx_strides, item, channel, source), total, inside)
