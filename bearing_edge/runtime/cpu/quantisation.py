"""Chooses the narrowest integers in which the CPU kernel passes the accuracy check, from the export's calibration."""

import hashlib
import json
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from bearing_edge.architecture import PEAK_FLOOR, STAGE_CHANNELS
from bearing_edge.arrays import relative_rms
from bearing_edge.bundle import Bundle
from bearing_edge.cache import cached
from bearing_edge.errors import BackendError
from bearing_edge.export.gate import GateError, pass_gate
from bearing_edge.runtime.backend import Backend
from bearing_edge.runtime.cpu.kernels import kanmsconv_code
from bearing_edge.runtime.cpu.layout import Operands
from bearing_edge.simd.encodings import FLOAT, INT8, INT16, SAMPLES_16
from bearing_edge.simd.target import DOT_PRODUCT

# The two layers that read each stage's input, by their names in the export.
_READERS = [(f"stages.{index}.conv.reduce", f"stages.{index}.shortcut") for index in range(len(STAGE_CHANNELS))]
_LARGEST_ERROR = 0.05  # relative RMS of the calibration windows' logits, as for the export
_WIDE_HEADROOM = 4.0  # 16 bits can afford not to clip what lies beyond the calibrated range
ALL_INT8 = (SAMPLES_16, *(INT8 for _ in STAGE_CHANNELS))


def operands_for(ranges: Sequence[float], wide: Sequence[bool]) -> list[Operands]:
    """`ranges` has the stem's and then each stage's. A stage that is `wide` gets 16 bits, and the others 8."""
    samples = Operands.covering(FLOAT if all(wide) else SAMPLES_16, _WIDE_HEADROOM * ranges[0])
    stages = [
        Operands.covering(INT16, _WIDE_HEADROOM * largest) if is_wide else Operands.covering(INT8, largest)
        for largest, is_wide in zip(ranges[1:], wide, strict=True)
    ]
    return [samples, *stages]


def _largest_sample(bundle: Bundle) -> float:
    windows = bundle.calibration.windows.astype(np.float64)
    if bundle.options["standardise"]:
        windows -= windows.mean(axis=-1, keepdims=True)
        windows /= np.maximum(windows.std(axis=-1, keepdims=True), PEAK_FLOOR)
    return max(float(np.abs(windows).max()), PEAK_FLOOR)


def input_ranges(bundle: Bundle) -> list[float]:
    """The largest input of the stem, and of each stage: the export's, or those that the model was trained with."""
    from bearing_edge.export.quantisation import calibrate

    ranges = bundle.int8_ranges
    if not all(layer in ranges for layers in _READERS for layer in layers):
        ranges = calibrate(bundle) | ranges
    return [_largest_sample(bundle), *(max(ranges[layer] for layer in layers) for layers in _READERS)]


def _narrow_choices(bundle: Bundle) -> Iterator[list[bool]]:
    """Which stages are wide: none, and then those with a layer that the export finds too sensitive."""
    from bearing_edge.export.quantisation import choose_int8_layers

    yield [False] * len(_READERS)
    sensitive = set(choose_int8_layers(bundle)[1])
    wide = [not sensitive.isdisjoint(layers) for layers in _READERS]
    if any(wide) and not all(wide):
        yield wide


def _search(bundle: Bundle, open_with: Callable[[list[Operands]], Backend]) -> tuple[list[float], list[bool]]:
    ranges = input_ranges(bundle)
    for wide in _narrow_choices(bundle):
        run = open_with(operands_for(ranges, wide)).run
        if relative_rms(run(bundle.calibration.windows)[0], bundle.calibration.logits) > _LARGEST_ERROR:
            continue
        try:
            pass_gate(bundle, run, "int8", "the cpu backend")
        except GateError:
            continue
        return ranges, wide
    wide = [True] * len(_READERS)
    pass_gate(bundle, open_with(operands_for(ranges, wide)).run, "int8", "the cpu backend")
    return ranges, wide


def checked_operands(bundle: Bundle, open_with: Callable[[list[Operands]], Backend]) -> list[Operands]:
    """For the stem and each stage. Calibration and the accuracy check run once for a bundle and a processor."""
    if bundle.model != "kanmsconv":
        raise BackendError("the cpu backend runs KAN-HyperMP in fp32 only: its time goes on reading the bank")
    if DOT_PRODUCT is None:
        raise BackendError("int8 on the cpu backend needs AVX2, or Arm's dot product, and this processor has neither")
    if bundle.stripped:
        raise GateError("int8 can't be checked on a stripped bundle. Use the full one, or fp32")
    examples = hashlib.sha256(bundle.calibration.logits.tobytes() + bundle.check.logits.tobytes()).hexdigest()
    key = [bundle.digest, examples, *kanmsconv_code(ALL_INT8).key]
    return operands_for(*json.loads(cached("cpu-int8", key, lambda: json.dumps(_search(bundle, open_with)).encode())))
