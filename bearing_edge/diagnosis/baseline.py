"""What a healthy machine sounds like at each of its speeds, and how far a recording strays from that."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy.fft

from bearing_edge import limits
from bearing_edge.arrays import Float32, Float64
from bearing_edge.bundle.container import read_container, write_container
from bearing_edge.errors import InputError
from bearing_edge.files import PathLike
from bearing_edge.io import Recording
from bearing_edge.signal.quality import measure_quality
from bearing_edge.signal.resampling import check_fast_enough
from bearing_edge.signal.spectra import hann
from bearing_edge.signal.units import conversion

FORMAT_VERSION = 1
FEWEST_SEGMENTS = 5
SPEED_TOLERANCE = 0.05  # either side of a speed band's middle
# As shares of the baseline's sample rate: octaves at the bottom, and equal bands where bearings ring.
_EDGES = np.array([1 / 512, 1 / 128, 1 / 64, 1 / 32, *np.arange(1, 8) / 16]) * 0.9
_BANDS = len(_EDGES) - 1
_MOST_SEGMENTS = 600  # measured in one recording
_SPREADS = 5.0  # from the healthy level to the limit
_LEAST_RISE_DB = 1.0
_QUIETER_DB, _STOPPED_DB = 6.0, 20.0


@dataclass(frozen=True)
class Health:
    index: float  # 0 is as in the baseline, and above 1 is beyond its limit
    cause: str  # the measure that gives the index
    level_db: float  # overall, against the baseline
    speed_band: float | None  # its middle, in rpm
    trend: float | None = None  # of the index, for each recording, over the last few at this speed

    @property
    def stopped(self) -> bool:
        return self.level_db < -_STOPPED_DB


@dataclass(frozen=True)
class SpeedBand:
    rpm: float | None
    measures: Float32  # [segments, measures], in dB

    @cached_property
    def centre(self) -> Float64:
        return np.asarray(np.median(self.measures, axis=0), np.float64)

    @cached_property
    def allowance(self) -> Float64:
        """Wider when there are few segments, whose spread may be small by luck."""
        spread = self.measures.std(axis=0, ddof=1, dtype=np.float64) * (1 + 2 / math.sqrt(len(self.measures)))
        return np.asarray(np.maximum(_SPREADS * spread, _LEAST_RISE_DB))

    def holds(self, rpm: float | None) -> bool:
        return rpm is None or self.rpm is None or abs(rpm - self.rpm) <= SPEED_TOLERANCE * self.rpm


@dataclass(frozen=True)
class Baseline:
    sample_rate: float
    seconds: float  # of one segment
    unit: str | None
    bands: tuple[SpeedBand, ...] = ()

    def check_suits(self, sample_rate: float, seconds: float, unit: str | None) -> float:
        """Raises unless such a signal can be measured. Returns the factor that brings it to the baseline's unit."""
        check_fast_enough(sample_rate, self.sample_rate, "the baseline")
        if seconds < self.seconds / 2:
            raise InputError(f"it lasts {seconds:.3g} s, and the baseline needs {self.seconds / 2:.3g} s or more")
        return conversion(unit, self.unit)

    def measure(self, recording: Recording) -> Float32:
        """For each segment: each band's level, the overall level, and the impulsiveness of the upper bands."""
        factor = self.check_suits(recording.sample_rate, recording.seconds, recording.unit)
        length = min(round(self.seconds * recording.sample_rate), len(recording))
        starts = np.linspace(0, len(recording) - length, min(round(len(recording) / length), _MOST_SEGMENTS)).astype(
            int
        )
        return np.array(
            [self._measure(recording.read(at, at + length), recording.sample_rate, factor) for at in starts], np.float32
        )

    def _measure(self, segment: Float32, sample_rate: float, factor: float) -> Float64:
        centred = segment - segment.mean(dtype=np.float64)
        edges = np.maximum(
            np.rint(_EDGES * self.sample_rate * len(segment) / sample_rate), 1 + np.arange(len(_EDGES))
        ).astype(int)
        spectrum = scipy.fft.rfft(centred * hann(len(segment)))[: edges[-1]]
        powers = np.add.reduceat(spectrum.real**2 + spectrum.imag**2, edges[:-1]) * (
            2 / 0.375 * (factor / len(segment)) ** 2
        )
        upper = scipy.fft.rfft(centred)[edges[4] : edges[-1]]
        envelope = np.square(np.abs(scipy.fft.ifft(upper, scipy.fft.next_fast_len(len(upper)))))
        impulsiveness = np.mean(np.square(envelope / max(envelope.mean(), 1e-300)))
        return np.asarray(10 * np.log10(np.maximum([*powers, powers.sum(), impulsiveness], 1e-80)))

    def health(self, recording: Recording, rpm: float | None) -> Health:
        """Without a speed, against whichever band fits best."""
        measures, bands = np.median(self.measure(recording), axis=0), [band for band in self.bands if band.holds(rpm)]
        if not bands:
            known = ", ".join(f"{band.rpm:g}" for band in self.bands)
            raise UnknownSpeedError(
                f"the baseline has no recordings near {rpm:g} rpm, only near {known}. Add some with: bearing-edge "
                "baseline --add"
            )
        if rpm is not None:
            bands = [min(bands, key=lambda band: abs((band.rpm or rpm) - rpm))]
        return min((self._compare(measures, band) for band in bands), key=lambda health: health.index)

    def _compare(self, measures: Float32, band: SpeedBand) -> Health:
        change = measures - band.centre
        level, shares = float(change[_BANDS]), change / band.allowance
        worst = int(np.argmax(shares))
        hertz = _EDGES * self.sample_rate
        names = [
            *(f"the level at {hertz[i]:.0f}-{hertz[i + 1]:.0f} Hz" for i in range(_BANDS)),
            "the overall level",
            "impulsiveness",
        ]
        index, cause = max(float(shares[worst]), 0.0), f"{names[worst]} is {change[worst]:+.1f} dB"
        # A little quieter is no worry. Much quieter means a loose sensor, or a machine that isn't doing its work.
        if (fall := -level / max(_QUIETER_DB, band.allowance[_BANDS])) > index:
            index, cause = float(fall), f"the overall level is {level:+.1f} dB"
        return Health(round(index, 3), cause, round(level, 2), band.rpm)


class UnknownSpeedError(InputError):
    """The machine runs at a speed for which the baseline has nothing."""


def make_baseline(recordings: Iterable[tuple[Recording, float | None]], extending: Baseline | None = None) -> Baseline:
    """From healthy recordings, each with its speed in rpm or None. The first sets the rate, unit and segment length."""
    baseline = extending
    for recording, rpm in recordings:
        try:
            if problems := measure_quality(recording.blocks()).problems:
                raise InputError(problems[0])
            if rpm is not None:
                limits.within("a baseline's speed in rpm", rpm, (1, limits.SPEEDS[1]))
            if len(recording) < 512:
                raise InputError(f"it has only {len(recording)} samples")
            baseline = baseline or Baseline(
                recording.sample_rate, min(recording.seconds, max(1, 512 / recording.sample_rate)), recording.unit
            )
            baseline = _with(baseline, baseline.measure(recording), rpm)
        except InputError as error:
            raise InputError(f"{recording.name}: {error}") from error
    if baseline is None:
        raise InputError("a baseline needs at least one recording")
    for band in baseline.bands:
        where = "" if band.rpm is None else f" near {band.rpm:g} rpm"
        if len(band.measures) < FEWEST_SEGMENTS:
            raise InputError(
                f"a baseline needs {FEWEST_SEGMENTS * baseline.seconds:.3g} s or more at each speed, and has "
                f"{len(band.measures) * baseline.seconds:.3g} s{where}"
            )
        if np.ptp(band.measures[:, _BANDS]) > _STOPPED_DB:
            raise InputError(
                f"the recordings{where} differ in level by over {_STOPPED_DB:g} dB. Leave out those of a stopped "
                "or faulty machine"
            )
    return baseline


def _with(baseline: Baseline, measures: Float32, rpm: float | None) -> Baseline:
    if any((band.rpm is None) != (rpm is None) for band in baseline.bands):
        raise InputError("give a speed for all of a baseline's recordings, or for none")
    home = next((band for band in baseline.bands if band.holds(rpm)), None)
    grown = SpeedBand(rpm, measures) if home is None else SpeedBand(home.rpm, np.concatenate([home.measures, measures]))
    bands = [band for band in baseline.bands if band is not home]
    return replace(baseline, bands=tuple(sorted([*bands, grown], key=lambda band: band.rpm or 0)))


def trend(indices: Sequence[float]) -> float | None:
    """The median of all slopes between two of them, which one odd recording doesn't move."""
    if len(indices) < 3:
        return None
    first, second = np.triu_indices(len(indices), 1)
    return round(float(np.median((np.take(indices, second) - np.take(indices, first)) / (second - first))), 4)


def write_baseline(baseline: Baseline, path: PathLike) -> None:
    content = {name: getattr(baseline, name) for name in ("sample_rate", "seconds", "unit")}
    arrays = {f"measures/{index}": band.measures for index, band in enumerate(baseline.bands)}
    write_container(
        path, "baseline", FORMAT_VERSION, content | {"speeds": [band.rpm for band in baseline.bands]}, arrays
    )


def read_baseline(path: PathLike) -> Baseline:
    with read_container(path, "baseline", FORMAT_VERSION) as (content, arrays):
        bands = tuple(
            SpeedBand(rpm and float(rpm), arrays[f"measures/{index}"]) for index, rpm in enumerate(content["speeds"])
        )
        shapes = all(
            band.measures.shape[1:] == (_BANDS + 2,) and len(band.measures) >= FEWEST_SEGMENTS for band in bands
        )
        if not (bands and shapes and all(np.isfinite(band.measures).all() for band in bands)):
            raise ValueError("its measures are incomplete")
        limits.within("its sample rate", content["sample_rate"], limits.SAMPLE_RATES)
        limits.within("its segments' length", content["seconds"], (1e-5, 10))
        return Baseline(
            float(content["sample_rate"]),
            float(content["seconds"]),
            content["unit"] and str.strip(content["unit"]),
            bands,
        )
