"""Folds KanMSConv's weights for inference. Every backend starts from this one step."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from bearing_edge import limits
from bearing_edge.architecture import (
    BRANCH_KERNELS,
    FEATURES,
    MOST_CHANNELS,
    NORM_EPSILON,
    SE_REDUCTION,
    STAGE_CHANNELS,
    STEM_CHANNELS,
    STEM_KERNEL,
    SplineGrid,
)
from bearing_edge.arrays import Float32, Float64
from bearing_edge.errors import BundleError

GRID = SplineGrid()


@dataclass(frozen=True)
class Affine:
    """rows @ weight + bias, with any batch norm after it folded in."""

    weight: Float32  # [in, out]
    bias: Float32  # [out]


@dataclass(frozen=True)
class FoldedStage:
    reduce: Affine
    taps: Float32  # [sum(BRANCH_KERNELS), hidden], one branch after another
    branch_bias: Float32  # [out]
    fusion_scale: Float32  # [out]
    fusion_bias: Float32  # [out]
    squeeze: Affine
    excite: Affine
    shortcut: Affine


@dataclass(frozen=True)
class FoldedHead:
    """With splines: silu(x) @ base.weight + sum_m B_m(x) @ splines[m]. Without: x @ base.weight + base.bias."""

    base: Affine
    splines: Float32 | None  # [bases, in, classes]

    @property
    def rows(self) -> Float32:
        """[classes, terms, in]: for each class, its weights on the base term and then on each basis function."""
        base = self.base.weight[None]
        return (base if self.splines is None else np.concatenate([base, self.splines])).transpose(2, 0, 1)


@dataclass(frozen=True)
class FoldedKanMSConv:
    window: int
    standardise: bool  # each channel of each window, on its own
    stem: Affine  # [in_channels * STEM_KERNEL, STEM_CHANNELS], one input channel's taps after another's
    stages: tuple[FoldedStage, ...]
    head: FoldedHead

    @property
    def classes(self) -> int:
        return len(self.head.base.bias)

    @property
    def in_channels(self) -> int:
        return len(self.stem.weight) // STEM_KERNEL


class Weights:
    """A state dict, read by name and expected shape."""

    def __init__(self, arrays: Mapping[str, Float32]) -> None:
        self._arrays = arrays

    def __contains__(self, name: str) -> bool:
        return name in self._arrays

    def rows(self, name: str) -> int:
        return len(self._arrays.get(name, ()))

    def take(self, name: str, *shape: int) -> Float64:
        array = self._arrays.get(name)
        if array is None or array.shape != shape:
            raise BundleError(f"the model has no weight {name} of shape {list(shape)}")
        return array.astype(np.float64)

    def norm(self, name: str, channels: int) -> tuple[Float64, Float64]:
        """A batch norm as (scale, shift)."""
        gain, bias, mean, variance = (
            self.take(f"{name}.{part}", channels) for part in ("weight", "bias", "running_mean", "running_var")
        )
        if (variance < 0).any():
            raise BundleError(f"{name} has a negative variance")
        scale = gain / np.sqrt(variance + NORM_EPSILON)
        return scale, bias - mean * scale

    def normed(self, weight: Float64, norm: str) -> Affine:
        scale, shift = self.norm(norm, len(weight))
        return Affine(single(weight.T * scale), single(shift))

    def linear(self, name: str, inputs: int, outputs: int) -> Affine:
        weight, bias = self.take(f"{name}.weight", outputs, inputs), self.take(f"{name}.bias", outputs)
        return Affine(single(weight.T), single(bias))

    def head(self, inputs: int, classes: int) -> FoldedHead:
        if "head.spline_weight" not in self:
            return FoldedHead(self.linear("head", inputs, classes), None)
        coefficients = self.take("head.spline_weight", classes, inputs, GRID.bases)
        splines = coefficients * self.take("head.spline_scale", classes, inputs)[..., None]
        base = Affine(single(self.take("head.base_weight", classes, inputs).T), np.zeros(classes, np.float32))
        return FoldedHead(base, single(splines.T))


def fold_kanmsconv(
    arrays: Mapping[str, Float32], window: int, classes: int, standardise: bool, in_channels: int = 1
) -> FoldedKanMSConv:
    limits.within("the number of channels", in_channels, (1, MOST_CHANNELS))
    weights = Weights(arrays)
    filters = weights.take("stem.conv.weight", STEM_CHANNELS, in_channels, STEM_KERNEL)
    stem = weights.normed(filters.reshape(STEM_CHANNELS, -1), "stem.norm")
    widths = pairwise((STEM_CHANNELS, *STAGE_CHANNELS))
    stages = tuple(_fold_stage(weights, f"stages.{index}", *width) for index, width in enumerate(widths))
    return FoldedKanMSConv(window, standardise, stem, stages, weights.head(FEATURES, classes))


def _fold_stage(weights: Weights, name: str, narrow: int, wide: int) -> FoldedStage:
    hidden, squeezed = wide // len(BRANCH_KERNELS), wide // SE_REDUCTION
    branch_scale, branch_bias = weights.norm(f"{name}.conv.branch_norm", wide)
    tap_scale = np.repeat(branch_scale.reshape(-1, hidden), BRANCH_KERNELS, axis=0)
    fusion_scale, fusion_bias = weights.norm(f"{name}.conv.fusion_norm", wide)
    return FoldedStage(
        reduce=weights.normed(weights.take(f"{name}.conv.reduce.weight", hidden, narrow), f"{name}.conv.reduce_norm"),
        taps=single(weights.take(f"{name}.conv.taps", sum(BRANCH_KERNELS), hidden) * tap_scale),
        branch_bias=single(branch_bias),
        fusion_scale=single(fusion_scale),
        fusion_bias=single(fusion_bias),
        squeeze=weights.linear(f"{name}.gate.squeeze", wide, squeezed),
        excite=weights.linear(f"{name}.gate.excite", squeezed, wide),
        shortcut=weights.normed(weights.take(f"{name}.shortcut.weight", wide, narrow), f"{name}.shortcut_norm"),
    )


def single(array: Float64) -> Float32:
    return np.ascontiguousarray(array, dtype=np.float32)
