"""Whole commands, as a user waits for them. All signals here are simulated."""

import os
import sys

import pytest
import soundfile

from bearing_edge.datasets.simulator import Machine, simulate, write_dataset
from bench.processes import measure
from tests.conftest import STORED

MODEL, BASELINE = STORED / "simulated-v1.bearing", STORED / "simulated-v1.baseline"
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="peak memory is read the Linux way")


def write_wav(path, seconds, rate=25_600):
    minute = simulate(Machine(rpm=1770), None, min(seconds, 60), rate)
    with soundfile.SoundFile(path, "w", rate, 1, "PCM_16") as file:
        for _ in range(max(seconds // 60, 1)):
            file.write(minute)
    return path


def test_help(record):
    record("commands", "`--help`", measure("--help", runs=7).seconds, "s", at_most=0.3)


@pytest.mark.parametrize(
    ("seconds", "name", "most_seconds", "most_megabytes"), [(10, "10 s", 1.5, 300), (3600, "an hour", 20, 500)]
)
def test_diagnose(record, tmp_path, seconds, name, most_seconds, most_megabytes):
    measure("diagnose", write_wav(tmp_path / "warm.wav", 1), "--model", MODEL)
    used = measure(
        "diagnose",
        write_wav(tmp_path / "a.wav", seconds),
        "--model",
        MODEL,
        "--unit",
        "g",
        runs=5 if seconds < 60 else 1,
    )
    record("commands", f"`diagnose --model`, {name} at 25.6 kHz", used.seconds, "s", at_most=most_seconds)
    record("commands", f"`diagnose --model`, {name}: peak memory", used.megabytes, "MB", at_most=most_megabytes)


GROWING = {
    "inspect": ("inspect",),
    "diagnose --model": ("diagnose", "--model", MODEL),
    "diagnose --model (KAN-HyperMP)": ("diagnose", "--model", STORED / "simulated-hypermp-v1.bearing"),
    "diagnose --baseline": ("diagnose", "--baseline", BASELINE, "--rpm", 1770),
    "diagnose --bearing --report": ("diagnose", "--bearing", "6205", "--rpm", 1770, "--report", "{}/r.html"),
    "baseline": ("baseline", "--out", "{}/b.baseline"),
}


def record_growth(record, name, small, large):
    record(
        "growth",
        name,
        large.seconds / small.seconds,
        "x",
        at_most=10,
        detail=f"{small.seconds:.2f} s, then {large.seconds:.2f} s",
    )


@pytest.mark.parametrize("name", GROWING)
def test_ten_times_the_signal(record, tmp_path, name):
    arguments = [str(argument).format(tmp_path) for argument in GROWING[name]]
    _, small, large = (measure(*arguments, write_wav(tmp_path / "a.wav", seconds)) for seconds in (6, 60, 600))
    record_growth(record, f"`{name}`, 1 and 10 minutes of signal", small, large)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["evaluate", "train"])
def test_ten_times_the_data(record, tmp_path, name):
    def arguments(manifest):
        return (
            (MODEL, manifest)
            if name == "evaluate"
            else (manifest, "--out", tmp_path / "m.bearing", "--recipe", "paper", "--epochs", 1)
        )

    used = [measure(name, *arguments(write_dataset(tmp_path / str(count), count, seed=9))) for count in (2, 20)]
    record_growth(record, f"`{name}`, 8 and 80 recordings", *used)


@pytest.mark.parametrize(
    "name", ["export --precision fp32", "export --precision int8", "build --target sm89", "strip", "bench", "doctor"]
)
def test_fixed_work(record, tmp_path, name):
    verb = name.split()[0]
    if verb == "build":
        pytest.importorskip("tensorrt_rtx")
    arguments = [MODEL] * (verb != "doctor") + ["--out", tmp_path / "out"] * (verb not in ("bench", "doctor"))
    record("commands", f"`{name}`", measure(*name.split(), *arguments).seconds, "s")


@pytest.mark.slow
def test_demo(record, tmp_path):
    used = measure("demo", "--out", tmp_path, environment=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cold")})
    record("commands", "`demo`, with nothing compiled yet", used.seconds, "s", at_most=120)
