import re

import numpy as np
import pytest
import soundfile

from bearing_edge.signal.spectra import spectrum_db
from tests.conftest import STORED


def figures(page):
    """caption -> the (x, y) points of each of its lines, with y growing downward."""
    found = re.findall(r"<figcaption>(.*?)</figcaption>(.*?)</svg>", page.read_text())
    return {
        caption: [np.array(re.split("[ ,]", line), int).reshape(-1, 2) for line in re.findall('points="(.*?)"', body)]
        for caption, body in found
    }


@pytest.mark.parametrize("gain", [1e-20, 1, 1e20])
def test_the_spectrum_shows_tones_at_their_place_and_level(gain):
    turns = 2 * np.pi * np.arange(20_000) / 4096
    levels = spectrum_db((gain * (9.81 + np.sin(300 * turns) + 0.1 * np.sin(900 * turns))).astype(np.float32))
    np.testing.assert_allclose(levels[[300, 900]], [0, -20], atol=0.01)
    assert levels[600] < -90


def test_a_diagnosis_shows_its_evidence_and_the_trend(cli, recording, tmp_path):
    files = [recording(name="1.wav"), recording(name="2.wav", seed=4), recording("outer", name="3.wav")]
    options = ("--baseline", STORED / "simulated-v1.baseline", "--rpm", 1770, "--bearing", "6205")
    cli("diagnose", *files, *options, "--report", page := tmp_path / "r.html")
    drawn = {caption.split()[0]: lines for caption, lines in figures(page).items()}
    assert list(drawn) == ["Trend", "Waveform", "Spectrum", "Envelope"]
    assert drawn["Trend"][0][:, 1].argmin() == 2
    assert "The signal shows a bearing fault." in page.read_text()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("samples", [np.zeros(12_000), np.full(12_000, np.nan), np.array([0.0, 1.0])])
def test_a_useless_signal_still_gets_its_page(cli, tmp_path, samples):
    soundfile.write(path := tmp_path / "a.wav", samples, 12_000, "FLOAT")
    cli("diagnose", path, "--rpm", 1770, "--bearing", "6205", "--report", page := tmp_path / "r.html")
    assert "Check the sensor" in page.read_text()
    assert figures(page)


def test_an_evaluation_shows_the_noise_sweep_and_the_training_curves(cli, trained, trained_path, manifest, tmp_path):
    cli("evaluate", trained_path, manifest, "--snr=-30,10", "--hop", 1024, "--report", page := tmp_path / "r.html")
    sweep, losses, _ = figures(page).values()
    assert [line[:, 1].argmax() for line in sweep] == [2, 2]
    assert [len(line) for line in losses] == [len(trained.training["history"])] * 2
