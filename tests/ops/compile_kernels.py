"""Compiles every Triton kernel for one GPU target without a GPU, and prints what each uses as JSON.

The real operators run on CPU tensors with launching switched off, so the kernels get exactly the block sizes and
specialisations that a GPU would see.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

os.environ["TRITON_INTERPRET"] = "0"

import torch
import triton
from triton.backends.compiler import GPUTarget

from bearing_edge import ops
from bearing_edge.nn import KANLinear, MSConv
from bearing_edge.ops.tuning import Tuner

TOOLS = Path(triton.__file__).parent / "backends/nvidia/bin"


class AbsentDriver:
    def __init__(self, capability):
        self.get_current_target = lambda: GPUTarget("cuda", capability, 32)
        self.get_current_device = lambda: 0
        self.get_current_stream = lambda device: 0


def exercise(dtype, thorough):
    def both_ways(y):
        y.backward(torch.empty_like(y))

    signals = [torch.zeros(32, 256, 16).transpose(1, 2)]
    if thorough:
        signals += [torch.zeros(32, 64, 64).transpose(1, 2), torch.zeros(3, 20, 101)]
    for z in signals:
        z, conv = z.to(dtype).requires_grad_(), MSConv(8, 4 * z.shape[1])
        y = ops.multiscale_conv_norm_gelu(z, conv.taps, conv.kernel_sizes, 2, conv.branch_norm)
        both_ways(ops.gated_residual_gelu(ops.normalise(y, conv.fusion_norm), y[..., 0], y))
        with torch.no_grad():
            ops.multiscale_conv_norm_gelu(z, conv.taps, conv.kernel_sizes, 2, conv.branch_norm.eval())
    for batch, inputs, outputs in [(32, 256, 10), (4096, 512, 512)][: 1 + thorough]:
        both_ways(KANLinear(inputs, outputs)(torch.zeros(batch, inputs, dtype=dtype, requires_grad=True)))
    for order in (3, 9)[: 1 + thorough]:
        both_ways(
            ops.aggregate(torch.zeros(16, 896, dtype=dtype, requires_grad=True), torch.arange(order)[None], order)
        )


def usage(kernel):
    with tempfile.NamedTemporaryFile(suffix=".cubin") as cubin:
        cubin.write(kernel.asm["cubin"])
        cubin.flush()
        report = subprocess.check_output([TOOLS / "cuobjdump", "-res-usage", cubin.name], text=True)
    used = {name: int(value) for name, value in re.findall(r"\b(REG|STACK|LOCAL):(\d+)", report)}
    return {"registers": used["REG"], "spilled": used["STACK"] + used["LOCAL"], "shared": kernel.metadata.shared}


def main(capability, thorough_dtype, config):
    """With a configuration other than the first, only at the thorough type."""
    Tuner.choose = lambda tuner, *_: tuner.configs[config]
    if not (TOOLS / "ptxas-blackwell").exists():
        os.environ.setdefault("TRITON_PTXAS_BLACKWELL_PATH", str(TOOLS / "ptxas"))
    triton.runtime.driver.set_active(AbsentDriver(capability))
    compiled, run = {}, triton.JITFunction.run

    def compile_only(function, *arguments, grid, warmup, **options):
        kernel = run(function, *arguments, grid=grid, warmup=True, **options)
        compiled[kernel.hash] = f"{function.fn.__module__}.{function.fn.__name__}", kernel

    triton.JITFunction.run = compile_only
    with ops.implementation("triton"):
        for name in ("float32", "float16", "bfloat16"):
            thorough = thorough_dtype in (name, "all")
            if thorough or not config:
                exercise(getattr(torch, name), thorough)
    print(json.dumps([{"kernel": name, **usage(kernel)} for name, kernel in compiled.values()]))


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2], int(sys.argv[3]) if sys.argv[3:] else 0)
