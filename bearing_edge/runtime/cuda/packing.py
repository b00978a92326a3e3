"""The fused kernel's weights and launch geometry. kernels/geometry.h states the same for C++."""

import numpy as np

from bearing_edge.arrays import Float32
from bearing_edge.bundle import Bundle
from bearing_edge.bundle.folding import Affine, FoldedKanMSConv
from bearing_edge.errors import BackendError

THREADS = 512
WINDOWS = (512, 1024, 1536, 2048)


def servable_network(bundle: Bundle) -> FoldedKanMSConv:
    if not isinstance(bundle.network, FoldedKanMSConv):
        raise BackendError(f"the fused CUDA kernel runs kanmsconv, not {bundle.model}")
    if bundle.window not in WINDOWS:
        raise BackendError(
            f"the fused CUDA kernel serves windows of {', '.join(map(str, WINDOWS))}, not {bundle.window}"
        )
    return bundle.network


def shared_bytes(window: int) -> int:
    activations, hidden, scalars = window // 4 * 20 + window // 8 * 36, max((window // 16 + 8) * 32, 2304), 1312
    return 4 * (activations + hidden + scalars)


def _fragments(weight: Float32) -> Float32:
    """[in, out] as FP16, in the order that lanes read them: [8 outputs][16 inputs][lane][2 registers][2 values]."""
    inputs, outputs = weight.shape
    # Input 16 s + 8 r + 2 t + v of output 8 n + g is value v of register r in lane 4 g + t.
    split = weight.reshape(inputs // 16, 2, 4, 2, outputs // 8, 8)
    with np.errstate(over="ignore"):  # the gate reports it
        return np.ascontiguousarray(split.transpose(4, 0, 5, 2, 1, 3), np.float16).ravel().view(np.float32)


def _product(layer: Affine) -> list[Float32]:
    return [layer.bias, _fragments(layer.weight)]


def pack(network: FoldedKanMSConv) -> Float32:
    # The stem's weights follow the signal's unit, which may be far from FP16's range. Their scale stays in FP32.
    scales = np.maximum(np.abs(network.stem.weight).max(0), np.float32(1e-30))
    parts = [scales, *_product(Affine(np.pad(network.stem.weight / scales, ((0, 1), (0, 0))), network.stem.bias))]
    for stage in network.stages:
        parts += [*_product(stage.reduce), stage.taps, stage.branch_bias, stage.fusion_scale, stage.fusion_bias]
        parts += [stage.squeeze.weight.T, stage.squeeze.bias, stage.excite.weight, stage.excite.bias]
        parts += _product(stage.shortcut)
    return np.concatenate([part.ravel() for part in (*parts, network.head.rows, network.head.base.bias)])
