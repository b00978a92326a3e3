"""Names a fault from the bearing's geometry and speed alone, by the lines that it leaves in an envelope spectrum."""

from dataclasses import dataclass, field, replace

import numpy as np

from bearing_edge.arrays import Float32, Float64, Floats
from bearing_edge.errors import InputError
from bearing_edge.signal.bearings import Bearing, Orders
from bearing_edge.signal.envelope import EnvelopeSpectra, envelope_spectra

PLACES = ("outer", "inner", "ball", "cage")
FEWEST_TURNS = 8
_FEWEST_CAGE_TURNS = 8
_RESOLVED_TURNS = 40  # the envelope spectrum resolves a fortieth of the shaft's speed
_SPEED_ERROR = 0.025  # of the stated speed, either way
_SLIP = (-0.015, 0.02)  # by which the cage may lag pure rolling, or lead it where the geometry is only typical
_HARMONICS = 5
_SIDEBAND_WEIGHT = 0.4
_KNEE = 10.0  # evidence beyond this counts only logarithmically, so that one tall line can't stand for a family
_LINE = 7.0  # evidence from which a single line is taken to be there
THRESHOLD = 22.0  # on a pattern's score: noise, gears and hum reach it in under one simulated machine in a thousand
# Sound bearings modulate their noise a little too, and a long recording makes any depth significant. Sharp strikes
# that hold an eighth of a band's power give each of five lines an amplitude of 1/4, and so an RMS of 0.4.
FAULT_DEPTH = 0.4


@dataclass(frozen=True)
class Plot:
    """The envelope spectrum that decided, for reports."""

    step: float
    height: Float64
    lines: dict[str, float]  # Hz of each place's first line


@dataclass(frozen=True)
class Physics:
    fault: str | None  # the pattern, if it is deep enough to be a fault on its own evidence
    pattern: str | None
    scores: dict[str, float]  # each place's best pattern, over the threshold: above 1 is found
    band: tuple[float, float]  # Hz, where the best was found
    frequency: float  # Hz, of its first line
    depth: float  # by which the pattern modulates its band's power, as RMS over mean
    harmonics: int  # of its lines, those that stand out alone
    plot: Plot = field(repr=False, compare=False)


@dataclass(frozen=True)
class _Match:
    score: float
    band: int
    frequency: float
    lines: Float64  # the evidence at each harmonic


def seconds_wanted(rpm: float) -> float:
    """A longer stretch adds little."""
    return float(np.clip(400 / (rpm / 60), 10, 120))


def _softened(evidence: Float64) -> Float64:
    """Zero for noise, on average."""
    return np.asarray(np.minimum(evidence, _KNEE) + 2 * np.log(np.maximum(evidence / _KNEE, 1)) - 1)


def _at(spectra: EnvelopeSpectra, evidence: Float64, frequencies: Floats) -> Float64:
    """[bands, ...]. Beyond the spectrum, and at its very start, there is only what noise gives."""
    points = np.rint(frequencies / spectra.step).astype(int)
    inside = (points > 3) & (points < evidence.shape[1])
    return np.where(inside, evidence[:, np.where(inside, points, 0)], 1.0)


def _shaft_speeds(spectra: EnvelopeSpectra, stated: float, highest_order: float) -> tuple[Float64, float | None]:
    """The speeds to try, and the true one if the shaft's own harmonics give it away."""
    step = spectra.step / highest_order
    speeds = stated + step * np.arange(-(reach := int(_SPEED_ERROR * stated / step) + 1), reach + 1)
    lines = _at(spectra, spectra.evidence, speeds[:, None] * np.arange(1, 9))
    # Without its first or second line, the comb may have caught a defect that lies near three times the speed.
    combs = (_softened(lines).sum(axis=2) * (lines[..., :2].max(axis=2) > _LINE)).max(axis=0)
    return speeds, float(speeds[combs >= combs.max() - 1e-9].mean()) if combs.max() > THRESHOLD else None


def _without_family(spectra: EnvelopeSpectra, evidence: Float64, fundamental: float) -> Float64:
    """Blanks the multiples of a frequency, in the bands where they show as a family."""
    multiples = fundamental * np.arange(1, int(evidence.shape[1] * spectra.step / fundamental) + 1)
    present = (_at(spectra, evidence, multiples[:4]) > _LINE).sum(axis=1) >= min(2, len(multiples))
    frequencies = np.arange(evidence.shape[1]) * spectra.step
    off = np.abs(frequencies - fundamental * np.rint(frequencies / fundamental))
    return np.where(
        present[:, None] & (off < 1.5 * spectra.resolution + 0.002 * frequencies), np.minimum(evidence, 1.0), evidence
    )


def _best_match(
    spectra: EnvelopeSpectra, evidence: Float64, firsts: Float64, spacings: Float64 | None, harmonics: int
) -> _Match:
    """Over all bands, and all candidates for the first line. Sidebands lie `spacings` to either side of each line."""
    centres = firsts[:, None] * np.arange(1, harmonics + 1)
    lines = _at(spectra, evidence, centres)
    scores = _softened(lines).sum(axis=2)
    if spacings is not None:
        offsets = spacings[:, None, None] * np.array([-1, 1])
        sides = _softened(_at(spectra, evidence, centres[:, :3, None] + offsets)).sum(axis=3)
        # Sidebands count only beside a line, or another fault's lines could stand in for them.
        scores += _SIDEBAND_WEIGHT * (sides * (lines[:, :, :3] > _LINE / 2)).sum(axis=2)
    # A family has its first line, or else its second and third. Without them it is part of some other family.
    rooted = (lines[..., 0] > _LINE / 2) | (lines[..., 1:3].min(axis=2) > _LINE)
    band, best = np.unravel_index(np.argmax(np.where(rooted, scores, scores / 4)), scores.shape)
    score = scores[band, best] if rooted[band, best] else scores[band, best] / 4
    return _Match(float(score), int(band), float(firsts[best]), lines[band, best])


def _orders(bearing: Bearing) -> Orders:
    if bearing.orders is None:
        raise UnresolvableError(f"the geometry of the bearing {bearing.name!r} isn't known")
    return bearing.orders


def _fastest_defect(rpm: float, bearing: Bearing) -> float:
    orders = _orders(bearing)
    return max(orders.bpfi, orders.bpfo, 2 * orders.bsf) * bearing.ratio * (rpm / 60)


class UnresolvableError(InputError):
    """A recording is too short, or sampled too slowly, to show a bearing's patterns."""


def check_resolvable(sample_rate: float, seconds: float, rpm: float, bearing: Bearing) -> None:
    shaft, fastest = bearing.ratio * rpm / 60, _fastest_defect(rpm, bearing)
    if seconds * shaft < FEWEST_TURNS:
        raise UnresolvableError(
            f"at {rpm:g} rpm it holds {seconds * shaft:.1f} turns of the shaft. Finding a fault's pattern takes "
            f"{FEWEST_TURNS} or more: record for at least {FEWEST_TURNS / shaft:.2g} s"
        )
    if sample_rate < 6 * fastest:
        raise UnresolvableError(
            f"at {sample_rate:g} Hz it is sampled too slowly for defects at {fastest:.0f} Hz. Record at "
            f"{6 * fastest:.0f} Hz or more"
        )


def examine(samples: Float32, sample_rate: float, rpm: float, bearing: Bearing) -> Physics:
    check_resolvable(sample_rate, len(samples) / sample_rate, rpm, bearing)
    shaft, fastest = bearing.ratio * rpm / 60, _fastest_defect(rpm, bearing)
    spectra = envelope_spectra(samples, sample_rate, 2.5 * fastest, _HARMONICS * fastest, shaft / _RESOLVED_TURNS)
    speeds, measured = _shaft_speeds(spectra, shaft, _HARMONICS * fastest / shaft)

    # Gears and looseness modulate at the shaft's speed, and motors at twice the mains'. Neither is the bearing.
    evidence = spectra.evidence if measured is None else _without_family(spectra, spectra.evidence, measured)
    if measured is not None:
        speeds = speeds[np.abs(speeds - measured) <= max(0.002 * shaft, spectra.resolution / 8)]
    for mains in (100.0, 120.0):
        evidence = _without_family(spectra, evidence, mains)

    slips = np.linspace(*_SLIP, 3 if measured is None else 15)
    speed, slip = (grid.ravel() for grid in np.meshgrid(speeds, slips))
    rolling = speed * (1 - slip)
    orders = _orders(bearing)
    cage = orders.ftf * rolling
    matches = {
        "outer": _best_match(spectra, evidence, orders.bpfo * rolling, None, _HARMONICS),
        "inner": _best_match(spectra, evidence, orders.bpfi * speed + orders.bpfo * speed * slip, speed, _HARMONICS),
        "ball": _best_match(spectra, evidence, 2 * orders.bsf * rolling, cage, _HARMONICS),
        "cage": _cage_match(spectra, evidence, cage),
    }
    place, best = _decide(spectra, matches)
    depth = round(_depth(spectra, best), 2)
    return Physics(
        place if depth >= FAULT_DEPTH else None,
        place,
        {name: round(max(match.score, 0.0) / THRESHOLD, 2) for name, match in matches.items()},
        (round(spectra.bands[best.band][0]), round(spectra.bands[best.band][1])),
        round(best.frequency, 2),
        depth,
        int((best.lines > _LINE).sum()),
        Plot(spectra.step, spectra.height[best.band], {name: match.frequency for name, match in matches.items()}),
    )


def _cage_match(spectra: EnvelopeSpectra, evidence: Float64, cage: Float64) -> _Match:
    """Any slow change of level raises this end of the spectrum, so the lines must stand above the gaps between them."""
    match = _best_match(spectra, evidence, cage, None, _HARMONICS + 1)
    gaps = _at(spectra, evidence, match.frequency * np.arange(1.5, _HARMONICS + 2))[match.band]
    resolved = match.frequency > _FEWEST_CAGE_TURNS * spectra.resolution
    return replace(match, score=(match.score - max(float(_softened(gaps).sum()), 0.0)) * resolved)


def _depth(spectra: EnvelopeSpectra, match: _Match) -> float:
    """In the band where it is deepest, among those where the lines stand out."""
    frequencies = np.arange(spectra.variance.shape[1]) * spectra.step
    harmonic = np.clip(np.rint(frequencies / match.frequency), 1, len(match.lines))
    near = np.abs(frequencies - harmonic * match.frequency) < 1.5 * spectra.resolution + 0.005 * frequencies
    standing_out = (
        _softened(_at(spectra, spectra.evidence, match.frequency * np.unique(harmonic))).sum(axis=1) > THRESHOLD
    )
    standing_out[match.band] = True
    return float(np.sqrt(max(spectra.variance[standing_out][:, near].sum(axis=1).max(), 0)))


def _decide(spectra: EnvelopeSpectra, matches: dict[str, _Match]) -> tuple[str | None, _Match]:
    cage = matches["cage"]
    found = [name for name in PLACES[:3] if matches[name].score > THRESHOLD]
    # A strong fault has so many sidebands that other patterns find lines among them. Its own first lines are taller.
    place = max(found, key=lambda name: np.sqrt(matches[name].lines[:3]).sum(), default=None)
    # A broken cage strikes once in each of its turns, which gives a long row of lines as tall as any other. The fifth
    # is left out because it lies near twice the shaft's speed.
    other, row = matches[place] if place else cage, cage.frequency * np.array([4, 6, 7, 8])
    if cage.score > THRESHOLD and np.median(_at(spectra, spectra.evidence, row)[other.band]) > max(
        _LINE, other.lines.max() / 3
    ):
        return "cage", cage
    if place is not None:
        return place, matches[place]
    # A damaged ball grows louder and quieter as the cage carries it through the load zone, which gives a short row.
    if cage.score > THRESHOLD:
        return "ball", cage
    return None, max(matches.values(), key=lambda match: match.score)
