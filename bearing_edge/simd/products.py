"""The inner loop of a matrix product, for operands of each encoding."""

from collections.abc import Callable
from functools import cache

from bearing_edge.simd.encodings import FLOAT, ROUNDER, Encoding
from bearing_edge.simd.formulas import multiply_add
from bearing_edge.simd.integers import dequantised, dot_bytes, dot_shorts, low_bits_store, widened
from bearing_edge.simd.tiles import Lanes, Pointer, Shape, Tile, at, elementwise, inlined, load, spread, store, zeros


def _accumulator(step: Callable[[Tile, Tile, Tile], Tile]) -> Callable[..., Tile]:
    @inlined
    def accumulate(
        sums: Tile, tile: Shape, width: int, rows: Pointer, stride: int, weights: Pointer, depth: int
    ) -> Tile:
        """sums + rows @ weights, for one tile. `stride` and `depth` count words."""
        for k in range(depth):
            sums = step(spread(tile, at(rows, k), stride), load(tile, at(weights, k * width), 0), sums)
        return sums

    return accumulate


accumulate = _accumulator(multiply_add)


@inlined
def product(tile: Shape, width: int, rows: Pointer, stride: int, panel: Pointer, depth: int) -> Tile:
    """bias + rows @ weights, for one tile of one panel."""
    return accumulate(load(tile, panel, 0), tile, width, rows, stride, at(panel, width), depth)


def _in_runs(accumulate_halves: Callable[..., Tile], run: int) -> Callable[..., Tile]:
    @inlined
    def accumulate(
        sums: Tile, tile: Shape, width: int, rows: Pointer, stride: int, weights: Pointer, depth: int
    ) -> Tile:
        for k in range(0, depth, run):
            halves = accumulate_halves(zeros(tile), tile, width, at(rows, k), stride, at(weights, k * width), run)
            sums = widened(halves, sums)
        return sums

    return accumulate


@cache
def product_of(encoding: Encoding) -> Callable[..., Tile]:
    """`product` for operands of this encoding. The result is always floats."""
    if encoding == FLOAT:
        return product
    add_up = _accumulator(dot_bytes if encoding.bits == 8 else dot_shorts)
    if encoding.short_run > 1:
        add_up = _in_runs(add_up, encoding.short_run)

    @inlined
    def integer_product(tile: Shape, width: int, rows: Pointer, stride: int, panel: Pointer, depth: int) -> Tile:
        sums = add_up(zeros(tile), tile, width, rows, stride, at(panel, 2 * width), depth)
        return dequantised(sums, load(tile, at(panel, width), 0), load(tile, panel, 0))

    return integer_product


@cache
def operand_store(encoding: Encoding, tile: Shape) -> Callable[[Tile, Pointer, float, float], None]:
    """Stores a tile's values one after another, as a product reads them: value * scale + zero, if they're integers.

    `zero` includes ROUNDER. Codes above the highest are clipped, and there must be none below the lowest.
    """
    columns, store_codes = tile.columns, low_bits_store(encoding)

    @elementwise
    def codes(values: Lanes, scale: Lanes, zero: Lanes) -> Lanes:
        return (values * scale + zero).at_most(ROUNDER + encoding.highest)

    @inlined
    def store_floats(values: Tile, target: Pointer, scale: float, zero: float) -> None:
        store(values, target, columns)

    @inlined
    def store_integers(values: Tile, target: Pointer, scale: float, zero: float) -> None:
        store_codes(codes(values, scale, zero), target)

    return store_floats if encoding == FLOAT else store_integers
