"""Cuts a stream into the stretches that each get a verdict. They don't depend on how the stream arrives."""

from collections import deque
from dataclasses import dataclass

import numpy as np

from bearing_edge.arrays import Float32
from bearing_edge.monitor.inbox import Chunk
from bearing_edge.signal.resampling import Resampler, resample


@dataclass(frozen=True)
class Segment:
    samples: Float32
    resampled: Float32 | None  # at the model's rate
    end_time: float
    chunk: Chunk  # the one that brought its last sample
    follows_on: bool  # from the segment before it


class _Queue:
    """Samples, first in and first out, joined only when they are taken."""

    def __init__(self) -> None:
        self._parts: list[Float32] = []
        self.length = 0

    def add(self, samples: Float32) -> None:
        self._parts.append(samples)
        self.length += len(samples)

    def take(self, count: int) -> Float32:
        joined = self._parts[0] if len(self._parts) == 1 else np.concatenate(self._parts)
        self._parts, self.length = [joined[count:]], max(self.length - count, 0)
        return joined[:count].copy()


class _Run:
    """A stretch of the stream without a gap."""

    def __init__(self, rate: float, model_rate: float | None) -> None:
        self.rate, self.model_rate = rate, model_rate
        self.resampler = None if model_rate is None else Resampler(rate, model_rate)
        self.raw, self.resampled = _Queue(), _Queue()
        self.waiting: deque[tuple[Float32, float, Chunk]] = deque()  # for the resampler, whose output lags
        self.finished = 0


class Segmenter:
    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._run: _Run | None = None
        self.gaps = 0

    def feed(self, chunk: Chunk, samples: Float32, model_rate: float | None) -> list[Segment]:
        """`samples` are the chunk's, scaled."""
        run, ready = self._run, []
        if run is not None and (
            chunk.after_gap or chunk.snapshot or (run.rate, run.model_rate) != (chunk.sample_rate, model_rate)
        ):
            self.gaps += 1
            ready = self._end()
        # A NaN would spread through the filter. Its own segment is refused by the signal checks anyway.
        finite = samples if np.isfinite(samples).all() else np.nan_to_num(samples, posinf=0, neginf=0)
        if chunk.snapshot:
            resampled = None if model_rate is None else resample(finite, chunk.sample_rate, model_rate)
            return [*ready, Segment(samples, resampled, chunk.end_time, chunk, False)]

        run = self._run = self._run or _Run(chunk.sample_rate, model_rate)
        run.raw.add(samples)
        length = max(round(self._seconds * run.rate), 1)
        while run.raw.length >= length:
            run.waiting.append((run.raw.take(length), chunk.end_time - run.raw.length / run.rate, chunk))
        if run.resampler is not None:
            run.resampled.add(run.resampler.push(finite))
        return ready + (self._end() if chunk.last else self._ready(run, False))

    def _end(self) -> list[Segment]:
        """Whole segments are finished. The part of one that is left is dropped, never joined to what follows."""
        run, self._run = self._run, None
        if run is not None and run.resampler is not None:
            run.resampled.add(run.resampler.push(np.empty(0, np.float32), last=True))
        return [] if run is None else self._ready(run, True)

    def _ready(self, run: _Run, ending: bool) -> list[Segment]:
        segments = []
        while run.waiting:
            each = len(run.waiting[0][0]) * (run.model_rate or 0) / run.rate
            needed = round((run.finished + 1) * each) - round(run.finished * each)
            if run.resampled.length < needed and not ending:
                break
            samples, end_time, chunk = run.waiting.popleft()
            segments.append(
                Segment(
                    samples, run.resampled.take(needed) if run.resampler else None, end_time, chunk, run.finished > 0
                )
            )
            run.finished += 1
        return segments
