"""The first paper's Table 9, for every backend and peer that can run here, and our lead over the fastest peer."""

import importlib.util
from functools import partial

import numpy as np
import pytest
import torch

from bearing_edge import BackendError
from bearing_edge.arrays import relative_rms
from bearing_edge.export.gate import TOLERANCE
from bearing_edge.export.network import onnx_model
from bearing_edge.predictor import Predictor
from bearing_edge.runtime.selection import BACKENDS
from bench import peers
from bench.plain import PlainKanMSConv
from tests.models import bundle_of, reference, scrambled_model, varied_windows

# window, classes, and the paper's parameters, megabytes, and milliseconds for 32 windows and for each
PAPER = {
    "CWRU": (1024, 10, 107_512, 0.41, 24.02, 0.75),
    "PU": (1024, 6, 97_272, 0.37, 25.30, 0.79),
    "SDUST": (2048, 10, 107_512, 0.41, 27.10, 0.85),
}
PEERS, OURS = ("OpenVINO", "ONNX Runtime", "torch.compile", "PyTorch eager"), "bearing-edge cpu"


class Configuration:
    def __init__(self, name, folder):
        self.name, (self.window, classes, *_) = name, PAPER[name]
        self.model = scrambled_model(classes)
        self.bundle, self.plain = bundle_of(self.model, self.window), PlainKanMSConv(self.model)
        self.exported = peers.plain_export(self.plain, self.window, folder / "plain.onnx")
        (folder / "ours.onnx").write_bytes(onnx_model(self.bundle).SerializeToString())
        self.ours, self.seconds = folder / "ours.onnx", {}

    def contenders(self, batch):
        """(name, variant) -> (function of the windows, tolerance)."""
        found = {}
        for backend in sorted(BACKENDS, key=lambda name: name != "cpu"):
            try:
                predictor = Predictor(self.bundle, backend)
                found[f"bearing-edge {backend}", 0] = predictor.logits, TOLERANCE[predictor.precision]
            except BackendError:
                continue
        runtimes = {
            "ONNX Runtime": (peers.onnx_runtime, self.exported),
            "our graph in ONNX Runtime": (peers.onnx_runtime, self.ours),
        }
        if importlib.util.find_spec("openvino"):
            runtimes["OpenVINO"] = peers.openvino, self.exported
        for name, (make, path) in runtimes.items():
            found |= {
                (name, size): (run, 1e-3)
                for size, run in peers.at_each_part_size(make, path, batch, self.window).items()
            }
        return found | {
            ("torch.compile", 0): (peers.compiled(self.plain), 1e-3),
            ("PyTorch eager", 0): (peers.eager(self.plain), 1e-3),
        }


@pytest.fixture(scope="module", params=PAPER)
def configuration(request, tmp_path_factory):
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield Configuration(request.param, tmp_path_factory.mktemp("models"))
    torch.set_num_threads(threads)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("batch", [1, 32])
def test_inference(configuration, batch, race, record):
    windows, contenders = varied_windows(batch, configuration.window), configuration.contenders(batch)
    expected, x = reference(configuration.model, windows)[0], windows[:, None]
    errors = {key: relative_rms(run(x), expected) for key, (run, _) in contenders.items()}
    assert all(errors[key] < tolerance for key, (_, tolerance) in contenders.items()), errors

    timed = race({key: partial(run, x) for key, (run, _) in contenders.items()}, rounds=400 if batch == 1 else 30)
    best = {
        name: min((seconds for key, seconds in timed.items() if key[0] == name), key=np.median) for name, _ in timed
    }
    configuration.seconds[batch], medians = best, {name: float(np.median(seconds)) for name, seconds in best.items()}
    if configuration.name != "PU":
        case, peer = f"window {configuration.window:,}, batch {batch}", min(filter(medians.get, PEERS), key=medians.get)
        detail = f"{1e6 * medians[OURS] / batch:.0f} µs a window; {peer} {1e6 * medians[peer] / batch:.0f}"
        record(
            "inference",
            f"Against the fastest peer, {case}",
            medians[peer] / medians[OURS],
            "x",
            3 if batch == 1 else 2.2,
            detail=detail,
            raw=medians,
        )
    if configuration.name == "CWRU":
        ratio = medians["ONNX Runtime"] / medians["our graph in ONNX Runtime"]
        record("inference", f"Our ONNX graph against the plain export, in ONNX Runtime, batch {batch}", ratio, "x", 1.8)
        if batch == 32:
            for backend in ("cpu", "onnxruntime"):
                record(
                    "inference",
                    f"Relative RMS error of `{backend}` against float64",
                    errors[f"bearing-edge {backend}", 0],
                    at_most=1e-3,
                )
    if len(configuration.seconds) == 2:
        record_table(configuration, record)


def record_table(configuration, record):
    keys = ("parameters", "memory_mb", "batch_32_ms", "per_sample_ms")
    published = dict(zip(keys, PAPER[configuration.name][2:], strict=True))
    record(
        "table 9", f"{configuration.name}: the paper, on its own CPU", published["per_sample_ms"], "ms", raw=published
    )
    count = sum(parameter.numel() for parameter in configuration.model.parameters())
    for name, seconds in configuration.seconds[32].items():
        if not name.startswith("our graph"):
            many, (median, p99) = (
                1e3 * float(np.median(seconds)),
                1e3 * np.percentile(configuration.seconds[1][name], [50, 99]),
            )
            row = dict(zip(keys, (count, 4 * count / 2**20, many, many / 32), strict=True)) | {
                "median_ms": median,
                "p99_ms": p99,
            }
            record("table 9", f"{configuration.name}: {name}", many / 32, "ms", raw=row)
