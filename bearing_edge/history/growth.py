"""How a point's indicators grow from one assessment to the next."""

import statistics
from dataclasses import dataclass, field, replace
from itertools import combinations

from bearing_edge.diagnosis.assessment import Assessment

_TREND_OVER = 10  # recordings


def trend(indices: list[float]) -> float | None:
    """For each recording: Theil and Sen's median of all slopes, which one odd value doesn't move."""
    if len(indices) < 3:
        return None
    pairs = combinations(range(len(indices)), 2)
    return round(statistics.median([(indices[last] - indices[first]) / (last - first) for first, last in pairs]), 4)


@dataclass
class Growth:
    indices: dict[str, list[float]] = field(default_factory=dict)  # the last health indices, at each speed

    def take(self, assessment: Assessment, seconds: float) -> Assessment:
        if assessment.health is None:
            return assessment
        indices = self.indices.setdefault(str(assessment.health.speed_band), [])
        indices[:] = [*indices[1 - _TREND_OVER :], assessment.health.index]
        return replace(assessment, health=replace(assessment.health, trend=trend(indices)))
