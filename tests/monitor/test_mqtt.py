import json
import random
import sqlite3
import subprocess
import time

import pytest

from bearing_edge.datasets.simulator import Machine, simulate
from tests.conftest import command
from tests.monitor.conftest import wait_for
from tests.monitor.test_service import point, running
from tests.native import needs, run

PHYSICS = 'bearing = "6205"\nrpm = 1800'
ONLINE = ("bearing-edge/status", "online")


def test_samples_and_speed_in_and_events_out_whatever_else_arrives(mosquitto, monitor):
    broker = mosquitto()
    client = broker.client()
    source = 'kind = "mqtt", topic = "plant/x", sample_rate = 12000, format = "json"'
    text = f"[mqtt]\nport = {broker.port}\n" + point(source, "hall/#+ 1", 'bearing = "6205"\nrpm_topic = "plant/rpm"')
    with running(monitor(text)) as (service, collector):
        wait_for(lambda: ONLINE in client.heard)
        for topic, payload in [
            ("x", b"{"),
            ("x", b'{"samples": "no"}'),
            ("x", b" " * (2**24 + 1)),
            ("rpm", b"fast"),
            ("rpm", b"1500"),
        ]:
            client.publish(f"plant/{topic}", payload, 1)
        for index, part in enumerate(simulate(Machine(rpm=1500), "inner", 7, 12_000, 0.15).reshape(14, -1)):
            if index != 1:
                client.publish("plant/x", json.dumps({"samples": part.tolist(), "index": 6000 * index}), 1)
        (event,) = wait_for(client.events)
    (name,) = service.points
    assert (event["point"], event["label"], event["id"]) == (name, "inner", collector.events[0]["id"])
    assert {topic for topic, _ in client.heard} == {
        "bearing-edge/status",
        *(f"bearing-edge/hall%2F%23%2B%201/{leaf}" for leaf in ("state", "event")),
    }
    assert (service.inbox.errors[name], service.points[name].segmenter.gaps) == (4, 1)
    wait_for(lambda: client.heard[-1] == ("bearing-edge/status", "offline"))


def test_events_wait_for_the_broker(mosquitto, monitor):
    broker = mosquitto()
    client = broker.client()
    broker.stop()
    with running(
        monitor(
            f"[mqtt]\nport = {broker.port}\n" + point('kind = "simulated", fault = "outer", speed = 20', method=PHYSICS)
        )
    ) as (_, collector):
        wait_for(lambda: collector.events)
        broker.start()
        assert wait_for(client.events)[0]["id"] == collector.events[0]["id"]


def test_tls_and_credentials(mosquitto, monitor, tmp_path, monkeypatch, caplog):
    needs("openssl", "mosquitto_passwd")
    for name in ("broker", "stranger"):
        subject = "-subj /CN=test -addext subjectAltName=IP:127.0.0.1"
        run(
            *f"openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes {subject}".split(),
            *("-keyout", f"{name}.key", "-out", f"{name}.pem"),
            cwd=tmp_path,
        )
    run("mosquitto_passwd", "-b", "-c", tmp_path / "passwords", "monitor", "test-only")
    broker = mosquitto(
        f"certfile {tmp_path}/broker.pem", f"keyfile {tmp_path}/broker.key", f"password_file {tmp_path}/passwords"
    )
    client = broker.client(
        lambda client: (client.tls_set(tmp_path / "broker.pem"), client.username_pw_set("monitor", "test-only"))
    )
    monkeypatch.setenv("BEARING_EDGE_MQTT_USERNAME", "monitor")
    for authority, password, outcome in [
        ("stranger", "test-only", "isn't trusted"),
        ("broker", "wrong", "refuses"),
        ("broker", "test-only", None),
    ]:
        monkeypatch.setenv("BEARING_EDGE_MQTT_PASSWORD", password)
        assert client.heard == []
        with running(
            monitor(
                f'[mqtt]\nport = {broker.port}\nca_file = "{authority}.pem"\n'
                + point('kind = "simulated"', method=PHYSICS)
            )
        ):
            wait_for(lambda outcome=outcome: outcome in caplog.text if outcome else ONLINE in client.heard)
    assert "test-only" not in caplog.text


@pytest.mark.slow
def test_no_event_is_lost_through_20_kills_and_5_broker_restarts(mosquitto, config, recording, tmp_path):
    broker, chance = mosquitto(), random.Random(0)
    client = broker.client()
    recording("outer", name="loop/1.wav"), recording(name="loop/2.wav")
    rules = f"[mqtt]\nport = {broker.port}\n[alarm]\nraise_after = 0\nclear_after = 0\nverdicts = 1\n"

    def arguments(repeat):
        return command(
            "monitor",
            config(
                rules
                + point(
                    f'kind = "replay", path = "loop", speed = 20, repeat = {repeat}',
                    method='bearing = "6205"\nrpm = 1770',
                )
            ),
        )

    printed = []
    for kill in range(20):
        with subprocess.Popen(arguments(10_000), stdout=subprocess.PIPE, text=True) as process:
            lines = [process.stdout.readline()]
            if kill % 4 == 1:
                broker.stop()
            time.sleep(chance.uniform(0, 0.5))
            process.kill()
            printed += [json.loads(line) for line in [*lines, *process.stdout] if line.endswith("\n")]
        if kill % 4 == 2:
            broker.start()
    wait_for(lambda: ("bearing-edge/status", "offline") in client.heard)  # the last will
    printed += map(json.loads, subprocess.check_output(arguments(1), text=True).splitlines())

    database = sqlite3.connect(tmp_path / "plant-state/monitor.sqlite")
    stored = {
        identifier: json.loads(event)
        for identifier, event in database.execute("SELECT id, event FROM events ORDER BY number")
    }
    assert len(stored) > 20
    assert [event["change"] for event in stored.values()] == ["raised", "cleared"] * (len(stored) // 2)
    wait_for(lambda: {event["id"] for event in client.events()} == stored.keys())
    for delivered in (client.events(), [line for line in printed if line["type"] == "event"]):
        assert {event["id"] for event in delivered} == stored.keys()
        assert all(event == stored[event["id"]] for event in delivered)
