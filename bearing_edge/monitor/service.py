"""The monitor's loop: chunks in, one model call for all points, verdicts, alarms, outputs."""

import logging
import signal
import threading
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import datetime, timezone
from functools import cache

import numpy as np
from threadpoolctl import threadpool_limits

from bearing_edge.diagnosis.assessment import Assessment
from bearing_edge.diagnosis.pipeline import assess_batch
from bearing_edge.errors import BearingEdgeError, InputError
from bearing_edge.monitor import systemd
from bearing_edge.monitor.broker import BrokerLink
from bearing_edge.monitor.captures import Renderer, save_capture
from bearing_edge.monitor.config import Config, Folder, Mqtt
from bearing_edge.monitor.inbox import Chunk, Inbox
from bearing_edge.monitor.metrics import Metrics
from bearing_edge.monitor.points import LivePoint
from bearing_edge.monitor.preflight import check_config
from bearing_edge.monitor.segments import Segment
from bearing_edge.monitor.sinks import Sink
from bearing_edge.monitor.sources import file_identities, source_tasks
from bearing_edge.monitor.store import Store

log = logging.getLogger(__name__)
_TICK = 0.5  # seconds between looks at silence, bundles and the disk
_QUIET_BETWEEN_WARNINGS = 60.0
_SEGMENTS_AT_ONCE = 64


@dataclass
class _Work:
    point: LivePoint
    segment: Segment


class Monitor:
    """Use it as a context manager, and call `run`."""

    def __init__(self, config: Config, sinks: Sequence[Sink], render: Renderer) -> None:
        self._config, self._render, self._closing = config, render, ExitStack()
        self._models, self._baselines = check_config(config)
        self._sinks = [*sinks, *([BrokerLink(config.mqtt, config.output.verdicts)] if config.mqtt else [])]
        self._sinks += [Metrics(config.prometheus)] if config.prometheus else []
        self.inbox = Inbox(config.queue_seconds)
        self._warned: dict[str, tuple[int, float]] = {}  # point -> its errors and drops at the last warning, and when

    def __enter__(self) -> "Monitor":
        config = self._config
        with ExitStack() as closing:
            self.store = Store(config.state_dir, [sink.outbox for sink in self._sinks if sink.outbox])
            closing.callback(self.store.close)
            self.points = {
                p.name: LivePoint(
                    p,
                    self._models[p.model] if p.model else None,
                    self._baselines[p.baseline] if p.baseline else None,
                    self.store.alarms[p.name],
                    config.output.capture_seconds,
                )
                for p in config.points
            }
            for point in config.points:
                if isinstance(point.source, Folder):
                    self.store.forget_files(point.name, self.store.files[point.name] - file_identities(point.source))
            for sink in self._sinks:
                sink.open(list(self.points.values()), self.inbox, self.store)
                closing.callback(sink.close)
            closing.enter_context(threadpool_limits(1))  # BLAS's threads would spin after each small product
            self._closing = closing.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        systemd.notify("STOPPING=1")
        self.stop()
        self.inbox.wake()
        self._closing.close()

    def stop(self) -> None:
        """Safe from any thread. The loop ends within a tick."""
        self.inbox.stopping.set()

    def run(self) -> None:
        """Until stopped, or until every source has ended."""
        tasks = source_tasks(self._config.points, self.inbox, self.store.files)
        running = [threading.Event() for _ in tasks]
        for (names, task), ended in zip(tasks, running, strict=True):
            threading.Thread(target=self._run_source, args=(names, task, ended), daemon=True).start()
        endless, next_tick = any(isinstance(point.source, Mqtt) for point in self._config.points), 0.0
        systemd.notify("READY=1")
        while True:
            done = self.inbox.stopping.is_set() or not (endless or any(not ended.is_set() for ended in running))
            self.process(self.inbox.take(0 if done else _TICK))
            if done or time.monotonic() >= next_tick:
                self._tick(done)
                next_tick = time.monotonic() + _TICK * 0.9
            self._send()
            if done:
                return

    def _run_source(self, names: list[str], task: Callable[[], None], ended: threading.Event) -> None:
        try:
            task()
        except Exception as error:  # its points become no_data, and the others go on
            for name in names:
                self.inbox.complain(name, f"its source failed: {error}")
        ended.set()
        self.inbox.wake()

    @contextmanager
    def _isolated(self, *points: LivePoint) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # one bad point mustn't stop the others
            for point in points:
                self.inbox.complain(
                    point.name, str(error) if isinstance(error, BearingEdgeError) else repr(error), False
                )

    def process(self, chunks: Sequence[Chunk]) -> None:
        work: list[_Work] = []
        for chunk in chunks:
            point = self.points[chunk.point]
            with self._isolated(point):
                work += [_Work(point, segment) for segment in point.segmenter.feed(chunk)]
            if len(work) >= _SEGMENTS_AT_ONCE:
                self._judge(work)
                work = []
        self._judge(work)

    def _judge(self, work: list[_Work]) -> None:
        jobs = [item.point.job(item.segment) for item in work]
        with self._isolated(*(item.point for item in work)):
            for item, (measurement, _), result in zip(work, jobs, assess_batch(jobs), strict=True):
                with self._isolated(item.point):
                    if isinstance(result, InputError):
                        raise result
                    seconds = item.point.heard(item.segment, measurement.channels[0])
                    self._conclude(item.point, result, seconds, item.segment)
                    if item.segment.chunk.file is not None:
                        self.store.add_file(item.point.name, item.segment.chunk.file)

    def _conclude(self, point: LivePoint, diagnosis: Assessment, seconds: float, segment: Segment | None) -> None:
        previous, point.latest = point.latest, diagnosis
        point.verdicts[diagnosis.state] += 1
        changed = previous is None or (previous.state, previous.label) != (diagnosis.state, diagnosis.label)
        when = datetime.fromtimestamp(segment.end_time if segment else time.time(), timezone.utc)
        header = {
            "point": point.name,
            "time": when.isoformat(timespec="milliseconds"),
            "number": point.verdicts.total(),
        }
        described = cache(diagnosis.to_dict)
        for sink in self._sinks:
            if changed or sink.wants_every_verdict:
                delay = segment and round(1000 * (time.monotonic() - segment.chunk.arrived), 2)
                sink.verdict({"type": "verdict", **header, "delay_ms": delay, **described()})
        for transition in point.alarms.take(diagnosis, seconds, point.settings.alarm or self._config.alarm):
            event = {
                "type": "event",
                "id": uuid.uuid4().hex,
                **header,
                **vars(transition),
                "verdict": described(),
                "capture": None,
            }
            output, recent = self._config.output, point.recent_signal()
            if transition.change != "cleared" and recent is not None and output.capture_seconds:
                with self._isolated(point):
                    event["capture"] = save_capture(
                        self._config.state_dir / "captures",
                        output.capture_megabytes,
                        event,
                        diagnosis,
                        recent,
                        self._render,
                    )
            self.store.add_event(event)

    def _tick(self, ending: bool) -> None:
        systemd.notify("WATCHDOG=1")
        for model in self._models.values():
            model.refresh()
        for name, point in self.points.items():
            problem = self.inbox.last_error.get(name)
            if not ending and (quiet := point.silence()) is not None:
                reasons = (
                    f"there has been no usable signal for {quiet:.0f} s",
                    *([f"the last error: {problem}"] if problem else []),
                )
                self._conclude(point, Assessment("no_data", reasons=reasons), quiet, None)
            errors, dropped = self.inbox.errors[name], self.inbox.dropped[name]
            told, when = self._warned.get(name, (0, -np.inf))
            if errors + dropped > told and (ending or time.monotonic() - when > _QUIET_BETWEEN_WARNINGS):
                log.warning(
                    "%s: %d errors and %d dropped samples so far.%s",
                    name,
                    errors,
                    dropped,
                    f" The last: {problem}" * bool(problem),
                )
                self._warned[name] = errors + dropped, time.monotonic()
        self.store.save()

    def _send(self) -> None:
        if self.store.urgent:
            self.store.save()
        for sink in self._sinks:
            sink.deliver()


@contextmanager
def stop_on_signals(monitor: Monitor) -> Iterator[None]:
    # From a thread, since the interrupted code may hold the very lock that stopping takes.
    def stop(*_: object) -> None:
        threading.Thread(target=monitor.stop).start()

    previous = {number: signal.signal(number, stop) for number in (signal.SIGTERM, signal.SIGINT)}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
