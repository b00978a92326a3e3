"""The rule of `diagnosis.physics` against the alternative: a KanMSConv on order-normalised envelopes.

The network learns from the simulator alone. Both then meet the real recordings.
"""

import numpy as np
import pytest
import torch
from scipy.signal import resample

from bearing_edge.datasets.corpus import Part
from bearing_edge.datasets.simulator import Machine, simulate
from bearing_edge.datasets.sources import load_dataset
from bearing_edge.diagnosis.physics import examine
from bearing_edge.nn import KanMSConv
from bearing_edge.signal.envelope import whitened_spectrum
from bearing_edge.signal.windows import sliding
from bearing_edge.training.loop import fit, logits_of
from bearing_edge.training.recipes import Recipe

pytestmark = pytest.mark.slow
CLASSES, WINDOW, SAMPLES_A_TURN = (None, "outer", "inner", "ball"), 512, 48


def order_envelope(samples, rate, rpm):
    """Of the whitened signal, in steps of shaft angle."""
    envelope = np.abs(np.fft.ifft(whitened_spectrum(samples, len(samples)), len(samples)))
    return resample(envelope, round(len(samples) / rate * rpm / 60 * SAMPLES_A_TURN)).astype(np.float32)


def simulated_part(count, random):
    """Of the 6205, like both real rigs: the network is spared having to serve any geometry."""
    signals = []
    for number in range(count):
        machine = Machine(**vars(Machine.random(random, 12_000)) | {"bearing": Machine().bearing})
        samples = simulate(
            machine,
            CLASSES[number % 4],
            2400 / machine.rpm,
            12_000,
            10 ** random.uniform(-1.7, -0.3),
            int(random.integers(2**31)),
        )
        signals.append(order_envelope(samples, 12_000, machine.rpm * random.uniform(0.985, 1.015)))
    return Part(signals, [number % 4 for number in range(count)], WINDOW)


def test_the_network_on_real_recordings(real_data, record):
    random = np.random.default_rng(0)
    torch.manual_seed(0)
    model = KanMSConv(4, standardise=True)
    history = fit(
        model, 4, simulated_part(1000, random), simulated_part(80, random).spread(100), Recipe(10, 3e-3, 0.05, "linear")
    )
    pairs = []
    for item in (item for rig in ("cwru", "hit-sm") for item in load_dataset(str(real_data / rig / "all.csv")).corpus):
        envelope = order_envelope(item.recording.read(), item.recording.sample_rate, item.entry.rpm)
        named = CLASSES[
            torch.from_numpy(logits_of(model, sliding(envelope, WINDOW, WINDOW // 2))).softmax(1).mean(0).argmax()
        ]
        pairs.append((None if item.label == "healthy" else item.label.split("_")[0], named))
    detail = f"of 58; {100 * history[-1]['validation_accuracy']:.0f}% of simulated windows"
    record(
        "physics", "A network on envelopes instead: right", sum(truth == named for truth, named in pairs), detail=detail
    )
    record(
        "physics",
        "A network on envelopes instead: a wrong place or a false alarm",
        sum(named not in (truth, None) for truth, named in pairs),
    )


def test_the_rule_on_simulated_healthy_machines(record):
    random, found = np.random.default_rng(2027), []
    for number in range(1000):
        rate, seconds = float(random.choice([12_000, 25_600])), float(random.choice([1, 2, 4]))
        machine = Machine.random(random, rate)
        found.append(
            examine(
                simulate(machine, None, seconds, rate, seed=number),
                rate,
                machine.rpm * random.uniform(0.98, 1.02),
                machine.bearing,
            )
        )
    detail = f"of 1,000; a faint pattern in {sum(physics.pattern is not None for physics in found)}"
    record(
        "physics",
        "False alarms on simulated healthy machines with gears and hum",
        sum(p.fault is not None for p in found) / 10,
        "%",
        at_most=1,
        detail=detail,
    )
