"""Cuts a stream into the stretches that each get a verdict. They don't depend on how the stream arrives."""

from dataclasses import dataclass

import numpy as np

from bearing_edge.arrays import Float32
from bearing_edge.monitor.inbox import Chunk


@dataclass(frozen=True)
class Segment:
    samples: Float32
    end_time: float
    chunk: Chunk  # the one that brought its last sample
    follows_on: bool  # from the segment before it


class Segmenter:
    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._parts: list[Float32] = []
        self._rate: float | None = None
        self._follows_on = False
        self.gaps = 0

    def feed(self, chunk: Chunk) -> list[Segment]:
        if self._rate is not None and (chunk.after_gap or chunk.snapshot or self._rate != chunk.sample_rate):
            self.gaps += 1
            self._parts, self._rate, self._follows_on = [], None, False
        if chunk.snapshot:
            return [Segment(chunk.samples, chunk.end_time, chunk, False)]
        self._rate, ready = chunk.sample_rate, []
        self._parts.append(chunk.samples)
        length = max(round(self._seconds * self._rate), 1)
        while sum(map(len, self._parts)) >= length:
            joined = np.concatenate(self._parts)
            self._parts = [joined[length:]]
            end_time = chunk.end_time - (len(joined) - length) / self._rate
            ready.append(Segment(joined[:length], end_time, chunk, self._follows_on))
            self._follows_on = True
        if chunk.last:
            self._parts, self._rate, self._follows_on = [], None, False
        return ready
