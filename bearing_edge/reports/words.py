"""An assessment in words."""

from bearing_edge.diagnosis.assessment import Assessment
from bearing_edge.diagnosis.recordings import Outcome

_SPEED_FROM = {"stated": "as stated", "tacho": "by the tachometer", "signal": "found in the signal"}


def headline(assessment: Assessment) -> str:
    """`fault (outer)`."""
    named = assessment.label not in (None, assessment.state)
    return f"{assessment.state} ({assessment.label})" if named else assessment.state


def details(assessment: Assessment) -> list[str]:
    """Its reasons, then the figures that a person wants beside them."""
    lines = list(assessment.reasons)
    health, velocity = assessment.health, assessment.velocity
    if health is not None and health.trend is not None:
        lines.append(f"the health index moves by {health.trend:+.2f} with each recording")
    if velocity is not None:
        low, high = velocity.band
        lines.append(f"velocity {velocity.rms_mm_s:.3g} mm/s RMS at {low:g}-{high:g} Hz: zone {velocity.zone}")
    if assessment.rpm and assessment.speed_from:
        lines.append(f"speed {assessment.rpm:g} rpm, {_SPEED_FROM[assessment.speed_from]}")
    if assessment.state == "no_fault_found":
        lines.append("that doesn't prove health: a baseline or a model can say more")
    return lines


def summary_lines(outcome: Outcome) -> list[str]:
    if outcome.assessment is None:
        return [f"{outcome.file}: error: {outcome.error}"]
    return [f"{outcome.file}: {headline(outcome.assessment)}", *(f"  {line}" for line in details(outcome.assessment))]
