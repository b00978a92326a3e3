"""Simulated vibration of a machine with a rolling bearing.

A defect strikes each time a rolling element meets it. Slip makes the intervals slightly random, the load zone makes
the strikes wax and wane, and each strike rings the structure's resonances. Shaft harmonics, gears, mains hum and
noise come on top.
"""

import csv
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from bearing_edge.arrays import Float32, Float64
from bearing_edge.errors import InputError
from bearing_edge.signal.bearings import Bearing, Orders, parse_bearing

FAULTS = ("outer", "inner", "ball", "cage")
_OVERSAMPLING = 4  # places strikes between samples


@dataclass(frozen=True)
class Machine:
    """Amplitudes are RMS, in g."""

    bearing: Bearing = field(default_factory=lambda: parse_bearing("6205"))
    rpm: float = 1800.0
    resonances: tuple[tuple[float, float], ...] = ((2900.0, 0.04), (4300.0, 0.03))  # (Hz, damping ratio)
    slip: float = 0.005  # by which the cage lags pure rolling
    jitter: float = 0.01  # of each interval between strikes
    wander: float = 0.001  # of the shaft's speed
    shaft: float = 0.03
    noise: float = 0.05
    gear_teeth: int = 0
    gear: float = 0.0
    hum: float = 0.0
    mains: float = 50.0
    ramp: float = 0.0  # the speed goes evenly from (1 - ramp) to (1 + ramp) times `rpm`

    @classmethod
    def random(cls, random: np.random.Generator, sample_rate: float) -> "Machine":
        """Any bearing, speed and structure; more than half have gears, and half have hum."""
        balls = int(random.integers(7, 17))
        return cls(
            bearing=Bearing((Orders.from_geometry(balls, random.uniform(1.2, 2.0) / balls, 1.0),)),
            rpm=random.uniform(600, 3600),
            resonances=tuple((random.uniform(0.08, 0.42) * sample_rate, random.uniform(0.01, 0.08)) for _ in range(3)),
            slip=random.uniform(0, 0.015),
            jitter=random.uniform(0.002, 0.02),
            wander=random.uniform(0, 0.002),
            shaft=10 ** random.uniform(-2, -0.5),
            gear_teeth=int(random.integers(13, 60)),
            gear=10 ** random.uniform(-1.7, -0.3) * (random.random() < 0.6),
            hum=10 ** random.uniform(-2, -0.7) * (random.random() < 0.5),
            mains=float(random.choice([50, 60])),
        )


def simulate(
    machine: Machine, fault: str | None, seconds: float, sample_rate: float, severity: float = 0.1, seed: int = 0
) -> Float32:
    """Acceleration in g. `fault` is None or one of FAULTS, and `severity` the RMS that it adds."""
    if fault is not None and fault not in FAULTS:
        raise InputError(f"a simulated fault is one of {', '.join(FAULTS)}, not {fault!r}")
    random, count = np.random.default_rng(seed), round(seconds * sample_rate)
    time = np.arange(count) / sample_rate
    turns = _turns(machine, count, sample_rate, random)
    structure = _transfer(machine, count, sample_rate)

    rolling = np.fft.irfft(np.fft.rfft(random.standard_normal(count)) * structure, count)
    signal = machine.noise * (0.8 * random.standard_normal(count) + 0.6 * _unit(rolling))
    highest_order = 0.45 * sample_rate / max(machine.rpm / 60 * (1 + abs(machine.ramp)), 1e-9)
    signal += machine.shaft * _harmonics(turns, min(8, highest_order), random)
    if machine.gear:
        # An eccentric gear modulates its mesh once in each turn.
        eccentricity = 1 + 0.4 * _harmonics(turns, 3, random)
        mesh = _harmonics(turns * machine.gear_teeth, min(5, highest_order / machine.gear_teeth), random)
        signal += machine.gear * eccentricity * mesh
    if machine.hum:
        signal += machine.hum * _harmonics(time * machine.mains, min(12, 0.45 * sample_rate / machine.mains), random)
    if fault is not None:
        strikes = np.fft.rfft(_strikes(machine, fault, turns, random))[: len(structure)]
        signal += severity * _unit(np.fft.irfft(strikes * structure, count))
    return np.asarray(signal, np.float32)


def shaft_turns(machine: Machine, seconds: float, sample_rate: float, seed: int = 0) -> Float64:
    """The shaft's true angle, in turns, at each sample that `simulate` gives for the same arguments."""
    return _turns(machine, round(seconds * sample_rate), sample_rate, np.random.default_rng(seed))


def _turns(machine: Machine, count: int, sample_rate: float, random: np.random.Generator) -> Float64:
    time = np.arange(count) / sample_rate
    drift = machine.wander * np.sin(2 * np.pi * (random.uniform(0.1, 0.5) * time + random.random()))
    return np.cumsum(machine.rpm / 60 * (1 + drift + np.linspace(-machine.ramp, machine.ramp, count))) / sample_rate


def _unit(signal: Float64) -> Float64:
    return signal / (float(signal.std()) or 1.0)


def _harmonics(cycles: Float64, highest: float, random: np.random.Generator) -> Float64:
    total = np.zeros(len(cycles))
    for order in range(1, int(highest) + 1):
        total += random.uniform(0.3, 1) / order * np.sin(2 * np.pi * (order * cycles + random.random()))
    return _unit(total)


def _transfer(machine: Machine, count: int, sample_rate: float) -> np.typing.NDArray[np.complex128]:
    """From force at the defect to acceleration at the sensor: a sum of damped modes."""
    frequencies = np.fft.rfftfreq(count, 1 / sample_rate)
    response = np.zeros(len(frequencies), np.complex128)
    for natural, damping in machine.resonances:
        ratio = frequencies / natural
        response += 2j * damping * ratio / (1 - ratio**2 + 2j * damping * ratio)
    return response


def _strikes(machine: Machine, fault: str, turns: Float64, random: np.random.Generator) -> Float64:
    bearing, rolling = machine.bearing.orders or parse_bearing("6205").variants[0], 1 - machine.slip
    turns = turns * machine.bearing.ratio
    # (strikes in a turn of the shaft, passes of the defect through the load zone in a turn)
    order, passes = {
        "outer": (bearing.bpfo * rolling, 0.0),
        "inner": (bearing.bpfi + bearing.bpfo * machine.slip, 1.0),
        "ball": (2 * bearing.bsf * rolling, bearing.ftf * rolling),
        "cage": (bearing.ftf * rolling, 0.0),
    }[fault]
    intervals = (1 + machine.jitter * random.standard_normal(int(turns[-1] * order * 1.1) + 2)) / order
    at_turn = np.cumsum(intervals) - random.random() / order
    at_turn = at_turn[(at_turn > turns[0]) & (at_turn < turns[-1])]
    # Stribeck's load distribution for a ball bearing with a load zone of half the circle, over a little preload.
    load = 0.15 + np.maximum(np.cos(2 * np.pi * passes * (at_turn + random.random())), 0) ** 1.5
    force = load * random.lognormal(0, 0.2, len(at_turn))
    if fault == "ball":
        force[::2] *= 0.6  # a strike on the inner race has further to travel
    train = np.zeros(len(turns) * _OVERSAMPLING)
    np.add.at(train, (np.interp(at_turn, turns, np.arange(len(turns))) * _OVERSAMPLING).astype(int), force)
    return train


def _examples(recordings: int, seed: int) -> Iterator[tuple[str, int, Machine, float]]:
    random = np.random.default_rng(seed)
    for label in ("healthy", "outer", "inner", "ball"):
        for number in range(recordings):
            resonances = tuple((hertz * random.uniform(0.97, 1.03), damping) for hertz, damping in Machine.resonances)
            machine = replace(Machine(), rpm=round(random.uniform(1740, 1800)), resonances=resonances)
            yield label, number, machine, random.uniform(0.1, 0.2)


def write_dataset(
    folder: Path, recordings: int = 5, seconds: float = 4.0, sample_rate: int = 12_000, seed: int = 0
) -> Path:
    """WAV files of four classes, each from a simulated bearing of its own. Returns their manifest."""
    import soundfile

    folder.mkdir(parents=True, exist_ok=True)
    rows: list[list[object]] = [["path", "label", "bearing_id", "unit", "rpm", "bearing"]]
    for index, (label, number, machine, severity) in enumerate(_examples(recordings, seed)):
        name = f"simulated_{label}_{number}"
        signal = simulate(
            machine, label if label in FAULTS else None, seconds, sample_rate, severity, 1000 * seed + index
        )
        soundfile.write(folder / f"{name}.wav", signal, sample_rate, subtype="FLOAT")
        rows.append([f"{name}.wav", label, name, "g", machine.rpm, "6205"])
    manifest = folder / "simulated.csv"
    with manifest.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    return manifest
