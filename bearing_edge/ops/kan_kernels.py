"""The B-spline KAN layer's Triton kernels.

A layer is a sum of 1 + BASES matrix products: term 0 of the base function of x, term 1 + m of basis function m.
Only the ORDER + 1 basis functions that are non-zero at an input are evaluated. They are placed into register
tiles for the tensor cores, so nothing of size [batch, in, basis] reaches memory.
"""

import triton.language as tl

from bearing_edge.ops.tiling import Block, jit, load_float


@jit
def _local_bases(fraction: Block, DEGREE: tl.constexpr) -> Block:
    """The DEGREE + 1 uniform B-splines that cover a cell, leftmost first, by the Cox-de Boor recursion."""
    values = (tl.full(fraction.shape, 1.0, tl.float32),)
    for degree in tl.static_range(1, DEGREE + 1):
        raised: Block = ((1.0 - fraction) * values[0] * (1.0 / degree),)
        for j in tl.static_range(1, degree):
            raised += (((fraction + (degree - j)) * values[j - 1] + ((j + 1) - fraction) * values[j]) * (1.0 / degree),)
        values = raised + (fraction * values[degree - 1] * (1.0 / degree),)  # noqa: RUF005
    return values


@jit
def _locate(x: Block, first_knot: Block, inverse_step: Block, BASES: tl.constexpr, ORDER: tl.constexpr) -> Block:
    """The term of the leftmost basis function that covers x, and x's place in its cell."""
    position = tl.minimum(tl.maximum((x - first_knot) * inverse_step, -1.0), BASES + ORDER + 0.0)
    cell = tl.floor(position)
    return cell.to(tl.int32) + (1 - ORDER), position - cell


@jit
def _pick(values: Block, index: Block, COUNT: tl.constexpr) -> Block:
    """values[index], or zero where there is no such entry."""
    picked = tl.where(index == 0, values[0], 0.0)
    for j in tl.static_range(1, COUNT):
        picked = tl.where(index == j, values[j], picked)
    return picked


@jit
def _base(x: Block, SILU: tl.constexpr) -> Block:
    if SILU:
        x = x * tl.sigmoid(x)
    return x


@jit
def _block(
    pointer: Block,
    rows: Block,
    row_stride: Block,
    row_count: Block,
    columns: Block,
    column_stride: Block,
    column_count: Block,
) -> Block:
    """Pointers to a matrix's block, and their mask."""
    pointers = pointer + rows.to(tl.int64)[:, None] * row_stride + columns.to(tl.int64)[None, :] * column_stride
    return pointers, (rows < row_count)[:, None] & (columns < column_count)[None, :]


@jit
def _dot(a: Block, b: Block, total: Block, DOT: tl.constexpr, PRECISION: tl.constexpr) -> Block:
    return tl.dot(a.to(DOT), b.to(DOT), total, input_precision=PRECISION)


@jit
def fold_kernel(
    base: Block, spline: Block, scale: Block, terms: Block, edges: Block, BASES: tl.constexpr, BLOCK: tl.constexpr
) -> None:
    """terms [1 + BASES, out, in] from the layer's parameters."""
    edge = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    exists = edge < edges
    tl.store(terms + edge, load_float(base + edge, exists), exists)
    factor = load_float(scale + edge, exists)
    target = terms + edge
    for m in range(BASES):
        target += edges
        tl.store(target, load_float(spline + edge * BASES + m, exists) * factor, exists)


@jit
def unfold_kernel(
    dterms: Block, spline: Block, scale: Block, dbase: Block, dspline: Block, dscale: Block, edges: Block,
    BASES: tl.constexpr, BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    """The parameters' gradients from that of `terms`."""
    edge = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    exists = edge < edges
    tl.store(dbase + edge, load_float(dterms + edge, exists), exists)
    factor = load_float(scale + edge, exists)
    total = tl.zeros((BLOCK,), tl.float32)
    source = dterms + edge
    for m in range(BASES):
        source += edges
        gradient = load_float(source, exists)
        tl.store(dspline + edge * BASES + m, gradient * factor, exists)
        total += gradient * load_float(spline + edge * BASES + m, exists)
    tl.store(dscale + edge, total, exists)


@jit
def forward_kernel(
    x: Block, x_strides: Block, terms: Block, y: Block, batch: Block, first_knot: Block, inverse_step: Block,
    IN: tl.constexpr, OUT: tl.constexpr, BASES: tl.constexpr, ORDER: tl.constexpr, SILU: tl.constexpr,
    DOT: tl.constexpr, PRECISION: tl.constexpr,
    BLOCK_B: tl.constexpr, BLOCK_I: tl.constexpr, BLOCK_O: tl.constexpr, STEPS: tl.constexpr,
) -> None:  # fmt: skip
    """y[split, batch, out]: each split sums STEPS blocks of inputs."""
    rows = tl.program_id(0) * BLOCK_B + tl.arange(0, BLOCK_B)
    outputs = tl.program_id(1) * BLOCK_O + tl.arange(0, BLOCK_O)
    total = tl.zeros((BLOCK_B, BLOCK_O), tl.float32)
    for step in range(STEPS):
        inputs = (tl.program_id(2) * STEPS + step) * BLOCK_I + tl.arange(0, BLOCK_I)
        x_block, x_mask = _block(x, rows, x_strides[0], batch, inputs, x_strides[1], IN)
        weights, weight_mask = _block(terms, inputs, 1, IN, outputs, IN, OUT)
        values = load_float(x_block, x_mask)
        total = _dot(_base(values, SILU), tl.load(weights, weight_mask, 0.0), total, DOT, PRECISION)
        first, fraction = _locate(values, first_knot, inverse_step, BASES, ORDER)
        bases = _local_bases(fraction, ORDER)
        for term in range(1, BASES + 1):
            weights += IN * OUT
            total = _dot(
                _pick(bases, term - first, ORDER + 1), tl.load(weights, weight_mask, 0.0), total, DOT, PRECISION
            )
    y_block, y_mask = _block(y + tl.program_id(2).to(tl.int64) * batch * OUT, rows, OUT, batch, outputs, 1, OUT)
    tl.store(y_block, total, y_mask)


@jit
def input_gradient_kernel(
    x: Block, x_strides: Block, terms: Block, dy: Block, dy_strides: Block, dx: Block,
    batch: Block, first_knot: Block, inverse_step: Block,
    IN: tl.constexpr, OUT: tl.constexpr, BASES: tl.constexpr, ORDER: tl.constexpr, SILU: tl.constexpr,
    DOT: tl.constexpr, PRECISION: tl.constexpr, BLOCK_B: tl.constexpr, BLOCK_I: tl.constexpr, BLOCK_O: tl.constexpr,
) -> None:  # fmt: skip
    rows = tl.program_id(0) * BLOCK_B + tl.arange(0, BLOCK_B)
    inputs = tl.program_id(1) * BLOCK_I + tl.arange(0, BLOCK_I)
    x_block, x_mask = _block(x, rows, x_strides[0], batch, inputs, x_strides[1], IN)
    values = load_float(x_block, x_mask)
    first, fraction = _locate(values, first_knot, inverse_step, BASES, ORDER)
    # A uniform B-spline's slope is the difference of its two neighbours of one degree less.
    lower = _local_bases(fraction, ORDER - 1)
    slope = tl.full(values.shape, 1.0, tl.float32)
    if SILU:
        slope = tl.sigmoid(values) * (1.0 + values * (1.0 - tl.sigmoid(values)))
    total = tl.zeros((BLOCK_B, BLOCK_I), tl.float32)
    rising = _pick(lower, -first, ORDER)
    for term in range(BASES + 1):
        upstream = tl.zeros((BLOCK_B, BLOCK_I), tl.float32)
        for start in range(0, OUT, BLOCK_O):
            outputs = start + tl.arange(0, BLOCK_O)
            dy_block, dy_mask = _block(dy, rows, dy_strides[0], batch, outputs, dy_strides[1], OUT)
            weights, weight_mask = _block(terms, outputs, IN, OUT, inputs, 1, IN)
            upstream = _dot(
                tl.load(dy_block, dy_mask, 0.0), tl.load(weights, weight_mask, 0.0), upstream, DOT, PRECISION
            )
        total += upstream * slope
        falling = _pick(lower, term + 1 - first, ORDER)
        slope, rising = (rising - falling) * inverse_step, falling
        terms += IN * OUT
    dx_block, _ = _block(dx, rows, IN, batch, inputs, 1, IN)
    tl.store(dx_block, total, x_mask)


@jit
def term_gradient_kernel(
    x: Block, x_strides: Block, dy: Block, dy_strides: Block, dterms: Block,
    batch: Block, first_knot: Block, inverse_step: Block,
    IN: tl.constexpr, OUT: tl.constexpr, BASES: tl.constexpr, ORDER: tl.constexpr, SILU: tl.constexpr,
    DOT: tl.constexpr, PRECISION: tl.constexpr,
    BLOCK_B: tl.constexpr, BLOCK_I: tl.constexpr, BLOCK_O: tl.constexpr, STEPS: tl.constexpr,
) -> None:  # fmt: skip
    """dterms[split, term, out, in]: each split sums STEPS blocks of the batch."""
    inputs = tl.program_id(0) * BLOCK_I + tl.arange(0, BLOCK_I)
    outputs = tl.program_id(1) * BLOCK_O + tl.arange(0, BLOCK_O)
    split, term = tl.program_id(2) // (BASES + 1), tl.program_id(2) % (BASES + 1)
    total = tl.zeros((BLOCK_O, BLOCK_I), tl.float32)
    for step in range(STEPS):
        rows = (split * STEPS + step) * BLOCK_B + tl.arange(0, BLOCK_B)
        x_block, x_mask = _block(x, rows, x_strides[0], batch, inputs, x_strides[1], IN)
        dy_block, dy_mask = _block(dy, outputs, dy_strides[1], OUT, rows, dy_strides[0], batch)
        values = load_float(x_block, x_mask)
        if term == 0:
            values = _base(values, SILU)
        else:
            first, fraction = _locate(values, first_knot, inverse_step, BASES, ORDER)
            values = _pick(_local_bases(fraction, ORDER), term - first, ORDER + 1)
        total = _dot(tl.load(dy_block, dy_mask, 0.0), values, total, DOT, PRECISION)
    target, mask = _block(dterms + tl.program_id(2).to(tl.int64) * (IN * OUT), outputs, IN, OUT, inputs, 1, IN)
    tl.store(target, total, mask)
