"""The inner loop of a matrix product."""

from bearing_edge.simd.formulas import multiply_add
from bearing_edge.simd.tiles import Pointer, Shape, Tile, at, inlined, load, spread


@inlined
def product(tile: Shape, width: int, rows: Pointer, stride: int, panel: Pointer, depth: int) -> Tile:
    """bias + rows @ weights, for one tile of one panel."""
    sums = load(tile, panel, 0)
    for k in range(depth):
        sums = multiply_add(spread(tile, at(rows, k), stride), load(tile, at(panel, (k + 1) * width), 0), sums)
    return sums
