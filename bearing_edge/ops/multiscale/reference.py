"""The multi-scale depthwise convolution in plain torch."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from bearing_edge.ops.reference import as_image, is_time_major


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
