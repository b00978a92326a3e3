"""A bearing's patterns in the envelope spectrum, and the speed that they and the shaft's own lines give away."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bearing_edge.diagnosis import physics as rule
from bearing_edge.diagnosis.evidence import Physics, Plot
from bearing_edge.diagnosis.excerpts import Excerpt
from bearing_edge.diagnosis.findings import Finding, Grade
from bearing_edge.signal.bearings import Bearing

_PART_NAMES = {"outer": "the outer race", "inner": "the inner race", "ball": "a rolling element", "cage": "the cage"}


@dataclass(frozen=True)
class Patterns:
    """What one excerpt shows."""

    rpm: float | None  # its true speed, if the signal gives it away
    physics: list[Physics | None]  # for each channel
    findings: list[Finding]  # of the kinds `pattern`, `no_pattern` and `note`


def seconds_wanted(rpm: float) -> float:
    """Of an excerpt. A longer one adds little."""
    return float(np.clip(400 / (rpm / 60), 10, 120))


def seconds_needed(rpm: float, bearings: Sequence[Bearing]) -> float:
    """The least in which patterns can be looked for."""
    return rule.FEWEST_TURNS / (rpm / 60 * min((bearing.ratio for bearing in bearings), default=1.0))


def check_resolvable(sample_rate: float, seconds: float, rpm: float, bearings: Sequence[Bearing]) -> None:
    """Raises InputError if such a signal is too short, or sampled too slowly, to show patterns."""
    for bearing in bearings:
        if bearing.variants:
            rule.check_resolvable(sample_rate, seconds, rpm, bearing)


def detect(excerpts: Sequence[Excerpt]) -> list[Patterns]:
    """The excerpts may be of several measurements. Each has passed `check_resolvable`."""
    return [_examine(excerpt) for excerpt in excerpts]


def _examine(excerpt: Excerpt) -> Patterns:
    rpm = excerpt.nominal or sum(excerpt.speeds) / 2
    findings, best = [], list[Physics | None]()
    for name, samples in zip(excerpt.channels, excerpt.samples, strict=True):
        seen = []
        for bearing in (bearing for bearing in excerpt.bearings if bearing.variants):
            found = rule.examine(samples, excerpt.sample_rate, rpm, bearing)
            seen.append(Physics(**vars(found) | {"plot": Plot(**vars(found.plot))}))
            if found.pattern is None:
                continue
            grade: Grade = "strong" if found.depth >= 2 * rule.FAULT_DEPTH else "clear" if found.fault else "faint"
            findings.append(
                Finding(
                    "pattern",
                    f"the envelope spectrum of {found.band[0]:g}-{found.band[1]:g} Hz shows the pattern of "
                    f"{_PART_NAMES[found.pattern]} at {found.frequency:g} Hz",
                    name,
                    found.pattern,
                    bearing.name,
                    strength=round(found.depth / rule.FAULT_DEPTH, 2),
                    grade=grade,
                    lines_hz=tuple(round(found.frequency * harmonic, 2) for harmonic in range(1, 6)),
                    order=round(found.frequency / (rpm / 60), 3),
                    start_s=excerpt.start_s,
                    stop_s=excerpt.stop_s,
                )
            )
        best.append(max(seen, key=lambda one: max(one.scores.values()), default=None))
        if not any(one.pattern for one in seen):
            findings.append(Finding("no_pattern", "the envelope spectrum shows no defect pattern", name))
    return Patterns(None, best, findings)
