"""Moves batches of any size through a GPU, using buffers that are allocated once."""

import threading
import weakref
from abc import abstractmethod
from itertools import cycle

from bearing_edge.architecture import FEATURES
from bearing_edge.arrays import Float32
from bearing_edge.runtime.backend import Backend
from bearing_edge.runtime.device.device import Device


class Buffer:
    """Pinned rows on the host, and their twin on the device unless the two share their memory."""

    def __init__(self, device: Device, rows: int, columns: int) -> None:
        host, self.mapped = device.allocate_pinned(rows * columns)
        self.host = host.reshape(rows, columns)
        self.address = self.mapped if device.info.integrated else device.allocate(host.nbytes)


class Lane:
    """A stream with its own buffers."""

    def __init__(self, device: Device, rows: int, window: int, classes: int) -> None:
        self.stream = device.new_stream()
        self.windows, self.logits, self.features = (
            Buffer(device, rows, width) for width in (window, classes, FEATURES)
        )


class DeviceBackend(Backend):
    """Cuts a batch into chunks. With two lanes, one chunk is copied while another is computed."""

    def __init__(self, device: Device, window: int, classes: int, chunk: int, lanes: int) -> None:
        self.device, self.classes, self._chunk = device, classes, chunk
        self._lock = threading.Lock()
        # At exit the driver may be gone first, and the system takes everything back anyway.
        weakref.finalize(self, device.close).atexit = False
        with device.current():
            self._lanes = [Lane(device, chunk, window, classes) for _ in range(lanes)]

    @abstractmethod
    def enqueue(self, lane: Lane, count: int) -> None:
        """Put on the lane's stream all the work for `count` windows, from its host buffer and back to the others."""

    def upload(self, lane: Lane, count: int) -> None:
        if not self.device.info.integrated:
            self.device.copy_in(lane.windows.address, lane.windows.host[:count], lane.stream)

    def download(self, lane: Lane, count: int) -> None:
        if not self.device.info.integrated:
            for buffer in (lane.logits, lane.features):
                self.device.copy_out(buffer.host[:count], buffer.address, lane.stream)

    def fill(self, windows: Float32, logits: Float32, features: Float32) -> None:
        busy: dict[Lane, slice] = {}

        def collect(lane: Lane) -> None:
            part = busy.pop(lane)
            self.device.synchronise(lane.stream)
            logits[part] = lane.logits.host[: part.stop - part.start]
            features[part] = lane.features.host[: part.stop - part.start]

        with self._lock, self.device.current():
            try:
                for start, lane in zip(range(0, len(windows), self._chunk), cycle(self._lanes)):
                    if lane in busy:
                        collect(lane)
                    part = busy[lane] = slice(start, min(start + self._chunk, len(windows)))
                    lane.windows.host[: part.stop - start] = windows[part]
                    self.enqueue(lane, part.stop - start)
            finally:  # after an error too, so that the next call finds no buffer in use
                for lane in list(busy):
                    collect(lane)
