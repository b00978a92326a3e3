"""Accuracy on the public recordings, through the commands that users type. It trains for about a quarter of an hour."""

import json
from collections import Counter

import numpy as np
import pytest

from bearing_edge.bundle import read_bundle
from bearing_edge.datasets.corpus import Part, Span
from bearing_edge.datasets.sources import load_dataset
from bearing_edge.evaluation.evaluate import unseen_spans
from bearing_edge.io import ReadOptions
from bearing_edge.io.manifest import read_labelled
from bearing_edge.predictor import Predictor
from bearing_edge.signal.windows import with_noise
from bearing_edge.training.bundling import load_model
from bearing_edge.training.loop import logits_of
from bench.processes import measure

pytestmark = pytest.mark.slow


def lines_of(*arguments):
    return [json.loads(line) for line in measure(*arguments, "--json").output.splitlines()]


def accuracies(result, key="network"):
    return {condition["snr_db"]: 100 * condition[key]["accuracy"] for condition in result["conditions"]}


def unseen_windows(bundle, manifest, hop):
    spans = unseen_spans(
        [Span(item, 0, len(item.recording)) for item in load_dataset(str(manifest)).corpus], bundle.seen
    )
    return Part.of(spans, bundle.labels, bundle.sample_rate, bundle.window, None).windows(hop)


@pytest.fixture(scope="module")
def robust(real_data, tmp_path_factory):
    path = tmp_path_factory.getbasetemp() / "cwru.bearing"
    used = measure("train", real_data / "cwru/0hp.csv", "--out", path, "--json")
    return path, json.loads(used.output), used.seconds


def test_the_default_recipe(robust, real_data, record):
    path, result, seconds = robust
    assert result["hop"] == 64
    record("cwru", "Default recipe: time to train", seconds / 60, "min", at_most=10)
    (loads,) = lines_of("evaluate", path, real_data / "cwru/1-3hp.csv", "--snr", "none", "--hop", 64)
    cases = [
        ("clean", result, None, 99.5),
        ("0 dB", result, 0, 98),
        ("-6 dB", result, -6, 92),
        ("loads of 1 to 3 hp", loads, None, 95),
    ]
    for name, found, level, target in cases:
        detail = f"classical {accuracies(found, 'classical')[level]:.1f}%"
        record(
            "cwru",
            f"Default recipe: {name}",
            accuracies(found)[level],
            "%",
            target,
            detail=detail,
            raw={"confusion": found["confusion"]} if level is None else {},
        )

    predictor = Predictor(read_bundle(path), "cpu")
    windows, targets = unseen_windows(predictor.bundle, real_data / "cwru/0hp.csv", 64)
    scores = [
        100 * (predictor.logits(changed).argmax(1) == targets).mean()
        for changed in (windows, windows * 0.01, windows * 100, windows + 1)
    ]
    record(
        "cwru",
        "Default recipe: change under gain 0.01 to 100 or an offset of 1 g",
        float(np.ptp(scores)),
        "points",
        at_most=0.2,
    )


def test_verdicts_on_whole_recordings(robust, real_data, record):
    manifest, predictor = real_data / "cwru/all.csv", Predictor(read_bundle(robust[0]), "cpu")
    truths, lines = read_labelled(manifest, ReadOptions()), lines_of("diagnose", manifest, "--model", robust[0])
    right = sum(line["label"] == entry.label for entry, line in zip(truths, lines, strict=True))
    record(
        "cwru",
        "Recordings of all loads that get their class",
        100 * right / len(lines),
        "%",
        97,
        detail=f"{right} of {len(lines)}",
    )

    random, time = np.random.default_rng(0), np.arange(24_000) / 12_000
    good = [item.recording.read()[-24_000:] for item in load_dataset(str(real_data / "cwru/0hp.csv")).corpus]
    junk = [0 * time, 0 * time + 9.81, time * np.nan, *(np.clip(x, *np.quantile(x, [0.05, 0.95])) for x in good)]
    junk += [
        *(random.normal(size=size) for size in [1024, 4096, 24_000, 120_000] * 10),
        *(np.sin(2 * np.pi * f * time) for f in random.uniform(10, 5900, 40)),
    ]
    believed = sum(predictor.predict(signal, 12_000).state in ("healthy", "fault") for signal in junk)
    record(
        "cwru",
        "Zeros, constants, NaNs, clipping, white noise and tones given a class",
        believed,
        at_most=0,
        detail=f"of {len(junk)}",
    )
    foreign = [
        line
        for rig in ("uestc", "hit-sm")
        for item in load_dataset(str(real_data / rig / "all.csv")).corpus
        for line in [predictor.predict(item.recording.read(), item.recording.sample_rate)]
    ]
    record(
        "cwru",
        "Recordings of two other rigs that it calls `abnormal`",
        sum(found.state == "abnormal" for found in foreign),
        detail=f"of {len(foreign)}",
    )


def test_lower_precisions(robust, real_data, record):
    bundle, random = read_bundle(robust[0]), np.random.default_rng(0)
    clean, labels = unseen_windows(bundle, real_data / "cwru/0hp.csv", 64)
    predictors = {
        precision: Predictor(bundle, "onnxruntime", precision=precision) for precision in ("fp32", "fp16", "int8")
    }
    for name, windows, targets in [
        ("clean", clean, labels),
        ("0 dB", with_noise(np.tile(clean, (5, 1)), 0, random), np.tile(labels, 5)),
    ]:
        found = {precision: predictor.logits(windows).argmax(1) for precision, predictor in predictors.items()}
        lost = 100 * ((found["fp32"] == targets).astype(float) - (found["int8"] == targets))
        record(
            "precision",
            f"FP16 gives FP32's label, {name}",
            100 * (found["fp16"] == found["fp32"]).mean(),
            "%",
            99.8,
            detail=f"{len(windows):,} windows",
        )
        record("precision", f"Accuracy that INT8 loses, {name}", lost.mean(), "points", at_most=0.3)
        record(
            "precision",
            f"Recall that INT8 loses in the worst class, {name}",
            (np.bincount(targets, lost) / np.bincount(targets)).max(),
            "points",
            at_most=2,
        )
    exports = [
        lines_of("export", robust[0], "--out", robust[0].with_suffix(".onnx"), "--precision", name)[0]
        for name in ("int8", "fp32")
    ]
    detail = f"{exports[0]['bytes'] / 1e3:.0f} kB, {len(exports[0]['int8_layers'])} of 6 layers"
    record(
        "precision",
        "Size of the INT8 file over the FP32 one",
        exports[0]["bytes"] / exports[1]["bytes"],
        "x",
        at_most=0.5,
        detail=detail,
    )


def test_the_papers_recipe(real_data, record, tmp_path):
    (result,) = lines_of("train", real_data / "cwru/0hp.csv", "--recipe", "paper", "--out", tmp_path / "m.bearing")
    noisy = accuracies(result)
    record(
        "cwru",
        "Paper's recipe: clean",
        noisy[None],
        "%",
        99.8,
        detail=f"{result['windows']:,} windows; {noisy[0]:.0f}% at 0 dB, {noisy[-6]:.0f}% at -6 dB",
    )


@pytest.mark.parametrize(("rig", "targets"), [("uestc", {None: 99.7, 0: 99, -6: 95}), ("hit-sm", {None: 99})])
def test_hypermp(real_data, record, tmp_path, rig, targets):
    manifest, path = real_data / rig / "all.csv", tmp_path / "m.bearing"
    by_speed, in_time = (
        accuracies(lines_of("train", manifest, "--model", "kan-hypermp", "--split", split, "--out", path)[0])
        for split in ("auto", "time")
    )
    for level, target in targets.items():
        name = f"{rig.upper()}, split in time, {'clean' if level is None else f'{level} dB'}"
        record(
            "hypermp", name, in_time[level], "%", target, detail=f"default split, by recording: {by_speed[level]:.1f}%"
        )
    bundle = read_bundle(path)
    windows = unseen_windows(bundle, manifest, 256)[0]
    same = Predictor(bundle, "onnxruntime").logits(windows).argmax(1) == logits_of(load_model(bundle), windows).argmax(
        1
    )
    record(
        "hypermp",
        f"{rig.upper()}: ONNX Runtime gives torch's label",
        100 * same.mean(),
        "%",
        99.9,
        detail=f"{len(same):,} windows",
    )


def test_physics(real_data, record):
    found = Counter()
    for manifest in (real_data / "cwru/all.csv", real_data / "hit-sm/all.csv"):
        for entry, line in zip(read_labelled(manifest, ReadOptions()), lines_of("diagnose", manifest), strict=True):
            found[entry.label.split("_")[0], line["label"] or "healthy"] += 1
    record(
        "physics",
        "Healthy and race-fault recordings named rightly",
        sum(found[k, k] for k in ("healthy", "inner", "outer")),
        at_least=42,
        detail="of 46",
    )
    record("physics", "Ball faults found", found["ball", "ball"], detail="of 12")
    record(
        "physics",
        "A wrong place named",
        sum(n for (truth, named), n in found.items() if "healthy" not in (truth, named) and truth != named),
        at_most=1,
        detail="of 58",
    )
    record(
        "physics",
        "Healthy recordings called a fault",
        sum(n for (truth, named), n in found.items() if truth == "healthy" != named),
        at_most=0,
        detail="of 4",
    )


def test_a_run_to_failure(real_data, record, tmp_path):
    options, baseline = ("--scale", 32.768, "--unit", "g", "--rpm", 2000), tmp_path / "ims.baseline"
    lines_of("baseline", *sorted((real_data / "ims").glob("[01]*.wav")), "--out", baseline, *options)
    lines = lines_of(
        "diagnose",
        real_data / "ims",
        "--baseline",
        baseline,
        "--bearing",
        "bpfo=7.09,bpfi=8.91,bsf=4.20,ftf=0.443",
        *options,
    )
    snapshots = {int(line["file"].rpartition("/")[2][:3]): line for line in lines}
    early = [line for number, line in snapshots.items() if number <= 500]
    record(
        "physics",
        "IMS with a baseline: not `healthy` up to snapshot 500",
        100 * np.mean([line["state"] != "healthy" for line in early]),
        "%",
        at_most=1,
    )
    record(
        "physics",
        "IMS: the last `healthy` snapshot",
        max(n for n, line in snapshots.items() if line["state"] == "healthy"),
        at_most=539,
    )
    record(
        "physics",
        "IMS: first named `outer`",
        min(n for n, line in snapshots.items() if line["label"] == "outer"),
        at_most=600,
        detail=f"the last is `{lines[-1]['state']}`",
    )
    record(
        "physics",
        "IMS by physics alone: a fault named up to snapshot 500",
        100 * np.mean([line["physics"]["fault"] is not None for line in early]),
        "%",
    )
