"""The KAN layer's backward kernels."""

import triton.language as tl

from bearing_edge.ops.kan.splines import base_function, dot, find_cell, local_bases, matrix_block, pick
from bearing_edge.ops.tiling import Block, jit, load_float


@jit
def input_gradient_kernel(
    x_ptr: Block, x_strides: Block, terms_ptr: Block, dy_ptr: Block, dy_strides: Block, dx_ptr: Block, batch: Block,
    first_knot: Block, inverse_step: Block,
    IN: tl.constexpr, OUT: tl.constexpr, BASES: tl.constexpr, ORDER: tl.constexpr, SILU: tl.constexpr,
    DOT: tl.constexpr, PRECISION: tl.constexpr, BLOCK_B: tl.constexpr, BLOCK_I: tl.constexpr, BLOCK_O: tl.constexpr,
) -> None:  # fmt: skip
    rows = tl.program_id(0) * BLOCK_B + tl.arange(0, BLOCK_B)
    inputs = tl.program_id(1) * BLOCK_I + tl.arange(0, BLOCK_I)
    x_block, x_mask = matrix_block(x_ptr, rows, x_strides[0], batch, inputs, x_strides[1], IN)
    values = load_float(x_block, x_mask)
    first, fraction = find_cell(values, first_knot, inverse_step, BASES, ORDER)
    # A uniform B-spline's slope is the difference of its two neighbours of one degree less.
    lower = local_bases(fraction, ORDER - 1)
    slope = tl.full(values.shape, 1.0, tl.float32)
    if SILU:
        slope = tl.sigmoid(values) * (1.0 + values * (1.0 - tl.sigmoid(values)))
    total = tl.zeros((BLOCK_B, BLOCK_I), tl.float32)
    rising = pick(lower, -first, ORDER)
    for term in range(BASES + 1):
        upstream = tl.zeros((BLOCK_B, BLOCK_I), tl.float32)
        for start in range(0, OUT, BLOCK_O):
            outputs = start + tl.arange(0, BLOCK_O)
            dy_block, dy_mask = matrix_block(dy_ptr, rows, dy_strides[0], batch, outputs, dy_strides[1], OUT)
            weights, weight_mask = matrix_block(terms_ptr, outputs, IN, OUT, inputs, 1, IN)
            upstream = dot(
                tl.load(dy_block, dy_mask, 0.0), tl.load(weights, weight_mask, 0.0), upstream, DOT, PRECISION
            )
        total += upstream * slope
        falling = pick(lower, term + 1 - first, ORDER)
        slope, rising = (rising - falling) * inverse_step, falling
        terms_ptr += IN * OUT
    dx_block, _ = matrix_block(dx_ptr, rows, IN, batch, inputs, 1, IN)
    tl.store(dx_block, total, x_mask)


@jit
def term_gradient_kernel(
    x_ptr: Block, x_strides: Block, dy_ptr: Block, dy_strides: Block, dterms_ptr: Block, batch: Block,
    first_knot: Block, inverse_step: Block, IN: tl.constexpr, OUT: tl.constexpr, BASES: tl.constexpr,
    ORDER: tl.constexpr, SILU: tl.constexpr, DOT: tl.constexpr, PRECISION: tl.constexpr, BLOCK_B: tl.constexpr,
    BLOCK_I: tl.constexpr, BLOCK_O: tl.constexpr, STEPS: tl.constexpr,
) -> None:  # fmt: skip
    """dterms[split, term, out, in]: each split sums STEPS blocks of the batch."""
    inputs = tl.program_id(0) * BLOCK_I + tl.arange(0, BLOCK_I)
    outputs = tl.program_id(1) * BLOCK_O + tl.arange(0, BLOCK_O)
    split, term = tl.program_id(2) // (BASES + 1), tl.program_id(2) % (BASES + 1)
    total = tl.zeros((BLOCK_O, BLOCK_I), tl.float32)
    for step in range(STEPS):
        rows = (split * STEPS + step) * BLOCK_B + tl.arange(0, BLOCK_B)
        x_block, x_mask = matrix_block(x_ptr, rows, x_strides[0], batch, inputs, x_strides[1], IN)
        dy_block, dy_mask = matrix_block(dy_ptr, outputs, dy_strides[1], OUT, rows, dy_strides[0], batch)
        values = load_float(x_block, x_mask)
        if term == 0:
            values = base_function(values, SILU)
        else:
            first, fraction = find_cell(values, first_knot, inverse_step, BASES, ORDER)
            values = pick(local_bases(fraction, ORDER), term - first, ORDER + 1)
        total = dot(tl.load(dy_block, dy_mask, 0.0), values, total, DOT, PRECISION)
    target, mask = matrix_block(
        dterms_ptr + tl.program_id(2).to(tl.int64) * (IN * OUT), outputs, IN, OUT, inputs, 1, IN
    )
    tl.store(target, total, mask)


@jit
def unfold_kernel(
    dterms_ptr: Block, spline_ptr: Block, scale_ptr: Block, dbase_ptr: Block, dspline_ptr: Block, dscale_ptr: Block,
    edges: Block, BASES: tl.constexpr, BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    """The parameters' gradients from that of `terms`."""
    edge = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    exists = edge < edges
    tl.store(dbase_ptr + edge, load_float(dterms_ptr + edge, exists), exists)
    factor = load_float(scale_ptr + edge, exists)
    total = tl.zeros((BLOCK,), tl.float32)
    source = dterms_ptr + edge
    for m in range(BASES):
        source += edges
        gradient = load_float(source, exists)
        tl.store(dspline_ptr + edge * BASES + m, gradient * factor, exists)
        total += gradient * load_float(spline_ptr + edge * BASES + m, exists)
    tl.store(dscale_ptr + edge, total, exists)
