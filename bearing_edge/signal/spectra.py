"""Spectra of windows, as the classical yardstick, the novelty check and reports use them."""

from functools import lru_cache

import numpy as np
import scipy.fft

from bearing_edge.architecture import spectrum_bands
from bearing_edge.arrays import Float32
from bearing_edge.signal.windows import covering


@lru_cache(maxsize=16)
def hann(length: int) -> Float32:
    return np.hanning(length + 1)[:-1].astype(np.float32)


def unit_peak(windows: Float32) -> Float32:
    """Each row without its mean, and scaled to a peak of 1."""
    centred = windows - windows.mean(axis=-1, keepdims=True)
    return np.asarray(centred / np.maximum(np.abs(centred).max(axis=-1, keepdims=True), np.float32(1e-30)))


def band_shares(windows: Float32) -> Float32:
    """[..., window] -> [..., bands]: how each window's power divides among equal bands."""
    spectrum = scipy.fft.rfft(unit_peak(windows) * hann(windows.shape[-1]))
    bands = spectrum_bands(windows.shape[-1])
    edges = 1 + np.arange(bands) * (spectrum.shape[-1] - 1) // bands
    power = np.add.reduceat(spectrum.real**2 + spectrum.imag**2, edges, axis=-1) + np.float32(1e-9)
    return np.asarray(power / power.sum(axis=-1, keepdims=True))


def flatness_db(shares: Float32) -> float:
    """Of the mean of `band_shares`: near 0 dB for white noise, and far below for a pure tone."""
    # The top eighth is left out: it shows the anti-alias filter, not the machine.
    bands = shares.shape[-1]
    mean = shares.reshape(-1, bands).mean(axis=0, dtype=np.float64)[: bands * 7 // 8]
    return min(float(10 * (np.log10(mean).mean() - np.log10(mean.mean()))), -1e-9)


def spectrum_db(samples: Float32, window: int = 4096) -> Float32:
    """Mean power from 0 to half the sample rate, relative to its peak and down to -100 dB."""
    windows = covering(unit_peak(samples[None])[0], min(window, len(samples)))
    power = np.square(np.abs(scipy.fft.rfft(windows * hann(windows.shape[1])))).mean(axis=0) + np.float32(1e-30)
    return np.asarray(10 * np.log10(np.maximum(power / power.max(), 1e-10)))
