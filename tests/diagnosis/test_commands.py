"""`diagnose` and `baseline` as users type them."""

import os
from datetime import datetime, timedelta

import numpy as np
import pytest
import soundfile

from tests.diagnosis.conftest import signal, write_wav


def test_a_bad_file_gets_its_line_and_the_others_are_done(cli, recording, trained_path, tmp_path):
    soundfile.write(spoilt := tmp_path / "nan.wav", np.r_[signal(), np.nan], 12_000, "FLOAT")
    files = [recording("inner"), tmp_path / "absent.wav", spoilt, recording()]
    lines = cli("diagnose", *files, "--model", trained_path, "--json", status=2).lines
    assert [line["file"] for line in lines] == list(map(str, files))
    assert [(line["state"], line["label"], "error" in line) for line in lines] == [
        ("fault", "inner", False),
        (None, None, True),
        ("sensor_fault", None, False),
        ("healthy", "healthy", False),
    ]


def test_physics_alone_never_says_healthy(cli, recording):
    (line,) = cli("diagnose", recording(), "--rpm", 1770, "--bearing", "6205", "--json").lines
    assert line["state"] == "no_fault_found"
    assert "--rpm" in cli("diagnose", recording(), "--bearing", "6205", status=2).out
    assert "--model" in cli("diagnose", recording(), status=2).out
    assert "turns of the shaft" in cli("diagnose", recording(), "--rpm", 100, "--bearing", "6205", status=2).out


def test_a_recording_too_short_for_the_physics_still_gets_the_verdict_of_the_model(cli, recording, trained_path):
    options = ("--model", trained_path, "--rpm", 1770, "--bearing", "6205", "--json")
    (line,) = cli("diagnose", recording("outer", 0.2), *options).lines
    assert (line["state"], line["label"], line["physics"]) == ("fault", "outer", None)
    assert any("turns of the shaft" in reason for reason in line["reasons"])


def test_names_stay_text(cli, recording, trained_path):
    path = recording("outer", name="<script>[red]\x1b[2J.wav")
    assert "<script>[red]\\x1b[2J.wav: fault (outer)" in cli("diagnose", path, "--model", trained_path).out


@pytest.mark.parametrize("option", [("--rpm", 1770), ("--model", "a"), ("--baseline", "a"), ("--unit", "g")])
def test_a_repeated_option_is_refused(cli, recording, option):
    assert "only once" in cli("diagnose", recording(), *option, *option, status=2).err


def test_an_output_replaces_only_its_own_kind(cli, recording, trained_path, tmp_path):
    first, second = recording(seconds=6, name="d/1.wav"), recording(seconds=6, name="d/2.wav")
    (model := tmp_path / "x.bearing").write_bytes(trained_path.read_bytes())
    (listed := tmp_path / "d/manifest.csv").write_text("path,rpm\n1.wav,1770\n")
    (page := tmp_path / "notes.html").write_text("<!doctype html><p>Mine")
    before = {path: path.read_bytes() for path in (first, model, listed, page)}
    for command in (
        ("diagnose", "--rpm", 1770, "--report", first, second),
        ("diagnose", "--rpm", 1770, "--report", page, second),
        ("baseline", "--out", first, second),
        ("baseline", "--out", model, second, "--replace"),
        ("scan", tmp_path / "d", "--rpm", 1770, "--out", listed),
    ):
        assert "left as it is" in cli(*command, status=2).err
    assert before == {path: path.read_bytes() for path in before}
    for _ in range(2):
        cli("diagnose", second, "--rpm", 1770, "--report", tmp_path / "report.html")
        cli("baseline", second, "--out", tmp_path / "b")


class TestTrend:
    @pytest.fixture
    def trend(self, cli, baseline, tmp_path):
        """Of a growing fault in files with these names, given in the order of a shell's `*`."""

        def run(names, *options, touch=False):
            paths = [
                write_wav(tmp_path / "d" / name, signal("inner", 1, severity=0.03 * step))
                for step, name in enumerate(names)
            ]
            for step, path in enumerate(paths if touch else ()):
                os.utime(path, (1.7e9 + 3600 * step,) * 2)
            ran = cli("diagnose", *sorted(paths), "--baseline", baseline, "--json", *options)
            assert [line["file"] for line in ran.lines] == list(map(str, sorted(paths)))
            return {line["file"]: line for line in ran.lines}[str(paths[-1])]["health"]["trend"], ran.err

        return run

    @pytest.mark.parametrize("form", ["%d.%m.%Y", "%m-%d-%Y", "%Y%m%d_%H%M", "%d %b %Y", "pump_%d-%m-%Y_%H-%M-%S"])
    def test_dates_in_names(self, trend, form):
        dates = [datetime(2025, 10, 28, 9) + timedelta(days=27 * step) for step in range(5)]
        slope, said = trend([f"{date:{form}}.wav" for date in dates])
        assert slope > 1
        assert "the times in their names" in said

    def test_numbered_names(self, trend):
        slope, said = trend([f"run{number}.wav" for number in (8, 9, 10, 11, 12)])
        assert (slope > 1, "numbers in their names" in said) == (True, True)

    def test_the_file_system(self, trend):
        slope, said = trend(["e.wav", "d.wav", "c.wav", "b.wav", "a.wav"], touch=True)
        assert (slope > 1, "file system" in said) == (True, True)

    @pytest.mark.parametrize("year", ["2026", "26"])
    def test_an_ambiguous_date_is_a_message(self, trend, year):
        names = [f"{date}.{year}.wav" for date in ("09.01", "07.02", "05.03", "03.04")]
        slope, said = trend(names)
        assert (slope, "--dates" in said) == (None, True)
        assert trend(names, "--dates", "day-first")[0] > 1


def test_a_baseline_passes_over_standstills_where_the_speed_varies(cli, recording, tmp_path):
    recording(name="year/1.wav", seconds=6)
    soundfile.write(tmp_path / "year/2.wav", np.random.default_rng(0).normal(0, 1e-4, 72_000), 12_000, "FLOAT")
    (tmp_path / "year.csv").write_text("path,rpm\nyear/1.wav,1770\nyear/2.wav,\n")
    command = ("baseline", tmp_path / "year.csv", "--unit", "g", "--out", tmp_path / "a.baseline", "--rpm")
    assert "no running machine" in cli(*command, 1770, status=2).err
    assert "2.wav is left out" in cli(*command, "900:1800").err
