import numpy as np
import pytest

from bearing_edge.signal.envelope import envelope_spectra

RATE = 12_000


def noise(seconds):
    return np.random.default_rng(0).standard_normal(round(seconds * RATE), np.float32)


@pytest.mark.parametrize("seconds", [1, 3, 10])
def test_noise_has_a_height_and_a_roughness_of_one(seconds):
    spectra = envelope_spectra(noise(seconds), RATE, 30, 800)
    assert (spectra.height.mean(), spectra.direct.mean()) == pytest.approx((1, 1), abs=0.15)
    assert spectra.roughness == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize("seconds", [1, 3, 10])
def test_a_modulation_shows_at_its_frequency_and_depth_beside_a_loud_tone(seconds):
    time = np.arange(seconds * RATE) / RATE
    samples = noise(seconds) * np.sqrt(1 + 0.6 * np.cos(2 * np.pi * 107.3 * time)) + 5 * np.sin(2 * np.pi * 900 * time)
    spectra = envelope_spectra(samples.astype(np.float32), RATE, 30, 800)
    hertz = np.arange(spectra.height.shape[1]) * spectra.step
    assert hertz[spectra.height[0].argmax()] == pytest.approx(107.3, abs=spectra.step)
    # Whitening and the overlap of a band with its shifted self cost a little depth.
    assert spectra.variance[0, abs(hertz - 107.3) < 2].sum() ** 0.5 == pytest.approx(0.6 / 2**0.5, 0.2)
