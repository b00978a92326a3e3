"""The B-spline KAN layer in plain torch."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from bearing_edge.architecture import SplineGrid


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
