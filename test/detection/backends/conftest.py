"""Stand-ins for TensorRT and the GPU, to test our own logic where neither exists.

They prove nothing about TensorRT itself. A "plan" is the ONNX graph, and an "engine" evaluates it
in numpy, in true FP16. Every call is recorded, to be held against the real bindings.
"""

import ctypes
import importlib
import sys
from collections import defaultdict
from types import SimpleNamespace

import numpy as np
import onnx
import pytest

BACKENDS = "insulator_detector.detection.backends"


class HostCuda:
    """The CUDA runtime on host memory. Each call first passes the real binding's type checks."""

    def __init__(self, real):
        self.real, self.memory, self.captured, self.graph_launches = real, {}, None, 0
        self.gpu_name = b"Orin"

    def __getattr__(self, name):
        real = getattr(self.real, name)
        if isinstance(real, type | int):
            return real

        def call(*arguments):
            real(*arguments)
            result = getattr(HostCuda, name[4:], lambda *_: None)(self, *arguments)
            return (self.real.cudaError_t.cudaSuccess, *([] if result is None else [result]))

        return call

    def submit(self, work):
        work() if self.captured is None else self.captured.append(work)

    def GetDeviceCount(self):
        return 1

    def DriverGetVersion(self):
        return 12060

    def GetDeviceProperties(self, _):
        properties = self.real.cudaDeviceProp()
        properties.name, properties.multiProcessorCount = self.gpu_name.ljust(256, b"\0"), 8
        properties.major, properties.minor = 8, 7
        return properties

    def Malloc(self, size):
        block = np.zeros(size, np.uint8)
        self.memory[block.ctypes.data] = block
        return block.ctypes.data

    MallocHost = Malloc

    def MemcpyAsync(self, target, source, size, *_):
        self.submit(lambda: ctypes.memmove(target, source, size))

    def StreamCreateWithFlags(self, _):
        return self.real.cudaStream_t(77)

    def StreamBeginCapture(self, *_):
        self.captured = []

    def StreamEndCapture(self, _):
        work, self.captured = self.captured, None
        self.memory[id(work)] = work
        return self.real.cudaGraph_t(id(work))

    def GraphInstantiate(self, graph, _):
        return self.real.cudaGraphExec_t(int(graph))

    def GraphLaunch(self, graph, _):
        self.graph_launches += 1
        for work in self.memory[int(graph)]:
            work()


def stand_in_tensorrt(cuda):
    from onnx.reference import ReferenceEvaluator

    trt = type(sys)("tensorrt")
    trt.__version__, trt.calls, trt.builds, trt.broken = "10.3.0", [], [], set()
    trt.members = defaultdict(set)

    def enum(name):
        class Enum:
            def __getattr__(self, member):
                trt.members[name].add(member)
                return type(name.rpartition(".")[2], (int,), {})(sum(member.encode()) % 30)

        return Enum()

    def thing(kind, **members):
        def recorded(name, function):
            def call(*arguments):
                trt.calls.append((kind, name, arguments))
                return function(*arguments)

            return call

        trt.members[kind] |= set(members)
        fields = {n: recorded(n, m) if callable(m) else m for n, m in members.items()}
        return type(kind, (SimpleNamespace,), {})(**fields)

    def constructor(kind, make):
        def construct(*arguments):
            trt.calls.append((kind, "__init__", arguments))
            return thing(kind, **make(*arguments))

        setattr(trt, kind, construct)

    def builder(logger):
        def build(network, _):
            weights = onnx.load_model_from_string(network.graph).graph.initializer
            precision = "fp16" if any(w.data_type == w.FLOAT16 for w in weights) else "fp32"
            trt.builds.append(precision)
            if precision in trt.broken:
                return logger.log(trt.ILogger.Severity.ERROR, "no tactic\nfor Conv_3")
            return network.graph

        return {
            "create_network": lambda _: thing("INetworkDefinition"),
            "build_serialized_network": build,
            "create_builder_config": lambda: thing(
                "IBuilderConfig",
                set_memory_pool_limit=lambda *_: None,
                clear_flag=lambda _: None,
                create_timing_cache=lambda old: thing("ITimingCache", serialize=lambda: old + b"t"),
                set_timing_cache=lambda *_: True,
            ),
        }

    def parser(network, _):
        def parse(graph):
            network.graph = graph
            return "parse" not in trt.broken

        return {"parse": parse, "num_errors": 1, "get_error": lambda _: "no importer for Foo"}

    def context(plan):
        graph, addresses = onnx.load_model_from_string(plan), {}

        def evaluate(images):
            with np.errstate(all="ignore"):
                outputs = ReferenceEvaluator(graph).run(None, {"images": images})
            return dict(zip(("boxes", "scores"), outputs, strict=True))

        images = np.zeros(
            [d.dim_value for d in graph.graph.input[0].type.tensor_type.shape.dim], "u1"
        )
        tensors = {"images": images} | evaluate(images)

        def execute():
            for name, output in evaluate(
                cuda.memory[addresses["images"]].reshape(images.shape)
            ).items():
                cuda.memory[addresses[name]].view(np.float32)[:] = output.ravel()

        def enqueue(stream):
            assert stream == 77
            if "capture" in trt.broken and cuda.captured is not None:
                return False
            cuda.submit(execute)
            return True

        return thing(
            "IExecutionContext",
            get_tensor_shape=lambda name: tensors[name].shape,
            set_tensor_address=lambda name, address: addresses.setdefault(name, address) > 0,
            execute_async_v3=enqueue,
        )

    def deserialize(plan):
        if plan == b"from another version":
            return None
        return thing("ICudaEngine", create_execution_context=lambda: context(plan))

    trt.ILogger = type("ILogger", (), {"Severity": enum("ILogger.Severity")})
    for name in ("NetworkDefinitionCreationFlag", "MemoryPoolType", "BuilderFlag"):
        setattr(trt, name, enum(name))
    constructor("Builder", builder)
    constructor("OnnxParser", parser)
    constructor("Runtime", lambda _: {"deserialize_cuda_engine": deserialize})
    return trt


@pytest.fixture
def trt(monkeypatch):
    real = pytest.importorskip("cuda.bindings.runtime", reason="cuda-bindings is not installed")
    if real.cudaGetDeviceCount()[0] != real.cudaError_t.cudaErrorInsufficientDriver:
        pytest.skip("a CUDA driver is present, and must not be given the stand-in's addresses")
    cuda = HostCuda(real)
    module = stand_in_tensorrt(cuda)
    module.cuda = cuda
    monkeypatch.setattr(importlib.import_module(f"{BACKENDS}.cuda_replay"), "cudart", cuda)
    monkeypatch.setitem(sys.modules, "tensorrt", module)
    yield module
    sys.modules.pop(f"{BACKENDS}.tensorrt_backend", None)
