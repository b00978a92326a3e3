"""Cutting signals into windows, and adding noise to them."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from bearing_edge.arrays import Float32


def sliding(samples: Float32, window: int, hop: int) -> Float32:
    """A read-only view [count, window]."""
    if len(samples) < window:
        return np.empty((0, window), np.float32)
    return sliding_window_view(samples, window)[::hop]


def covering(samples: Float32, window: int) -> Float32:
    """The fewest evenly spaced windows that leave no sample out."""
    if len(samples) < window:  # resampling can round a recording of just one window down by a sample
        samples = np.pad(samples, (0, window - len(samples)), "edge")
    count = -(-len(samples) // window)
    starts = np.arange(count) * (len(samples) - window) // max(count - 1, 1)
    return sliding(samples, window, 1)[starts]


def with_noise(windows: Float32, snr_db: float, random: np.random.Generator) -> Float32:
    """White Gaussian noise, relative to each window's own power about its mean."""
    level = windows.std(axis=1, keepdims=True, dtype=np.float64) * 10 ** (-snr_db / 20)
    return np.asarray(windows + level.astype(np.float32) * random.standard_normal(windows.shape, np.float32))
