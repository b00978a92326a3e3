"""The classifier on a window's features: a KAN layer or a linear one."""

from bearing_edge.architecture import FEATURES
from bearing_edge.bundle.folding import GRID
from bearing_edge.simd.formulas import cubic_bspline, multiply_add, silu
from bearing_edge.simd.tiles import LANES, Pointer, Shape, at, compiled, load, store, total, zeros

HEAD_TERMS = 1 + GRID.bases
_STRIP = Shape(1, 4 * LANES)
_FIRST_CENTRE, _STEP = GRID.first_knot + 2 * GRID.step, GRID.step


@compiled
def classify(features: Pointer, weights: Pointer, splines: bool, classes: int, logits: Pointer, spare: Pointer) -> None:
    terms, depth = features, FEATURES
    if splines:
        terms, depth = spare, HEAD_TERMS * FEATURES
        for start in range(0, FEATURES, 4 * LANES):
            x = load(_STRIP, at(features, start), 0)
            store(silu(x), at(terms, start), 0)
            for basis in range(HEAD_TERMS - 1):
                values = cubic_bspline(x, _FIRST_CENTRE + basis * _STEP, 1 / _STEP)
                store(values, at(terms, (basis + 1) * FEATURES + start), 0)
    for label in range(classes):
        row, sums = at(weights, label * depth), zeros(_STRIP)
        for start in range(0, depth, 4 * LANES):
            sums = multiply_add(load(_STRIP, at(terms, start), 0), load(_STRIP, at(row, start), 0), sums)
        logits[label] = total(sums) + weights[classes * depth + label]
