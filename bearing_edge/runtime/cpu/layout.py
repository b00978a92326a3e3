"""The order in which the CPU kernel finds its weights in one flat array."""

import numpy as np

from bearing_edge.arrays import Float32
from bearing_edge.bundle.folding import Affine, FoldedHead, FoldedKanMSConv
from bearing_edge.simd.tiles import LANES, REGISTERS, Shape

_CACHE_LINE = 16  # floats
# Rows and columns of every buffer are padded to this, so that no tile needs a remainder loop.
ROW_MULTIPLE = 8
COLUMN_MULTIPLE = 16


def product_tile(columns: int) -> Shape:
    """The accumulators of a matrix product: half the registers, in the squarest block that `columns` allows."""
    vectors = min(columns // LANES, REGISTERS // 8)
    return Shape(min(ROW_MULTIPLE, REGISTERS // 2 // vectors), vectors * LANES)


def padded(columns: int) -> int:
    return -(-columns // COLUMN_MULTIPLE) * COLUMN_MULTIPLE


def aligned_zeros(size: int) -> Float32:
    """A vector that straddles two cache lines costs two loads."""
    memory = np.zeros(size + _CACHE_LINE, np.float32)
    start = -(memory.ctypes.data // 4) % _CACHE_LINE
    return memory[start : start + size]


def panels(layer: Affine, width: int | None = None) -> Float32:
    """For each tile's width of columns: its bias, then its weights row by row, as the product reads them."""
    rows = np.vstack([layer.bias, layer.weight])
    rows = np.pad(rows, ((0, 0), (0, padded(rows.shape[1]) - rows.shape[1])))
    return rows.reshape(len(rows), -1, width or product_tile(rows.shape[1]).columns).transpose(1, 0, 2)


def head_panels(head: FoldedHead) -> Float32:
    """Each feature has a row for its base term, and then one for each spline."""
    return panels(Affine(np.concatenate(head.rows.T), head.base.bias), COLUMN_MULTIPLE)


def flatten(parts: list[Float32]) -> Float32:
    flat = aligned_zeros(sum(part.size for part in parts))
    return np.concatenate([part.ravel() for part in parts], out=flat)


def pack(network: FoldedKanMSConv) -> Float32:
    parts = [panels(network.stem)]
    for stage in network.stages:
        parts += [panels(stage.reduce), stage.taps, stage.branch_bias, stage.fusion_scale, stage.fusion_bias]
        parts += [panels(stage.squeeze), panels(stage.excite), panels(stage.shortcut)]
    return flatten([*parts, head_panels(network.head)])
