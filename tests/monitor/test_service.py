import json
import os
import shutil
import signal
import socket
import sqlite3
import subprocess
import sys
import threading
import types
import urllib.request
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st
from prometheus_client.parser import text_string_to_metric_families

import bearing_edge
from bearing_edge import InputError
from bearing_edge.bundle import write_bundle
from bearing_edge.datasets.simulator import Machine, simulate
from bearing_edge.monitor.store import Store
from tests.conftest import ROOT, STORED, command
from tests.monitor.conftest import free_port, wait_for

MODEL, BASELINE = STORED / "simulated-v1.bearing", STORED / "simulated-v1.baseline"


def point(source, name="pump", method=f'model = "{MODEL}"', more=""):
    return f"[[points]]\nname = {json.dumps(name)}\n{method}\n{more}\nsource = {{ {source} }}\n"


def run_to_the_end(made):
    service, collector = made
    with service:
        service.run()
    return collector


@contextmanager
def running(made):
    service, collector = made
    with service:
        (thread := threading.Thread(target=service.run)).start()
        try:
            yield service, collector
        finally:
            service.stop()
            thread.join()


def essence(verdicts):
    return [{key: value for key, value in verdict.items() if key not in ("time", "delay_ms")} for verdict in verdicts]


def test_each_second_gets_the_verdict_of_diagnose(monitor, recording):
    path = recording("inner", 3.5)
    verdicts = run_to_the_end(
        monitor(point(f'kind = "replay", path = "{path}"', more='bearing = "6205"\nrpm = 1770\nunit = "g"'))
    ).verdicts
    predictor, seconds = bearing_edge.load(MODEL), soundfile.read(path)[0][:36_000].reshape(3, -1)
    for verdict, second in zip(verdicts, seconds, strict=True):
        expected = predictor.predict(second, 12_000, unit="g", rpm=1770, bearing="6205").to_dict()
        assert {key: verdict[key] for key in expected} == expected


@settings(max_examples=6)
@given(st.floats(0.0007, 2.5))
def test_replay_gives_the_same_verdicts_whatever_the_chunks(monitor, recording, chunk_seconds):
    path = recording("outer", 3.2, rate=12_800)
    one, other = (
        run_to_the_end(monitor(point(f'kind = "replay", path = "{path}", chunk_seconds = {s}'))).verdicts
        for s in (chunk_seconds, 60)
    )
    assert essence(one) == essence(other)
    assert len(one) == 3


def test_points_share_one_call_and_a_bad_one_disturbs_no_other(monitor, recording, tmp_path, monkeypatch):
    from bearing_edge.monitor.inbox import Chunk

    service, collector = monitor("".join(point('kind = "simulated"', name) for name in "abc"))
    with service:
        backend, calls = service.points["a"].model.model.backend, []
        monkeypatch.setattr(backend, "run", lambda windows, run=backend.run: calls.append(len(windows)) or run(windows))
        samples = simulate(Machine(), None, 1, 12_000)
        service.process(
            [Chunk("a", samples, 12_000, 1), Chunk("b", samples, 3000, 1), Chunk("c", samples * np.nan, 12_000, 1)]
        )
    assert calls == [12]
    assert [(verdict["point"], verdict["state"]) for verdict in collector.verdicts] == [
        ("a", "healthy"),
        ("c", "sensor_fault"),
    ]
    assert "too slowly" in service.inbox.last_error["b"]


@pytest.mark.parametrize(
    ("method", "rate", "message"),
    [
        (f'model = "{MODEL}"', 8000, "too slowly for the model"),
        (f'baseline = "{BASELINE}"', 8000, "too slowly for the baseline"),
        (f'baseline = "{BASELINE}"\nverdict_seconds = 0.2', 12_000, "needs 0.5 s"),
        ('bearing = "6205"\nrpm = 300', 12_000, "5.0 turns of the shaft"),
        ('bearing = "6205"\nrpm = 3000', 1000, "too slowly for defects"),
    ],
)
def test_a_point_that_could_never_get_a_verdict_stops_the_start(cli, config, method, rate, message):
    path = config(point(f'kind = "stdin", sample_rate = {rate}', method=method))
    assert message in cli("monitor", path, "--check", status=2).err


def test_an_alarm_leaves_its_evidence_under_a_cap_and_survives_a_restart(monitor, recording, tmp_path):
    faulty, sound = (f'kind = "replay", path = "{recording(fault, 7)}"' for fault in ("outer", None))
    rules = "[alarm]\nclear_after = 4\n[output]\ncapture_seconds = 2\ncapture_megabytes = 0.3\n"
    events = run_to_the_end(monitor(rules + "".join(point(faulty, f"<b>../{name}") for name in "abcd"))).events
    assert [(event["change"], event["label"], event["number"]) for event in events] == [("raised", "outer", 5)] * 4
    captures = sorted((tmp_path / "plant-state/captures").iterdir())
    assert len(captures) == 4
    assert sum(path.stat().st_size for path in captures) <= 300_000
    np.testing.assert_array_equal(
        soundfile.read(events[-1]["capture"])[0], soundfile.read(tmp_path / "outer.wav")[0][36_000:60_000]
    )
    assert "<b>" not in captures[0].read_text()

    assert run_to_the_end(monitor(rules + point(faulty, events[0]["point"]))).events == []
    (cleared,) = run_to_the_end(monitor(rules + point(sound, events[0]["point"]))).events
    assert (cleared["change"], cleared["alarm_id"]) == ("cleared", events[0]["alarm_id"])


def test_a_watched_folder(monitor, recording, tmp_path):
    (tmp_path / "drop").mkdir()
    text = point('kind = "folder", path = "drop", poll_seconds = 0.05', more="silent_after = 1\nverdict_seconds = 0.1")
    with running(monitor(text)) as (service, collector):
        (tmp_path / "drop/bad.wav").write_text("RIFF")
        wait_for(lambda: collector.events)
        recording("inner", name="drop/1.wav")
        wait_for(lambda: len(collector.events) > 1)
    assert [(event["change"], event["state"]) for event in collector.events[:2]] == [
        ("raised", "no_data"),
        ("cleared", "no_data"),
    ]
    assert "bad.wav" in collector.events[0]["verdict"]["reasons"][1]
    assert service.inbox.errors["pump"] == 1
    with running(monitor(text)) as (_, collector):
        recording("ball", name="drop/2.wav")
        wait_for(lambda: any(verdict["label"] for verdict in collector.verdicts))
    assert [verdict["label"] for verdict in collector.verdicts if verdict["label"]] == ["ball"]


def test_a_new_bundle_is_used_only_if_it_passes_its_own_check(monitor, trained, tmp_path):
    shutil.copy(MODEL, path := tmp_path / "live.bearing")
    with running(
        monitor(point('kind = "simulated", fault = "outer", speed = 10', method='model = "live.bearing"'))
    ) as (service, collector):
        model = service.points["pump"].model
        path.write_bytes(b"cut short")
        wait_for(lambda: model.refusals == 1)
        renamed = replace(trained, labels=("a", "healthy", "b", "c"))
        write_bundle(replace(renamed, check=replace(trained.check, logits=-trained.check.logits)), path)
        wait_for(lambda: model.refusals == 2)
        assert {verdict["label"] for verdict in collector.verdicts} == {"outer"}
        write_bundle(renamed, path)
        wait_for(lambda: collector.verdicts[-1]["label"] == "c")


def test_metrics_are_served_on_loopback(monitor):
    port, name = free_port(), 'pump "7"\n{x}'
    with running(
        monitor(f"[prometheus]\nport = {port}\n" + point('kind = "simulated", fault = "inner", speed = 20', name))
    ) as (service, collector):
        wait_for(lambda: collector.events)
        text = (
            urllib.request.build_opener(urllib.request.ProxyHandler({}))
            .open(f"http://127.0.0.1:{port}/metrics")
            .read()
            .decode()
        )
        assert service._sinks[-1]._server.server_address[0] == "127.0.0.1"
    values = {
        (sample.name, *sorted(sample.labels.values())): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }
    assert values["bearing_edge_alarm", "bearing", name] == values["bearing_edge_state", "fault", name] == 1
    assert values["bearing_edge_verdicts_total", "fault", name] >= 5


def test_a_sound_card_that_overflows_and_goes_away(monitor, monkeypatch):
    frames, opened = np.column_stack([simulate(Machine(), fault, 1.5, 12_000, 0.15) for fault in (None, "inner")]), []

    @contextmanager
    def input_stream(*, device, dtype, callback, samplerate, blocksize, channels):
        opened.append((device, samplerate, channels))
        for overflow in (False, True):
            callback(frames, len(frames), None, types.SimpleNamespace(input_overflow=overflow))
        yield types.SimpleNamespace(active=False)

    monkeypatch.setitem(
        sys.modules, "sounddevice", types.SimpleNamespace(InputStream=input_stream, PortAudioError=OSError)
    )
    monkeypatch.setattr("bearing_edge.monitor.sources._RETRY_SECONDS", 0.3)
    source = 'kind = "audio", device = "USB", sample_rate = 12000, channels = 2, channel = '
    with running(monitor(point(source + "0", "left") + point(source + "1", "right"))) as (service, collector):
        wait_for(lambda: len(collector.verdicts) >= 8)
    assert {(verdict["point"], verdict["label"]) for verdict in collector.verdicts} == {
        ("left", "healthy"),
        ("right", "inner"),
    }
    assert opened[:2] == [("USB", 12_000, 2)] * 2
    assert service.points["left"].segmenter.gaps >= 3


def test_a_full_disk_loses_no_event(monitor, recording, tmp_path, monkeypatch):
    service, collector = monitor(point(f'kind = "replay", path = "{recording("outer", 6)}"', "p" * 200))
    with service:
        service.store.save()
        service.store._database.execute("CREATE TABLE filler AS SELECT 1")
        service.store._database.execute(
            "CREATE TRIGGER fill AFTER INSERT ON events BEGIN INSERT INTO filler VALUES (zeroblob(99999)); END"
        )
        service.store._database.execute("PRAGMA max_page_count = 1")  # SQLite now answers as on a full disk
        with monkeypatch.context() as patch:
            patch.setattr("os.fsync", lambda _: (_ for _ in ()).throw(OSError(28, "No space left on device")))
            service.run()
        (event,) = collector.events
        assert service.store.failures > 0
        assert event["capture"] is None
        service.store._database.execute("PRAGMA max_page_count = 99999")
    assert sqlite3.connect(tmp_path / "plant-state/monitor.sqlite").execute("SELECT id FROM events").fetchall() == [
        (event["id"],)
    ]


def test_the_state_of_every_released_format_opens_whole(tmp_path):
    shutil.copy(STORED / "monitor-v1.sqlite", tmp_path / "monitor.sqlite")
    store = Store(tmp_path, ["mqtt"])
    (event,) = store.outbox["mqtt"].values()
    latch = store.alarms["simulated fan"].bearing
    assert (latch.alarm_id, latch.state, latch.label, latch.toward_change.verdicts) == (
        event["alarm_id"],
        "fault",
        "outer",
        2,
    )
    assert len(store.files["simulated fan"]) == 1
    with pytest.raises(InputError, match="another monitor"):
        Store(tmp_path, [])
    store._database.execute("PRAGMA user_version = 2")
    store.close()
    with pytest.raises(InputError, match="Upgrade"):
        Store(tmp_path, [])


def test_standard_input_the_watchdog_and_sigterm(config, tmp_path):
    source = 'kind = "stdin", sample_rate = 12000, format = "int16", channels = 2, channel = '
    frames = np.column_stack([simulate(Machine(), fault, 1.1, 12_000, 0.15) for fault in ("ball", "outer")])
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind("\0" + (name := f"bearing-edge-test-{os.getpid()}"))
        systemd.settimeout(60)
        arguments = command("monitor", config(point(source + "0", "a") + point(source + "1", "b")))
        with subprocess.Popen(
            arguments,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            env=os.environ | {"NOTIFY_SOCKET": f"@{name}"},
        ) as process:
            content = np.int16(frames * 10_000).tobytes()
            assert [systemd.recv(99), systemd.recv(99)] == [b"READY=1", b"WATCHDOG=1"]
            for start in range(0, len(content), 1001):  # never a whole number of frames
                process.stdin.write(content[start : start + 1001])
            assert [json.loads(process.stdout.readline())["label"] for _ in range(2)] == ["ball", "outer"]
            process.send_signal(signal.SIGTERM)
            assert process.wait(10) == 0
        wait_for(lambda: systemd.recv(99) == b"STOPPING=1")


def test_the_example_runs_with_no_set_up(cli, config):
    path = config((ROOT / "export/simulated.toml").read_text().replace("seconds = 30", "seconds = 21, speed = 0"))
    events = [line for line in cli("monitor", path).lines if line["type"] == "event"]
    assert sorted((event["point"], event["label"]) for event in events) == [
        ("simulated fan", "outer"),
        ("simulated mill", "inner"),
    ]


def test_the_live_table(config, capsys):
    from bearing_edge.monitor.config import read_config
    from bearing_edge.monitor.service import Monitor
    from bearing_edge.reports.alarm import alarm_html
    from bearing_edge.reports.live import LiveTable

    settings = read_config(config(point('kind = "simulated", fault = "inner", seconds = 6, speed = 0', "[b]p")))
    run_to_the_end((Monitor(settings, [LiveTable()], alarm_html), None))
    shown = capsys.readouterr().out
    assert "[b]p: alarm raised, fault inner" in shown
    assert "INNER" in shown
