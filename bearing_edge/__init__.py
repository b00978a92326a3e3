"""Rolling-bearing fault detection, from recordings to a deployed model."""

from __future__ import annotations

import importlib
import os
from typing import TYPE_CHECKING, Any

from bearing_edge.errors import BackendError, BearingEdgeError, BundleError, InputError

if TYPE_CHECKING:
    from bearing_edge.diagnosing import diagnose
    from bearing_edge.modelling import evaluate, from_torch, to_torch, train
    from bearing_edge.predictor import Predictor

__version__ = "0.1.0"
__all__ = ["BackendError", "BearingEdgeError", "BundleError", "InputError", "__version__", "diagnose", "load"]
__all__ += ["evaluate", "from_torch", "to_torch", "train"]

# Imported when they are first used, so that `bearing-edge --help` doesn't wait for NumPy.
_LAZY = {"diagnose": "bearing_edge.diagnosing"}
_LAZY |= dict.fromkeys(("train", "evaluate", "to_torch", "from_torch"), "bearing_edge.modelling")


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_LAZY[name]), name)


def load(
    path: str | os.PathLike[str],
    backend: str = "auto",
    threads: int = 1,
    precision: str | None = None,
    engine: str | os.PathLike[str] | None = None,
) -> Predictor:
    """Open a bundle for inference. `auto` takes the fastest backend that works; a named one that can't run raises.

    `engine` is a file from `bearing-edge build --out`.
    """
    from bearing_edge.bundle import read_bundle
    from bearing_edge.predictor import Predictor

    return Predictor(read_bundle(path), backend, threads, precision, engine)
