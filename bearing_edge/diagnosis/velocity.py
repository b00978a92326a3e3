"""Overall vibration velocity, and its zone under ISO 20816."""

from dataclasses import dataclass

import numpy as np
import scipy.fft

from bearing_edge.arrays import Float32
from bearing_edge.signal.spectra import hann
from bearing_edge.signal.units import ACCELERATION, VELOCITY
from bearing_edge.signal.zones import Zones

_HIGHEST = 1000.0  # Hz


@dataclass(frozen=True)
class Velocity:
    rms_mm_s: float
    zone: str
    band: tuple[float, float]
    boundaries: Zones


def measure_velocity(
    samples: Float32, sample_rate: float, unit: str | None, rpm: float | None, zones: Zones
) -> Velocity | None:
    """None if the unit is unknown, or the recording too short to resolve the band's lower edge."""
    lowest = 2.0 if rpm is not None and rpm < 600 else 10.0
    if (unit not in ACCELERATION and unit not in VELOCITY) or len(samples) / sample_rate * lowest < 2:
        return None
    taper, length = hann(len(samples)), scipy.fft.next_fast_len(len(samples), real=True)
    step = sample_rate / length
    first, last = int(np.ceil(lowest / step)), int(min(_HIGHEST / step, length // 2))
    lines = np.abs(scipy.fft.rfft((samples - samples.mean()) * taper, length)[first : last + 1]).astype(np.float64)
    lines *= (
        VELOCITY[unit] if unit in VELOCITY else ACCELERATION[unit] / (2 * np.pi * step * np.arange(first, last + 1))
    )
    rms = 1000 * float(np.sqrt(2 * np.square(lines).sum() / (length * 0.375 * len(samples))))  # 3/8: Hann's mean square
    return Velocity(
        float(f"{rms:.4g}"), "ABCD"[int(np.searchsorted(zones, rms))], (lowest, min(_HIGHEST, sample_rate / 2)), zones
    )
