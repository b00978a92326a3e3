"""Compiles the fused kernel for a GPU on first use, with NVRTC or else nvcc, and caches the binary."""

import hashlib
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from bearing_edge.cache import cached
from bearing_edge.errors import BackendError
from bearing_edge.runtime.device import DeviceInfo

KERNEL = "kanmsconv"
_FILES = ("kanmsconv.cu", "geometry.h", "primitives.cuh")


def source_folder() -> Path:
    """A wheel carries the sources beside this file. A checkout has them at its top."""
    packaged = Path(__file__).parent / "source"
    return packaged if packaged.is_dir() else Path(__file__).parents[3] / "kernels"


def kernel_binary(gpu: DeviceInfo) -> bytes:
    digest = hashlib.sha256(b"".join((source_folder() / name).read_bytes() for name in _FILES)).hexdigest()
    return cached("kernels", [digest, gpu.target, gpu.cuda_version], lambda: compile_kernel(gpu.target))


def compile_kernel(target: str) -> bytes:
    reasons = []
    for compiler in (compile_with_nvrtc, compile_with_nvcc):
        try:
            return compiler(target.replace("sm", "sm_"))
        except (ImportError, RuntimeError) as error:  # cuda-bindings raises the second when NVRTC's library is missing
            reasons.append(str(error).strip().splitlines()[0])
    raise BackendError(f"the kernel can't be compiled ({'; '.join(reasons)}). Install NVRTC: pip install '.[cuda]'")


def compile_with_nvrtc(architecture: str) -> bytes:
    from cuda.bindings import nvrtc

    def checked(status: Any, result: Any = None) -> Any:
        if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
            raise BackendError(f"NVRTC: {status.name}")
        return result

    names = [name.encode() for name in _FILES]
    source, *headers = ((source_folder() / name).read_bytes() for name in _FILES)
    program = checked(*nvrtc.nvrtcCreateProgram(source, names[0], len(headers), headers, names[1:]))
    try:
        options = [f"--gpu-architecture={architecture}".encode(), b"--std=c++17"]
        if nvrtc.nvrtcCompileProgram(program, len(options), options)[0] != nvrtc.nvrtcResult.NVRTC_SUCCESS:
            log = bytearray(checked(*nvrtc.nvrtcGetProgramLogSize(program)))
            checked(*nvrtc.nvrtcGetProgramLog(program, log))
            raise BackendError(f"NVRTC: {log.decode(errors='replace')}")
        binary = bytearray(checked(*nvrtc.nvrtcGetCUBINSize(program)))
        checked(*nvrtc.nvrtcGetCUBIN(program, binary))
        return bytes(binary)
    finally:
        checked(*nvrtc.nvrtcDestroyProgram(program))


def find_nvcc() -> str | None:
    """JetPack installs it without putting it on the PATH."""
    return shutil.which("nvcc") or shutil.which("/usr/local/cuda/bin/nvcc")


def compile_with_nvcc(architecture: str) -> bytes:
    nvcc = find_nvcc()
    if nvcc is None:
        raise BackendError("nvcc is not installed")
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "kernel.cubin")
        command = [
            nvcc,
            "--cubin",
            "--std=c++17",
            f"-arch={architecture}",
            "-o",
            str(output),
            str(source_folder() / _FILES[0]),
        ]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        if result.returncode:
            raise BackendError(f"nvcc: {result.stderr}")
        return output.read_bytes()
