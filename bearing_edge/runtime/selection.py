"""Opens a named backend, or the fastest one that works."""

import json
import logging
import platform
from contextlib import suppress
from pathlib import Path

from bearing_edge import limits
from bearing_edge.bundle import Bundle
from bearing_edge.cache import recall, remember
from bearing_edge.errors import BackendError, InputError
from bearing_edge.export.gate import PRECISIONS, check_precision
from bearing_edge.runtime.backend import Backend
from bearing_edge.runtime.device import open_device

log = logging.getLogger(__name__)
# Fastest first, each with its precisions and the first of those as its default.
BACKENDS = {"cuda": ("fp16",), "tensorrt": PRECISIONS, "cpu": ("fp32",), "onnxruntime": PRECISIONS}


def open_backend(
    bundle: Bundle, name: str = "auto", threads: int = 1, precision: str | None = None, engine: Path | None = None
) -> Backend:
    limits.within("the number of threads", threads, limits.THREADS)
    if precision is not None:
        check_precision(precision)
    if name not in ("auto", *BACKENDS):
        raise InputError(f"the backend is auto, {', '.join(BACKENDS)}, not {name!r}")
    if engine is not None:
        if name not in ("auto", "tensorrt"):
            raise InputError(f"an engine runs on the tensorrt backend, not on {name}")
        return _open(bundle, "tensorrt", threads, precision, engine)
    if name != "auto":
        if precision not in (None, *BACKENDS[name]):
            raise BackendError(f"the {name} backend computes in {BACKENDS[name][0]}, not {precision}")
        return _open(bundle, name, threads, precision)

    # An engine takes minutes to build, so `auto` uses one only if it is there or has won a timing here.
    candidates = [
        (name, precision or offered[0], False) for name, offered in BACKENDS.items() if precision in (None, *offered)
    ]
    if (recorded := recall("winners", _winner_key(bundle))) is not None:
        winner, its_precision = json.loads(recorded)
        candidates = [(winner, its_precision, True)] * (precision in (None, its_precision)) + candidates
    reasons = []
    for candidate, its_precision, may_build in candidates:
        try:
            return _open(bundle, candidate, threads, its_precision, may_build=may_build)
        except BackendError as error:
            log.debug("Skipping %s: %s", candidate, error)
            reasons.append(f"{candidate}: {error}")
    raise BackendError(f"no backend can run this bundle ({'; '.join(reasons)})")


def _open(
    bundle: Bundle, name: str, threads: int, precision: str | None, engine: Path | None = None, may_build: bool = True
) -> Backend:
    """Each backend's libraries are imported only if it is used."""
    if name == "cpu":
        from bearing_edge.runtime.cpu.backend import CpuBackend

        return CpuBackend(bundle, threads)
    if name == "onnxruntime":
        from bearing_edge.runtime.onnx_runtime import OnnxRuntimeBackend

        return OnnxRuntimeBackend(bundle, precision or "fp32", threads)
    device = open_device()  # fails at once without a GPU, and keeps the context alive until the backend holds it
    try:
        if name == "cuda":
            from bearing_edge.runtime.cuda.backend import CudaBackend

            return CudaBackend(bundle)
        from bearing_edge.runtime.tensorrt import TensorRTBackend

        return TensorRTBackend(bundle, precision, engine, may_build)
    finally:
        with suppress(BackendError):
            device.close()


def _winner_key(bundle: Bundle) -> list[object]:
    return [bundle.digest, platform.node(), platform.machine()]


def record_winner(bundle: Bundle, backend: str, precision: str) -> None:
    remember("winners", _winner_key(bundle), json.dumps([backend, precision]).encode())
