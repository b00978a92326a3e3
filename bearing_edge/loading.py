"""`bearing_edge.load`: a bundle's file, ready for inference."""

from bearing_edge.bundle import read_bundle
from bearing_edge.files import PathLike
from bearing_edge.predictor import Predictor


def load(
    path: PathLike,
    backend: str = "auto",
    threads: int = 1,
    precision: str | None = None,
    engine: PathLike | None = None,
) -> Predictor:
    """Open a bundle for inference. `auto` takes the fastest backend that works; a named one that can't run raises.

    `engine` is a file from `bearing-edge build --out`.
    """
    return Predictor(read_bundle(path), backend, threads, precision, engine)
