"""From ONNX to a TensorRT plan, by one path that 10.3 and 11 both have.

The network is strongly typed and no precision flag is set, so the file alone decides what is
FP16, INT8 or FP32. `trt` is passed in because TensorRT-RTX, which builds without a GPU, has the
same interface under another name.
"""

import functools
import logging
from typing import Any

from insulator_detector.detection.backends.build_cache import CacheEntry
from insulator_detector.errors import BackendError

# A Jetson's GPU shares its memory with everything else; TensorRT's default is all of it.
_WORKSPACE_BYTES = 1 << 30

_log = logging.getLogger(__name__)


@functools.cache
def logger_for(trt: Any) -> Any:
    """The process's one logger: TensorRT keeps the first that it is given."""

    class Logger(trt.ILogger):  # type: ignore[misc]
        def __init__(self) -> None:
            trt.ILogger.__init__(self)
            self._first_error: str | None = None

        def log(self, severity: Any, message: str) -> None:
            _log.debug("TensorRT: %s", message)
            if severity in (trt.ILogger.Severity.INTERNAL_ERROR, trt.ILogger.Severity.ERROR):
                self._first_error = self._first_error or " ".join(message.split())

        def take_error(self) -> str:
            """Failed calls return None or False. The first error logged is the cause."""
            error, self._first_error = self._first_error, None
            return error or "TensorRT logged no reason"

    return Logger()


def build_plan(trt: Any, graph: bytes, timings: CacheEntry | None = None) -> bytes:
    """Build a graph whose input shape is fixed. `timings` carries kernel timings between builds."""
    logger = logger_for(trt)
    logger.take_error()
    builder = trt.Builder(logger)
    # The flag's value differs between versions.
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = trt.OnnxParser(network, logger)
    if not parser.parse(graph):
        cause = " ".join(str(parser.get_error(0)).split()) if parser.num_errors else None
        raise BackendError(f"the graph cannot be parsed ({cause or logger.take_error()})")

    config = builder.create_builder_config()
    config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, _WORKSPACE_BYTES)
    # TF32 keeps no more digits than FP16, and the FP32 parts are there for their digits.
    config.clear_flag(trt.BuilderFlag.TF32)
    # 10.3 takes hold of this buffer without the GIL, so it must not be the shared b"".
    timing_cache = config.create_timing_cache(bytearray(timings.read() or b"")) if timings else None
    has_timings = timing_cache is not None and config.set_timing_cache(timing_cache, False)
    plan = builder.build_serialized_network(network, config)
    if plan is None:
        raise BackendError(f"the engine cannot be built ({logger.take_error()})")
    if timings and timing_cache is not None and has_timings:
        timings.write(bytes(timing_cache.serialize()))
    return bytes(plan)
