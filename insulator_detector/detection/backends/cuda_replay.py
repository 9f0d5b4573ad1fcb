"""Pinned buffers, a stream and a CUDA graph around work that something else enqueues.

A small network spends much of its time launching kernels one by one. Captured once with its
copies in and out, a whole frame is one launch and one wait.
"""

import ctypes
import math
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from cuda.bindings import runtime as cudart
from numpy.typing import DTypeLike, NDArray

from insulator_detector.errors import BackendError


@dataclass(frozen=True)
class Gpu:
    """What an engine is tied to."""

    name: str
    compute_capability: str
    multiprocessors: int
    cuda_version: int


def describe_gpu() -> Gpu:
    """The first visible GPU, which is the one used."""
    status, count = cudart.cudaGetDeviceCount()
    if status != cudart.cudaError_t.cudaSuccess or not count:
        raise BackendError(
            f"CUDA finds no usable GPU ({status.name}); check the driver, that cuda-bindings has "
            "CUDA's major version, and that a container runs with `--runtime nvidia`"
        )
    properties = _call("cudaGetDeviceProperties", 0)
    return Gpu(
        name=properties.name.split(b"\0")[0].decode(),
        compute_capability=f"{properties.major}.{properties.minor}",
        multiprocessors=properties.multiProcessorCount,
        cuda_version=_call("cudaDriverGetVersion"),
    )


class Buffer:
    """An array in pinned host memory, and its twin on the device."""

    def __init__(self, shape: Sequence[int], dtype: DTypeLike) -> None:
        size = math.prod(shape) * np.dtype(dtype).itemsize
        self.host_address = int(_call("cudaMallocHost", size))
        memory = (ctypes.c_byte * size).from_address(self.host_address)
        # Freed with the last array that views it, which may outlive this object.
        _release_with(memory, "cudaFreeHost", self.host_address)
        self.host: NDArray[Any] = np.ctypeslib.as_array(memory).view(dtype).reshape(shape)
        self.host.fill(0)
        self.device_address = int(_call("cudaMalloc", size))
        _release_with(self, "cudaFree", self.device_address)


class Replay:
    """Uploads the inputs, runs `enqueue(stream)` and downloads the outputs, as one CUDA graph.

    `enqueue` must put the same work on the stream each time. If that work cannot be captured,
    it is enqueued on every run instead and `capture_error` says why.
    """

    def __init__(
        self, inputs: Sequence[Buffer], outputs: Sequence[Buffer], enqueue: Callable[[int], None]
    ) -> None:
        self._inputs, self._outputs, self._enqueue = inputs, outputs, enqueue
        self._stream = _call("cudaStreamCreateWithFlags", cudart.cudaStreamNonBlocking)
        _release_with(self, "cudaStreamDestroy", self._stream)
        self._graph: Any = None
        self.capture_error: str | None = None
        # An engine finishes setting itself up on its first run, which a capture does not allow.
        self.run()
        try:
            self._graph = self._capture()
        except BackendError as error:
            self.capture_error = str(error)
            cudart.cudaGetLastError()
        else:
            _release_with(self, "cudaGraphExecDestroy", self._graph)

    def run(self) -> None:
        """Return once the outputs' host arrays hold the result for the inputs' host arrays."""
        if self._graph is None:
            self._enqueue_with_copies()
        else:
            _call("cudaGraphLaunch", self._graph, self._stream)
        _call("cudaStreamSynchronize", self._stream)

    def _enqueue_with_copies(self) -> None:
        up = cudart.cudaMemcpyKind.cudaMemcpyHostToDevice
        down = cudart.cudaMemcpyKind.cudaMemcpyDeviceToHost
        for b in self._inputs:
            _call(
                "cudaMemcpyAsync", b.device_address, b.host_address, b.host.nbytes, up, self._stream
            )
        self._enqueue(int(self._stream))
        for b in self._outputs:
            _call(
                "cudaMemcpyAsync",
                b.host_address,
                b.device_address,
                b.host.nbytes,
                down,
                self._stream,
            )

    def _capture(self) -> Any:
        # Thread-local, so that another camera's detector may keep running meanwhile.
        mode = cudart.cudaStreamCaptureMode.cudaStreamCaptureModeThreadLocal
        _call("cudaStreamBeginCapture", self._stream, mode)
        try:
            self._enqueue_with_copies()
        finally:
            # Also after a failure, or the stream stays in capture for good.
            graph = _call("cudaStreamEndCapture", self._stream)
        try:
            return _call("cudaGraphInstantiate", graph, 0)
        finally:
            cudart.cudaGraphDestroy(graph)


def _call(function: str, *arguments: Any) -> Any:
    """cuda-bindings returns the status first, then the result if there is one."""
    status, *results = getattr(cudart, function)(*arguments)
    if status != cudart.cudaError_t.cudaSuccess:
        raise BackendError(f"{function} failed with {status.name}")
    return results[0] if results else None


def _release_with(owner: object, function: str, handle: Any) -> None:
    # Not at exit: a worker thread may still be running, and the driver frees everything anyway.
    weakref.finalize(owner, getattr(cudart, function), handle).atexit = False
