import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import hilbert

from bearing_edge import InputError
from bearing_edge.datasets.simulator import Machine, simulate
from bearing_edge.signal.bearings import DESIGNATIONS, parse_bearing
from bearing_edge.signal.quality import measure_quality
from bearing_edge.signal.resampling import resample
from bearing_edge.signal.windows import covering, with_noise

NOISE = np.random.default_rng(0).normal(size=24_000).astype(np.float32)


def tone(hertz, rate, seconds=1.0):
    return np.sin(2 * np.pi * hertz * np.arange(round(rate * seconds)) / rate).astype(np.float32)


def test_resampling_keeps_the_band_rejects_aliases_and_ignores_an_offset():
    kept = resample(tone(1000, 25_600) + 100, 25_600, 12_000) - 100
    np.testing.assert_allclose(kept[50:-50], tone(1000, 12_000)[50:-50], atol=2e-3)
    assert np.abs(kept).max() < 1.2
    assert resample(tone(9000, 25_600), 25_600, 12_000)[200:-200].std() < 1e-4


@given(st.integers(1, 50), st.integers(0, 400))
def test_covering_windows_leave_nothing_out(window, more):
    windows = covering(np.arange(window + more, dtype=np.float32), window)
    assert len(np.unique(windows)) == window + more > (len(windows) - 1) * window


def test_noise_is_relative_to_each_windows_own_power():
    windows = np.stack([NOISE + 50, NOISE / 100])
    added = with_noise(windows, -6, np.random.default_rng(1)) - windows
    np.testing.assert_allclose(added.std(1) / windows.std(1), 10**0.3, rtol=0.02)


@pytest.mark.parametrize(
    "spec",
    [
        "6205",
        "SKF 6205-2RS JEM",
        "6205zz/c3",
        "balls=9; ball=7,94; pitch=39,04",
        "BPFO=3.5848,bpfi=5.4152,bsf=2.3567,ftf=0.39828",
    ],
)
def test_the_6205_has_its_published_orders(spec):
    bearing = parse_bearing(spec).orders
    assert (bearing.bpfo, bearing.bpfi, 2 * bearing.bsf, bearing.ftf) == pytest.approx(
        (3.5848, 5.4152, 4.7135, 0.39828), 2e-4
    )


def test_every_designation_is_a_bearing_whose_balls_fit():
    assert all(
        0.35 < balls * ball / (np.pi * pitch) < 0.7 and parse_bearing(name)
        for name, (balls, ball, pitch) in DESIGNATIONS.items()
    )


@pytest.mark.parametrize(
    "spec",
    [
        "6205@0",
        "6205@",
        "pump",
        "3.585",
        "balls 9 ball 7.94 pitch 39",
        "",
        "bpfo=3.5",
        "bpfo=107,bpfi=162,bsf=70,ftf=12",
        "balls=9,ball=40,pitch=8",
        "balls=9,ball=8,pitch=39,x=1",
    ],
)
def test_a_bad_bearing_is_refused(spec):
    with pytest.raises(InputError):
        parse_bearing(spec)


@pytest.mark.parametrize("spec", ["22220", "SKF 22220 EK/C3", "NU 210 ECP", "UC205-16", "62050", "LM11949/10"])
def test_an_unknown_designation_has_no_geometry(spec):
    assert parse_bearing(spec).variants == ()


@pytest.mark.parametrize(("spec", "ratio"), [("6205", 1), ("6205@0,25", 0.25), ("6205-2RS/C3 @ 17/68", 0.25)])
def test_a_geared_bearing_keeps_its_own_orders(spec, ratio):
    assert (parse_bearing(spec).ratio, parse_bearing(spec).variants) == (ratio, parse_bearing("6205").variants)


@pytest.mark.parametrize(("fault", "order"), [("outer", 3.5848), ("inner", 5.4152), ("ball", 4.7135)])
def test_simulated_faults_strike_where_the_geometry_says(fault, order):
    signal = simulate(Machine(rpm=1200, slip=0, jitter=0.002, wander=0), fault, 4, 24_000, severity=1)
    spectrum = np.abs(np.fft.rfft(np.abs(hilbert(signal))))
    assert (200 + spectrum[200:].argmax()) / 4 / 20 == pytest.approx(order, 0.01)


@pytest.mark.parametrize(
    ("signal", "problem"),
    [
        (NOISE, None),
        (NOISE * 1e-20 + 0, None),
        (np.round(NOISE * 1.5), None),  # a coarse converter
        (np.zeros(100), "flat"),
        (np.sign(NOISE), "nearly flat"),
        (np.clip(NOISE, -2.5, 2.5), "clipped"),
        (np.minimum(np.round(NOISE * 100), 200), "clipped"),
        (np.r_[NOISE, np.inf, NOISE], "not finite, the first at sample 24,001"),
        (np.r_[NOISE, np.zeros(60), NOISE], "drops out 1 time, first at sample 24,001"),
        (np.r_[NOISE[:500], np.zeros(9000)], "drops out"),
    ],
)
def test_signal_checks(signal, problem):
    found = measure_quality([signal.astype(np.float32)]).problems
    assert found == () if problem is None else problem in found[0]
