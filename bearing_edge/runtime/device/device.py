"""A GPU as the backends see it, whichever Python binding reaches it."""

import ctypes
import importlib
import os
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from bearing_edge.arrays import Float32
from bearing_edge.errors import BackendError

DRIVERS = {"cuda-bindings": "bindings_driver", "pycuda": "pycuda_driver"}
Argument = np.uint64 | np.int32


@dataclass(frozen=True)
class DeviceInfo:
    name: str
    capability: tuple[int, int]
    shared_bytes: int  # the most that one block can ask for
    integrated: bool  # shares its memory with the CPU, as a Jetson does
    cuda_version: tuple[int, int]  # the newest that the driver supports

    @property
    def target(self) -> str:
        return f"sm{self.capability[0]}{self.capability[1]}"


class Device(ABC):
    """A hold on the first visible GPU's primary context, which torch and TensorRT use too.

    Call every other method inside `current()`. Whatever is made through a device is released by `close()`.
    """

    driver: str
    info: DeviceInfo
    _errors: tuple[type[Exception], ...] = ()

    def __init__(self) -> None:
        self._releases, self._process = ExitStack(), os.getpid()

    @contextmanager
    def current(self) -> Iterator[None]:
        """Make the context current on this thread, and afterwards restore whatever was."""
        if os.getpid() != self._process:
            raise BackendError("a CUDA context doesn't survive a fork: load the bundle in the process that uses it")
        try:
            self._push()
            try:
                yield
            finally:
                self._pop()
        except self._errors as error:
            raise BackendError(f"CUDA: {error}") from error

    def on_close(self, release: Callable[..., object], *arguments: Any) -> None:
        self._releases.callback(release, *arguments)

    def close(self) -> None:
        if os.getpid() == self._process:
            with self.current():
                self._releases.close()
            self._detach()

    @abstractmethod
    def _push(self) -> None: ...
    @abstractmethod
    def _pop(self) -> None: ...
    @abstractmethod
    def _detach(self) -> None: ...
    @abstractmethod
    def allocate(self, size: int) -> int: ...
    @abstractmethod
    def allocate_pinned(self, floats: int) -> tuple[Float32, int]:
        """Page-locked host memory, and the address at which kernels see it."""

    @abstractmethod
    def new_stream(self) -> int:
        """One that doesn't wait for the default stream."""

    @abstractmethod
    def synchronise(self, stream: int) -> None: ...
    @abstractmethod
    def copy_in(self, address: int, host: Float32, stream: int) -> None: ...
    @abstractmethod
    def copy_out(self, host: Float32, address: int, stream: int) -> None: ...
    @abstractmethod
    def load_kernel(self, binary: bytes, name: str, shared_bytes: int) -> Any: ...
    @abstractmethod
    def launch(
        self, kernel: Any, blocks: int, threads: int, shared_bytes: int, stream: int, arguments: Sequence[Argument]
    ) -> None: ...

    def capture(self, stream: int, enqueue: Callable[[], None]) -> Callable[[], None] | None:
        """Record what `enqueue` puts on the stream as a CUDA graph, replacing the last, and return its launcher.

        None if the driver has no graphs, or the work can't be captured.
        """
        return None


def open_device() -> Device:
    """Through cuda-bindings or else pycuda, or the one that BEARING_EDGE_CUDA_DRIVER names."""
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        raise BackendError(
            "no NVIDIA driver was found. With an NVIDIA GPU, install its driver (on a Jetson, JetPack)"
        ) from None
    named = os.environ.get("BEARING_EDGE_CUDA_DRIVER")
    if named and named not in DRIVERS:
        raise BackendError(f"BEARING_EDGE_CUDA_DRIVER is {' or '.join(DRIVERS)}, not {named!r}")
    reasons = []
    for driver in [named] if named else DRIVERS:
        try:
            device: Device = importlib.import_module(f"bearing_edge.runtime.device.{DRIVERS[driver]}").connect()
            return device
        except ImportError as error:
            reasons.append(f"{driver}: {error}")
    raise BackendError(f"no CUDA binding can be imported ({'; '.join(reasons)}). Install one: pip install '.[cuda]'")
