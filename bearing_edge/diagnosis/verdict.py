"""Weighs all the evidence on a recording into one state."""

import math
import re
from collections import defaultdict, deque
from dataclasses import dataclass, field, is_dataclass, replace
from typing import Any, Literal

from bearing_edge import limits
from bearing_edge.arrays import Float32
from bearing_edge.bundle import Bundle
from bearing_edge.diagnosis.baseline import Baseline, Health, UnknownSpeedError, trend
from bearing_edge.diagnosis.classifier import Opinion, check_suits, classify
from bearing_edge.diagnosis.physics import FAULT_DEPTH, PLACES, Physics, UnresolvableError, examine, seconds_wanted
from bearing_edge.diagnosis.velocity import Velocity, measure_velocity
from bearing_edge.errors import InputError
from bearing_edge.io import Recording
from bearing_edge.runtime.backend import Backend
from bearing_edge.signal.bearings import Bearing
from bearing_edge.signal.quality import Quality, measure_quality
from bearing_edge.signal.zones import DEFAULT_ZONES, ZONE_PRESETS, Zones

State = Literal["no_data", "stopped", "sensor_fault", "fault", "abnormal", "healthy", "no_fault_found"]
_TREND_OVER = 10  # recordings
_EXCERPTS, _LONGEST_EXCERPT = 6, 2**21  # that physics looks at in a long recording; samples
_PLACE_NAMES = {"outer": "the outer race", "inner": "the inner race", "ball": "a rolling element", "cage": "the cage"}


@dataclass(frozen=True)
class Diagnosis:
    state: State
    label: str | None = None
    reasons: tuple[str, ...] = ()
    disagreement: bool = False  # between the model and the physics
    model: Opinion | None = None
    physics: Physics | None = None
    health: Health | None = None
    velocity: Velocity | None = None
    quality: Quality | None = None

    @property
    def confidence(self) -> float | None:
        """The model's probability for `label`."""
        return self.model.confidence if self.model and self.label and self.label == self.model.label else None

    def to_dict(self) -> dict[str, Any]:
        """Ready for strict JSON."""
        return {"state": self.state, "label": self.label, "confidence": self.confidence} | _plain(self)


def _plain(record: Any) -> dict[str, Any]:
    fields = {name: value for name, value in vars(record).items() if name != "plot"}
    fields |= {name: None for name, value in fields.items() if isinstance(value, float) and not math.isfinite(value)}
    return fields | {name: _plain(value) for name, value in fields.items() if is_dataclass(value)}


@dataclass
class Diagnoser:
    """Any mix of a model, a baseline and, with each recording, a speed and a bearing.

    It remembers the last health indices, so that recordings given in order of time get a trend.
    """

    bundle: Bundle | None = None
    backend: Backend | None = None
    baseline: Baseline | None = None
    zones: Zones = ZONE_PRESETS[DEFAULT_ZONES]
    indices: dict[float | None, deque[float]] = field(
        default_factory=lambda: defaultdict(lambda: deque(maxlen=_TREND_OVER))
    )

    def diagnose(
        self,
        recording: Recording,
        rpm: float | None = None,
        bearing: Bearing | None = None,
        opinion: Opinion | None = None,
    ) -> Diagnosis:
        """`opinion` is the model's, if the caller has already run it on this recording."""
        if rpm is not None:
            limits.within("the speed in rpm", rpm, limits.SPEEDS)
        if bearing is not None and rpm is None:
            raise InputError("a bearing's defect frequencies follow the shaft's speed. Give it with --rpm")
        if self.bundle is None and self.baseline is None and bearing is None:
            raise InputError(
                "give a model (--model), a baseline (--baseline), or a speed and a bearing (--rpm, --bearing)"
            )
        if self.bundle is not None:
            check_suits(self.bundle, recording.sample_rate, recording.seconds, recording.unit)
        quality = measure_quality(recording.blocks())
        if rpm == 0:
            return Diagnosis("stopped", reasons=("the speed is zero",), quality=quality)

        health, unknown_speed = None, None
        if self.baseline is not None and math.isfinite(quality.rms):
            try:
                health = self.baseline.health(recording, rpm)
            except UnknownSpeedError as error:
                unknown_speed = str(error)
        if health is not None and health.stopped:
            return Diagnosis(
                "stopped",
                reasons=(f"it is {min(-health.level_db, 200):.0f} dB quieter than the baseline",),
                quality=quality,
            )
        if quality.problems:
            return Diagnosis("sensor_fault", reasons=quality.problems, quality=quality)

        if health is not None:
            self.indices[health.speed_band].append(health.index)
            health = replace(health, trend=trend(list(self.indices[health.speed_band])))
        if opinion is None and self.bundle is not None and self.backend is not None:
            opinion = classify(self.bundle, self.backend, recording)
        excerpts = [] if bearing is None and recording.unit is None else _excerpts(recording, rpm)
        physics, notes = None, []
        if bearing is not None and rpm is not None:
            try:
                found = [examine(excerpt, recording.sample_rate, rpm, bearing) for excerpt in excerpts]
                physics = max(found, key=lambda one: (one.fault is not None, max(one.scores.values())))
            except UnresolvableError as error:
                if opinion is None and health is None:
                    raise
                notes = [f"the bearing's patterns weren't looked for: {error}"]
        velocities = [
            measure_velocity(excerpt, recording.sample_rate, recording.unit, rpm, self.zones) for excerpt in excerpts
        ]
        velocity = max(filter(None, velocities), key=lambda one: one.rms_mm_s, default=None)
        weighed = _weigh(opinion, physics, health, unknown_speed)
        return replace(weighed, reasons=(*weighed.reasons, *notes), velocity=velocity, quality=quality)


def _excerpts(recording: Recording, rpm: float | None) -> list[Float32]:
    """Evenly spread, for the physics and the velocity, which each take the worst."""
    length = min(round(seconds_wanted(rpm or 3000) * recording.sample_rate), _LONGEST_EXCERPT, len(recording))
    count = min(round(len(recording) / length), _EXCERPTS)
    starts = ((len(recording) - length) * index // max(count - 1, 1) for index in range(count))
    return [recording.read(start, start + length) for start in starts]


def _weigh(
    opinion: Opinion | None, physics: Physics | None, health: Health | None, unknown_speed: str | None
) -> Diagnosis:
    changed = health is not None and health.index > 1
    # A baseline is evidence either way. After a change, any clear pattern names the place. Without one, the machine
    # sounds as it did when it was healthy, and only a pattern of twice the usual depth overrules that.
    needed = FAULT_DEPTH * (1 if health is None else 0 if changed else 2)
    place = physics.pattern if physics is not None and physics.depth >= needed else None
    trusted = opinion if opinion is not None and opinion.trusted else None
    reasons = [*_model_reasons(opinion), *_physics_reasons(physics, place), *filter(None, [unknown_speed])]
    if health is not None:
        reasons.append(
            f"health index {health.index:.2f}"
            + (f": against the baseline, {health.cause}" if changed else ", within the baseline")
        )

    disagreement = False
    if trusted is not None and place is not None:
        named = {word for word in re.findall(r"[a-z]+", str(trusted.label).casefold()) if word in PLACES}
        disagreement = trusted.healthy or (bool(named) and place not in named)
        reasons += [f"the model ({trusted.label}) and the physics ({place}) disagree"] * disagreement

    state: State
    if trusted is not None and not trusted.healthy:
        state, label = "fault", trusted.label
    elif place is not None:
        state, label = "fault", place
    elif changed or opinion is not trusted or (unknown_speed and trusted is None):
        state, label = "abnormal", None
    else:
        state, label = "healthy" if trusted or health else "no_fault_found", trusted.label if trusted else None
    return Diagnosis(state, label, tuple(reasons), disagreement, opinion, physics, health)


def _model_reasons(opinion: Opinion | None) -> list[str]:
    if opinion is None:
        return []
    if opinion.label is None:
        return ["the model's output is not finite: the signal is far outside its range"]
    if not opinion.trusted:
        return [f"the signal is unlike the model's training data (novelty {opinion.novelty:.2f}, limit 1)"]
    return [
        f"the model says {opinion.label} ({opinion.confidence:.0%}, in {opinion.agreement:.0%} of "
        f"{opinion.windows:,} windows)"
    ]


def _physics_reasons(physics: Physics | None, place: str | None) -> list[str]:
    if physics is None:
        return []
    if physics.pattern is None:
        return ["the envelope spectrum shows no defect pattern"]
    found = f"pattern of {_PLACE_NAMES[physics.pattern]} at {physics.frequency:g} Hz"
    if place is None:
        return [f"the envelope spectrum shows a faint {found}, as sound bearings can too"]
    return [f"the envelope spectrum of {physics.band[0]:g}-{physics.band[1]:g} Hz shows the {found}"]
