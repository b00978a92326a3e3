"""MQTT: one connection that brings samples and speeds in, and takes states and events out."""

import json
import logging
import os
import ssl
import time
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any
from urllib.parse import quote

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion

from bearing_edge.errors import InputError
from bearing_edge.monitor.config import Broker, Mqtt
from bearing_edge.monitor.inbox import Inbox
from bearing_edge.monitor.messages import MessageStream, decode_speed
from bearing_edge.monitor.points import LivePoint
from bearing_edge.monitor.sinks import Record, Sink
from bearing_edge.monitor.store import Store

log = logging.getLogger(__name__)
_IN_FLIGHT, _MOST_QUEUED = 20, 20_000
_KEEPALIVE, _FAREWELL_SECONDS = 15, 2.0


def tls_context(settings: Broker) -> ssl.SSLContext:
    """It checks the broker's certificate and name."""
    try:
        context = ssl.create_default_context(cafile=settings.ca_file)
        if settings.certificate is not None:
            context.load_cert_chain(settings.certificate, settings.key)
    except OSError as error:
        raise InputError(f"the MQTT ca_file, certificate or key can't be used: {error}") from error
    return context


class BrokerLink(Sink):
    outbox = "mqtt"

    def __init__(self, settings: Broker, every_verdict: bool) -> None:
        self._settings, self.wants_every_verdict = settings, every_verdict
        self._handlers: dict[str, list[Callable[[MQTTMessage], None]]] = defaultdict(list)
        self._sent: dict[int, str] = {}  # message number -> event
        self._acknowledged: deque[int] = deque()
        self._states: dict[str, Record] = {}
        self._reconnected = self._warned = False
        client = self._client = Client(CallbackAPIVersion.VERSION2)
        if settings.uses_tls:
            client.tls_set_context(tls_context(settings))
        if user := os.environ.get("BEARING_EDGE_MQTT_USERNAME"):
            client.username_pw_set(user, os.environ.get("BEARING_EDGE_MQTT_PASSWORD"))
        client.will_set(f"{settings.prefix}/status", "offline", qos=1, retain=True)
        client.reconnect_delay_set(1, 8)
        client.max_queued_messages_set(_MOST_QUEUED)
        client.on_connect, client.on_message = self._connected, self._received
        client.on_connect_fail = lambda *_: self._warn("can't be reached, or its certificate isn't trusted")
        client.on_publish = lambda _client, _data, number, *_: self._acknowledged.append(number)

    def open(self, points: Sequence[LivePoint], inbox: Inbox, store: Store) -> None:
        super().open(points, inbox, store)
        for point in points:
            if isinstance(source := point.settings.source, Mqtt):
                self._handlers[source.topic].append(
                    partial(self._take_samples, point, MessageStream(point.name, source))
                )
            if point.settings.rpm_topic:
                self._handlers[point.settings.rpm_topic].append(partial(self._take_speed, point))
        settings = self._settings
        self._client.connect_async(settings.host, settings.port or (8883 if settings.uses_tls else 1883), _KEEPALIVE)
        self._client.loop_start()

    def _warn(self, problem: str) -> None:
        if not self._warned:
            log.warning("The MQTT broker %s %s. Events are kept, and it is tried again.", self._settings.host, problem)
        self._warned = True

    def _connected(self, client: Client, _data: Any, _flags: Any, reason: Any, _properties: Any) -> None:
        if reason.is_failure:
            self._warn(f"refuses the connection: {reason}")
            return
        for point in self.points:
            if isinstance(point.settings.source, Mqtt):
                self.inbox.interrupt(point.name)
        if self._handlers:
            client.subscribe([(topic, 1) for topic in self._handlers])
        self._reconnected, self._warned = True, False
        self.inbox.wake()

    def _received(self, _client: Client, _data: Any, message: MQTTMessage) -> None:
        for handler in self._handlers.get(message.topic, ()):
            handler(message)

    def _take_samples(self, point: LivePoint, stream: MessageStream, message: MQTTMessage) -> None:
        try:
            # A retained message is of unknown age, and would come again after every reconnection.
            if not message.retain and (chunk := stream.chunk(bytes(message.payload))) is not None:
                self.inbox.offer(chunk)
                if chunk.rpm is not None:
                    point.report_speed(chunk.rpm)
        except InputError as error:
            self.inbox.complain(point.name, str(error))

    def _take_speed(self, point: LivePoint, message: MQTTMessage) -> None:
        try:
            point.report_speed(decode_speed(bytes(message.payload)))
        except InputError as error:
            self.inbox.complain(point.name, str(error), samples_lost=False)

    def _topic(self, record: Record, leaf: str) -> str:
        """A point's name is one level of the topic, whatever it holds."""
        return f"{self._settings.prefix}/{quote(record['point'], safe='')}/{leaf}"

    def verdict(self, record: Record) -> None:
        self._states[record["point"]] = record
        if self._client.is_connected():
            self._client.publish(self._topic(record, "state"), json.dumps(record), retain=True)

    def deliver(self) -> None:
        """paho itself sends an unacknowledged message again after it reconnects."""
        while self._acknowledged:
            if (identifier := self._sent.pop(self._acknowledged.popleft(), None)) is not None:
                self.store.delivered("mqtt", identifier)
        if not self._client.is_connected():
            return
        if self._reconnected:
            self._reconnected = False
            self._client.publish(f"{self._settings.prefix}/status", "online", qos=1, retain=True)
            for record in list(self._states.values()):
                self.verdict(record)
        for identifier, event in self.store.outbox["mqtt"].items():
            if len(self._sent) >= _IN_FLIGHT:
                break
            if identifier not in self._sent.values():
                self._sent[self._client.publish(self._topic(event, "event"), json.dumps(event), qos=1).mid] = identifier

    def close(self) -> None:
        deadline = time.monotonic() + _FAREWELL_SECONDS
        while self.store.outbox["mqtt"] and time.monotonic() < deadline:
            self.deliver()
            time.sleep(0.02)
        # A clean disconnection cancels the last will, so it is said here.
        if self._client.is_connected():
            self._client.publish(f"{self._settings.prefix}/status", "offline", retain=True)
        self._client.disconnect()
        self._client.loop_stop()
