"""KAN-HyperMP against its frozen bank. The search reads the whole bank, so it is kept in BF16: half the bytes."""

import numpy as np

from bearing_edge.architecture import FEATURES, PEAK_FLOOR, SPECTRUM_GAIN
from bearing_edge.arrays import Float32, Integers
from bearing_edge.bundle.folding_hypermp import FoldedHyperMP
from bearing_edge.runtime.cpu.head import HEAD_SCRATCH, classify
from bearing_edge.runtime.cpu.layout import aligned_zeros, flatten, head_panels, panels, product_tile
from bearing_edge.simd.formulas import multiply_add
from bearing_edge.simd.products import product
from bearing_edge.simd.tiles import (
    LANES,
    Pointer,
    Shape,
    Tile,
    at,
    compiled,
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
_ROW, _SPAN = Shape(1, _WIDTH), _HEIGHT * _WIDTH


@inlined
def _scores(nodes: Pointer, node_stride: int, panel: Pointer, panel_stride: int, size: int) -> Tile:
    """Of _HEIGHT nodes against one panel, or of one node against _HEIGHT panels: one of the strides is 0."""
    sums = load(_BLOCK, panel, panel_stride)
    for k in range(size):
        rows = load_bfloat16(_BLOCK, at(panel, _WIDTH + k * (_WIDTH // 2)), panel_stride)
        sums = multiply_add(spread(_BLOCK, at(nodes, k), node_stride), rows, sums)
    return sums


@compiled
def _nearest(nodes: Float32, packed_bank: Float32, bank: Float32, neighbours: int, spare: Float32) -> Integers:
    (count, stride), size, panel_stride = nodes.shape, bank.shape[1], packed_bank.shape[1]
    best, nearest = np.full((count, neighbours), -np.inf, np.float32), np.zeros((count, neighbours), np.int64)
    whole = count - count % _HEIGHT
    for first in range(0, len(bank), _SPAN):
        group = at(start_of(packed_bank), first // _WIDTH * panel_stride)
        for number in range(_HEIGHT):
            for row in range(0, whole, _HEIGHT):
                scores = _scores(at(start_of(nodes), row * stride), stride, at(group, number * panel_stride), 0, size)
                store(scores, at(start_of(spare), row * _SPAN + number * _WIDTH), _SPAN)
        for row in range(whole, count):
            scores = _scores(at(start_of(nodes), row * stride), 0, group, panel_stride, size)
            store(scores, at(start_of(spare), row * _SPAN), _WIDTH)
        for row in range(count):
            worst = best[row, -1]
            for column in range(min(_SPAN, len(bank) - first)):
                score = spare[row * _SPAN + column]
                if score > worst:
                    place = neighbours - 1
                    while place > 0 and score > best[row, place - 1]:
                        best[row, place], nearest[row, place] = best[row, place - 1], nearest[row, place - 1]
                        place -= 1
                    best[row, place], nearest[row, place] = score, first + column
                    worst = best[row, -1]
    return nearest


@entry_point
def _forward(
    nodes: Float32, packed_bank: Float32, bank: Float32, neighbours: int, weights: Float32, splines: bool,
    spare: Float32, logits: Float32, features: Float32,
) -> None:  # fmt: skip
    """`nodes` [count, 2 size] comes with the spectra in its left half, and gets the messages in its right."""
    count, size, stride = len(nodes), bank.shape[1], nodes.shape[1]
    nearest, whole = _nearest(nodes, packed_bank, bank, neighbours, spare), count - count % _HEIGHT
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
    for row in range(count):
        for column in range(FEATURES):
            if features[row, column] < 0:
                features[row, column] = 0
    classify(start_of(features), count, panel, splines, logits.shape[1], start_of(logits), start_of(spare))


def _pack_bank(network: FoldedHyperMP) -> Float32:
    """A row for each _WIDTH nodes: minus their half norms in FP32, then their features in BF16, feature by feature."""
    padding = -len(network.bank) % _SPAN
    bits = np.pad(network.bank, ((0, padding), (0, 0))).view(np.uint32)
    count, pairs = len(bits) // _WIDTH, bits.reshape(-1, _WIDTH // (2 * LANES), 2, LANES, bits.shape[1])
    columns = (pairs[:, :, 0] >> 16 | pairs[:, :, 1]).transpose(0, 3, 1, 2).reshape(count, -1)
    norms = np.pad(-network.half_norms, (0, padding)).reshape(count, _WIDTH)
    return flatten([np.hstack([norms, columns.view(np.float32)])]).reshape(count, -1)


class HyperMPKernel:
    def __init__(self, network: FoldedHyperMP) -> None:
        self._network, self._packed_bank = network, _pack_bank(network)
        self._weights = flatten([panels(network.fusion), head_panels(network.head)])
        self.size = self._weights.nbytes + self._packed_bank.nbytes

    def new_scratch(self) -> Float32:
        return aligned_zeros(max(HEAD_SCRATCH, _GROUP * _SPAN))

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
