"""Each operation in plain torch. In float64 these are what the kernels are checked against.

Signals are [batch, channels, time]. The strides may be time-major (channels adjacent in memory), which turns a
1x1 convolution into one matrix product; every operation keeps the layout that it is given.
"""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bearing_edge.architecture import PEAK_FLOOR, VARIANCE_FLOOR, SplineGrid


def is_time_major(x: Tensor) -> bool:
    return x.stride(1) == 1 and x.stride(2) != 1


def as_image(x: Tensor) -> Tensor:
    """[batch, channels, 1, time], with the strides by which torch recognises channels-last if `x` is time-major."""
    return x.transpose(1, 2).unsqueeze(1).permute(0, 3, 1, 2) if is_time_major(x) else x.unsqueeze(2)


def standardise(x: Tensor) -> Tensor:
    """Zero mean and unit variance along time, whatever the gain and offset."""
    x = x.to(torch.promote_types(x.dtype, torch.float32))
    x = x - x[..., :1]  # exact for a constant window, where subtracting a rounded mean is not
    x = x / x.abs().amax(-1, keepdim=True).clamp_min(PEAK_FLOOR)
    x = x - x.mean(-1, keepdim=True)
    return x * torch.rsqrt((x * x).mean(-1, keepdim=True) + VARIANCE_FLOOR)


def pointwise_conv(x: Tensor, weight: Tensor, stride: int = 1) -> Tensor:
    """A 1x1 convolution with `weight` [out, in]."""
    if not is_time_major(x):
        return F.conv1d(x, weight[..., None], stride=stride)
    if x.is_cpu:  # oneDNN's convolution is twice as fast as the BLAS that torch ships, on AMD processors
        return F.conv2d(as_image(x), weight[..., None, None], stride=(1, stride)).squeeze(2)
    rows = x.transpose(1, 2)
    return F.linear(rows if stride == 1 else rows[:, ::stride].contiguous(), weight).transpose(1, 2)


def normalise(x: Tensor, norm: nn.BatchNorm1d, gelu: bool) -> Tensor:
    if is_time_major(x):
        batch, channels, length = x.shape
        rows = norm(x.transpose(1, 2).reshape(batch * length, channels))
        return (F.gelu(rows) if gelu else rows).view(batch, length, channels).transpose(1, 2)
    normalised: Tensor = norm(x)
    return F.gelu(normalised) if gelu else normalised


def multiscale_conv(x: Tensor, taps: Tensor, kernel_sizes: Sequence[int], stride: int) -> Tensor:
    """Depthwise convolutions of each width, concatenated. `taps` [sum(kernel_sizes), channels] stacks their filters."""
    image = as_image(x)
    branches = [
        F.conv2d(image, filters.t()[:, None, None], None, (1, stride), (0, size // 2), 1, taps.shape[1]).squeeze(2)
        for size, filters in zip(kernel_sizes, taps.split(list(kernel_sizes)), strict=True)
    ]
    if is_time_major(x):
        return torch.cat([branch.transpose(1, 2) for branch in branches], 2).transpose(1, 2)
    return torch.cat(branches, 1)


def gated_residual_gelu(y: Tensor, gate: Tensor, shortcut: Tensor) -> Tensor:
    """GELU(y * gate + shortcut), with `gate` [batch, channels]."""
    if is_time_major(y):  # torch's fast GELU needs contiguous memory
        return F.gelu(torch.addcmul(shortcut.transpose(1, 2), y.transpose(1, 2), gate[:, None])).transpose(1, 2)
    return F.gelu(torch.addcmul(shortcut, y, gate[..., None]))


def spline_bases(x: Tensor, grid: SplineGrid) -> Tensor:
    """[..., in] -> [..., in, bases].

    A B-spline is a sum of truncated powers. Summing from the nearer end of its support keeps the terms small,
    so it stays accurate in FP16, and it needs no gather or comparison.
    """
    half_width = (grid.order + 1) / 2
    centres = torch.arange(grid.bases, dtype=x.dtype, device=x.device) + half_width
    distance = (((x - grid.first_knot) / grid.step)[..., None] - centres).abs()
    total = F.relu(half_width - distance) ** grid.order
    for knot in range(1, math.ceil(half_width)):
        weight = (-1) ** knot * math.comb(grid.order + 1, knot)
        total = total + weight * F.relu(half_width - knot - distance) ** grid.order
    return total / math.factorial(grid.order)


def kan_linear(
    x: Tensor, base_weight: Tensor, spline_weight: Tensor, spline_scale: Tensor, grid: SplineGrid, silu: bool
) -> Tensor:
    """x [batch, in]; base_weight and spline_scale [out, in]; spline_weight [out, in, bases]."""
    precise = x.to(torch.promote_types(x.dtype, spline_weight.dtype))
    spline = F.linear(spline_bases(precise, grid).flatten(1), (spline_weight * spline_scale[..., None]).flatten(1))
    return F.linear(F.silu(x) if silu else x, base_weight) + spline
