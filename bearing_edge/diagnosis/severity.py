"""How bad one assessment is, taken alone."""

from collections.abc import Sequence
from typing import Literal

from bearing_edge.diagnosis.evidence import Evidence
from bearing_edge.diagnosis.findings import Finding

Severity = Literal["ok", "watch", "alert", "danger"]
SEVERITIES: tuple[Severity, ...] = ("ok", "watch", "alert", "danger")
ADVICE: dict[Severity, str] = {
    "ok": "Nothing needs doing.",
    "watch": "Check the sensor, the lubrication and the load at the next round, and measure more often.",
    "alert": "Order the parts, and plan the repair for the next stop.",
    "danger": "Stop the machine as soon as that is safe, and repair it: it may fail at any time.",
}


def worst(*severities: Severity) -> Severity:
    return max(severities, key=SEVERITIES.index)


def severity_of(findings: Sequence[Finding], channels: Sequence[Evidence]) -> Severity:
    """`findings` are those that count against the machine or its sensor."""
    zone = max((channel.velocity.zone for channel in channels if channel.velocity), default="A")
    if not findings:
        return "ok"
    if zone == "D":
        return "danger"
    return "alert" if any(finding.fault for finding in findings) else "watch"
