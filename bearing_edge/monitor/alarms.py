"""From a point's verdicts to its alarms: slow to raise, slower to clear, and one alarm for one trouble."""

import uuid
from dataclasses import dataclass, field
from typing import Literal

from bearing_edge.diagnosis.assessment import Assessment
from bearing_edge.monitor.config import Alarm

Change = Literal["raised", "updated", "cleared"]
_CLEAR_BELOW = 0.8  # health index; it raises above 1


@dataclass
class Persistence:
    """Time and verdicts for something, less those against it, so that one odd verdict delays and doesn't undo."""

    seconds: float = 0.0
    verdicts: int = 0

    def add(self, supports: bool, seconds: float) -> None:
        self.verdicts = self.verdicts + 1 if supports else max(self.verdicts - 1, 0)
        self.seconds = max(self.seconds + (seconds if supports else -seconds), 0.0) if self.verdicts else 0.0

    def reached(self, seconds: float, verdicts: int) -> bool:
        return self.verdicts >= verdicts and self.seconds >= seconds - 1e-6


@dataclass
class Latch:
    """One kind of alarm."""

    alarm_id: str | None = None  # while it is raised
    state: str | None = None
    label: str | None = None
    toward_change: Persistence = field(default_factory=Persistence)
    toward_fault: Persistence = field(default_factory=Persistence)

    def step(self, bad: bool, good: bool, diagnosis: Assessment, seconds: float, rules: Alarm) -> "Transition | None":
        if self.alarm_id is None:
            self.toward_change.add(bad, seconds)
            return self.raise_(diagnosis) if self.toward_change.reached(rules.raise_after, rules.verdicts) else None
        if good:
            self.toward_change.add(True, seconds)
        else:
            self.toward_change = Persistence()  # to clear, it must be good without a break
        if self.toward_change.reached(rules.clear_after, rules.verdicts):
            return self.clear()
        if self.state == "abnormal":
            self.toward_fault.add(diagnosis.state == "fault", seconds)
            if self.toward_fault.reached(rules.raise_after, rules.verdicts):
                self.state, self.label, self.toward_fault = diagnosis.state, diagnosis.label, Persistence()
                return Transition("updated", self.alarm_id, self.state, self.label)
        return None

    def raise_(self, diagnosis: Assessment) -> "Transition":
        self.alarm_id, self.state, self.label = uuid.uuid4().hex, diagnosis.state, diagnosis.label
        self.toward_change, self.toward_fault = Persistence(), Persistence()
        return Transition("raised", self.alarm_id, self.state, self.label)

    def clear(self) -> "Transition":
        transition = Transition("cleared", str(self.alarm_id), str(self.state), self.label)
        self.alarm_id = self.state = self.label = None
        self.toward_change, self.toward_fault = Persistence(), Persistence()
        return transition


@dataclass(frozen=True)
class Transition:
    change: Change
    alarm_id: str
    state: str
    label: str | None


@dataclass
class Alarms:
    """The bearing, the sensor and the source each have their own, so that a dead sensor never clears a fault."""

    bearing: Latch = field(default_factory=Latch)
    sensor: Latch = field(default_factory=Latch)
    source: Latch = field(default_factory=Latch)

    @property
    def raised(self) -> list[Latch]:
        return [latch for latch in (self.bearing, self.sensor, self.source) if latch.alarm_id]

    def take(self, diagnosis: Assessment, seconds: float, rules: Alarm) -> list[Transition]:
        """`seconds` is the time that the verdict stands for."""
        if diagnosis.state == "no_data":
            return [] if self.source.alarm_id else [self.source.raise_(diagnosis)]
        found: list[Transition | None] = [self.source.clear() if self.source.alarm_id else None]
        broken = diagnosis.state == "sensor_fault"
        if diagnosis.state != "stopped":  # a machine at rest says nothing of its bearing or its sensor
            found.append(self.sensor.step(broken, not broken, diagnosis, seconds, rules))
        if diagnosis.state != "stopped" and not broken:
            bad = diagnosis.state in ("fault", "abnormal")
            good = not bad and (diagnosis.health is None or diagnosis.health.index < _CLEAR_BELOW)
            found.append(self.bearing.step(bad, good, diagnosis, seconds, rules))
        return list(filter(None, found))
