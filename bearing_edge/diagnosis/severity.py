"""How bad one assessment is, taken alone."""

from collections.abc import Sequence
from typing import Literal

from bearing_edge.diagnosis.evidence import Evidence
from bearing_edge.diagnosis.findings import Finding

Severity = Literal["ok", "watch", "alert", "danger"]


def severity_of(findings: Sequence[Finding], channels: Sequence[Evidence]) -> Severity:
    """`findings` are those that count against the machine or its sensor."""
    zone = max((channel.velocity.zone for channel in channels if channel.velocity), default="A")
    if not findings:
        return "ok"
    if zone == "D":
        return "danger"
    return "alert" if any(finding.fault for finding in findings) else "watch"
