"""Diagnoses files. `diagnose` and `scan` both go through here."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bearing_edge import limits
from bearing_edge.bundle import Bundle
from bearing_edge.diagnosis.baseline import Baseline
from bearing_edge.diagnosis.verdict import Diagnoser, Diagnosis
from bearing_edge.errors import InputError
from bearing_edge.io import Recording, read_recording
from bearing_edge.io.manifest import Entry
from bearing_edge.runtime.selection import open_backend
from bearing_edge.signal.bearings import parse_bearing
from bearing_edge.signal.zones import DEFAULT_ZONES, parse_zones


@dataclass(frozen=True)
class Method:
    """How to diagnose. It can be sent to another process, and a manifest's own speed and bearing take precedence."""

    bundle: Bundle | None = None
    baseline: Baseline | None = None
    rpm: float | None = None
    bearing: str | None = None
    zones: str = DEFAULT_ZONES
    backend: str = "auto"
    precision: str | None = None
    engine: Path | None = None

    def __post_init__(self) -> None:
        parse_zones(self.zones)
        if self.bearing is not None:
            parse_bearing(self.bearing)
        if self.rpm is not None:
            limits.within("the speed in rpm", self.rpm, limits.SPEEDS)

    def diagnoser(self, threads: int) -> Diagnoser:
        backend = (
            None
            if self.bundle is None
            else open_backend(self.bundle, self.backend, threads, self.precision, self.engine)
        )
        return Diagnoser(self.bundle, backend, self.baseline, parse_zones(self.zones))


@dataclass(frozen=True)
class Outcome:
    """A diagnosis, or why there is none."""

    file: str
    diagnosis: Diagnosis | None = None
    error: str | None = None
    recording: Recording | None = field(default=None, repr=False)

    def to_dict(self) -> dict[str, Any]:
        if self.diagnosis is None or self.recording is None:
            return {"file": self.file, "state": None, "label": None, "error": self.error}
        about = {name: getattr(self.recording, name) for name in ("channel", "sample_rate", "seconds", "unit")}
        return {"file": self.file, **self.diagnosis.to_dict(), **about}


def diagnose_entry(diagnoser: Diagnoser, method: Method, entry: Entry) -> Outcome:
    try:
        recording, bearing = read_recording(entry.path, entry.options), entry.bearing or method.bearing
        rpm = method.rpm if entry.rpm is None else entry.rpm
        diagnosis = diagnoser.diagnose(recording, rpm, None if bearing is None else parse_bearing(bearing))
    except InputError as error:
        return Outcome(str(entry.path), error=str(error).removeprefix(f"{entry.path}: "))
    return Outcome(str(entry.path), diagnosis, recording=recording)
