"""The one way from a recording's rate to a model's, for training, diagnosis and live streams alike."""

import math

import numpy as np

from bearing_edge.arrays import Float32
from bearing_edge.errors import InputError

# A slower recording lacks part of the band that the model listens to, and upsampling can't restore it.
SLOWEST_SHARE = 0.8
_SAME_RATE = 1e-5


def check_fast_enough(sample_rate: float, needed_rate: float, user: str = "the model") -> None:
    if sample_rate < SLOWEST_SHARE * needed_rate:
        raise InputError(
            f"it is sampled at {sample_rate:g} Hz, too slowly for {user}, which listens up to {needed_rate / 2:g} Hz. "
            f"Record at {SLOWEST_SHARE * needed_rate:g} Hz or more, or make {user} for a lower rate"
        )


class Resampler:
    """Keeps its filter's state from one chunk to the next, so the output doesn't depend on how the input is cut."""

    def __init__(self, source_rate: float, target_rate: float) -> None:
        self._stream = None
        self._origin: np.float32 | None = None
        if not math.isclose(source_rate, target_rate, rel_tol=_SAME_RATE):
            import soxr

            self._stream = soxr.ResampleStream(source_rate, target_rate, 1, dtype="float32", quality="HQ")

    def push(self, chunk: Float32, last: bool = False) -> Float32:
        if self._stream is None or (self._origin is None and not len(chunk)):
            return chunk
        if self._origin is None:
            # The filter sees zeros beyond both ends. Without this, an offset such as gravity would ring there.
            self._origin = chunk[0]
        resampled: Float32 = self._stream.resample_chunk(chunk - self._origin, last) + self._origin
        return resampled


def resample(samples: Float32, source_rate: float, target_rate: float) -> Float32:
    return Resampler(source_rate, target_rate).push(samples, last=True)
