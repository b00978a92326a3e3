"""What several recordings of one point show in order of time."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from bearing_edge.diagnosis.recordings import Outcome
from bearing_edge.io.times import order_in_time

log = logging.getLogger(__name__)
_TREND_OVER = 10  # recordings


def trend(indices: Sequence[float]) -> float | None:
    """Of the last ten, for each recording: Theil and Sen's median of all slopes, which one odd value doesn't move."""
    recent = np.array(indices[-_TREND_OVER:])
    if len(recent) < 3:
        return None
    first, second = np.triu_indices(len(recent), 1)  # SciPy's would take longer to import than a verdict to make
    return round(float(np.median((recent[second] - recent[first]) / (second - first))), 4)


def in_order_of_time(outcomes: Sequence[Outcome]) -> tuple[list[int], str | None]:
    """Their places, oldest first, and in words what that order rests on. As given, and None, if a date is ambiguous."""
    times = [(outcome.time, outcome.time_from) for outcome in outcomes if outcome.time and outcome.time_from]
    if len(times) < len(outcomes):
        return list(range(len(outcomes))), None
    order = order_in_time([Path(outcome.file) for outcome in outcomes], times)
    return order.places, order.by


def with_trends(outcomes: Sequence[Outcome]) -> list[Outcome]:
    """In the same order. Recordings that share a baseline are one point's."""
    series = defaultdict(list)
    for place, outcome in enumerate(outcomes):
        if outcome.assessment and outcome.assessment.health and outcome.setup:
            series[outcome.setup.point.baseline, outcome.setup.point.channels].append(place)
    followed = list(outcomes)
    for places in (places for places in series.values() if len(places) > 2):
        order, basis = in_order_of_time([outcomes[place] for place in places])
        if basis is None:
            log.warning("There is no trend, since the files' dates may have their day or month first. Give --dates.")
            continue
        log.info("The trend follows %s.", basis)
        indices = defaultdict(list)
        for place in (places[rank] for rank in order):
            assessment = outcomes[place].assessment
            assert assessment is not None and assessment.health is not None
            at_this_speed = indices[assessment.health.speed_band]
            at_this_speed.append(assessment.health.index)
            health = replace(assessment.health, trend=trend(at_this_speed))
            followed[place] = replace(outcomes[place], assessment=replace(assessment, health=health))
    return followed
