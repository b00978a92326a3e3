import json
import socket
import subprocess
import time

import pytest

from bearing_edge.monitor.config import read_config
from bearing_edge.monitor.service import Monitor
from bearing_edge.monitor.sinks import Sink
from bearing_edge.reports.alarm import alarm_html


def wait_for(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return result


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Collector(Sink):
    outbox, wants_every_verdict = "lines", True

    def __init__(self):
        self.verdicts, self.events = [], []

    def verdict(self, record):
        self.verdicts.append(record)

    def deliver(self):
        for identifier, event in list(self.store.outbox["lines"].items()):
            self.events.append(event)
            self.store.delivered("lines", identifier)


@pytest.fixture
def config(tmp_path):
    def write(text):
        (path := tmp_path / "plant.toml").write_text(text)
        return path

    return write


@pytest.fixture
def monitor(config):
    """(monitor, collector) for a configuration's text."""

    def make(text):
        return Monitor(read_config(config(text)), [collector := Collector()], alarm_html), collector

    return make


class Mosquitto:
    """A real broker on loopback, which keeps its sessions over a restart."""

    def __init__(self, folder, *settings):
        self.port, self._file, self._clients = free_port(), folder / "mosquitto.conf", []
        lines = [f"listener {self.port} 127.0.0.1", "user root", "persistence true", f"persistence_location {folder}/"]
        self._file.write_text("\n".join([*lines, *(settings or ["allow_anonymous true"])]))
        self.start()

    def start(self):
        self._process = subprocess.Popen(["mosquitto", "-c", self._file], stderr=subprocess.DEVNULL)

        def listening():
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", self.port)) == 0

        wait_for(listening)

    def stop(self):
        self._process.terminate()
        self._process.wait()

    def client(self, prepare=None):
        """Subscribed to the monitor's topics; `heard` lists (topic, payload)."""
        from paho.mqtt.client import CallbackAPIVersion, Client

        client, subscribed = Client(CallbackAPIVersion.VERSION2, f"test {len(self._clients)}", clean_session=False), []
        client.heard = []
        client.events = lambda: [json.loads(payload) for topic, payload in client.heard if topic.endswith("/event")]
        client.on_message = lambda _client, _data, message: client.heard.append(
            (message.topic, message.payload.decode())
        )
        client.on_subscribe = lambda *_: subscribed.append(True)
        client.reconnect_delay_set(1, 1)
        if prepare:
            prepare(client)
        client.connect("127.0.0.1", self.port)
        client.subscribe("bearing-edge/#", 1)
        client.loop_start()
        wait_for(lambda: subscribed)
        self._clients.append(client)
        return client

    def close(self):
        for client in self._clients:
            client.disconnect()
            client.loop_stop()
        self.stop()


@pytest.fixture
def mosquitto(tmp_path, monkeypatch):
    from tests.native import needs

    monkeypatch.setenv("PATH", "/usr/sbin", prepend=":")
    needs("mosquitto")
    brokers = []
    yield lambda *settings: brokers.append(Mosquitto(tmp_path, *settings)) or brokers[-1]
    for broker in brokers:
        broker.close()
