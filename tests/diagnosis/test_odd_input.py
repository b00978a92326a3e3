"""Whatever the signal and the options, the answer is strict JSON or a message."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bearing_edge import InputError
from tests.diagnosis.conftest import RATE, judge, noise, signal

SOUND, FAULTY = signal(seconds=3), signal("inner", 3)
TIME = np.arange(3 * RATE) / RATE
PIECES = [SOUND, FAULTY, noise(3), np.zeros(3 * RATE), np.sin(200 * TIME), TIME, np.sign(np.sin(900 * TIME))]
PIECES += [np.where(TIME == 1, np.nan, SOUND), np.where(TIME == 0.5, 1e6, SOUND), np.rint(30 * SOUND)]
ROWS = st.lists(st.sampled_from(range(len(PIECES))), min_size=2, max_size=2)


@pytest.mark.filterwarnings("error")
@settings(max_examples=150)
@given(
    st.lists(ROWS, min_size=1, max_size=2),
    st.sampled_from([1, 2, 31, 32, 100, 600, 1025, 5000, 18_001, 72_000, 72_000, 72_000]),
    st.sampled_from([100, 1000, 9999.5, RATE, RATE, RATE, 51_200, 1e7]),
    st.sampled_from([1, 1, 1, 1e-25, 1e25, 3e31]),
    st.sampled_from([None, 0, 1, 59, 1770, 1770, 30_000, 500_000, (0, 1800), (600, 3600), (1, 500_000)]),
    st.sets(st.sampled_from(["bearing", "baseline", "model", "gear", "tacho", "unit"])),
)
def test_no_crash(baseline, predictor, rows, length, rate, gain, rpm, extras):
    samples = np.array([np.concatenate([PIECES[piece] for piece in row])[-length:] for row in rows]) * gain
    available = {"bearing": ["6205", "22220@0.3"], "baseline": baseline, "model": predictor, "gear": "23"}
    available |= {"tacho": samples[0], "unit": "mm/s"}
    try:
        found = judge(samples, rate, rpm=rpm, **{name: available[name] for name in extras})
    except InputError:
        return
    json.dumps(found.to_dict(), allow_nan=False)
    assert found.reasons
    assert bool(found.findings) == (found.state in ("fault", "abnormal", "sensor_fault"))
