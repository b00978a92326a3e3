"""Prints the CPU kernel's assembly for a Jetson Orin's Cortex-A78AE, with the tiles that it would use there."""

import re

import llvmlite.binding as llvm
import numpy as np
from numba.core import config, registry

registry.cpu_target.target_context.refresh()  # for this processor, before the tiles are told of another
config.CPU_FEATURES = "+neon"

from bearing_edge.runtime.cpu.kanmsconv import _forward  # noqa: E402
from bearing_edge.simd.tiles import LANES, REGISTERS  # noqa: E402

assert (LANES, REGISTERS) == (4, 32)
matrix = np.zeros((0, 64), np.float32)
_forward(matrix[:, None].copy(), matrix.ravel(), True, True, matrix, matrix, matrix)
(code,) = _forward.inspect_llvm().values()
# This processor's back end has already rewritten the atomics with which Numba counts references. They aren't ours.
code = code.replace("llvm.x86.atomic.", "host.atomic.")
assert "llvm.x86" not in code, set(re.findall(r"llvm\.x86[\w.]+", code))

llvm.initialize_all_targets()
llvm.initialize_all_asmprinters()
machine = llvm.Target.from_triple("aarch64-linux-gnu").create_target_machine("cortex-a78ae", opt=2)
module = llvm.parse_assembly(re.sub(r'"target-(cpu|features)"="[^"]*"', "", code))
module.triple, module.data_layout = "aarch64-linux-gnu", str(machine.target_data)
print(machine.emit_assembly(module))
