"""The CUDA half of the TensorRT backend on a real GPU, with device copies in the engine's place."""

import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

cudart = pytest.importorskip("cuda.bindings.runtime", reason="cuda-bindings is not installed")
if not cudart.cudaGetDeviceCount()[1]:
    pytest.skip("no NVIDIA GPU", allow_module_level=True)

from insulator_detector.detection.backends.cuda_replay import (  # noqa: E402
    Buffer,
    Replay,
    describe_gpu,
)
from insulator_detector.errors import BackendError  # noqa: E402

FRAME = (1, 384, 640, 3)


class Halves:
    """Copies the two halves of the input to two outputs, crosswise."""

    def __init__(self, forbid_capture=False):
        self.images = Buffer(FRAME, np.uint8)
        self.outputs = [Buffer((self.images.host.size // 8,), np.uint32) for _ in range(2)]
        self.streams, self.forbid_capture = [], forbid_capture
        self.replay = Replay([self.images], self.outputs, self.enqueue)

    def enqueue(self, stream):
        self.streams.append(stream)
        size = self.images.host.nbytes // 2
        for output, offset in zip(self.outputs, (size, 0), strict=True):
            (status,) = cudart.cudaMemcpyAsync(
                output.device_address,
                self.images.device_address + offset,
                size,
                cudart.cudaMemcpyKind.cudaMemcpyDeviceToDevice,
                stream,
            )
            assert status == cudart.cudaError_t.cudaSuccess
        # Waiting is illegal in a capture. An engine with data-dependent shapes does just that.
        if self.forbid_capture and int(cudart.cudaStreamSynchronize(stream)[0]):
            raise BackendError("the engine did not run")

    def check_frames(self, count, seed=0):
        random = np.random.default_rng(seed)
        for _ in range(count):
            frame = random.integers(0, 256, FRAME, np.uint8)
            self.images.host[...] = frame
            self.replay.run()
            first, second = np.split(frame.ravel().view(np.uint32), 2)
            assert np.array_equal(self.outputs[0].host, second)
            assert np.array_equal(self.outputs[1].host, first)


def test_the_gpu_is_described():
    gpu = describe_gpu()
    assert gpu.name.isprintable() and gpu.name
    assert float(gpu.compute_capability) >= 5
    assert gpu.multiprocessors > 0 and gpu.cuda_version >= 12000


def test_buffers_are_pinned_and_aligned_as_tensorrt_needs():
    buffer = Buffer((3, 5), np.float32)
    _, attributes = cudart.cudaPointerGetAttributes(buffer.host.ctypes.data)
    assert attributes.type == cudart.cudaMemoryType.cudaMemoryTypeHost
    assert buffer.device_address % 256 == 0


def test_frames_are_replayed_from_a_graph_on_a_stream_of_their_own():
    work = Halves()
    assert work.replay.capture_error is None
    work.check_frames(50)
    warm_up, captured = work.streams
    assert warm_up == captured != 0


def test_work_that_cannot_be_captured_still_runs():
    work = Halves(forbid_capture=True)
    assert "Capture" in work.replay.capture_error
    work.check_frames(5)
    assert len(work.streams) == 2 + 5
    assert Halves().replay.capture_error is None


def test_detectors_start_and_run_side_by_side_in_threads():
    made_here = Halves()
    with ThreadPoolExecutor(4) as pool:
        jobs = [pool.submit(made_here.check_frames, 50)]
        jobs += [
            pool.submit(lambda seed=seed: Halves().check_frames(20, seed)) for seed in range(3)
        ]
        for job in jobs:
            job.result()


def test_memory_is_freed_with_its_last_user():
    def kind(address):
        return cudart.cudaPointerGetAttributes(address)[1].type.name

    buffer = Buffer((64 << 20,), np.uint8)
    view, host, device = buffer.host[5:], buffer.host_address, buffer.device_address
    assert kind(device) == "cudaMemoryTypeDevice"
    del buffer
    gc.collect()
    assert (kind(host), kind(device)) == ("cudaMemoryTypeHost", "cudaMemoryTypeUnregistered")
    del view
    gc.collect()
    assert kind(host) == "cudaMemoryTypeUnregistered"


def test_a_failed_allocation_is_named():
    with pytest.raises(BackendError, match="cudaMallocHost failed with cudaError"):
        Buffer((1 << 60,), np.uint8)
    cudart.cudaGetLastError()
