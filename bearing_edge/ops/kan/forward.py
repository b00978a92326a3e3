"""The KAN layer's forward kernels."""

import triton.language as tl

from bearing_edge.ops.kan.splines import base_function, dot, find_cell, local_bases, matrix_block, pick
from bearing_edge.ops.tiling import Block, jit, load_float


@jit
def fold_kernel(
    base_ptr: Block, spline_ptr: Block, scale_ptr: Block, terms_ptr: Block, edges: Block,
    BASES: tl.constexpr, BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    """terms [1 + BASES, out, in] from the layer's parameters."""
    edge = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    exists = edge < edges
    tl.store(terms_ptr + edge, load_float(base_ptr + edge, exists), exists)
    factor = load_float(scale_ptr + edge, exists)
    target = terms_ptr + edge
    for m in range(BASES):
        target += edges
        tl.store(target, load_float(spline_ptr + edge * BASES + m, exists) * factor, exists)


@jit
def forward_kernel(
    x_ptr: Block, x_strides: Block, terms_ptr: Block, y_ptr: Block, batch: Block, first_knot: Block,
    inverse_step: Block, IN: tl.constexpr, OUT: tl.constexpr, BASES: tl.constexpr, ORDER: tl.constexpr,
    SILU: tl.constexpr, DOT: tl.constexpr, PRECISION: tl.constexpr, BLOCK_B: tl.constexpr, BLOCK_I: tl.constexpr,
    BLOCK_O: tl.constexpr, STEPS: tl.constexpr,
) -> None:  # fmt: skip
    """y[split, batch, out]: each split sums STEPS blocks of inputs."""
    rows = tl.program_id(0) * BLOCK_B + tl.arange(0, BLOCK_B)
    outputs = tl.program_id(1) * BLOCK_O + tl.arange(0, BLOCK_O)
    total = tl.zeros((BLOCK_B, BLOCK_O), tl.float32)
    for step in range(STEPS):
        inputs = (tl.program_id(2) * STEPS + step) * BLOCK_I + tl.arange(0, BLOCK_I)
        x_block, x_mask = matrix_block(x_ptr, rows, x_strides[0], batch, inputs, x_strides[1], IN)
        weights, weight_mask = matrix_block(terms_ptr, inputs, 1, IN, outputs, IN, OUT)
        values = load_float(x_block, x_mask)
        total = dot(base_function(values, SILU), tl.load(weights, weight_mask, 0.0), total, DOT, PRECISION)
        first, fraction = find_cell(values, first_knot, inverse_step, BASES, ORDER)
        bases = local_bases(fraction, ORDER)
        for term in range(1, BASES + 1):
            weights += IN * OUT
            total = dot(pick(bases, term - first, ORDER + 1), tl.load(weights, weight_mask, 0.0), total, DOT, PRECISION)
    y_block, y_mask = matrix_block(
        y_ptr + tl.program_id(2).to(tl.int64) * batch * OUT, rows, OUT, batch, outputs, 1, OUT
    )
    tl.store(y_block, total, y_mask)
