"""The default backend: the fused Numba kernel, threaded over the batch."""

import os
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from bearing_edge.arrays import Float32
from bearing_edge.bundle import Bundle
from bearing_edge.bundle.folding_hypermp import FoldedHyperMP
from bearing_edge.runtime.backend import Backend
from bearing_edge.runtime.cpu.hypermp import HyperMPKernel
from bearing_edge.runtime.cpu.kanmsconv import KanMSConvKernel

_SAMPLES_WORTH_A_THREAD = 4096  # about as long to compute as a few wake-ups take


class CpuBackend(Backend):
    name, precision = "cpu", "fp32"

    def __init__(self, bundle: Bundle, threads: int) -> None:
        network = bundle.network
        self._kernel = HyperMPKernel(network) if isinstance(network, FoldedHyperMP) else KanMSConvKernel(network)
        self.classes, self.size, self._threads = len(bundle.labels), self._kernel.size, threads
        self._scratch = threading.local()
        self._pools: dict[int, ThreadPoolExecutor] = {}

    def fill(self, windows: Float32, logits: Float32, features: Float32) -> None:
        workers = min(self._threads, len(windows), windows.size // _SAMPLES_WORTH_A_THREAD)
        if workers < 2:
            self._run(windows, logits, features)
            return
        parts = iter(list(_shrinking_parts(len(windows), workers)))

        def work() -> None:
            for part in parts:
                self._run(windows[part], logits[part], features[part])

        helpers = [self._pool().submit(work) for _ in range(workers - 1)]
        work()
        for helper in helpers:
            helper.result()

    def _run(self, windows: Float32, logits: Float32, features: Float32) -> None:
        scratch = getattr(self._scratch, "array", None)
        if scratch is None:
            scratch = self._scratch.array = self._kernel.new_scratch()
        self._kernel.run(windows, scratch, logits, features)

    def _pool(self) -> ThreadPoolExecutor:
        """Its threads sleep when idle. A forked child has none of them, and makes its own."""
        if os.getpid() not in self._pools:
            self._pools[os.getpid()] = ThreadPoolExecutor(self._threads - 1, "bearing-edge")
        return self._pools[os.getpid()]


def _shrinking_parts(count: int, workers: int) -> Iterator[slice]:
    """Large parts first and small ones last, so that the threads finish together even if one starts late."""
    start = 0
    while start < count:
        size = max((count - start) // (2 * workers), 2)
        yield slice(start, start + size)
        start += size
