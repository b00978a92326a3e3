"""How well `diagnose` names a bearing fault with no model of the user's: on public rigs, and on simulated machines."""

import csv
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pytest
from typer.testing import CliRunner

from bearing_edge import diagnose
from bearing_edge.cli import app
from bearing_edge.datasets.population import draw_case
from bearing_edge.datasets.simulator import Machine, Strikes, simulate
from bearing_edge.signal.bearings import parse_bearing

pytestmark = pytest.mark.slow
IN_VIEW = {
    "CWRU, drive end": "cwru/all.csv",
    "CWRU, fan end": "cwru-more/fan-end.csv",
    "HIT-SM": "hit-sm/all.csv",
    "Analog Devices": "adi/all.csv",
    "IMS, new bearings": "ims-new/all.csv",
}
RACES = ("outer", "inner")
IMS = {"scale": 32.768, "unit": "g", "rpm": 2000, "bearing": "bpfo=7.09,bpfi=8.91,bsf=4.20,ftf=0.443"}
XJTU = {"scale": 65.536, "unit": "g", "rpm": 2100, "bearing": "bpfo=3.0831,bpfi=4.9169,bsf=2.0666,ftf=0.3854"}
SEED = 2027  # the network is trained on seed 0


@dataclass(frozen=True)
class Answer:
    truth: str | None  # the damaged part
    named: list[str]  # the bearing findings, worst first

    @property
    def outcome(self):
        if self.truth is None:
            return "false" if self.named else "sound"
        if set(self.named) - {self.truth, "bearing"}:
            return "wrong"
        return "right" if self.truth in self.named else "part in doubt" if self.named else "missed"


def patterns(verdict):
    return [finding for finding in verdict.findings if finding.kind == "pattern"]


def named(*arguments, **options):
    return [finding.fault for finding in patterns(diagnose(*arguments, **options))]


def answers(manifest, speed_error=1.0, geometry=True, instead=None):
    for row in csv.DictReader(manifest.read_text().splitlines()):
        part = row["label"].split("_")[0]
        found = named(
            manifest.parent / row["path"],
            float(row["sample_rate"]) if "sample_rate" in row else None,
            channel=row.get("channel") or "all",
            rpm=float(row["rpm"]) * speed_error,
            bearing=instead or (row["bearing"] if geometry else None),
        )
        yield Answer(part if part in (*RACES, "ball") else None, found)


def in_view(real_data, **options):
    return [answer for manifest in IN_VIEW.values() for answer in answers(real_data / manifest, **options)]


def count(found):
    return Counter(answer.outcome for answer in found)


def in_words(found):
    outcomes, faults = count(found), sum(answer.truth is not None for answer in found)
    parts = [f"of {faults}"] + [f"{outcomes[kind]} {kind}" for kind in ("wrong", "part in doubt") if outcomes[kind]]
    if faults < len(found):
        parts.append(f"{outcomes['false']} of {len(found) - faults} sound ones false")
    return "; ".join(parts)


def test_the_rigs_in_view(real_data, record):
    by_rig = {rig: list(answers(real_data / manifest)) for rig, manifest in IN_VIEW.items()}
    found = [answer for rig in by_rig.values() for answer in rig]
    outcomes = count(found)
    balls = count(answer for answer in found if answer.truth == "ball")
    detail = f"of {sum(answer.truth is not None for answer in found)}; balls {balls['right']} of {balls.total()}"
    record("physics", "Faults named rightly", outcomes["right"], at_least=75, detail=detail)
    record("physics", "Faults given a wrong part", outcomes["wrong"], at_most=3)
    sound = f"of {outcomes['false'] + outcomes['sound']}"
    record("physics", "Sound bearings given any finding", outcomes["false"], at_most=2, detail=sound)
    for rig, own in by_rig.items():
        if any(answer.truth for answer in own):
            record("physics", f"Right on {rig}", count(own)["right"], detail=in_words(own))
    for name, error in (("low", 0.94), ("high", 1.06)):
        off = in_view(real_data, speed_error=error)
        least = outcomes["right"] - 5
        record("physics", f"Speed given 6% {name}: right", count(off)["right"], at_least=least, detail=in_words(off))
        record("physics", f"Speed given 6% {name}: wrong", count(off)["wrong"], at_most=outcomes["wrong"] + 1)
    blind = in_view(real_data, geometry=False)
    races = [bool(answer.named) for answer in blind if answer.truth in RACES]
    record("physics", "No geometry: race faults found", 100 * np.mean(races), "%", 70, detail=f"of {len(races)}")
    record("physics", "No geometry: sound bearings given a finding", count(blind)["false"], at_most=outcomes["false"])
    mistaken = in_view(real_data, instead=IMS["bearing"])
    races = [bool(answer.named) for answer in mistaken if answer.truth in RACES]
    detail = f"of {len(races)}; {count(mistaken)['wrong']} wrong parts; {count(mistaken)['false']} sound ones false"
    record("physics", "IMS's geometry given for every rig: race faults found", 100 * np.mean(races), "%", detail=detail)


def life(folder, **options):
    return {int(path.name[:4].strip("_")): named(path, **options) for path in sorted(folder.glob("*.wav"))}


def test_ims_to_failure(real_data, record, tmp_path):
    healthy = map(str, sorted((real_data / "ims").glob("[01]*.wav")))
    options = ["--out", str(tmp_path / "b"), "--scale", "32.768", "--unit", "g", "--rpm", "2000"]
    assert CliRunner().invoke(app, ["baseline", *healthy, *options]).exit_code == 0
    for how, baseline, latest in (("with a baseline", tmp_path / "b", 540), ("without one", None, None)):
        found = life(real_data / "ims", baseline=baseline, **IMS)
        early = sum(bool(parts) for number, parts in found.items() if number <= 500)
        late = [parts for number, parts in found.items() if 540 <= number < 983]
        wrong = sum(bool(set(parts) - {"outer", "bearing"}) for parts in late)
        record(
            "physics",
            f"IMS {how}: the first snapshot after 500 named `outer`",
            min(number for number, parts in found.items() if number > 500 and "outer" in parts),
            at_most=latest,
            detail=f"{early} findings before; from 540 on, {sum('outer' in parts for parts in late)} of {len(late)} "
            f"right and {wrong} wrong",
        )


def test_further_rigs(real_data, record):
    found = list(answers(real_data / "uestc/all.csv", geometry=False))
    races, balls = ([bool(one.named) for one in found if one.truth in parts] for parts in (RACES, ("ball",)))
    detail = f"of {len(races)}; balls {sum(balls)} of {len(balls)}; {count(found)['false']} of 4 sound ones false"
    record("physics", "UESTC's race faults found, with no geometry", sum(races), detail=detail)
    # Its RMS stays under 0.85 g up to minute 60, and is over 2 g by minute 80.
    minutes = life(real_data / "lives/xjtu_1_1", **XJTU)
    stages = [Answer("outer" if at >= 80 else None, parts) for at, parts in minutes.items() if not 60 <= at < 80]
    measure = "XJTU-SY 1_1 named `outer` from minute 80; sound before 60"
    record("physics", measure, count(stages)["right"], detail=in_words(stages))


def simulated(count, **options):
    """Each case with its verdict. The speed is given up to 6% off."""
    random = np.random.default_rng(SEED)
    for number in range(count):
        case = draw_case([SEED, number], **options)
        rpm = case.machine.rpm * random.uniform(0.94, 1.06)
        samples = case.samples()
        if case.seconds * rpm / 60 >= 8:
            yield case, diagnose(samples, case.sample_rate, rpm=rpm, bearing=case.stated.name or None)


def of_another_shaft(case, finding):
    """Whether it is laid to no given bearing, and lies where the machine does have another shaft's defect."""
    if not case.stated.name or finding.component == case.stated.name:
        return False
    order = finding.lines_hz[0] / (case.machine.rpm / 60)
    return any(one.by_clock and one.jitter and abs(order / one.order - 1) < 0.02 for one in case.machine.strikes)


@pytest.mark.parametrize("geometry", [True, False])
def test_simulated_sound_machines(record, geometry):
    machines = list(simulated(2050, sound=True, geometry=geometry))[:2000]
    given = [[of_another_shaft(case, one) for one in patterns(found)] for case, found in machines]
    false, others = sum(not all(true) for true in given), sum(bool(true) and all(true) for true in given)
    measure = "Simulated sound machines given a false finding" + ("" if geometry else ", with no geometry")
    record("physics", measure, 100 * false / len(given), "%", at_most=0.5, detail=f"{false} of {len(given):,}")
    if geometry:
        measure = "Simulated sound machines told of another shaft's defect that they have"
        record("physics", measure, 100 * others / len(given), "%", detail=f"{others} of {len(given):,}")


def test_simulated_knocks_on_eight_balls(record):
    false = []
    for seed, (name, order, rms) in enumerate(
        (name, order, rms) for name in ("6306", "6308", "6312") for order in (0.5, 1, 3, 5) for rms in (0.05, 0.1, 0.3)
    ):
        for rattle in (0, 0.3):
            machine = Machine(parse_bearing(name), 1480, strikes=(Strikes(order, rms, scatter=0.01, rattle=rattle),))
            false.append(bool(named(simulate(machine, None, 4, 12_000, seed=seed), 12_000, rpm=1500, bearing=name)))
    record("physics", "Simulated knocks and rattles on 63xx taken for a fault", sum(false), detail=f"of {len(false)}")


def is_true(case, finding):
    if finding.fault == "bearing":
        return bool(case.faults) or of_another_shaft(case, finding)
    return finding.fault in case.faults


def test_confidence_on_simulated_machines(record):
    verdicts = list(simulated(2500, geometry=True))
    cases = [(case, patterns(verdict)) for case, verdict in verdicts]
    first = [bool(found) and found[0].fault in case.faults for case, found in cases if case.faults]
    record("physics", "Simulated faults named rightly", 100 * np.mean(first), "%", detail=f"of {len(first):,}")
    speeds = [abs(one.rpm / case.machine.rpm - 1) < 0.01 for case, one in verdicts if one.speed_from == "signal"]
    detail = f"of the {len(speeds) / len(verdicts):.0%} of machines whose signal gave one"
    record("physics", "Simulated speeds found within 1%", 100 * np.mean(speeds), "%", detail=detail)
    stated, true = np.transpose([(one.confidence, is_true(case, one)) for case, found in cases for one in found])
    for name, chosen in (("under 95%", stated < 0.95), ("95% or more", stated >= 0.95)):
        detail = f"of {chosen.sum():,}, whose mean confidence is {stated[chosen].mean():.1%}"
        record("physics", f"Simulated findings of {name} that are true", 100 * true[chosen].mean(), "%", detail=detail)
