"""The monitor and `scan`, on simulated signal."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import soundfile

from bearing_edge.datasets.simulator import Machine, simulate
from bench.processes import measure
from tests.conftest import STORED, command

MODEL = STORED / "simulated-v1.bearing"
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def start_monitor(folder, points, source, seconds=20, **options):
    """Pinned to one core. Each point replays its own copy of the signal."""
    soundfile.write(folder / "a.wav", simulate(Machine(rpm=1770), None, seconds, 12_000), 12_000, "FLOAT")
    tables = (
        f'[[points]]\nname = "{n}"\nmodel = "{MODEL}"\nunit = "g"\nsource = {{ {source} }}\n' for n in range(points)
    )
    (folder / "plant.toml").write_text("[output]\nverdicts = true\n" + "".join(tables))
    core = {min(os.sched_getaffinity(0))}
    return subprocess.Popen(
        command("monitor", folder / "plant.toml"),
        stdout=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: os.sched_setaffinity(0, core),
        **options,
    )


def cpu_seconds(process):
    return sum(map(int, Path(f"/proc/{process.pid}/stat").read_text().split()[13:15])) / os.sysconf("SC_CLK_TCK")


def megabytes(process):
    return int(Path(f"/proc/{process.pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


@pytest.mark.parametrize("points", [16, 300])
def test_in_real_time(record, tmp_path, points):
    delays, marks = [], []
    with start_monitor(tmp_path, points, 'kind = "replay", path = "a.wav", speed = 1') as process:
        for line in process.stdout:
            delays.append(json.loads(line)["delay_ms"])
            if len(delays) in (5 * points, 15 * points):
                marks.append((cpu_seconds(process), time.monotonic()))
    if points == 16:
        record(
            "plant", "16 sensors: last sample to verdict, 99th percentile", np.percentile(delays, 99), "ms", at_most=50
        )
        return
    busy, elapsed = np.diff(marks, axis=0)[0]
    record("plant", "300 sensors at 12 kHz on one core: verdicts lost", 20 * points - len(delays), at_most=0)
    record(
        "plant",
        "300 sensors: use of that core",
        100 * busy / elapsed,
        "%",
        at_most=100,
        detail=f"longest delay {max(delays):.0f} ms",
    )


def test_idle(record, tmp_path):
    with start_monitor(tmp_path, 16, 'kind = "stdin", sample_rate = 12000', stdin=subprocess.PIPE) as process:
        process.stdin.buffer.write(simulate(Machine(), None, 1, 12_000).tobytes())
        process.stdin.flush()
        process.stdout.readline()
        time.sleep(0.5)
        before = cpu_seconds(process)
        time.sleep(8)
        record("plant", "16 silent sensors: use of a core", 100 * (cpu_seconds(process) - before) / 8, "%", at_most=2)
        process.terminate()


@pytest.mark.slow
def test_memory_over_a_day(record, tmp_path):
    sizes = []
    with start_monitor(
        tmp_path, 1, 'kind = "replay", path = "a.wav", repeat = 1441, chunk_seconds = 1', seconds=60
    ) as process:
        sizes += [megabytes(process) for number, _ in enumerate(process.stdout, 1) if number % 3600 == 0]
    assert len(sizes) == 24
    detail = f"{sizes[0]:.0f} MB after the first hour"
    record("plant", "Growth in memory over 24 hours of signal", max(sizes) - sizes[0], "MB", at_most=5, detail=detail)


@pytest.mark.slow
def test_scan(record, tmp_path):
    soundfile.write(tmp_path / "a.wav", simulate(Machine(rpm=1770), "inner", 10, 12_000), 12_000, "PCM_16")

    def scan(files, workers):
        (folder := tmp_path / str(files)).mkdir(exist_ok=True)
        for path in (folder / f"{number}.wav" for number in range(files)):
            path.exists() or path.hardlink_to(tmp_path / "a.wav")
        return measure("scan", folder, "--out", tmp_path / "r.parquet", "--model", MODEL, "--workers", workers)

    few, one, two = scan(300, 2), scan(3000, 1), scan(3000, 2)
    record("plant", "`scan` with a model: 10 s files on one core", 3000 / one.seconds, "a second")
    record("plant", "`scan` of 3,000 files: two cores against one", one.seconds / two.seconds, "x", 1.7)
    record("plant", "`scan` of ten times the files: time", two.seconds / few.seconds, "x", at_most=11)
    record(
        "plant",
        "`scan` of ten times the files: peak memory",
        two.megabytes / few.megabytes,
        "x",
        at_most=1.1,
        detail=f"{two.megabytes:.0f} MB a process",
    )
