"""A model's opinion of a whole recording, pooled from its windows."""

from dataclasses import dataclass

import numpy as np

from bearing_edge.arrays import Float32
from bearing_edge.bundle import Bundle
from bearing_edge.diagnosis.novelty import strangeness, whiteness
from bearing_edge.errors import InputError
from bearing_edge.io import Recording
from bearing_edge.runtime.backend import Backend
from bearing_edge.signal.resampling import Resampler, check_fast_enough
from bearing_edge.signal.spectra import band_shares, flatness_db
from bearing_edge.signal.units import conversion
from bearing_edge.signal.windows import covering

_WINDOWS_FOR_SPECTRA = 64  # of each block


@dataclass(frozen=True)
class Opinion:
    label: str | None  # None if the model gave no finite output
    healthy: bool
    confidence: float  # the label's mean probability
    agreement: float  # the share of windows whose own label it is
    windows: int
    novelty: float  # above 1, the recording is unlike the training data, and the label means nothing
    probabilities: dict[str, float]
    backend: str

    @property
    def trusted(self) -> bool:
        return self.label is not None and self.novelty <= 1


class Tally:
    """Adds up a recording's windows, block by block."""

    def __init__(self, bundle: Bundle, backend: Backend) -> None:
        self._bundle, self._backend = bundle, f"{backend.name} {backend.precision}"
        self._probabilities, self._votes = np.zeros((2, len(bundle.labels)))
        self._strangeness: tuple[list[Float32], list[Float32]] = [], []
        self._shares: list[Float32] = []
        self._count, self._finite = 0, True

    def add(self, windows: Float32, logits: Float32, features: Float32) -> None:
        self._count += len(windows)
        if not np.isfinite(logits).all():
            self._finite = False
            return
        odds, winners = np.exp(logits - logits.max(axis=1, keepdims=True)), logits.argmax(axis=1)
        self._probabilities += (odds / odds.sum(axis=1, keepdims=True)).sum(axis=0)
        self._votes += np.bincount(winners, minlength=len(self._votes))
        step = -(-len(windows) // _WINDOWS_FOR_SPECTRA)
        self._shares.append(band_shares(windows[::step]))
        self._strangeness[0].append(strangeness(self._bundle.feature_clusters, features, winners))
        self._strangeness[1].append(
            strangeness(self._bundle.spectrum_clusters, np.log(self._shares[-1]), winners[::step])
        )

    def opinion(self) -> Opinion:
        if not self._finite:
            return Opinion(None, False, 0.0, 0.0, self._count, np.inf, {}, self._backend)
        bundle, probabilities = self._bundle, self._probabilities / self._count
        healthy = np.array([label in bundle.healthy_labels for label in bundle.labels])
        # Several likely faults outweigh a healthy class that is likelier than each of them alone.
        top = int(np.argmax(probabilities * (healthy == (probabilities[healthy].sum() > 0.5))))
        shares, medians = (
            np.concatenate(self._shares),
            (np.median(np.concatenate(parts)) for parts in self._strangeness),
        )
        novelty = max(*map(float, medians), whiteness(bundle, flatness_db(shares), len(shares)))
        return Opinion(
            bundle.labels[top],
            bool(healthy[top]),
            round(float(probabilities[top]), 4),
            round(float(self._votes[top] / self._count), 4),
            self._count,
            round(novelty, 3),
            dict(zip(bundle.labels, probabilities.round(4).tolist(), strict=True)),
            self._backend,
        )


def check_suits(bundle: Bundle, sample_rate: float, seconds: float, unit: str | None) -> np.float32:
    """Raises unless such a signal can be classified. Returns the factor that brings it to the model's unit."""
    check_fast_enough(sample_rate, bundle.sample_rate)
    if round(seconds * bundle.sample_rate, 6) < bundle.window:
        raise InputError(
            f"it lasts {seconds:.4g} s, and the model needs {bundle.window / bundle.sample_rate:.4g} s or more"
        )
    return np.float32(conversion(unit, bundle.unit))


def classify(bundle: Bundle, backend: Backend, recording: Recording) -> Opinion:
    factor = check_suits(bundle, recording.sample_rate, recording.seconds, recording.unit)
    resampler, tally = Resampler(recording.sample_rate, bundle.sample_rate), Tally(bundle, backend)
    pending, read = np.empty(0, np.float32), 0
    for block in recording.blocks():
        read += len(block)
        last = read == len(recording)
        pending = np.concatenate([pending, resampler.push(block * factor, last)])
        # One whole window is held back, so that the end of the recording is never left over.
        ready = len(pending) if last else max(len(pending) // bundle.window - 1, 0) * bundle.window
        if ready:
            windows, pending = covering(pending[:ready], bundle.window), pending[ready:]
            tally.add(windows, *backend.run(windows))
    return tally.opinion()
