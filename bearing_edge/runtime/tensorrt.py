"""Runs a TensorRT engine: one that is given, one from the cache, or one built now."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

from bearing_edge import __version__
from bearing_edge.bundle import Bundle
from bearing_edge.cache import recall, remember
from bearing_edge.errors import BackendError
from bearing_edge.export.checked import export_graph
from bearing_edge.export.engine import LARGEST_BATCH, Library, build_engine, engine_name
from bearing_edge.export.gate import PRECISIONS, pass_gate
from bearing_edge.export.graph import INPUT, OUTPUTS
from bearing_edge.runtime.device import open_device
from bearing_edge.runtime.device.pipeline import DeviceBackend, Lane

log = logging.getLogger(__name__)


class TensorRTBackend(DeviceBackend):
    """An engine is used only after it has passed the accuracy gate on this GPU."""

    name = "tensorrt"

    def __init__(
        self, bundle: Bundle, precision: str | None, engine: Path | None = None, may_build: bool = True
    ) -> None:
        super().__init__(open_device(), bundle.window, len(bundle.labels), LARGEST_BATCH, lanes=1)
        self._window = bundle.window
        self._objects: list[Any] = []  # runtime, engine, execution context
        self.device.on_close(_release, self._objects)
        if engine is not None:
            self._load_file(bundle, precision, engine)
            return
        library, gpu, precision = Library.for_this_machine(), self.device.info, precision or "fp32"
        key = [bundle.digest, precision, library.version, gpu.name, gpu.target, gpu.cuda_version, __version__]
        if (plan := recall("engines", key)) is not None:
            try:
                self._load(library, bundle, precision, plan)
                return
            except BackendError as error:
                log.warning("The cached engine is unusable: %s", error)
        if not may_build:
            raise BackendError("no engine has been built for this bundle here. Run: bearing-edge build BUNDLE")
        graph = export_graph(bundle, precision)
        log.info(
            "Building a %s engine for %s with %s. This can take minutes, once.", precision, gpu.name, library.version
        )
        with self.device.current():
            plan = build_engine(library, bundle, graph, gpu=gpu.name)
        self._load(library, bundle, precision, plan)
        remember("engines", key, plan)

    def _load_file(self, bundle: Bundle, precision: str | None, path: Path) -> None:
        """A plan loads only in the TensorRT that built it, and both may be installed."""
        try:
            plan = path.read_bytes()
        except OSError as error:
            raise BackendError(f"{path}: {error.strerror}") from error
        reasons = []
        for find in (Library.for_this_machine, Library.rtx):
            try:
                self._load(find(), bundle, precision, plan)
                return
            except BackendError as error:
                reasons.append(str(error))
        raise BackendError(f"{path}: {'; '.join(dict.fromkeys(reasons))}")

    def _load(self, library: Library, bundle: Bundle, precision: str | None, plan: bytes) -> None:
        self._library, self.plan, self.size = library, plan, len(plan)
        self._batch, self._repeats = 0, 0
        self._replay: Callable[[], None] | None = None
        with self.device.current():
            _release(self._objects)
            self._objects.append(library.api.Runtime(library.logger))
            self._objects.append(library.require(self._objects[0].deserialize_cuda_engine(plan), "load the engine"))
            built = {engine_name(bundle, name): name for name in PRECISIONS}.get(self._objects[1].name)
            if built is None or precision not in (None, built):
                raise BackendError(
                    f"the engine is {built}, not {precision}" if built else "the engine is of another model"
                )
            self._objects.append(library.require(self._objects[1].create_execution_context(), "create a context"))
            lane, self.precision = self._lanes[0], built
            for name, buffer in zip((INPUT, *OUTPUTS), (lane.windows, lane.logits, lane.features), strict=True):
                library.require(self._objects[2].set_tensor_address(name, buffer.address), f"bind {name}")
        self.gate = pass_gate(bundle, self.run, built, "the engine")

    def enqueue(self, lane: Lane, count: int) -> None:
        context, require = self._objects[2], self._library.require

        def work() -> None:
            self.upload(lane, count)
            require(context.execute_async_v3(lane.stream), "run the engine")
            self.download(lane, count)

        if count != self._batch:
            # A graph holds the context's state for one shape, and the first run at a new shape can't be captured.
            require(context.set_input_shape(INPUT, (count, 1, self._window)), f"take a batch of {count}")
            self._batch, self._repeats, self._replay = count, 0, None
        elif self._repeats == 2:
            self._replay = self.device.capture(lane.stream, work)
        self._repeats += 1
        (self._replay or work)()


def _release(objects: list[Any]) -> None:
    """TensorRT requires each object to outlive those that were made from it."""
    while objects:
        objects.pop()
