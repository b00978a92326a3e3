"""Batch norm with GELU in plain torch."""

import torch.nn.functional as F
from torch import Tensor, nn

from bearing_edge.ops.reference import is_time_major


def normalise(x: Tensor, norm: nn.BatchNorm1d, gelu: bool) -> Tensor:
    if is_time_major(x):
        batch, channels, length = x.shape
        rows = norm(x.transpose(1, 2).reshape(batch * length, channels))
        return (F.gelu(rows) if gelu else rows).view(batch, length, channels).transpose(1, 2)
    normalised: Tensor = norm(x)
    return F.gelu(normalised) if gelu else normalised
