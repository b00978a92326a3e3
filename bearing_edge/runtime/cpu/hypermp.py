"""KAN-HyperMP against its frozen bank. The search reads the whole bank, so it is kept in BF16: half the bytes."""

import numpy as np

from bearing_edge.architecture import FEATURES, PEAK_FLOOR, SPECTRUM_GAIN
from bearing_edge.arrays import Float32
from bearing_edge.bundle.folding_hypermp import FoldedHyperMP
from bearing_edge.runtime.cpu.head import HEAD_TERMS, classify
from bearing_edge.runtime.cpu.layout import aligned_zeros, flatten, panels, product_tile
from bearing_edge.simd.formulas import multiply_add
from bearing_edge.simd.products import product
from bearing_edge.simd.tiles import (
    Pointer,
    Shape,
    at,
    entry_point,
    inlined,
    load,
    load_bfloat16,
    spread,
    start_of,
    store,
)

_GROUP = 32  # windows that share one pass over the bank
_BLOCK = product_tile(FEATURES)
_HEIGHT, _WIDTH = _BLOCK.rows, _BLOCK.columns
_ROW = Shape(1, _WIDTH)


@inlined
def _score(tile: Shape, nodes: Pointer, stride: int, panel: Pointer, size: int, scores: Pointer) -> None:
    sums = load(tile, panel, 0)
    for k in range(size):
        rows = load_bfloat16(tile, at(panel, _WIDTH + k * (_WIDTH // 2)))
        sums = multiply_add(spread(tile, at(nodes, k), stride), rows, sums)
    store(sums, scores, _WIDTH)


@entry_point
def _forward(
    nodes: Float32, packed_bank: Float32, bank: Float32, neighbours: int, weights: Float32, splines: bool,
    spare: Float32, logits: Float32, features: Float32,
) -> None:  # fmt: skip
    """`nodes` [count, 2 size] comes with the spectra in its left half, and gets the messages in its right."""
    count, size, stride = len(nodes), bank.shape[1], nodes.shape[1]
    best, nearest = np.full((count, neighbours), -np.inf, np.float32), np.zeros((count, neighbours), np.int64)
    whole = count - count % _HEIGHT
    for number in range(len(packed_bank)):
        panel = at(start_of(packed_bank), number * packed_bank.shape[1])
        for row in range(0, whole, _HEIGHT):
            _score(_BLOCK, at(start_of(nodes), row * stride), stride, panel, size, at(start_of(spare), row * _WIDTH))
        for row in range(whole, count):
            _score(_ROW, at(start_of(nodes), row * stride), stride, panel, size, at(start_of(spare), row * _WIDTH))
        for row in range(count):
            for column in range(min(_WIDTH, len(bank) - number * _WIDTH)):
                score, place = spare[row * _WIDTH + column], neighbours - 1
                if score > best[row, place]:
                    while place > 0 and score > best[row, place - 1]:
                        best[row, place], nearest[row, place] = best[row, place - 1], nearest[row, place - 1]
                        place -= 1
                    best[row, place], nearest[row, place] = score, number * _WIDTH + column

    for row in range(count):
        for k in range(size):
            nodes[row, size + k] = bank[nearest[row, 0], k]
        for place in range(1, neighbours):
            for k in range(size):
                nodes[row, size + k] *= bank[nearest[row, place], k]

    panel = start_of(weights)
    for column in range(0, FEATURES, _WIDTH):
        for row in range(0, whole, _HEIGHT):
            sums = product(_BLOCK, _WIDTH, at(start_of(nodes), row * stride), stride, panel, stride)
            store(sums, at(start_of(features), row * FEATURES + column), FEATURES)
        for row in range(whole, count):
            last = product(_ROW, _WIDTH, at(start_of(nodes), row * stride), stride, panel, stride)
            store(last, at(start_of(features), row * FEATURES + column), FEATURES)
        panel = at(panel, (stride + 1) * _WIDTH)
    classes = logits.shape[1]
    for row in range(count):
        for column in range(FEATURES):
            if features[row, column] < 0:
                features[row, column] = 0
        hidden, scores = at(start_of(features), row * FEATURES), at(start_of(logits), row * classes)
        classify(hidden, panel, splines, classes, scores, start_of(spare))


def _pack_bank(network: FoldedHyperMP) -> Float32:
    """A row for each _WIDTH nodes: minus their half norms in FP32, then their features in BF16, feature by feature."""
    padding = -len(network.bank) % _WIDTH
    halves = (np.pad(network.bank, ((0, padding), (0, 0))).view(np.uint32) >> 16).astype(np.uint16)
    count = len(halves) // _WIDTH
    columns = np.ascontiguousarray(halves.reshape(count, _WIDTH, -1).transpose(0, 2, 1)).reshape(count, -1)
    norms = np.pad(-network.half_norms, (0, padding)).reshape(count, _WIDTH)
    return flatten([np.hstack([norms, columns.view(np.float32)])]).reshape(count, -1)


class HyperMPKernel:
    def __init__(self, network: FoldedHyperMP) -> None:
        self._network, self._packed_bank = network, _pack_bank(network)
        self._weights = flatten([panels(network.fusion), network.head.rows, network.head.base.bias])
        self.size = self._weights.nbytes + self._packed_bank.nbytes

    def new_scratch(self) -> Float32:
        return aligned_zeros(max(HEAD_TERMS * FEATURES, _GROUP * _WIDTH))

    def run(self, windows: Float32, scratch: Float32, logits: Float32, features: Float32) -> None:
        network = self._network
        for start in range(0, len(windows), _GROUP):
            part = slice(start, start + _GROUP)
            _forward(
                self._nodes(windows[part]), self._packed_bank, network.bank, network.neighbours, self._weights,
                network.head.splines is not None, scratch, logits[part], features[part],
            )  # fmt: skip

    def _nodes(self, windows: Float32) -> Float32:
        nodes, start = np.empty((len(windows), 2 * self._network.bank.shape[1]), np.float32), 0
        with np.errstate(invalid="ignore"):  # a window that isn't finite gets logits that aren't
            shifted = np.subtract(windows, windows[:, :1], dtype=np.float64)
            for rate in range(self._network.rates):
                samples = shifted[:, :: 2**rate]
                length = samples.shape[1]
                scale = SPECTRUM_GAIN / length**0.5 / np.maximum(np.ptp(samples, axis=1, keepdims=True), PEAK_FLOOR)
                nodes[:, start : start + length // 2] = np.abs(np.fft.rfft(samples)[:, 1:]) * scale
                start += length // 2
        return nodes
