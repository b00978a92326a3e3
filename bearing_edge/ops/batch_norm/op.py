"""Batch norm with GELU in Triton. Only the input is kept for the backward pass; the rest is recomputed."""

from typing import Any

import torch
import triton
from torch import Tensor

from bearing_edge.ops.batch_norm.backward import backward_kernel
from bearing_edge.ops.batch_norm.forward import MOMENT_SLOTS, forward_kernel, merge_kernel, moments_kernel
from bearing_edge.ops.tiling import (
    Tiling,
    empty_signal,
)


@torch.library.custom_op("bearing_edge::tile_moments", mutates_args=())
def tile_moments(x: Tensor) -> Tensor:
    """[tiles, MOMENT_SLOTS, channels]."""
    moments: Tensor = _empty_moments(x)
    Tiling.of(x).launch(moments_kernel, x, x.stride(), moments)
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
        merge_kernel[(triton.cdiv(channels, 8),)](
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
    Tiling.of(x).launch(forward_kernel, x, x.stride(), y, y.stride(), norm, epsilon, GELU=with_gelu)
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
    tiling.launch(backward_kernel, *signals, partials, norm, epsilon, share, GELU=with_gelu, GATHER=True, maxnreg=168)
    sums = partials.sum(0)
    tiling.launch(backward_kernel, *signals, sums, norm, epsilon, share, GELU=with_gelu, GATHER=False)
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
