"""Opens everything that a configuration names, so that a mistake stops the start and not a point, hours later."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from bearing_edge.bundle import Bundle
from bearing_edge.diagnosis.baseline import Baseline, read_baseline
from bearing_edge.diagnosis.detectors.envelope import check_resolvable
from bearing_edge.diagnosis.detectors.model import check_suits
from bearing_edge.errors import InputError
from bearing_edge.monitor.broker import tls_context
from bearing_edge.monitor.config import Audio, Config, Folder, Point, Replay
from bearing_edge.monitor.models import LiveModel
from bearing_edge.monitor.sources import sound_library
from bearing_edge.signal.bearings import parse_bearing
from bearing_edge.signal.units import checked_unit


@contextmanager
def _signal_of(point: Point, user: object) -> Iterator[tuple[float, float, str | None]]:
    """The rate, seconds and unit of each verdict's signal. What only a file will tell is taken to be enough."""
    seconds = math.inf if point.takes_snapshots else point.verdict_seconds
    try:
        yield point.source.sample_rate or math.inf, seconds, point.unit and checked_unit(point.unit)
    except InputError as error:
        hint = "" if point.takes_snapshots else f" (its verdict_seconds is {seconds:g})"
        raise InputError(f"the point {point.name!r}{hint} doesn't suit {user}: {error}") from error


def _check_bundle(points: Sequence[Point], path: Path, bundle: Bundle) -> None:
    for point in points:
        if point.model == path:
            with _signal_of(point, path) as signal:
                check_suits(bundle, *signal)


def check_config(config: Config) -> tuple[dict[Path, LiveModel], dict[Path, Baseline]]:
    points = config.points
    baselines = {path: read_baseline(path) for path in {point.baseline for point in points if point.baseline}}
    for point in points:
        if isinstance(point.source, Folder | Replay) and not point.source.path.exists():
            raise InputError(f"the point {point.name!r} reads {point.source.path}, which doesn't exist")
        if isinstance(point.source, Audio):
            sound_library()
        if point.baseline is not None:
            with _signal_of(point, point.baseline) as signal:
                baselines[point.baseline].check_suits(*signal)
        if point.bearing is not None and point.rpm:
            with _signal_of(point, "its bearing") as (rate, seconds, _):
                check_resolvable(rate, seconds, point.rpm, [parse_bearing(str(point.bearing))])
    if config.mqtt is not None and config.mqtt.uses_tls:
        tls_context(config.mqtt)
    paths = dict.fromkeys(point.model for point in points if point.model)
    models = {
        path: LiveModel(path, config.backend, config.threads, partial(_check_bundle, points, path)) for path in paths
    }
    return models, baselines
