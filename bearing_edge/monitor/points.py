"""One measuring point: its stream, its diagnoser, and what is known of it now."""

import time
from collections import Counter, deque
from dataclasses import replace

import numpy as np

from bearing_edge.arrays import Float32
from bearing_edge.diagnosis.baseline import Baseline
from bearing_edge.diagnosis.classifier import Opinion, check_suits
from bearing_edge.diagnosis.verdict import Diagnoser, Diagnosis
from bearing_edge.errors import InputError
from bearing_edge.io import Recording
from bearing_edge.monitor.alarms import Alarms
from bearing_edge.monitor.config import Point
from bearing_edge.monitor.inbox import Chunk
from bearing_edge.monitor.models import LiveModel
from bearing_edge.monitor.segments import Segment, Segmenter
from bearing_edge.signal.bearings import parse_bearing
from bearing_edge.signal.units import checked_unit
from bearing_edge.signal.windows import covering
from bearing_edge.signal.zones import parse_zones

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
        self._diagnoser = Diagnoser(baseline=baseline, zones=parse_zones(settings.zones))
        self._bearing = None if settings.bearing is None else parse_bearing(str(settings.bearing))
        self._unit = settings.unit and checked_unit(settings.unit)
        self._recent: deque[Recording] = deque(maxlen=max(round(capture_seconds / settings.verdict_seconds), 1))
        self._reported: tuple[float, float] | None = None  # rpm, and when
        self._heard, self._last_end = time.monotonic(), 0.0
        self.latest: Diagnosis | None = None
        self.verdicts: Counter[str] = Counter()

    def report_speed(self, rpm: float) -> None:
        self._reported = rpm, time.monotonic()

    def _speed(self, chunk: Chunk) -> float | None:
        reported = self._reported
        if chunk.rpm is None and reported is not None and time.monotonic() - reported[1] <= self.settings.rpm_valid_for:
            return reported[0]
        return self.settings.rpm if chunk.rpm is None else chunk.rpm

    def feed(self, chunk: Chunk) -> list[Segment]:
        with np.errstate(over="ignore"):
            samples = chunk.samples if self.settings.scale is None else chunk.samples * np.float32(self.settings.scale)
        return self.segmenter.feed(chunk, samples, self.model.bundle.sample_rate if self.model else None)

    def windows(self, segment: Segment) -> Float32 | None:
        """What the model is to see of it."""
        if self.model is None or segment.resampled is None:
            return None
        bundle, rate = self.model.bundle, segment.chunk.sample_rate
        factor = check_suits(bundle, rate, len(segment.samples) / rate, self._unit or segment.chunk.unit)
        return covering(segment.resampled * factor, bundle.window)

    def judge(self, segment: Segment, opinion: Opinion | None) -> tuple[Diagnosis, float]:
        """The verdict, and the time that it stands for: its own length, or for a snapshot the time since the last."""
        recording = Recording(segment.samples, segment.chunk.sample_rate, self._unit or segment.chunk.unit)
        rpm, self._diagnoser.bundle = self._speed(segment.chunk), self.model.bundle if self.model else None
        if rpm is None and self.model is None and self._diagnoser.baseline is None:
            raise InputError("no recent speed has been reported")
        diagnosis = self._diagnoser.diagnose(recording, rpm, None if rpm is None else self._bearing, opinion)
        if not segment.follows_on:
            self._recent.clear()
        self._recent.append(recording)
        since = (
            min(segment.end_time - self._last_end, self._patience) if segment.chunk.snapshot and self._last_end else 0
        )
        self._heard, self._last_end = time.monotonic(), segment.end_time
        return diagnosis, max(recording.seconds, since)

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
        return replace(self._recent[-1], source=np.concatenate([recording.read() for recording in self._recent]))
