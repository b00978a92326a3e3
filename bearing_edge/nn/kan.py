"""The Kolmogorov-Arnold layer that both papers use."""

import math
from typing import Literal

import torch
from torch import Tensor, nn

from bearing_edge import ops
from bearing_edge.architecture import SplineGrid


class KANLinear(nn.Module):
    """[..., in_features] -> [..., out_features], with a learned function on every edge:

        base_weight * base(x) + spline_scale * sum_m spline_weight[m] * B_m(x)

    The B-splines vanish `spline_order` grid steps outside `grid_range`, where the base term alone is left.
    """

    def __init__(
        self,
        in_features: int,
        out_features: int,
        *,
        grid_size: int = 5,
        spline_order: int = 3,
        grid_range: tuple[float, float] = (-1.0, 1.0),
        base: Literal["silu", "linear"] = "silu",
        bias: bool = False,
    ) -> None:
        super().__init__()
        if base not in ("silu", "linear"):
            raise ValueError(f"base must be 'silu' or 'linear', not {base!r}")
        if in_features < 1 or out_features < 1:
            raise ValueError(f"KANLinear needs at least one input and output, not {in_features} and {out_features}")
        self.in_features, self.out_features, self.base = in_features, out_features, base
        self.grid = SplineGrid(grid_size, spline_order, *grid_range)
        self.base_weight = nn.Parameter(torch.empty(out_features, in_features))
        self.spline_weight = nn.Parameter(torch.empty(out_features, in_features, self.grid.bases))
        self.spline_scale = nn.Parameter(torch.empty(out_features, in_features))
        self.bias = nn.Parameter(torch.empty(out_features)) if bias else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Start as a linear layer on base(x), with splines that are a small perturbation of it."""
        bound = 1 / math.sqrt(self.in_features)
        nn.init.uniform_(self.base_weight, -bound, bound)
        nn.init.uniform_(self.spline_weight, -0.1 * bound, 0.1 * bound)
        nn.init.ones_(self.spline_scale)
        if self.bias is not None:
            nn.init.zeros_(self.bias)

    def forward(self, x: Tensor) -> Tensor:
        if x.dim() == 0 or x.shape[-1] != self.in_features:
            raise ValueError(f"expected [..., {self.in_features}], got {list(x.shape)}")
        rows = x.reshape(-1, self.in_features)
        y = ops.kan_linear(
            rows, self.base_weight, self.spline_weight, self.spline_scale, self.grid, self.base == "silu"
        )
        if self.bias is not None:
            y = y + self.bias.to(y.dtype)
        return y.reshape(*x.shape[:-1], self.out_features)

    def extra_repr(self) -> str:
        return f"{self.in_features}, {self.out_features}, {self.grid}, base={self.base}, bias={self.bias is not None}"
