"""The multi-scale depthwise convolution in Triton: every branch from one read of the input."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import torch
import triton.language as tl
from torch import Tensor

from bearing_edge.ops.batch_norm import MOMENT_SLOTS, dense, load_norm, normalise, store_moments
from bearing_edge.ops.tiling import (
    Block,
    Tiling,
    address,
    autocast_dtype,
    empty_signal,
    gelu,
    jit,
    load_float,
    locate,
    store_partial,
    sum_over_time,
)

_TILE_ELEMENTS = 1024  # with eight warps, each of the nine shifted copies of a tile takes four registers a thread
_WARPS = 8


@jit
def _forward_kernel(
    x: Block, x_strides: Block, taps: Block, y: Block, y_strides: Block, moments: Block, norm: Block, epsilon: Block,
    input_length: Block, channels: Block, length: Block,
    SIZES: tl.constexpr, FIRST_TAPS: tl.constexpr, REACH: tl.constexpr, STRIDE: tl.constexpr,
    BLOCK_T: tl.constexpr, BLOCK_C: tl.constexpr,
) -> None:  # fmt: skip
    """Ends with batch norm and GELU if `norm` is given, and gathers `moments` if not."""
    item, time, channel = locate(length, BLOCK_T, BLOCK_C)
    exists = channel < channels
    shifted: Block = ()
    for offset in tl.static_range(-REACH, REACH + 1):
        source = time * STRIDE + offset
        inside = (source >= 0) & (source < input_length) & exists
        shifted += (load_float(address(x, x_strides, item, channel, source), inside),)

    for branch in tl.static_range(len(SIZES)):
        values = tl.zeros((BLOCK_T, BLOCK_C), tl.float32)
        for k in tl.static_range(SIZES[branch]):
            tap = load_float(taps + (FIRST_TAPS[branch] + k) * channels + channel, exists)
            values += tap * shifted[REACH - SIZES[branch] // 2 + k]
        target = branch * channels + channel
        if norm is not None:
            mean, inverse_std, weight, bias = load_norm(norm, target, exists, epsilon)
            values = gelu((values - mean) * (inverse_std * weight) + bias)
        else:
            # The statistics are those of the values as stored, which is what the next kernel will read.
            values = values.to(y.dtype.element_ty).to(tl.float32)
            store_moments(moments, values, time < length, target, len(SIZES) * channels, exists)
        tl.store(address(y, y_strides, item, target, time), values, (time < length) & exists)


@jit
def _backward_kernel(
    x: Block, x_strides: Block, taps: Block, dy: Block, dy_strides: Block, dx: Block, dx_strides: Block,
    partials: Block, input_length: Block, tap_count: Block, channels: Block, length: Block,
    SIZES: tl.constexpr, FIRST_TAPS: tl.constexpr, STRIDE: tl.constexpr, BLOCK_T: tl.constexpr, BLOCK_C: tl.constexpr,
) -> None:  # fmt: skip
    """Each input sample meets each output that it fed once, and that pair serves both gradients."""
    item, time, channel = locate(length, BLOCK_T, BLOCK_C)
    exists = channel < channels
    for phase in tl.static_range(STRIDE):
        source = time * STRIDE + phase
        inside = (source < input_length) & exists
        samples = load_float(address(x, x_strides, item, channel, source), inside)
        total = tl.zeros((BLOCK_T, BLOCK_C), tl.float32)
        for branch in tl.static_range(len(SIZES)):
            for k in tl.static_range((phase + SIZES[branch] // 2) % STRIDE, SIZES[branch], STRIDE):
                output = time + (phase + SIZES[branch] // 2 - k) // STRIDE
                fed = (output >= 0) & (output < length) & exists
                gradient = load_float(address(dy, dy_strides, item, branch * channels + channel, output), fed)
                total += gradient * load_float(taps + (FIRST_TAPS[branch] + k) * channels + channel, exists)
                tap_gradient = sum_over_time(gradient * samples)
                store_partial(partials, FIRST_TAPS[branch] + k, tap_count, channel, channels, tap_gradient, exists)
        tl.store(address(dx, dx_strides, item, channel, source), total, inside)


def _tiling(x: Tensor, stride: int) -> Tiling:
    return Tiling.of(x, (x.shape[2] + stride - 1) // stride, _TILE_ELEMENTS)


def _constants(kernel_sizes: Sequence[int], stride: int) -> dict[str, Any]:
    # Triton 3.6 doesn't treat the members of a constant tuple as constants unless they say so themselves.
    sizes = tuple(map(tl.constexpr, kernel_sizes))
    first_taps = tuple(map(tl.constexpr, accumulate(kernel_sizes[:-1], initial=0)))
    return {"SIZES": sizes, "FIRST_TAPS": first_taps, "STRIDE": stride, "num_warps": _WARPS}


def _empty_output(x: Tensor, taps: Tensor, kernel_sizes: Sequence[int], stride: int, *_: Any) -> Tensor:
    if list(taps.shape) != [sum(kernel_sizes), x.shape[1]]:
        raise ValueError(f"taps must be [{sum(kernel_sizes)}, {x.shape[1]}], not {list(taps.shape)}")
    return empty_signal(x, len(kernel_sizes) * x.shape[1], _tiling(x, stride).length)


def _empty_outputs(x: Tensor, taps: Tensor, kernel_sizes: Sequence[int], stride: int) -> tuple[Tensor, Tensor]:
    y = _empty_output(x, taps, kernel_sizes, stride)
    return y, x.new_empty(_tiling(x, stride).count, MOMENT_SLOTS, y.shape[1], dtype=torch.float32)


def _launch_forward(x: Tensor, taps: Tensor, kernel_sizes: Sequence[int], stride: int, y: Tensor, *ending: Any) -> None:
    _tiling(x, stride).launch(
        _forward_kernel, x, x.stride(), taps.contiguous(), y, y.stride(), *ending, x.shape[2],
        REACH=max(kernel_sizes) // 2, **_constants(kernel_sizes, stride),
    )  # fmt: skip


@torch.library.custom_op("bearing_edge::multiscale_conv", mutates_args=())
def multiscale_conv(x: Tensor, taps: Tensor, kernel_sizes: Sequence[int], stride: int) -> tuple[Tensor, Tensor]:
    """The concatenated branches, and their tiles' moments for a batch norm."""
    y, moments = _empty_outputs(x, taps, kernel_sizes, stride)
    _launch_forward(x, taps, kernel_sizes, stride, y, moments, None, 0.0)
    return y, moments


@torch.library.custom_op("bearing_edge::multiscale_conv_inference", mutates_args=())
def multiscale_conv_inference(
    x: Tensor, taps: Tensor, kernel_sizes: Sequence[int], stride: int, norm: Sequence[Tensor], epsilon: float
) -> Tensor:
    """Convolution, batch norm and GELU in one kernel. `norm` is (mean, variance, weight, bias)."""
    y = _empty_output(x, taps, kernel_sizes, stride)
    _launch_forward(x, taps, kernel_sizes, stride, y, None, dense(*norm), epsilon)
    return y


@torch.library.custom_op("bearing_edge::multiscale_conv_backward", mutates_args=())
def _multiscale_conv_backward(
    dy: Tensor, x: Tensor, taps: Tensor, kernel_sizes: Sequence[int], stride: int
) -> tuple[Tensor, Tensor]:
    tiling, dx = _tiling(x, stride), empty_signal(x)
    partials = x.new_empty(tiling.count, *taps.shape, dtype=torch.float32)
    tiling.launch(
        _backward_kernel, x, x.stride(), taps.contiguous(), dy, dy.stride(), dx, dx.stride(), partials,
        x.shape[2], len(taps), **_constants(kernel_sizes, stride),
    )  # fmt: skip
    return dx, partials.sum(0).to(taps.dtype)


multiscale_conv.register_fake(_empty_outputs)
multiscale_conv_inference.register_fake(_empty_output)
_multiscale_conv_backward.register_fake(lambda dy, x, taps, *_: (empty_signal(x), taps.new_empty(taps.shape)))


def _remember(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    ctx.save_for_backward(*inputs[:2])
    ctx.options = inputs[2:]
    ctx.mark_non_differentiable(output[1])
    ctx.set_materialize_grads(False)


def _differentiate(ctx: Any, dy: Tensor, _: Tensor | None) -> tuple[Tensor | None, ...]:
    return *_multiscale_conv_backward(dy, *ctx.saved_tensors, *ctx.options), None, None


multiscale_conv.register_autograd(_differentiate, setup_context=_remember)


def conv_norm_gelu(x: Tensor, taps: Tensor, kernel_sizes: Sequence[int], stride: int, norm: Any) -> Tensor:
    x = x.to(autocast_dtype(x))
    needs_gradient = torch.is_grad_enabled() and any(t.requires_grad for t in (x, taps, norm.weight, norm.bias))
    if norm.training or needs_gradient:
        y, moments = multiscale_conv(x, taps, kernel_sizes, stride)
        return normalise(y, norm, True, moments)
    statistics = [norm.running_mean, norm.running_var, norm.weight, norm.bias]
    fused: Tensor = multiscale_conv_inference(x, taps, kernel_sizes, stride, statistics, norm.eps)
    return fused
