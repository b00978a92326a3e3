"""An Arm Python under QEMU that sees what an Orin NX shows in a power mode with four of its eight cores online."""

import os
import shlex
import stat
from pathlib import Path

C_LIBRARY = Path("/usr/aarch64-linux-gnu/lib")  # Debian's libc6-arm64-cross
CORES, ONLINE = 8, 4
_CORE = """processor\t: {}
model name\t: ARMv8 Processor rev 1 (v8l)
Features\t: fp asimd evtstrm aes pmull sha1 sha2 crc32 atomics fphp asimdhp cpuid asimdrdm lrcpc dcpop asimddp
CPU implementer\t: 0x41
CPU architecture: 8
CPU variant\t: 0x0
CPU part\t: 0xd42
CPU revision\t: 1

"""


def _files():
    """Each with its content, or with None if the board lacks it."""
    cpu = "sys/devices/system/cpu"
    yield "proc/cpuinfo", "".join(map(_CORE.format, range(ONLINE)))
    yield "proc/device-tree/model", "Mock Orin NX\0"
    yield "etc/nv_tegra_release", "# R36 (release), REVISION: 4.3, GCID: 0\n"
    yield f"{cpu}/kernel_max", "255\n"
    yield f"{cpu}/possible", f"0-{CORES - 1}\n"
    yield f"{cpu}/present", f"0-{CORES - 1}\n"
    yield f"{cpu}/online", f"0-{ONLINE - 1}\n"
    for core in range(CORES):
        # An offline core keeps its frequencies and loses its topology. It is that pair which trips ONNX Runtime.
        yield f"{cpu}/cpu{core}/cpufreq/cpuinfo_min_freq", "115200\n"
        yield f"{cpu}/cpu{core}/cpufreq/cpuinfo_max_freq", "1984000\n"
        described = {
            "topology/core_id": core,
            "topology/physical_package_id": 0,
            "topology/core_cpus_list": core,
            "topology/thread_siblings_list": core,
            "topology/core_siblings_list": f"0-{ONLINE - 1}",
            "topology/package_cpus_list": f"0-{ONLINE - 1}",
        }
        for name, value in described.items():
            yield f"{cpu}/cpu{core}/{name}", f"{value}\n" if core < ONLINE else None
        yield f"{cpu}/cpu{core}/topology/cluster_cpus_list", None


def python_on_mock_orin(prefix, root):
    """A program in the new folder `root` that runs the aarch64 Python at `prefix`, as do its virtual environments."""
    for name, content in _files():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        if content is None:  # QEMU would show the host's file in a gap, so put a node there that can't be opened
            os.mknod(root / name, stat.S_IFSOCK)
        else:
            (root / name).write_text(content)
    (root / "lib").symlink_to(C_LIBRARY)
    program = root / "python/bin/python3"
    program.parent.mkdir(parents=True)
    (root / "python/lib").symlink_to(prefix / "lib")
    emulator = shlex.join(["qemu-aarch64-static", "-cpu", "neoverse-n1", "-L", str(root)])
    program.write_text(f'#!/bin/sh\nexec {emulator} -0 "$0" {shlex.quote(str(prefix / "bin/python3"))} "$@"\n')
    program.chmod(0o755)
    return program
