"""Prometheus metrics, read from the points when they are scraped."""

from collections.abc import Iterator, Sequence
from typing import get_args

from prometheus_client import CollectorRegistry, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from bearing_edge.diagnosis.assessment import State
from bearing_edge.errors import InputError
from bearing_edge.monitor.config import Prometheus
from bearing_edge.monitor.inbox import Inbox
from bearing_edge.monitor.points import LivePoint
from bearing_edge.monitor.sinks import Sink
from bearing_edge.monitor.store import Store


class Metrics(Sink, Collector):
    def __init__(self, settings: Prometheus) -> None:
        self._settings = settings

    def open(self, points: Sequence[LivePoint], inbox: Inbox, store: Store) -> None:
        super().open(points, inbox, store)
        registry, where = CollectorRegistry(), self._settings
        registry.register(self)
        try:
            self._server, _ = start_http_server(where.port, where.address, registry)
        except OSError as error:
            raise InputError(f"metrics can't be served at {where.address}:{where.port}: {error.strerror}") from error

    def collect(self) -> Iterator[Metric]:
        def gauge(name: str, meaning: str, *labels: str) -> GaugeMetricFamily:
            return GaugeMetricFamily(f"bearing_edge_{name}", meaning, labels=["point", *labels])

        def counter(name: str, meaning: str, *labels: str) -> CounterMetricFamily:
            return CounterMetricFamily(f"bearing_edge_{name}", meaning, labels=["point", *labels])

        state, alarm = gauge("state", "1 for the latest verdict", "state"), gauge("alarm", "1 while raised", "kind")
        health, velocity = gauge("health_index", "Above 1 is beyond the baseline"), gauge("velocity_mm_s", "RMS")
        verdicts, gaps = counter("verdicts", "Verdicts given", "state"), counter("gaps", "Breaks in the stream")
        dropped, errors = (
            counter("dropped_samples", "Lost to a full queue"),
            counter("errors", "Bad messages, files or segments"),
        )
        for point in self.points:
            name, latest = point.name, point.latest
            for known in get_args(State):
                state.add_metric([name, known], latest is not None and latest.state == known)
                verdicts.add_metric([name, known], point.verdicts[known])
            for kind in ("bearing", "sensor", "source"):
                alarm.add_metric([name, kind], getattr(point.alarms, kind).alarm_id is not None)
            if latest is not None and latest.health is not None:
                health.add_metric([name], latest.health.index)
            if latest is not None and latest.velocity is not None:
                velocity.add_metric([name], latest.velocity.rms_mm_s)
            gaps.add_metric([name], point.segmenter.gaps)
            dropped.add_metric([name], self.inbox.dropped[name])
            errors.add_metric([name], self.inbox.errors[name])
        yield from (state, alarm, health, velocity, verdicts, gaps, dropped, errors)
        refusals = sum(model.refusals for model in {point.model for point in self.points} if model is not None)
        yield CounterMetricFamily("bearing_edge_refused_bundles", "New bundles that failed their check", refusals)
        yield CounterMetricFamily(
            "bearing_edge_failed_saves", "Times that the state couldn't be saved", self.store.failures
        )
        yield GaugeMetricFamily(
            "bearing_edge_undelivered_events", "Waiting for an output", sum(map(len, self.store.outbox.values()))
        )

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()
