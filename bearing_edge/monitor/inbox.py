"""The bounded queue between the sources' threads and the monitor's one loop."""

import threading
import time
from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace

from bearing_edge.arrays import Float32

_LEAST_COST = 0.002  # seconds, so that a flood of tiny chunks is bounded too
_SNAPSHOTS = 4  # that may wait for each point


@dataclass(frozen=True)
class Chunk:
    point: str
    samples: Float32
    sample_rate: float
    end_time: float  # of its last sample, in seconds since 1970
    after_gap: bool = False
    last: bool = False  # nothing follows it without a gap
    snapshot: bool = False
    unit: str | None = None
    rpm: float | None = None
    file: str | None = None  # identifies a watched file, which is not read again once it has a verdict
    arrived: float = field(default_factory=time.monotonic)


class Inbox:
    """Each point has its own allowance, so a flood at one can't push out another's samples."""

    def __init__(self, seconds: float) -> None:
        self._seconds, self._changed = seconds, threading.Condition()
        self._chunks: list[Chunk] = []
        self._waiting: dict[str, float] = defaultdict(float)
        self._broken: set[str] = set()
        self.stopping = threading.Event()
        self.dropped: Counter[str] = Counter()  # samples
        self.errors: Counter[str] = Counter()
        self.last_error: dict[str, str] = {}

    def offer(self, chunk: Chunk) -> None:
        """For a live source, which can't wait: with no room the chunk is dropped, and the next one follows a gap."""
        with self._changed:
            if self._waiting[chunk.point] >= self._seconds:
                self.dropped[chunk.point] += len(chunk.samples)
                self._broken.add(chunk.point)
            else:
                self._add(chunk)

    def put(self, chunk: Chunk) -> None:
        """Waits for room."""
        with self._changed:
            self._changed.wait_for(lambda: self._waiting[chunk.point] < self._seconds or self.stopping.is_set())
            self._add(chunk)

    def _add(self, chunk: Chunk) -> None:
        if chunk.point in self._broken:
            self._broken.remove(chunk.point)
            chunk = replace(chunk, after_gap=True)
        cost = (
            self._seconds / _SNAPSHOTS if chunk.snapshot else max(len(chunk.samples) / chunk.sample_rate, _LEAST_COST)
        )
        self._waiting[chunk.point] += cost
        self._chunks.append(chunk)
        if len(self._chunks) == 1:
            self._changed.notify_all()

    def complain(self, point: str, problem: str, samples_lost: bool = True) -> None:
        with self._changed:
            self.errors[point] += 1
            self.last_error[point] = problem
            if samples_lost:
                self._broken.add(point)

    def interrupt(self, point: str) -> None:
        """Samples may have been missed."""
        with self._changed:
            self._broken.add(point)

    def take(self, timeout: float) -> list[Chunk]:
        with self._changed:
            if not self._chunks and not self.stopping.is_set():
                self._changed.wait(timeout)
            chunks, self._chunks = self._chunks, []
            self._waiting.clear()
            self._changed.notify_all()
        return chunks

    def wake(self) -> None:
        with self._changed:
            self._changed.notify_all()
