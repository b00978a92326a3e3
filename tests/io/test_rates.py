"""A wrong rate is the worst misreading: it moves every line of a spectrum, and nothing else shows it."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bearing_edge import InputError
from bearing_edge.io.axes import Axis
from bearing_edge.io.notes import stated_rate
from bearing_edge.io.time_axis import refuse_pauses, settle_rate

COUNT = np.arange(20_000)


@pytest.mark.parametrize(
    ("text", "rate"),
    [
        ("# fs = 25.6 kHz, 3 axes", 25_600),
        ("# ODR: 3200Hz, FS: 16 g", 3200),
        ("# sampled at 6400 Hz", 6400),
        ("# 6400 samples/s", 6400),
        ("Sample Rate,1.000000E+06", 1e6),
        ("Sample rate: 2 MS/s", 2e6),
        ("Sample rate: 25 600 Hz", 25_600),
        ("Sample rate: 25.600,00 Hz", 25_600),
        ("sample_rate_khz=12.8", 12_800),
        ("Sampling interval: 100us", 10_000),
        ("Sampling rate: 1 ms", 1000),
        ("dt [ms];0,125", 8000),
        ("Delta_X\t0.000195", 5120),
        ("Delta_X\t8.333333E-5", 12_000),
        ("Delta_X\t0.00015", pytest.approx(6666.667)),
        ("Delta_X\t1.000000", None),
        ("Sampling time: 10 s", None),
        ("Data rate: 115200 baud", None),
        ("Shaft rate: 120 Hz", None),
        ("Sample rate;6400;3200", None),
        ("Sample rate: 100,000", None),
        ("Sample rate: 6400\nSample rate: 3200", None),
        ("Sample rate: 6400\nData rate: 3200 Hz", 6400),
    ],
)
def test_a_rate_in_words(text, rate):
    assert stated_rate(text.splitlines()) == rate


@pytest.mark.parametrize(
    ("times", "tick", "stated", "rate"),
    [
        (COUNT / 6400, 1.0, 25_600, 6400),
        (COUNT / 6400, None, 6000, 6400),
        (COUNT / 6.4, None, 6400, 6400),
        (COUNT / 6.4, None, 25_600, None),
        (COUNT * 4, None, 25_600, None),
        (COUNT * 1.0, 1.0, 25_600, 25_600),
        (COUNT * 0.000039, 1.0, 25_600, 25_600),
        (np.floor(COUNT / 4000 + 0.3), 1.0, None, 4000),
        (np.floor(COUNT / 12_000), 1.0, None, None),
        (np.float32(COUNT / 25_600 + 2000), 1.0, None, 25_600),
    ],
)
def test_times_against_the_header(times, tick, stated, rate):
    found = settle_rate([Axis(times, tick)], stated, None)
    assert found.hertz == rate
    assert rate or "--sample-rate" in found.doubt


@given(
    burst=st.integers(8, 400),
    jitter=st.floats(0, 0.9),
    within=st.sampled_from([0, 1e-5]),
    digits=st.sampled_from([3, 6]),
    count=st.integers(2000, 8000),
    seed=st.integers(0, 99),
)
def test_a_pcs_timestamps_never_give_a_wrong_rate_and_never_hide_the_given_one(
    burst, jitter, within, digits, count, seed
):
    number = np.arange(count)
    delays = np.random.default_rng(seed).uniform(0, jitter, count)[number // burst]
    times = np.round((number // burst + delays) * burst / 6400 + number % burst * within, digits)
    axes = [Axis(times, 1.0)]
    assert settle_rate(axes, None, None).hertz in (None, pytest.approx(6400, rel=0.01))
    assert settle_rate(axes, None, 6400).hertz in (None, pytest.approx(6400, rel=0.01))


@pytest.mark.parametrize(("block", "lost"), [(32, 8), (512, 64), (512, 20_000)])
@pytest.mark.parametrize("digits", [5, 9])
def test_blocks_with_samples_lost_between_them(block, lost, digits):
    axes = [Axis(np.round((COUNT + COUNT // block * lost) / 6400, digits), 1.0)]
    assert settle_rate(axes, None, None).hertz is None
    with pytest.raises(InputError, match=f"gap in time after sample {block}"):
        settle_rate(axes, None, 6400)


@pytest.mark.parametrize("second", [1600, 5000, 12_800])
def test_a_rate_that_changes_within_the_times(second):
    times = np.cumsum(np.where(COUNT < 10_000, 1 / 6400, 1 / second))
    with pytest.raises(InputError, match=r"rate changes|gap in time"):
        settle_rate([Axis(times, 1.0)], None, 6400)


def test_time_that_restarts_needs_the_rate_from_elsewhere():
    axes = [Axis(COUNT % 512 / 6400, 1.0)]
    assert "--sample-rate (6400" in settle_rate(axes, None, None).doubt
    assert settle_rate(axes, 6400, None).hertz == 6400
    with pytest.raises(InputError, match="backwards after sample 512"):
        settle_rate([Axis(np.delete(axes[0].values, range(700, 710)), 1.0)], 6400, None)


@given(st.integers(0, 999), st.integers(2, 60), st.sampled_from([0, 0.002]))
def test_a_pause_between_segments_is_told_from_a_late_clock(seed, count, jitter):
    seconds = np.arange(count) * 0.16 + np.random.default_rng(seed).uniform(0, jitter, count)
    refuse_pauses(list(zip(np.arange(count) * 1024, seconds, strict=True)), 6400)
    seconds[count // 2 :] += 0.03
    with pytest.raises(InputError, match=f"after sample {count // 2 * 1024:,}"):
        refuse_pauses(list(zip(np.arange(count) * 1024, seconds, strict=True)), 6400)
