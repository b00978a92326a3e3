"""KAN-HyperMP's aggregation in Triton. A program gathers one node's edges, so there are no atomics.

Both directions use the power series of `reference._edge_message`. Differentiating exp(t x) or exp(t x) - 1 by x
gives t exp(t x), so a gradient is the same product with that member's factor exp(t x), one power lower.
"""

import math
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from bearing_edge.ops.aggregation.reference import edge_weight
from bearing_edge.ops.tiling import Block, jit, load_float

_BLOCK = 128


@jit
def _exponential(x: Block, TERMS: tl.constexpr) -> Block:
    """The first TERMS coefficients of exp(t x)."""
    series: Block = (tl.full(x.shape, 1.0, tl.float32),)
    for power in tl.static_range(1, TERMS):
        series += (series[power - 1] * x * (1.0 / power),)
    return series


@jit
def _times(series: Block, x: Block, present: Block, TERMS: tl.constexpr) -> Block:
    """series * (exp(t x) - 1) if `present`, else series."""
    factor = _exponential(x, TERMS)
    result: Block = (tl.where(present, 0.0, series[0]),)
    for power in tl.static_range(1, TERMS):
        total = series[0] * factor[power]
        for j in tl.static_range(1, power):
            total += series[j] * factor[power - j]
        result += (tl.where(present, total, series[power]),)
    return result


@jit
def _coefficient(
    first: Block, x: Block, members: Block, skip: Block, also_skip: Block, columns: Block, features: Block,
    WIDTH: tl.constexpr, POWER: tl.constexpr,
) -> Block:  # fmt: skip
    """[t^POWER] of exp(t first) times (exp(t x_u) - 1) for each member u but the two that are skipped."""
    series = _exponential(first, POWER + 1)
    for slot in range(WIDTH):
        member = tl.load(members + slot)
        present = (member >= 0) & (member != skip) & (member != also_skip)
        values = load_float(x + member * features + columns, columns < tl.where(present, features, 0))
        series = _times(series, values, present, POWER + 1)
    return series[POWER]


@jit
def _kernel(
    x: Block, edges: Block, weights: Block, starts: Block, incident: Block, upstream: Block, out: Block,
    features: Block, WIDTH: tl.constexpr, ORDER: tl.constexpr, BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    """The node's messages, or with `upstream` its gradient. Its edges are incident[starts[node] : starts[node + 1]]."""
    node = tl.program_id(0).to(tl.int64)
    columns = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    inside = columns < features
    own = load_float(x + node * features + columns, inside)
    total = tl.zeros((BLOCK,), tl.float32)
    position, stop = tl.load(starts + node), tl.load(starts + node + 1)
    while position < stop:
        edge = tl.load(incident + position)
        members, weight = edges + edge * WIDTH, tl.load(weights + edge)
        if upstream is None:
            total += weight * _coefficient(own, x, members, node, node, columns, features, WIDTH, ORDER - 1)
        else:
            for slot in range(WIDTH):
                receiver = tl.load(members + slot)
                if receiver >= 0:
                    theirs = load_float(
                        x + receiver * features + columns, columns < tl.where(receiver != node, features, 0)
                    )
                    slope = _coefficient(own + theirs, x, members, node, receiver, columns, features, WIDTH, ORDER - 2)
                    total += weight * slope * load_float(upstream + receiver * features + columns, inside)
        position += 1
    tl.store(out + node * features + columns, total, inside)


def _launch(
    x: Tensor, edges: Tensor, starts: Tensor, incident: Tensor, weights: Tensor, order: int, upstream: Tensor | None
) -> Tensor:
    out = x.new_empty(x.shape)
    if x.numel():
        with torch.cuda.device_of(x):
            _kernel[len(x), triton.cdiv(x.shape[1], _BLOCK)](
                x.contiguous(), edges.contiguous(), weights, starts, incident, upstream, out, x.shape[1],
                edges.shape[1], order, _BLOCK, enable_fp_fusion=True,
            )  # fmt: skip
    return out


@torch.library.custom_op("bearing_edge::aggregate", mutates_args=())
def _forward(x: Tensor, edges: Tensor, starts: Tensor, incident: Tensor, weights: Tensor, order: int) -> Tensor:
    return _launch(x, edges, starts, incident, weights, order, None)


@torch.library.custom_op("bearing_edge::aggregate_backward", mutates_args=())
def _backward(
    upstream: Tensor, x: Tensor, edges: Tensor, starts: Tensor, incident: Tensor, weights: Tensor, order: int
) -> Tensor:
    return _launch(x, edges, starts, incident, weights, order, upstream.contiguous())


_forward.register_fake(lambda x, *_: x.new_empty(x.shape))
_backward.register_fake(lambda upstream, x, *_: x.new_empty(x.shape))


def _remember(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs[:5])
    ctx.order = inputs[5]


_forward.register_autograd(
    lambda ctx, upstream: (_backward(upstream, *ctx.saved_tensors, ctx.order), None, None, None, None, None),
    setup_context=_remember,
)


def aggregate(x: Tensor, edges: Tensor, order: int) -> Tensor:
    members, slots = edges.flatten().sort(stable=True)
    starts = torch.searchsorted(members, torch.arange(len(x) + 1, device=x.device))
    sizes = (edges >= 0).sum(1)
    weights = x.new_zeros(len(edges), dtype=torch.float32)
    for size in range(1, edges.shape[1] + 1):
        weights = weights.masked_fill(sizes == size, math.factorial(order - 1) * edge_weight(size, order))
    total: Tensor = _forward(x, edges, starts, slots // edges.shape[1], weights, order)
    return total
