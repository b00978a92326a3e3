"""The multi-scale depthwise convolution in Triton: every branch from one read of the input."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import torch
import triton.language as tl
from torch import Tensor

from bearing_edge.ops.batch_norm.forward import MOMENT_SLOTS
from bearing_edge.ops.batch_norm.op import dense, normalise
from bearing_edge.ops.multiscale.backward import backward_kernel
from bearing_edge.ops.multiscale.forward import forward_kernel
from bearing_edge.ops.tiling import Tile, Tiling, autocast_dtype, empty_signal, signal_kind
from bearing_edge.ops.tuning import Tuner

# In the default, each of the nine shifted copies of a tile takes four registers a thread.
_TILES = (Tile(1024, 8), Tile(512, 4), Tile(256, 4))
_INFERENCE = Tuner("multi-scale inference", *_TILES)
_BACKWARD = Tuner("multi-scale backward", *_TILES)
# The number of tiles is in the shape of the moments, so these differ only in their warps.
_TRAINING = Tuner("multi-scale forward", Tile(1024, 8), Tile(1024, 4), Tile(1024, 16))


def _output_length(x: Tensor, stride: int) -> int:
    return (x.shape[2] + stride - 1) // stride


def _tiling(x: Tensor, stride: int, tile: Tile) -> Tiling:
    return Tiling.of(x, tile, _output_length(x, stride))


def _constants(kernel_sizes: Sequence[int], stride: int) -> dict[str, Any]:
    # Triton 3.6 doesn't treat the members of a constant tuple as constants unless they say so themselves.
    sizes = tuple(map(tl.constexpr, kernel_sizes))
    first_taps = tuple(map(tl.constexpr, accumulate(kernel_sizes[:-1], initial=0)))
    return {"SIZES": sizes, "FIRST_TAPS": first_taps, "STRIDE": stride}


def _empty_output(x: Tensor, taps: Tensor, kernel_sizes: Sequence[int], stride: int, *_: Any) -> Tensor:
    if list(taps.shape) != [sum(kernel_sizes), x.shape[1]]:
        raise ValueError(f"taps must be [{sum(kernel_sizes)}, {x.shape[1]}], not {list(taps.shape)}")
    return empty_signal(x, len(kernel_sizes) * x.shape[1], _output_length(x, stride))


def _empty_outputs(x: Tensor, taps: Tensor, kernel_sizes: Sequence[int], stride: int) -> tuple[Tensor, Tensor]:
    y = _empty_output(x, taps, kernel_sizes, stride)
    tiles = _tiling(x, stride, _TRAINING.configs[0]).count
    return y, x.new_empty(tiles, MOMENT_SLOTS, y.shape[1], dtype=torch.float32)


def _launch_forward(
    tuner: Tuner[Tile], x: Tensor, taps: Tensor, kernel_sizes: Sequence[int], stride: int, y: Tensor, *ending: Any
) -> None:
    def launch(tile: Tile) -> None:
        _tiling(x, stride, tile).launch(
            forward_kernel, x, x.stride(), taps.contiguous(), y, y.stride(), *ending, x.shape[2],
            REACH=max(kernel_sizes) // 2, **_constants(kernel_sizes, stride),
        )  # fmt: skip

    tuner.run(launch, x, signal_kind(x), tuple(kernel_sizes), stride)


@torch.library.custom_op("bearing_edge::multiscale_conv", mutates_args=())
def multiscale_conv(x: Tensor, taps: Tensor, kernel_sizes: Sequence[int], stride: int) -> tuple[Tensor, Tensor]:
    """The concatenated branches, and their tiles' moments for a batch norm."""
    y, moments = _empty_outputs(x, taps, kernel_sizes, stride)
    _launch_forward(_TRAINING, x, taps, kernel_sizes, stride, y, moments, None, 0.0)
    return y, moments


@torch.library.custom_op("bearing_edge::multiscale_conv_inference", mutates_args=())
def multiscale_conv_inference(
    x: Tensor, taps: Tensor, kernel_sizes: Sequence[int], stride: int, norm: Sequence[Tensor], epsilon: float
) -> Tensor:
    """Convolution, batch norm and GELU in one kernel. `norm` is (mean, variance, weight, bias)."""
    y = _empty_output(x, taps, kernel_sizes, stride)
    _launch_forward(_INFERENCE, x, taps, kernel_sizes, stride, y, None, dense(*norm), epsilon)
    return y


@torch.library.custom_op("bearing_edge::multiscale_conv_backward", mutates_args=())
def _multiscale_conv_backward(
    dy: Tensor, x: Tensor, taps: Tensor, kernel_sizes: Sequence[int], stride: int
) -> tuple[Tensor, Tensor]:
    dx = empty_signal(x)

    def launch(tile: Tile) -> Tensor:
        tiling = _tiling(x, stride, tile)
        partials = x.new_empty(tiling.count, *taps.shape, dtype=torch.float32)
        tiling.launch(
            backward_kernel, x, x.stride(), taps.contiguous(), dy, dy.stride(), dx, dx.stride(), partials,
            x.shape[2], len(taps), **_constants(kernel_sizes, stride),
        )  # fmt: skip
        return partials.sum(0).to(taps.dtype)

    return dx, _BACKWARD.run(launch, x, signal_kind(x), tuple(kernel_sizes), stride)


multiscale_conv.register_fake(_empty_outputs)
multiscale_conv_inference.register_fake(_empty_output)
_multiscale_conv_backward.register_fake(lambda dy, x, taps, *_: (empty_signal(x), taps.new_empty(taps.shape)))


def _remember(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    ctx.save_for_backward(*inputs[:2])
    ctx.options = inputs[2:]
    ctx.mark_non_differentiable(output[1])
    ctx.set_materialize_grads(False)


def _differentiate(ctx: Any, dy: Tensor, _: Tensor | None) -> tuple[Tensor | None, ...]:
    return *_multiscale_conv_backward(dy, *ctx.saved_tensors, *ctx.options), None, None


multiscale_conv.register_autograd(_differentiate, setup_context=_remember)


def conv_norm_gelu(x: Tensor, taps: Tensor, kernel_sizes: Sequence[int], stride: int, norm: Any) -> Tensor:
    x = x.to(autocast_dtype(x))
    needs_gradient = torch.is_grad_enabled() and any(t.requires_grad for t in (x, taps, norm.weight, norm.bias))
    if norm.training or needs_gradient:
        y, moments = multiscale_conv(x, taps, kernel_sizes, stride)
        return normalise(y, norm, True, moments)
    statistics = [norm.running_mean, norm.running_var, norm.weight, norm.bias]
    fused: Tensor = multiscale_conv_inference(x, taps, kernel_sizes, stride, statistics, norm.eps)
    return fused
