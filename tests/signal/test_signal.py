import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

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
