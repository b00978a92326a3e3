"""KanMSConv's whole forward pass, one window at a time so that its activations stay in cache.

Activations are time-major: a row for each time step, a column for each channel. Each layer takes a pointer to its
weights, laid out by `layout.pack`, and returns a pointer to the next layer's. Layers are made by functions of their
channel counts, which makes every stride a compile-time constant.
"""

from collections.abc import Callable

import numpy as np

from bearing_edge.architecture import (
    BRANCH_KERNELS,
    FEATURES,
    PEAK_FLOOR,
    SE_REDUCTION,
    STAGE_CHANNELS,
    STEM_CHANNELS,
    STEM_KERNEL,
    VARIANCE_FLOOR,
    stem_length,
)
from bearing_edge.arrays import Float32
from bearing_edge.bundle.folding import FoldedKanMSConv
from bearing_edge.runtime.cpu.head import HEAD_SCRATCH, classify
from bearing_edge.runtime.cpu.layout import ROW_MULTIPLE, aligned_zeros, pack, padded, product_tile
from bearing_edge.simd.formulas import add, gelu, multiply_add, sigmoid
from bearing_edge.simd.products import accumulate, product
from bearing_edge.simd.tiles import (
    LANES,
    Lanes,
    Pointer,
    Shape,
    at,
    compiled,
    elementwise,
    entry_point,
    inlined,
    load,
    start_of,
    store,
    total,
    zeros,
)

_STEM_PADDING = STEM_KERNEL // 2
_HALO = max(BRANCH_KERNELS) // 2
_VECTOR, _STRIP = Shape(1, LANES), Shape(1, 4 * LANES)
_STRIP_WIDTH = _STRIP.columns
# A product takes this much of its input at a time, which stays in the first cache while the weights stream past.
_BLOCK_VALUES = 1024


@inlined
def _clear(values: Pointer, count: int) -> None:
    for index in range(count):
        values[index] = 0.0


@elementwise
def _shifted(x: Lanes, shift: Lanes, scale: Lanes) -> Lanes:
    return (x - shift) * scale


@elementwise
def _larger_magnitude(peak: Lanes, x: Lanes) -> Lanes:
    return peak.at_least(abs(x))


@compiled
def _standardise(x: Pointer, length: int, spare: Pointer) -> None:
    """In place. The samples after the last must be zero, and are left so."""
    first = x[0]
    for index in range(length, length + _STRIP_WIDTH):
        x[index] = first
    peaks = zeros(_STRIP)
    for start in range(0, length, _STRIP_WIDTH):
        peaks = _larger_magnitude(peaks, _shifted(load(_STRIP, at(x, start), 0), first, 1.0))
    store(peaks, spare, 0)
    peak = PEAK_FLOOR
    for lane in range(_STRIP_WIDTH):
        peak = max(peak, spare[lane])

    sums = zeros(_STRIP)
    for start in range(0, length, _STRIP_WIDTH):
        scaled = _shifted(load(_STRIP, at(x, start), 0), first, 1.0 / peak)
        store(scaled, at(x, start), 0)
        sums = add(sums, scaled)
    mean = total(sums) / length
    for index in range(length, length + _STRIP_WIDTH):
        x[index] = mean

    squares = zeros(_STRIP)
    for start in range(0, length, _STRIP_WIDTH):
        centred = _shifted(load(_STRIP, at(x, start), 0), mean, 1.0)
        squares = multiply_add(centred, centred, squares)
    scale = 1.0 / np.sqrt(total(squares) / length + VARIANCE_FLOOR)
    for start in range(0, length, _STRIP_WIDTH):
        store(_shifted(load(_STRIP, at(x, start), 0), mean, scale), at(x, start), 0)
    _clear(at(x, length), _STRIP_WIDTH)


@compiled
def _activate(values: Pointer, count: int) -> None:
    """GELU in place. In a loop of its own its constants stay in registers, which a product's sums would take."""
    for start in range(0, count, LANES):
        store(gelu(load(_VECTOR, at(values, start), 0)), at(values, start), 0)


@compiled
def _activate_scaled(values: Pointer, rows: int, columns: int, scale: Pointer, shift: Pointer, sums: Pointer) -> None:
    """values = GELU(values * scale + shift), with each column's sum added to `sums`."""
    for row in range(rows):
        for column in range(0, columns, LANES):
            here = at(values, row * columns + column)
            factor, offset = load(_VECTOR, at(scale, column), 0), load(_VECTOR, at(shift, column), 0)
            value = gelu(multiply_add(load(_VECTOR, here, 0), factor, offset))
            store(value, here, 0)
            store(add(load(_VECTOR, at(sums, column), 0), value), at(sums, column), 0)


@elementwise
def _mean(even: Lanes, odd: Lanes) -> Lanes:
    return (even + odd) * 0.5


_STEM_TILE = product_tile(STEM_CHANNELS)
_STEM_ROWS, _STEM_WIDTH = _STEM_TILE.rows, _STEM_TILE.columns
_STEM_BLOCK = 32  # pooled rows at a time
_STEM_ROW = Shape(1, STEM_CHANNELS)


@compiled
def _stem(
    signal: Pointer, channels: int, pitch: int, length: int, weights: Pointer, out: Pointer, spare: Pointer
) -> Pointer:
    """The convolution is a matrix product whose rows overlap in the padded signal."""
    for first in range(0, length, _STEM_BLOCK):
        rows = min(_STEM_BLOCK, length - first)
        for column in range(0, STEM_CHANNELS, _STEM_WIDTH):
            panel = at(weights, (channels * STEM_KERNEL + 1) * column)
            for row in range(0, 2 * rows, _STEM_ROWS):
                sums = load(_STEM_TILE, panel, 0)
                for channel in range(channels):
                    samples = at(signal, channel * pitch + 4 * first + 2 * row)
                    taps = at(panel, (1 + channel * STEM_KERNEL) * _STEM_WIDTH)
                    sums = accumulate(sums, _STEM_TILE, _STEM_WIDTH, samples, 2, taps, STEM_KERNEL)
                store(sums, at(spare, row * STEM_CHANNELS + column), STEM_CHANNELS)
        _activate(spare, 2 * rows * STEM_CHANNELS)
        for row in range(rows):
            even = at(spare, 2 * row * STEM_CHANNELS)
            pooled = _mean(load(_STEM_ROW, even, 0), load(_STEM_ROW, at(even, STEM_CHANNELS), 0))
            store(pooled, at(out, (first + row) * STEM_CHANNELS), 0)
    return at(weights, (channels * STEM_KERNEL + 1) * STEM_CHANNELS)


def _reduce_layer(narrow: int, hidden: int) -> Callable[..., Pointer]:
    tile = product_tile(hidden)
    height, width, block = tile.rows, tile.columns, _BLOCK_VALUES // narrow

    @compiled
    def reduce(x: Pointer, length: int, weights: Pointer, z: Pointer) -> Pointer:
        for first in range(0, length, block):
            last = min(first + block, length)
            for column in range(0, hidden, width):
                panel = at(weights, (narrow + 1) * column)
                for row in range(first, last, height):
                    sums = product(tile, width, at(x, row * narrow), narrow, panel, narrow)
                    store(sums, at(z, row * hidden + column), hidden)
            _activate(at(z, first * hidden), (last - first) * hidden)
        _clear(at(z, -_HALO * hidden), _HALO * hidden)
        _clear(at(z, length * hidden), _HALO * hidden)
        return at(weights, (narrow + 1) * hidden)

    return reduce


def _branch_layer(hidden: int, wide: int) -> Callable[..., Pointer]:
    tile = Shape(ROW_MULTIPLE, LANES)

    @compiled
    def branches(z: Pointer, length: int, weights: Pointer, y: Pointer, sums: Pointer) -> Pointer:
        """The depthwise branches and their fusion into `y`, and each channel's sum over time."""
        bias = at(weights, sum(BRANCH_KERNELS) * hidden)
        scale, shift = at(bias, wide), at(bias, 2 * wide)
        _clear(sums, wide)
        for row in range(0, length, ROW_MULTIPLE):
            taps, column = weights, 0
            for size in BRANCH_KERNELS:
                for channel in range(0, hidden, LANES):
                    source = at(z, (2 * row - size // 2) * hidden + channel)
                    values = load(tile, at(bias, column), 0)
                    for k in range(size):
                        tap = load(tile, at(taps, k * hidden + channel), 0)
                        values = multiply_add(load(tile, at(source, k * hidden), 2 * hidden), tap, values)
                    store(values, at(y, row * wide + column), wide)
                    column += LANES
                taps = at(taps, size * hidden)
            block, rows = at(y, row * wide), min(ROW_MULTIPLE, length - row)
            _activate(block, rows * wide)
            _activate_scaled(block, rows, wide, scale, shift, sums)
        return at(shift, wide)

    return branches


@inlined
def _add_rows(values: Pointer, rows: int, columns: int, sums: Pointer) -> None:
    for column in range(0, columns, _STRIP_WIDTH):
        strip = load(_STRIP, at(sums, column), 0)
        for row in range(rows):
            strip = add(strip, load(_STRIP, at(values, row * columns + column), 0))
        store(strip, at(sums, column), 0)


def _gate_layer(wide: int) -> Callable[..., Pointer]:
    squeezed = wide // SE_REDUCTION
    inner, outer = product_tile(padded(squeezed)).columns, product_tile(wide).columns
    inner_tile, outer_tile, inner_columns = Shape(1, inner), Shape(1, outer), padded(squeezed)

    @compiled
    def gate(values: Pointer, length: int, weights: Pointer, spare: Pointer) -> Pointer:
        """Replaces each channel's sum with its squeeze-and-excitation weight."""
        inverse = np.float32(1.0 / length)
        for channel in range(wide):
            values[channel] *= inverse
        for column in range(0, inner_columns, inner):
            store(product(inner_tile, inner, values, 0, weights, wide), at(spare, column), 0)
            weights = at(weights, (wide + 1) * inner)
        for channel in range(squeezed):
            spare[channel] = max(spare[channel], np.float32(0))
        for column in range(0, wide, outer):
            store(sigmoid(product(outer_tile, outer, spare, 0, weights, squeezed)), at(values, column), 0)
            weights = at(weights, (squeezed + 1) * outer)
        return weights

    return gate


def _residual_layer(narrow: int, wide: int) -> Callable[..., Pointer]:
    tile = product_tile(wide)
    height, width, block = tile.rows, tile.columns, _BLOCK_VALUES // narrow

    @compiled
    def residual(x: Pointer, length: int, weights: Pointer, gates: Pointer, y: Pointer) -> Pointer:
        """y = GELU(y * gate + shortcut(x)), in place."""
        for first in range(0, length, block):
            last = min(first + block, length)
            for column in range(0, wide, width):
                panel = at(weights, (narrow + 1) * column)
                for row in range(first, last, height):
                    shortcut = product(tile, width, at(x, 2 * row * narrow), 2 * narrow, panel, narrow)
                    target = at(y, row * wide + column)
                    gated = multiply_add(load(tile, target, wide), load(tile, at(gates, column), 0), shortcut)
                    store(gated, target, wide)
            _activate(at(y, first * wide), (last - first) * wide)
        return at(weights, (narrow + 1) * wide)

    return residual


def _stage(narrow: int, wide: int) -> Callable[..., tuple[Pointer, int]]:
    hidden = wide // len(BRANCH_KERNELS)
    reduce, branches = _reduce_layer(narrow, hidden), _branch_layer(hidden, wide)
    gate, residual = _gate_layer(wide), _residual_layer(narrow, wide)

    @inlined
    def stage(x: Pointer, length: int, weights: Pointer, y: Pointer, z: Pointer, spare: Pointer) -> tuple[Pointer, int]:
        z, halved = at(z, _HALO * hidden), (length + 1) // 2
        weights = reduce(x, length, weights, z)
        weights = branches(z, halved, weights, y, spare)
        weights = gate(spare, halved, weights, at(spare, wide))
        return residual(x, halved, weights, spare, y), halved

    return stage


_stage1 = _stage(STEM_CHANNELS, STAGE_CHANNELS[0])
_stage2 = _stage(*STAGE_CHANNELS[:2])
_stage3 = _stage(*STAGE_CHANNELS[1:])


@entry_point
def _forward(
    windows: Float32,
    weights: Float32,
    standardise: bool,
    splines: bool,
    buffers: Float32,
    logits: Float32,
    features: Float32,
) -> None:
    count, channels, window = windows.shape
    pitch = (window + _STRIP_WIDTH + 2 * STEM_KERNEL + 31) // 16 * 16
    size = buffers.shape[1]
    x = start_of(buffers)
    y, z, spare = at(x, size), at(x, 2 * size), at(x, 3 * size)
    layer = start_of(weights)
    for index in range(count):
        for channel in range(channels):
            source, signal = at(start_of(windows), (index * channels + channel) * window), at(z, 16 + channel * pitch)
            _clear(at(signal, -16), 16)
            for sample in range(window):
                signal[sample] = source[sample]
            _clear(at(signal, window), _STRIP_WIDTH + 2 * STEM_KERNEL)
            if standardise:
                _standardise(signal, window, spare)

        length = (window + 1) // 4
        layer = _stem(at(z, 16 - _STEM_PADDING), channels, pitch, length, start_of(weights), x, spare)
        layer, length = _stage1(x, length, layer, y, z, spare)
        layer, length = _stage2(y, length, layer, x, z, spare)
        layer, length = _stage3(x, length, layer, y, z, spare)

        pooled = at(start_of(features), index * FEATURES)
        _clear(pooled, FEATURES)
        _add_rows(y, length, FEATURES, pooled)
        inverse = np.float32(1.0 / length)
        for channel in range(FEATURES):
            pooled[channel] *= inverse
    classify(start_of(features), count, layer, splines, logits.shape[1], start_of(logits), spare)


class KanMSConvKernel:
    def __init__(self, network: FoldedKanMSConv) -> None:
        self._weights = pack(network)
        self._window, self._standardise = network.window, network.standardise
        self._splines = network.head.splines is not None
        self.size = self._weights.nbytes

    def new_scratch(self) -> Float32:
        """Four buffers, each for a stage's output and the rows by which its last tile overhangs."""
        rows = -(-stem_length(self._window) // 64) * 64 + 8
        size = max(rows * STEM_CHANNELS + 2 * ROW_MULTIPLE * FEATURES, HEAD_SCRATCH)
        return aligned_zeros(4 * size).reshape(4, size)

    def run(self, windows: Float32, scratch: Float32, logits: Float32, features: Float32) -> None:
        # Numba would compile the kernel again for a read-only array.
        windows = windows if windows.flags.writeable else windows.copy()
        windows = windows.reshape(len(windows), -1, self._window)
        _forward(windows, self._weights, self._standardise, self._splines, scratch, logits, features)
