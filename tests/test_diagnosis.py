import numpy as np
import pytest
import soundfile

import bearing_edge
from bearing_edge import InputError
from bearing_edge.datasets.simulator import FAULTS, Machine, simulate
from bearing_edge.diagnosis.baseline import make_baseline, read_baseline
from bearing_edge.diagnosis.physics import examine
from bearing_edge.diagnosis.verdict import Diagnoser
from bearing_edge.io import Recording
from bearing_edge.signal.bearings import parse_bearing
from tests.conftest import STORED

BEARING, RANDOM = parse_bearing("6205"), np.random.default_rng(0)


def signal(fault=None, seconds=2.0, rate=12_000, severity=0.15, seed=11, **machine):
    return simulate(Machine(**{"rpm": 1770} | machine), fault, seconds, rate, severity, seed)


@pytest.fixture(scope="module")
def predictor(trained_path):
    return bearing_edge.load(trained_path, "cpu")


@pytest.mark.parametrize("fault", [None, "inner", "outer", "ball"])
@pytest.mark.parametrize(("rate", "gain", "offset"), [(12_000, 1, 0), (12_800, 0.01, 1), (12_000, 1e4, 0)])
def test_a_model_names_the_class_at_any_rate_gain_and_offset(predictor, fault, rate, gain, offset):
    found = predictor.predict(signal(fault, rate=rate) * gain + offset, sample_rate=rate)
    assert (found.state, found.label) == (("fault", fault) if fault else ("healthy", "healthy"))
    assert found.confidence > 0.8


@pytest.mark.parametrize(
    ("samples", "state"),
    [
        (np.zeros(9000), "sensor_fault"),
        (np.full(9000, 9.81), "sensor_fault"),
        (np.r_[signal(), np.nan], "sensor_fault"),
        (np.clip(signal("outer"), -0.1, 0.1), "sensor_fault"),
        (RANDOM.normal(size=24_000), "abnormal"),
        (RANDOM.normal(size=2048), "abnormal"),
        (np.sin(np.arange(24_000) * 0.7), "abnormal"),
        (np.cumsum(RANDOM.normal(size=24_000)), "abnormal"),
    ],
)
def test_what_is_no_machine_gets_no_class(predictor, samples, state):
    found = predictor.predict(samples, 12_000)
    assert (found.state, found.label) == (state, None)


def test_a_long_recording_is_the_same_in_blocks(predictor, monkeypatch):
    samples = signal("inner", 3, 12_800)
    whole = predictor.predict(samples, 12_800).model
    monkeypatch.setattr("bearing_edge.io.recording._BLOCK", 7000)
    parts = predictor.predict(samples, 12_800).model
    assert (parts.label, parts.windows) == (whole.label, whole.windows)
    assert parts.confidence == pytest.approx(whole.confidence, abs=0.02)


@pytest.mark.parametrize(
    ("samples", "rate", "message"),
    [
        (signal(), 5000, "too slowly"),
        (signal()[:1000], 12_000, "needs 0.08533 s"),
        (np.ones((9, 2)), 12_000, "one channel"),
        (signal(), 0, "sample rate"),
    ],
)
def test_what_a_model_cannot_judge(predictor, samples, rate, message):
    with pytest.raises(InputError, match=message):
        predictor.predict(samples, rate)


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("speed_error", [0.98, 1.02])
def test_physics_names_the_place_through_gears_hum_and_a_wrong_speed(fault, speed_error):
    samples = signal(fault, 4, gear_teeth=23, gear=0.5, hum=0.2, slip=0.01)
    assert examine(samples, 12_000, 1770 * speed_error, BEARING).fault == fault


def test_physics_is_quiet_on_healthy_machines():
    random = np.random.default_rng(5)
    machines = [Machine.random(random, 12_000) for _ in range(40)]
    assert [
        examine(simulate(m, None, 1, 12_000, seed=n), 12_000, m.rpm, m.bearing).fault for n, m in enumerate(machines)
    ] == [None] * 40


@pytest.mark.parametrize("hertz", [29.5, 100, 120])
def test_knocks_in_step_with_the_shaft_or_the_mains_are_not_the_bearing(hertz):
    carrier = np.random.default_rng(2).normal(size=48_000)
    samples = signal(seconds=4) + 0.3 * carrier * (np.arange(48_000) * hertz / 12_000 % 1 < 0.1)
    # At this speed the outer race's frequency is within 1% of the mains' 100 Hz.
    assert examine(samples.astype(np.float32), 12_000, 1770 if hertz < 50 else 1680, BEARING).fault is None


def test_where_model_and_physics_differ_both_are_shown(predictor):
    agreed = predictor.predict(signal("outer"), 12_000, rpm=1770, bearing="6205")
    assert (agreed.label, agreed.physics.fault, agreed.disagreement) == ("outer", "outer", False)
    differed = predictor.predict(signal("outer"), 12_000, rpm=1770 * 3.5848 / 5.4152, bearing="6205")
    assert (differed.state, differed.label, differed.physics.fault, differed.disagreement) == (
        "fault",
        "outer",
        "inner",
        True,
    )


class TestBaseline:
    @pytest.fixture
    def judge(self):
        diagnoser = Diagnoser(baseline=read_baseline(STORED / "simulated-v1.baseline"))
        return lambda samples, rpm=1770, bearing=None, rate=12_000, unit="g": diagnoser.diagnose(
            Recording.of(samples, rate, unit), rpm, bearing
        )

    def test_states(self, judge):
        found = [
            judge(signal()),
            judge(signal("outer")),
            judge(signal("outer"), bearing=BEARING),
            judge(signal() / 3),
            judge(signal() / 50),
            judge(signal(), 0),
            judge(np.zeros(12_000)),
        ]
        assert [(one.state, one.label) for one in found] == [
            ("healthy", None),
            ("abnormal", None),
            ("fault", "outer"),
            ("abnormal", None),
            *[("stopped", None)] * 3,
        ]

    def test_speed_bands(self, judge):
        assert [judge(signal(rpm=1200), rpm).health.speed_band for rpm in (1230, 1770)] == [1200, 1770]
        assert judge(signal(rpm=1200), None).state == "healthy"
        elsewhere = judge(signal(rpm=1500), 1500)
        assert (elsewhere.state, elsewhere.health) == ("abnormal", None)
        assert "no recordings near 1500 rpm" in elsewhere.reasons[0]

    def test_another_unit_is_converted(self, judge):
        assert judge(signal() * 9.80665, unit="m/s2").health.index == pytest.approx(
            judge(signal()).health.index, abs=0.01
        )
        with pytest.raises(InputError, match="can't be converted"):
            judge(signal(), unit="V")

    def test_a_growing_fault_has_a_rising_trend(self, judge):
        found = [judge(signal("inner", severity=0.02 * step)).health for step in range(5)]
        assert [health.index for health in found] == sorted(health.index for health in found)
        assert found[1].trend is None
        assert found[-1].trend > 1

    @pytest.mark.parametrize(
        ("signals", "message"),
        [
            ([signal()], "needs 5 s"),
            ([np.zeros(90_000)], "flat"),
            ([signal(seconds=5), signal() / 100], "differ in level"),
        ],
    )
    def test_unfit_recordings_are_refused(self, signals, message):
        with pytest.raises(InputError, match=message):
            make_baseline((Recording.of(samples, 12_000), None) for samples in signals)

    def test_from_the_command_line(self, cli, recording, tmp_path):
        cli("baseline", recording(seconds=8), "--out", out := tmp_path / "pump.baseline", "--rpm", 1770)
        (made,) = cli("baseline", recording(seconds=6, rpm=900), "--out", out, "--rpm", 900, "--add", "--json").lines
        assert made["speed_bands"] == [{"rpm": 900, "seconds": 6}, {"rpm": 1770, "seconds": 8}]
        assert (
            cli("diagnose", recording(seed=8), "--baseline", out, "--rpm", 1770, "--json").lines[0]["state"]
            == "healthy"
        )


def test_a_bad_file_gets_its_line_and_the_others_are_done(cli, recording, trained_path, tmp_path):
    soundfile.write(spoilt := tmp_path / "nan.wav", np.r_[signal(), np.nan], 12_000, "FLOAT")
    files = [recording("inner"), tmp_path / "absent.wav", spoilt, recording()]
    lines = cli("diagnose", *files, "--model", trained_path, "--json", status=2).lines
    assert [(line["file"], line["state"], line["label"], "error" in line) for line in lines] == [
        (str(file), *rest)
        for file, *rest in zip(
            files,
            ["fault", None, "sensor_fault", "healthy"],
            ["inner", None, None, "healthy"],
            [False, True, False, False],
            strict=True,
        )
    ]


def test_physics_alone_never_says_healthy(cli, recording):
    assert (
        cli("diagnose", recording(), "--rpm", 1770, "--bearing", "6205", "--json").lines[0]["state"] == "no_fault_found"
    )
    assert "--rpm" in cli("diagnose", recording(), "--bearing", "6205", status=2).out
    assert "--model" in cli("diagnose", recording(), status=2).out
    assert "turns of the shaft" in cli("diagnose", recording(), "--rpm", 100, "--bearing", "6205", status=2).out


def test_a_recording_too_short_for_the_physics_still_gets_the_verdict_of_the_model(cli, recording, trained_path):
    options = ("--model", trained_path, "--rpm", 1770, "--bearing", "6205", "--json")
    (line,) = cli("diagnose", recording("outer", 0.2), *options).lines
    assert (line["state"], line["label"], line["physics"]) == ("fault", "outer", None)
    assert "5.9 turns of the shaft" in line["reasons"][-1]


def test_names_stay_text(cli, recording, trained_path, tmp_path):
    path = recording("outer", name="<script>[red]\x1b[2J.wav")
    said = cli(
        "diagnose",
        path,
        "--model",
        trained_path,
        "--rpm",
        1770,
        "--bearing",
        "6205",
        "--report",
        page := tmp_path / "r.html",
    ).out
    assert "<script>[red]\\x1b[2J.wav: fault (outer)" in said
    assert "<script" not in page.read_text()
    assert page.read_text().count("<svg") == 3
    assert "is an input" in cli("diagnose", path, "--model", trained_path, "--report", path, status=2).err
