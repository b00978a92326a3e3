"""What this machine is, and what stands between it and each backend."""

import importlib.metadata
import platform
import re
import shutil
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bearing_edge import __version__, limits
from bearing_edge.cache import cache_folder
from bearing_edge.errors import BackendError, BearingEdgeError
from bearing_edge.files import check_writable
from bearing_edge.runtime.device import DeviceInfo, open_device

ROOT = Path("/")


@dataclass(frozen=True)
class Finding:
    topic: str
    ok: bool
    detail: str  # for a problem, with its fix


def _read(path: str) -> str:
    try:
        return (ROOT / path).read_text(errors="replace").strip("\0 \n")
    except OSError:
        return ""


def processor() -> str:
    named = re.search(r"^model name\s*:\s*(.+)$", _read("proc/cpuinfo"), re.MULTILINE)
    return named[1] if named else platform.processor() or platform.machine()


def jetson() -> dict[str, str] | None:
    release = re.match(r"# R(\d+).*?REVISION: ([\d.]+)", _read("etc/nv_tegra_release"))
    if release is None:
        return None
    mode = None
    if shutil.which("nvpmodel"):
        answer = subprocess.run(["nvpmodel", "-q"], capture_output=True, text=True, check=False, timeout=10)
        mode = re.search(r"Power Mode:\s*(.+)", answer.stdout)
    board = _read("proc/device-tree/model") or "Jetson"
    return {"board": board, "l4t": f"{release[1]}.{release[2]}", "power_mode": mode[1].strip() if mode else "unknown"}


def gpu() -> tuple[DeviceInfo, str]:
    """And the binding that reached it."""
    device = open_device()
    device.close()
    return device.info, device.driver


def versions(*packages: str) -> dict[str, str]:
    found = {"python": platform.python_version(), "bearing-edge": __version__}
    for package in packages:
        for distribution in importlib.metadata.distributions(name=package):
            found.setdefault(package, distribution.version)
    return found


def describe_machine() -> dict[str, Any]:
    from bearing_edge.simd.tiles import LANES

    try:
        name = gpu()[0].name
    except BackendError:
        name = None
    cpu = {
        "processor": processor(),
        "architecture": platform.machine(),
        "cores": limits.usable_cores(),
        "vector_bits": 32 * LANES,
    }
    return cpu | {"gpu": name, "jetson": jetson()}


def _finding(topic: str, look: Callable[[], str]) -> Finding:
    try:
        return Finding(topic, True, look())
    except BearingEdgeError as error:
        return Finding(topic, False, str(error))
    except (ImportError, OSError) as error:
        return Finding(topic, False, f"{error}. Reinstall from the project's folder: pip install --force-reinstall .")


def _board() -> str:
    board = jetson()
    if board is None:
        return f"{processor()}, {limits.usable_cores()} cores, {platform.system()} {platform.machine()}"
    if tuple(map(int, board["l4t"].split(".")[:2])) < (36, 4):
        raise BackendError(
            f"{board['board']} has L4T {board['l4t']}, whose TensorRT is too old. Flash JetPack 6.1 or later"
        )
    return f"{board['board']}, L4T {board['l4t']}, power mode {board['power_mode']}"


def _driver() -> str:
    info, binding = gpu()
    return (
        f"{info.name} ({info.target}), driver for CUDA {info.cuda_version[0]}.{info.cuda_version[1]}, through {binding}"
    )


def _tensorrt() -> str:
    from bearing_edge.export.engine import Library

    return Library.for_this_machine().version


def _cache() -> str:
    check_writable(cache_folder() / "probe")
    return str(cache_folder())


def _cpu_backend() -> str:
    from bearing_edge.simd.tiles import LANES

    return f"Numba {versions('numba')['numba']}, {32 * LANES}-bit vectors"


def _onnxruntime_backend() -> str:
    from bearing_edge.export import session

    return f"ONNX Runtime {session.VERSION}"


def _cuda_backend() -> str:
    from bearing_edge.runtime.cuda.compiler import kernel_binary

    info = gpu()[0]
    if info.capability < (8, 0):
        raise BackendError(
            f"the fused kernel needs sm80 or later, and {info.name} is {info.target}. Use the tensorrt backend"
        )
    kernel_binary(info)
    return f"the kernel compiles for {info.target}"


def _training() -> str:
    found = versions("torch", "triton")
    if "torch" not in found:
        raise BackendError(
            "torch is not installed, which only training needs. From the project's folder: pip install '.[train]'"
        )
    return ", ".join(f"{name} {found[name]}" for name in ("torch", "triton") if name in found)


def examine_machine() -> list[Finding]:
    checks = {
        "board": _board,
        "python": lambda: f"{platform.python_version()}, bearing-edge {__version__}",
        "cache": _cache,
        "gpu": _driver,
        "tensorrt": _tensorrt,
        "backend cpu": _cpu_backend,
        "backend onnxruntime": _onnxruntime_backend,
        "backend cuda": _cuda_backend,
        "backend tensorrt": lambda: f"{gpu()[0].name} with {_tensorrt()}",
        "training": _training,
    }
    return [_finding(topic, look) for topic, look in checks.items()]
