"""Other ways to run the same network on one CPU thread in FP32, each from the plain torch model."""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
import torch

sys.modules["openvino_telemetry"] = None  # importing OpenVINO would otherwise report it over the network
Runner = Callable[[np.ndarray], np.ndarray]


def plain_export(model: torch.nn.Module, window: int, path: Path) -> Path:
    shapes = ({0: torch.export.Dim("batch")},)
    torch.onnx.export(
        model,
        (torch.randn(2, 1, window),),
        path,
        input_names=["x"],
        dynamic_shapes=shapes,
        external_data=False,
        verbose=False,
    )
    return path


def onnx_runtime(path: Path, batch: int, window: int) -> Runner:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.add_free_dimension_override_by_name("batch", batch)
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    name = session.get_inputs()[0].name
    return lambda x: session.run(None, {name: x})[0]


def openvino(path: Path, batch: int, window: int) -> Runner:
    import openvino

    model = (core := openvino.Core()).read_model(path)
    model.reshape([batch, 1, window])
    # Left to itself it takes BF16 where the processor has it.
    settings = {
        "INFERENCE_PRECISION_HINT": "f32",
        "INFERENCE_NUM_THREADS": 1,
        "PERFORMANCE_HINT": "LATENCY",
        "ENABLE_CPU_PINNING": False,
    }
    request = core.compile_model(model, "CPU", settings).create_infer_request()
    return lambda x: request.infer(x, share_inputs=True)[0]


def in_parts(run: Runner, size: int, x: np.ndarray) -> np.ndarray:
    return np.concatenate([run(x[start : start + size]) for start in range(0, len(x), size)])


def at_each_part_size(make: Callable[..., Runner], path: Path, batch: int, window: int) -> dict[int, Runner]:
    """A runtime is often faster on a batch that is fed in parts, which stay in the cache."""
    runners = {size: make(path, size, window) for size in sorted({1, min(4, batch), batch})}
    return {size: run if size == batch else partial(in_parts, run, size) for size, run in runners.items()}


def eager(model: Callable[[torch.Tensor], torch.Tensor]) -> Runner:
    def run(x: np.ndarray) -> np.ndarray:
        with torch.no_grad():
            return model(torch.from_numpy(x)).numpy()

    return run


def compiled(model: torch.nn.Module) -> Runner:
    torch.compiler.reset()
    return eager(torch.compile(model, dynamic=False, options={"freezing": True}))
