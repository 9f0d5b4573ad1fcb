"""TensorRT: the production path. One engine for each input shape, cached on disk."""

import functools
import logging
import platform
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import tensorrt as trt

from insulator_detector.detection.backends.build_cache import CacheEntry, sole_builder
from insulator_detector.detection.backends.cuda_replay import Buffer, Replay, describe_gpu
from insulator_detector.detection.backends.protocol import Compiled, failures_of, verify
from insulator_detector.detection.backends.tensorrt_build import build_plan, logger_for
from insulator_detector.detection.graph_forms import at_shape, in_fp32, in_signed_bytes
from insulator_detector.detection.known_answer import Outputs, Precision
from insulator_detector.detection.letterbox import InputShape
from insulator_detector.detection.model_file import ModelFile
from insulator_detector.errors import BackendError

_OLDEST_VERSION = (10, 3)
# Raise this when `build_plan` changes what it builds, to retire the cached engines.
_BUILD_REVISION = 1

_log = logging.getLogger(__name__)


class EngineSession:
    """A loaded engine, bound to its buffers."""

    def __init__(self, runtime: Any, plan: bytes) -> None:
        logger = logger_for(trt)
        logger.take_error()
        engine = runtime.deserialize_cuda_engine(plan)
        context = None if engine is None else engine.create_execution_context()
        if context is None:
            raise BackendError(f"the engine cannot be loaded ({logger.take_error()})")
        buffers = {}
        for name, dtype in (("images", np.uint8), ("boxes", np.float32), ("scores", np.float32)):
            shape = tuple(context.get_tensor_shape(name))
            if min(shape) < 1:
                raise BackendError(f"the size of `{name}` depends on the picture: {shape}")
            buffers[name] = Buffer(shape, dtype)
            if not context.set_tensor_address(name, buffers[name].device_address):
                raise BackendError(f"`{name}` cannot be bound ({logger.take_error()})")
        self.images = buffers["images"].host
        self._outputs = buffers["boxes"].host, buffers["scores"].host
        self.replay = Replay(
            [buffers["images"]],
            [buffers["boxes"], buffers["scores"]],
            functools.partial(_enqueue, context),
        )
        # Last, so that they are released after the context: each must outlive what it made.
        self._owners = runtime, engine

    def run(self) -> Outputs:
        """Boxes and scores for `images`, valid until the next run."""
        self.replay.run()
        return self._outputs


@dataclass(frozen=True)
class Engine:
    """A verified engine, and how it was come by."""

    shape: InputShape
    precision: Precision
    path: Path
    was_built: bool
    session: EngineSession
    # Why the FP16 engine is not used.
    fallback_reason: str | None = None

    @property
    def warnings(self) -> list[str]:
        """Why this engine is slower than it should be."""
        causes = {
            "in FP32": self.fallback_reason,
            "without a CUDA graph": self.session.replay.capture_error,
        }
        return [f"{self.shape} runs slower, {how}: {why}" for how, why in causes.items() if why]


def compile_model(model: ModelFile, threads: int | None = None) -> Compiled:
    """Load or build, and verify, every input shape. `threads` means nothing on a GPU."""
    engines = prepare_engines(model)
    fell_back = any(engine.fallback_reason for engine in engines)
    return Compiled(
        {engine.shape: engine.session for engine in engines}.__getitem__,
        "fp32" if fell_back else model.metadata.precision,
        tuple(warning for engine in engines for warning in engine.warnings),
    )


def prepare_engines(model: ModelFile, *, rebuild: bool = False) -> list[Engine]:
    """An engine for each shape: from the cache where possible, and in FP32 where FP16 fails."""
    if tuple(map(int, trt.__version__.split(".")[:2])) < _OLDEST_VERSION:
        raise BackendError(
            f"TensorRT {trt.__version__} is too old; use 10.3 (JetPack 6.1) or later"
        )
    with failures_of("TensorRT"):
        workshop = _Workshop(model, rebuild)
        return [workshop.engine(shape) for shape in model.metadata.input_shapes]


class _Workshop:
    def __init__(self, model: ModelFile, rebuild: bool) -> None:
        self._model, self._rebuild = model, rebuild
        # Signed bytes round otherwise than the file's own, so they get a float parent's tolerance.
        known = model.metadata.known_answer
        self._expected = replace(
            model.metadata, known_answer=known and replace(known, quantised=False)
        )
        self._platform = (describe_gpu(), trt.__version__, platform.machine(), _BUILD_REVISION)
        self._runtime = trt.Runtime(logger_for(trt))

    def engine(self, shape: InputShape) -> Engine:
        precision = self._model.metadata.precision
        graph = at_shape(in_signed_bytes(self._model.graph), shape)
        entry = self._entry(graph, shape, precision)
        if precision != "fp16":
            return Engine(shape, precision, entry.path, *self._obtain(entry, shape, graph))

        fallback = self._entry(graph, shape, "fp32")
        # A build can take minutes to fail, so one that did is not tried again at every start.
        if fallback.path.exists() and not entry.path.exists() and not self._rebuild:
            reason = "the FP16 build failed before; `insulator-detector engine --rebuild` retries"
        else:
            try:
                return Engine(shape, precision, entry.path, *self._obtain(entry, shape, graph))
            except BackendError as error:
                reason = f"in FP16 {error}"
        wide = at_shape(in_fp32(self._model.graph), shape)
        return Engine(shape, "fp32", fallback.path, *self._obtain(fallback, shape, wide), reason)

    def _entry(self, graph: bytes, shape: InputShape, precision: Precision) -> CacheEntry:
        return CacheEntry(f"{shape}-{precision}", ".engine", graph, self._platform)

    def _obtain(
        self, entry: CacheEntry, shape: InputShape, graph: bytes
    ) -> tuple[bool, EngineSession]:
        """Whether the engine had to be built, and its verified session."""
        was_built, was_missing = False, not entry.path.exists()
        session = self._load(entry)
        if session is None:
            with sole_builder():
                # The process that held the lock may have built this very engine.
                session = self._load(entry) if was_missing else None
                if session is None:
                    was_built, session = True, self._build(entry, graph)
        verify(session, shape, self._expected)
        return was_built, session

    def _build(self, entry: CacheEntry, graph: bytes) -> EngineSession:
        _log.info("building %s, which can take minutes", entry.path.name)
        # A rebuild times every kernel afresh, in case a bad one was picked.
        timings = None if self._rebuild else CacheEntry("kernels", ".timings", self._platform)
        with failures_of("TensorRT"):
            plan = build_plan(trt, graph, timings)
        entry.write(plan)
        return EngineSession(self._runtime, plan)

    def _load(self, entry: CacheEntry) -> EngineSession | None:
        plan = None if self._rebuild else entry.read()
        try:
            return None if plan is None else EngineSession(self._runtime, plan)
        except BackendError as error:
            _log.warning("warning: %s will be built again: %s", entry.path, error)
            return None


def _enqueue(context: Any, stream: int) -> None:
    if not context.execute_async_v3(stream):
        raise BackendError(f"the engine did not run ({logger_for(trt).take_error()})")
