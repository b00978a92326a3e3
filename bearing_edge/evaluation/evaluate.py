"""Scores a bundle window by window, clean and in noise, on samples that it has never seen."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from bearing_edge import limits
from bearing_edge.bundle import Bundle, Seen
from bearing_edge.datasets.corpus import Labelled, Part, Span
from bearing_edge.datasets.splits import CAVEATS
from bearing_edge.errors import InputError
from bearing_edge.evaluation.classical import predict_classical
from bearing_edge.evaluation.metrics import Scores
from bearing_edge.io.manifest import same_name
from bearing_edge.progress import track
from bearing_edge.runtime.backend import Backend
from bearing_edge.runtime.selection import open_backend
from bearing_edge.signal.windows import with_noise

NOISE_LEVELS = (6.0, 0.0, -6.0)
NOISE_DRAWS = 5
_MOST_SAMPLES = 2**23  # in all of one condition's windows; beyond it they overlap less


@dataclass(frozen=True)
class Condition:
    snr_db: float | None  # None is clean
    network: Scores
    classical: Scores


@dataclass(frozen=True)
class Evaluation:
    labels: tuple[str, ...]
    windows: int
    hop: int
    conditions: list[Condition]  # clean first
    backend: str
    left_out_seconds: float = 0.0  # of the data, because the bundle was trained on them
    split: str | None = None
    caveat: str = ""


def unseen_spans(spans: Sequence[Span], seen: Sequence[Seen]) -> list[Span]:
    by_digest = defaultdict(list)
    for used in sorted(seen, key=lambda used: used.start):
        by_digest[used.digest].append(used)
    left = []
    for span in spans:
        start = span.start
        for used in by_digest[span.source.digest]:
            left.append(Span(span.source, start, min(used.start, span.stop)))
            start = max(start, used.stop)
        left.append(Span(span.source, start, span.stop))
    return [span for span in left if span.start < span.stop]


def evaluate(
    bundle: Bundle,
    corpus: Sequence[Labelled],
    noise_levels: Sequence[float] = NOISE_LEVELS,
    backend: Backend | None = None,
    hop: int | None = None,
) -> Evaluation:
    """Leaves out every sample that went into the bundle's training or validation."""
    known = {same_name(label): label for label in bundle.labels}
    if unknown := sorted({item.label for item in corpus if same_name(item.label) not in known}):
        raise InputError(f"the model has no class {', '.join(map(repr, unknown))}. It has: {', '.join(bundle.labels)}")
    whole = [Span(replace(item, label=known[same_name(item.label)]), 0, len(item.recording)) for item in corpus]
    spans = unseen_spans(whole, bundle.seen)
    lengths = [
        sum((span.stop - span.start) / span.source.recording.sample_rate for span in part) for part in (whole, spans)
    ]
    evaluation = evaluate_spans(bundle, spans, noise_levels, backend, hop)
    if spans == whole:
        caveat = "None of these samples was trained on. Whether their bearings were, the bundle can't tell."
        return replace(evaluation, caveat=caveat)
    split = bundle.training.get("split", "time")
    return replace(evaluation, left_out_seconds=lengths[0] - lengths[1], split=split, caveat=CAVEATS[split])


def evaluate_spans(
    bundle: Bundle,
    spans: Sequence[Span],
    noise_levels: Sequence[float] = NOISE_LEVELS,
    backend: Backend | None = None,
    hop: int | None = None,
) -> Evaluation:
    for ratio in noise_levels:
        limits.within("a signal-to-noise ratio in dB", ratio, limits.SIGNAL_TO_NOISE)
    part = Part.of(spans, bundle.labels, bundle.sample_rate, bundle.window, bundle.unit)
    if not part.signals:
        raise InputError("not one whole window is left once the samples that the model was trained on are taken out")
    backend = backend or open_backend(bundle, "cpu", limits.usable_cores())
    hop = hop or min(part.hop_for(max(_MOST_SAMPLES // bundle.window, 1)), bundle.window)
    classes, conditions = len(bundle.labels), []
    for level in track([None, *noise_levels], "Evaluating"):
        network, classical = np.zeros((2, classes, classes), np.int64)
        random = np.random.default_rng(0)
        for clean, target in part.batches(hop):
            for _ in range(1 if level is None else NOISE_DRAWS):
                windows = clean if level is None else with_noise(clean, level, random)
                logits = backend.run(windows)[0]
                if not np.isfinite(logits).all():
                    raise InputError(
                        f"the model overflows on the recordings of {bundle.labels[target]!r}. Check their scale"
                    )
                network[target] += np.bincount(logits.argmax(1), minlength=classes)
                classical[target] += np.bincount(predict_classical(bundle.classical, windows), minlength=classes)
        conditions.append(Condition(level, Scores.of(network), Scores.of(classical)))
    count = int(np.sum(conditions[0].network.confusion))
    return Evaluation(bundle.labels, count, hop, conditions, f"{backend.name} {backend.precision}")
