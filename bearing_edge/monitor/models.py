"""A bundle that points share, and that is replaced when its file is."""

import logging
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from bearing_edge.bundle import Bundle, read_bundle
from bearing_edge.diagnosis.detectors.model import Model
from bearing_edge.export.gate import pass_gate
from bearing_edge.runtime.selection import open_backend

log = logging.getLogger(__name__)


class LiveModel:
    def __init__(self, path: Path, backend: str, threads: int, check_suits: Callable[[Bundle], None]) -> None:
        self.path, self._options, self._check_suits = path, (backend, threads), check_suits
        self._tried = self._seen = self._stamp()
        self.model = self._open()
        self._candidate: Future[Model] | None = None
        self.refusals = 0

    def _stamp(self) -> tuple[int, int, int] | None:
        try:
            status = self.path.stat()
        except OSError:
            return None
        return status.st_ino, status.st_size, status.st_mtime_ns

    def _open(self) -> Model:
        bundle = read_bundle(self.path)
        self._check_suits(bundle)
        backend = open_backend(bundle, *self._options)
        pass_gate(bundle, backend.run, backend.precision, str(self.path))
        return Model(bundle, backend)

    def refresh(self) -> None:
        """A new file is opened and checked in the background, once it has stopped changing."""
        if self._candidate is None:
            stamp = self._stamp()
            if stamp is not None and stamp == self._seen and stamp != self._tried:
                loader = ThreadPoolExecutor(1)
                self._tried, self._candidate = stamp, loader.submit(self._open)
                loader.shutdown(wait=False)
            self._seen = stamp
        elif self._candidate.done():
            candidate, self._candidate = self._candidate, None
            if (error := candidate.exception()) is None:
                self.model = candidate.result()
                log.info("Now using the new %s.", self.path)
            else:
                self.refusals += 1
                log.warning("The new bundle is refused, and the old one keeps running: %s", error)
