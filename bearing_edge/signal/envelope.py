"""Envelope spectra of a signal in many bands, as evidence against the hypothesis that it is only noise."""

from dataclasses import dataclass

import numpy as np
import scipy.fft
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import gammaincc, gammaincinv

from bearing_edge.arrays import Array, Float32, Float64
from bearing_edge.signal.spectra import hann

_FINEST_LEVEL = 4  # bands are 1, 1/2, ... 1/16 of the spectrum wide, and overlap by half
_TONE = 2.5  # a line this far above its neighbours' median is a tone; noise gets there in 1% of bins
_PADDING = 2  # points in the envelope spectrum for each bin of its resolution
_FLOOR_BINS = 48  # over which the envelope spectrum's floor is taken


@dataclass(frozen=True)
class EnvelopeSpectra:
    """`evidence` is -ln of the chance that noise would reach that height: exponentially distributed, for noise."""

    bands: list[tuple[float, float]]  # Hz
    step: float  # Hz from one point to the next
    resolution: float  # Hz
    height: Float64  # [bands, points]: power over the local floor
    evidence: Float64  # [bands, points]
    variance: (
        Float64  # [bands, points]: each point's part, above the floor, of the envelope's variance over its mean squared
    )


def running_median(values: Array, width: int) -> Array:
    """Along the last axis: the medians of half-overlapping stretches, joined by straight lines."""
    count = values.shape[-1]
    width = min(width, count)
    hop = max(width // 2, 1)
    medians = np.partition(sliding_window_view(values, width, axis=-1)[..., ::hop, :], width // 2, axis=-1)[
        ..., width // 2
    ]
    place = np.clip((np.arange(count) - (width - 1) / 2) / hop, 0, medians.shape[-1] - 1)
    below = place.astype(int)
    above = np.minimum(below + 1, medians.shape[-1] - 1)
    return np.asarray(medians[..., below] + (medians[..., above] - medians[..., below]) * (place - below))


def whitened_spectrum(samples: Float32, length: int) -> Array:
    """Every part of the spectrum at one level, so that a weak resonance counts, and gear and shaft tones cut down to
    it.
    """
    centred = samples - samples.mean()
    centred /= max(float(np.abs(centred).max()), 1e-30)
    # Tapered ends keep a strong tone's skirts narrow.
    edge = len(centred) // 20
    centred[:edge] *= hann(2 * edge)[:edge]
    centred[len(centred) - edge :] *= hann(2 * edge)[edge:]
    spectrum = scipy.fft.rfft(centred, length)
    magnitude = np.abs(spectrum) + np.float32(1e-20)
    floor = running_median(magnitude, max(len(spectrum) // 128, 32))
    # 80 dB down there is no machine to hear, only the rounding behind an anti-alias filter.
    floor = np.maximum(floor, 1e-4 * np.quantile(floor, 0.9))
    return np.asarray(spectrum / np.where(magnitude > _TONE * floor, magnitude, floor).astype(np.float32))


def envelope_spectra(
    samples: Float32, sample_rate: float, narrowest: float, highest: float, resolution: float
) -> EnvelopeSpectra:
    """Squared-envelope spectra up to `highest` Hz, of bands at least `narrowest` Hz wide."""
    padded = scipy.fft.next_fast_len(len(samples), real=True)
    spectrum, seconds = whitened_spectrum(samples, padded), padded / sample_rate
    kept = int(min(highest * 1.1, sample_rate / 2) * seconds) + 1
    bands, rows = [], []
    for level in range(_FINEST_LEVEL + 1):
        width = (len(spectrum) - 1) >> level
        if level and width / seconds < narrowest:
            break
        starts = 1 + np.arange(2 ** (level + 1) - 1) * (width // 2)
        analytic = scipy.fft.ifft(
            sliding_window_view(spectrum, width)[starts], scipy.fft.next_fast_len(max(width + kept, 2 * kept))
        )
        # A lone knock would otherwise outweigh all the regular ones.
        power = analytic.real**2 + analytic.imag**2
        lines = scipy.fft.rfft(np.minimum(power, 30 * power.mean(axis=1, keepdims=True)))[:, :kept]
        lines /= lines[:, :1].real + 1e-30
        lines[:, 0] = 0
        rows.append(lines)
        bands += [(start / seconds, (start + width) / seconds) for start in starts]
    envelopes = scipy.fft.irfft(np.concatenate(rows), 2 * scipy.fft.next_fast_len(kept), norm="forward")

    # Slip smears a fault's lines, so finer resolution would only spread them. Average shorter stretches instead.
    total = envelopes.shape[1]
    length = min(total, int(total / seconds / resolution))
    count = max(round(2 * total / length) - 1, 1)
    stretches = sliding_window_view(envelopes, length, axis=1)[:, np.linspace(0, total - length, count).astype(int)]
    taper = hann(length) if count > 1 else np.ones(length, np.float32)
    lines = scipy.fft.rfft(stretches * taper, _PADDING * length)
    step = total / seconds / (_PADDING * length)
    power = (lines.real**2 + lines.imag**2).mean(axis=1, dtype=np.float64)[
        :, : int((kept - 1) / seconds / step)
    ] + 1e-30
    height = power / running_median(power, _FLOOR_BINS * _PADDING)
    # Overlapping stretches aren't independent: together they count for about this many.
    shape = 1 + (total / length - 1) * 1.8 if count > 1 else 1.0
    scaled = height * gammaincinv(shape, 0.5)
    evidence = np.where(
        scaled < 500, -np.log(gammaincc(shape, np.minimum(scaled, 500))), scaled - shape * np.log(scaled / shape)
    )
    evidence[np.arange(power.shape[1]) * step > 0.8 * np.diff(bands)] = (
        1.0  # a band holds no modulation wider than itself
    )
    variance = 2 * power * (1 - shape / scaled) / (_PADDING * length * float(np.square(taper).sum()))
    return EnvelopeSpectra(bands, step, step * _PADDING, height, evidence, variance)
