"""The end of a stage in Triton: the squeeze-and-excitation scale, the residual sum and GELU."""

from typing import Any

import torch
from torch import Tensor

from bearing_edge.ops.residual.backward import backward_kernel
from bearing_edge.ops.residual.forward import forward_kernel
from bearing_edge.ops.tiling import STREAMING_TILES, Tile, Tiling, empty_signal, signal_kind
from bearing_edge.ops.tuning import Tuner

_FORWARD = Tuner("residual forward", *STREAMING_TILES)
_BACKWARD = Tuner("residual backward", *STREAMING_TILES)


def _inputs(y: Tensor, gate: Tensor, shortcut: Tensor) -> tuple[Any, ...]:
    return y, y.stride(), gate.contiguous(), shortcut, shortcut.stride()


@torch.library.custom_op("bearing_edge::gated_residual_gelu", mutates_args=())
def _forward(y: Tensor, gate: Tensor, shortcut: Tensor) -> Tensor:
    if shortcut.shape != y.shape or gate.shape != y.shape[:2]:
        raise ValueError(f"shapes don't match: {list(y.shape)}, {list(gate.shape)}, {list(shortcut.shape)}")
    out, inputs = empty_signal(y), _inputs(y, gate, shortcut)
    _FORWARD.run(lambda tile: Tiling.of(y, tile).launch(forward_kernel, *inputs, out, out.stride()), y, signal_kind(y))
    return out


@torch.library.custom_op("bearing_edge::gated_residual_gelu_backward", mutates_args=())
def _backward(dout: Tensor, y: Tensor, gate: Tensor, shortcut: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    dy, dshortcut = empty_signal(y), empty_signal(y)

    def launch(tile: Tile) -> Tensor:
        tiling = Tiling.of(y, tile)
        partials = y.new_empty(len(y), tiling.count // max(len(y), 1), y.shape[1], dtype=torch.float32)
        inputs = _inputs(y, gate, shortcut)
        tiling.launch(backward_kernel, *inputs, dout, dout.stride(), dy, dshortcut, dy.stride(), partials)
        return partials.sum(1).to(gate.dtype)

    return dy, _BACKWARD.run(launch, y, signal_kind(y)), dshortcut


_forward.register_fake(lambda y, *_: empty_signal(y))
_backward.register_fake(lambda dout, y, gate, _: (empty_signal(y), gate.new_empty(gate.shape), empty_signal(y)))


def _remember(ctx: Any, inputs: tuple[Tensor, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs)


_forward.register_autograd(lambda ctx, dout: _backward(dout, *ctx.saved_tensors), setup_context=_remember)


def gated_residual_gelu(y: Tensor, gate: Tensor, shortcut: Tensor) -> Tensor:
    out: Tensor = _forward(y, gate, shortcut.to(y.dtype))
    return out
