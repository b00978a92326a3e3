"""One measuring point: its stream, its diagnoser, and what is known of it now."""

import time
from collections import Counter, deque
from dataclasses import replace

import numpy as np

from bearing_edge.diagnosis.assessment import Assessment
from bearing_edge.diagnosis.baseline import Baseline
from bearing_edge.diagnosis.measurement import Measurement
from bearing_edge.diagnosis.setups import Setup
from bearing_edge.io import Recording
from bearing_edge.monitor.alarms import Alarms
from bearing_edge.monitor.config import Point
from bearing_edge.monitor.inbox import Chunk
from bearing_edge.monitor.models import LiveModel
from bearing_edge.monitor.segments import Segment, Segmenter
from bearing_edge.signal.units import checked_unit

_STREAM_SILENCE, _SNAPSHOT_SILENCE = 10.0, 7200.0


class LivePoint:
    def __init__(
        self,
        settings: Point,
        model: LiveModel | None,
        baseline: Baseline | None,
        alarms: Alarms,
        capture_seconds: float,
    ) -> None:
        self.settings, self.name, self.model, self.alarms = settings, settings.name, model, alarms
        self.segmenter = Segmenter(settings.verdict_seconds)
        self._baseline, self._described = baseline, settings.described
        self._unit = settings.unit and checked_unit(settings.unit)
        self._recent: deque[Recording] = deque(maxlen=max(round(capture_seconds / settings.verdict_seconds), 1))
        self._reported: tuple[float, float] | None = None  # rpm, and when
        self._heard, self._last_end = time.monotonic(), 0.0
        self.latest: Assessment | None = None
        self.verdicts: Counter[str] = Counter()

    def report_speed(self, rpm: float) -> None:
        self._reported = rpm, time.monotonic()

    def _speed(self, chunk: Chunk) -> float | None:
        reported = self._reported
        if chunk.rpm is None and reported is not None and time.monotonic() - reported[1] <= self.settings.rpm_valid_for:
            return reported[0]
        return chunk.rpm

    def job(self, segment: Segment) -> tuple[Measurement, Setup]:
        chunk = segment.chunk
        recording = Recording(segment.samples, chunk.sample_rate, self._unit or chunk.unit, self.settings.scale or 1.0)
        measurement = Measurement((recording,), reported_rpm=self._speed(chunk), chosen=False)
        return measurement, Setup(self._described, self.model and self.model.model, self._baseline)

    def heard(self, segment: Segment, recording: Recording) -> float:
        """The time that a verdict stands for: its own length, or for a snapshot the time since the last."""
        if not segment.follows_on:
            self._recent.clear()
        self._recent.append(recording)
        since = (
            min(segment.end_time - self._last_end, self._patience) if segment.chunk.snapshot and self._last_end else 0
        )
        self._heard, self._last_end = time.monotonic(), segment.end_time
        return max(recording.seconds, since)

    @property
    def _patience(self) -> float:
        usual = (
            _SNAPSHOT_SILENCE
            if self.settings.takes_snapshots
            else _STREAM_SILENCE + getattr(self.settings.source, "interval", 0)
        )
        return (self.settings.silent_after or usual) + self.settings.verdict_seconds

    def silence(self) -> float | None:
        """Seconds without a verdict, the first time that they are too many."""
        quiet = time.monotonic() - self._heard
        return quiet if quiet > self._patience and (self.latest is None or self.latest.state != "no_data") else None

    def recent_signal(self) -> Recording | None:
        if not self._recent:
            return None
        return replace(
            self._recent[-1], scale=1.0, source=np.concatenate([recording.read() for recording in self._recent])
        )
