"""The inner loop of a matrix product."""

from bearing_edge.simd.formulas import multiply_add
from bearing_edge.simd.tiles import Pointer, Shape, Tile, at, inlined, load, spread


@inlined
def accumulate(sums: Tile, tile: Shape, width: int, rows: Pointer, stride: int, weights: Pointer, depth: int) -> Tile:
    """sums + rows @ weights, for one tile."""
    for k in range(depth):
        sums = multiply_add(spread(tile, at(rows, k), stride), load(tile, at(weights, k * width), 0), sums)
    return sums


@inlined
def product(tile: Shape, width: int, rows: Pointer, stride: int, panel: Pointer, depth: int) -> Tile:
    """bias + rows @ weights, for one tile of one panel."""
    return accumulate(load(tile, panel, 0), tile, width, rows, stride, at(panel, width), depth)
