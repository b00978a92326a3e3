"""Batch norm with GELU in Triton. Only the input is kept for the backward pass; the rest is recomputed."""

from typing import Any

import torch
import triton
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

MOMENT_SLOTS = 3  # a tile's count, mean, and sum of squares about that mean


@jit
def store_moments(moments: Block, values: Block, inside: Block, channel: Block, channels: Block, mask: Block) -> None:
    """`inside` [BLOCK_T, 1] marks the time steps that exist."""
    count = tl.sum(inside.to(tl.float32))
    mean = sum_over_time(tl.where(inside, values, 0.0)) / count
    centred = tl.where(inside, values - mean, 0.0)
    store_partial(moments, 0, 3, channel, channels, count, mask)
    store_partial(moments, 1, 3, channel, channels, mean, mask)
    store_partial(moments, 2, 3, channel, channels, sum_over_time(centred * centred), mask)


@jit
def load_norm(norm: Block, channel: Block, mask: Block, epsilon: Block) -> Block:
    """(mean, inverse standard deviation, weight, bias) from pointers to (mean, variance, weight, bias)."""
    inverse_std = 1.0 / tl.sqrt(load_float(norm[1] + channel, mask) + epsilon)
    return (
        load_float(norm[0] + channel, mask),
        inverse_std,
        load_float(norm[2] + channel, mask),
        load_float(norm[3] + channel, mask),
    )


@jit
def _moments_kernel(
    x: Block,
    x_strides: Block,
    moments: Block,
    channels: Block,
    length: Block,
    BLOCK_T: tl.constexpr,
    BLOCK_C: tl.constexpr,
) -> None:
    item, time, channel = locate(length, BLOCK_T, BLOCK_C)
    values = load_float(address(x, x_strides, item, channel, time), (time < length) & (channel < channels))
    store_moments(moments, values, time < length, channel, channels, channel < channels)


@jit
def _merge_kernel(
    moments: Block, mean_out: Block, variance_out: Block, running_mean: Block, running_variance: Block, batches: Block,
    tiles: Block, channels: Block, momentum: Block, BLOCK_TILES: tl.constexpr, BLOCK_C: tl.constexpr,
) -> None:  # fmt: skip
    channel = tl.program_id(0) * BLOCK_C + tl.arange(0, BLOCK_C)[None, :]
    exists = channel < channels
    # Sums are taken about the first tile's mean, so that an offset in the signal costs no precision.
    origin = load_float(moments + channels + channel, exists)
    counts = tl.zeros((BLOCK_TILES, BLOCK_C), tl.float32)
    offsets = tl.zeros((BLOCK_TILES, BLOCK_C), tl.float32)
    squares = tl.zeros((BLOCK_TILES, BLOCK_C), tl.float32)
    start = tl.zeros((), tl.int32)
    while start < tiles:
        tile = start + tl.arange(0, BLOCK_TILES)[:, None]
        slot, mask = moments + tile.to(tl.int64) * 3 * channels + channel, (tile < tiles) & exists
        count = load_float(slot, mask)
        offset = load_float(slot + channels, mask) - origin
        counts += count
        offsets += count * offset
        squares += load_float(slot + 2 * channels, mask) + count * offset * offset
        start += BLOCK_TILES
    total = tl.maximum(sum_over_time(counts), 2.0)
    shift = sum_over_time(offsets) / total
    mean = origin + shift
    variance = tl.maximum(sum_over_time(squares) / total - shift * shift, 0.0, propagate_nan=tl.PropagateNan.ALL)
    tl.store(mean_out + channel, mean, exists)
    tl.store(variance_out + channel, variance, exists)
    old_mean, old_variance = load_float(running_mean + channel, exists), load_float(running_variance + channel, exists)
    tl.store(running_mean + channel, old_mean + momentum * (mean - old_mean), exists)
    tl.store(
        running_variance + channel, old_variance + momentum * (variance * total / (total - 1) - old_variance), exists
    )
    if tl.program_id(0) == 0:
        tl.store(batches, tl.load(batches) + 1)


@jit
def _forward_kernel(
    x: Block, x_strides: Block, y: Block, y_strides: Block, norm: Block, epsilon: Block, channels: Block, length: Block,
    GELU: tl.constexpr, BLOCK_T: tl.constexpr, BLOCK_C: tl.constexpr,
) -> None:  # fmt: skip
    item, time, channel = locate(length, BLOCK_T, BLOCK_C)
    mask = (time < length) & (channel < channels)
    mean, inverse_std, weight, bias = load_norm(norm, channel, channel < channels, epsilon)
    values = (load_float(address(x, x_strides, item, channel, time), mask) - mean) * (inverse_std * weight) + bias
    if GELU:
        values = gelu(values)
    tl.store(address(y, y_strides, item, channel, time), values, mask)


@jit
def _backward_kernel(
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


@torch.library.custom_op("bearing_edge::tile_moments", mutates_args=())
def tile_moments(x: Tensor) -> Tensor:
    """[tiles, MOMENT_SLOTS, channels]."""
    moments: Tensor = _empty_moments(x)
    Tiling.of(x).launch(_moments_kernel, x, x.stride(), moments)
    return moments


@tile_moments.register_fake
def _empty_moments(x: Tensor) -> Tensor:
    return x.new_empty(Tiling.of(x).count, MOMENT_SLOTS, x.shape[1], dtype=torch.float32)


@torch.library.custom_op("bearing_edge::merge_moments", mutates_args=("running_mean", "running_variance", "batches"))
def merge_moments(
    moments: Tensor, running_mean: Tensor, running_variance: Tensor, batches: Tensor, momentum: float
) -> tuple[Tensor, Tensor]:
    """The batch's mean and variance, which are also blended into the running ones."""
    tiles, _, channels = moments.shape
    mean, variance = _empty_statistics(moments)
    with torch.cuda.device_of(moments):
        _merge_kernel[(triton.cdiv(channels, 8),)](
            moments, mean, variance, running_mean, running_variance, batches, tiles, channels, momentum, 128, 8
        )
    return mean, variance


@merge_moments.register_fake
def _empty_statistics(moments: Tensor, *_: Any) -> tuple[Tensor, Tensor]:
    return moments.new_empty(moments.shape[2]), moments.new_empty(moments.shape[2])


def dense(*vectors: Tensor) -> tuple[Tensor, ...]:
    return tuple(vector.contiguous() for vector in vectors)


@torch.library.custom_op("bearing_edge::norm_gelu", mutates_args=())
def norm_gelu(
    x: Tensor,
    mean: Tensor,
    variance: Tensor,
    weight: Tensor,
    bias: Tensor,
    epsilon: float,
    with_gelu: bool,
    own_statistics: bool,
) -> Tensor:
    """`own_statistics` says that mean and variance are those of `x`, which the gradient must account for."""
    y = empty_signal(x)
    norm = dense(mean, variance, weight, bias)
    Tiling.of(x).launch(_forward_kernel, x, x.stride(), y, y.stride(), norm, epsilon, GELU=with_gelu)
    return y


@torch.library.custom_op("bearing_edge::norm_gelu_backward", mutates_args=())
def _norm_gelu_backward(
    dy: Tensor, x: Tensor, mean: Tensor, variance: Tensor, weight: Tensor, bias: Tensor,
    epsilon: float, with_gelu: bool, own_statistics: bool,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    tiling, dx = Tiling.of(x), empty_signal(x)
    signals, norm = (x, x.stride(), dy, dy.stride(), dx, dx.stride()), dense(mean, variance, weight, bias)
    share = 1 / max(tiling.batch * tiling.length, 1) if own_statistics else 0.0
    partials = x.new_empty(tiling.count, 2, tiling.channels, dtype=torch.float32)
    # Without a stated limit, ptxas for sm_110 spills a little to reach a rounder register count.
    tiling.launch(_backward_kernel, *signals, partials, norm, epsilon, share, GELU=with_gelu, GATHER=True, maxnreg=168)
    sums = partials.sum(0)
    tiling.launch(_backward_kernel, *signals, sums, norm, epsilon, share, GELU=with_gelu, GATHER=False)
    return dx, sums


norm_gelu.register_fake(lambda x, *_: empty_signal(x))
_norm_gelu_backward.register_fake(lambda dy, x, *_: (empty_signal(x), x.new_empty(2, x.shape[1], dtype=torch.float32)))


def _remember(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs[:5])
    ctx.options = inputs[5:]


def _differentiate(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
    *_, weight, bias = saved = ctx.saved_tensors
    dx, sums = _norm_gelu_backward(dy, *saved, *ctx.options)
    return dx, None, None, sums[1].to(weight.dtype), sums[0].to(bias.dtype), None, None, None


norm_gelu.register_autograd(_differentiate, setup_context=_remember)


def normalise(x: Tensor, norm: Any, with_gelu: bool, moments: Tensor | None = None) -> Tensor:
    """Apply the BatchNorm1d `norm`. `moments` saves a pass when the kernel that wrote `x` gathered them."""
    mean, variance = norm.running_mean, norm.running_var
    training = norm.training and x.numel() > 0
    if training:
        if x.numel() == x.shape[1]:
            raise ValueError(f"batch norm needs more than one value a channel in training, got {list(x.shape)}")
        moments = tile_moments(x.detach()) if moments is None else moments.detach()
        mean, variance = merge_moments(moments, mean, variance, norm.num_batches_tracked, norm.momentum)
    y: Tensor = norm_gelu(x, mean, variance, norm.weight, norm.bias, norm.eps, with_gelu, training)
    return y
